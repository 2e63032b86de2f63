//! Media as it travels along a wire: in memory, or at a URL.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use reqwest::header::HeaderMap;
use tokio::sync::OnceCell;
use url::Url;

use crate::{Blob, MediaError, Reach, error::shown};

#[derive(Clone, Debug)]
pub enum Media {
    Inline(Blob),
    Hosted(Hosted),
}

/// A URL with the trust of its source. Clones share one download.
#[derive(Clone)]
pub struct Hosted(Arc<Link>);

struct Link {
    url: Url,
    text: String,
    reach: Reach,
    /// For this URL alone, and not for where it redirects.
    credentials: HeaderMap,
    download: OnceCell<Blob>,
}

impl Media {
    /// Reads a `data:` or `http(s)` URL. Anything else is [`MediaError::NotAUrl`].
    pub fn parse(text: &str, reach: Reach) -> Result<Self, MediaError> {
        let text = text.trim();
        let after = |scheme: &str| {
            text.split_at_checked(scheme.len())
                .filter(|(head, _)| head.eq_ignore_ascii_case(scheme))
                .map(|(_, rest)| rest)
        };
        if let Some(data) = after("data:") {
            return parse_data(data).map(Self::Inline);
        }
        let url = after("https://").or(after("http://")).and_then(|_| Url::parse(text).ok());
        Ok(Self::Hosted(Hosted::new(url.ok_or(MediaError::NotAUrl)?, text.to_owned(), reach, HeaderMap::new())))
    }

    /// A file that opens only with these headers.
    pub fn locked(url: Url, reach: Reach, credentials: HeaderMap) -> Self {
        let text = url.to_string();
        Self::Hosted(Hosted::new(url, text, reach, credentials))
    }

    /// It is at a URL that is of no use to anybody else.
    pub fn is_locked(&self) -> bool {
        matches!(self, Self::Hosted(hosted) if !hosted.credentials().is_empty())
    }

    /// About how much memory it keeps alive.
    pub fn held_bytes(&self) -> usize {
        self.at_hand().map_or(0, Blob::held_bytes)
    }

    /// The content, if having it takes no download.
    pub(crate) fn at_hand(&self) -> Option<&Blob> {
        match self {
            Self::Inline(blob) => Some(blob),
            Self::Hosted(hosted) => hosted.download().get(),
        }
    }
}

fn parse_data(data: &str) -> Result<Blob, MediaError> {
    let (declared, body) = data.split_once(',').ok_or(MediaError::BadInline("its data: URL has no comma"))?;
    let body =
        if body.contains('%') { percent_decode_str(body).collect() } else { Bytes::copy_from_slice(body.as_bytes()) };
    match declared.rsplit_once(';') {
        Some((mime, encoding)) if encoding.trim().eq_ignore_ascii_case("base64") => Blob::from_base64(body, mime),
        _ => Ok(Blob::from_bytes(body, declared)),
    }
}

impl Hosted {
    fn new(url: Url, text: String, reach: Reach, credentials: HeaderMap) -> Self {
        Self(Arc::new(Link { url, text, reach, credentials, download: OnceCell::new() }))
    }

    pub fn url(&self) -> &Url {
        &self.0.url
    }

    /// The URL as it was given, since normalizing it can break a signature.
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    pub fn reach(&self) -> &Reach {
        &self.0.reach
    }

    pub(crate) fn credentials(&self) -> &HeaderMap {
        &self.0.credentials
    }

    pub(crate) fn download(&self) -> &OnceCell<Blob> {
        &self.0.download
    }
}

impl fmt::Debug for Hosted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Hosted({})", shown(self.url()))
    }
}
