//! File URLs in NanoGPT's replies. Some need the key, which must reach the content paths and nothing else.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use media::{Blob, Media, MediaError, Reach};
use reqwest::Method;
use tool::http::{BodyError, read_body};
use url::Url;

use crate::{
    INLINE_LIMIT, ProviderError,
    transport::{Reply, Transport, open},
};

const CONTENT_PATHS: [&str; 2] = ["/api/generate-video/content", "/v1/audio/content"];
const MAX_HOPS: usize = 5;
const DOWNLOAD_DEADLINE: Duration = Duration::from_secs(15 * 60);

enum Content {
    File(Bytes),
    /// No request could hold it, so it stays where it is until it is saved or cut.
    Large,
    Redirect(Option<String>),
}

impl Transport {
    /// The file at `written`. If it is small enough to be sent on, it is in a form that needs no key.
    pub async fn file(&self, written: &str, fallback_mime: &str) -> Result<Media, ProviderError> {
        let reach = Reach::PublicOr(self.base.origin());
        let mut written = written.to_owned();
        let mut from = self.base.clone();
        for _ in 0..=MAX_HOPS {
            let absolute = graph::names::is_media_url(&written);
            let media = match absolute {
                true => Media::parse(&written, reach.clone())?,
                false => Media::parse(self.join(&from, &written)?.as_str(), reach.clone())?,
            };
            let Media::Hosted(hosted) = &media else { return Ok(media) };
            if !self.needs_key(hosted.url())? {
                return Ok(media);
            }
            from = hosted.url().clone();
            written = match self.download(&from).await? {
                Content::File(bytes) => return Ok(Media::Inline(Blob::from_bytes(bytes, fallback_mime))),
                Content::Large => return Ok(Media::locked(from, reach, self.credential_headers()?)),
                Content::Redirect(location) => location
                    .ok_or_else(|| ProviderError::Unusable("a redirect to its file leads nowhere".to_owned()))?,
            };
        }
        Err(ProviderError::Unusable("its file is behind too many redirects".to_owned()))
    }

    pub fn join(&self, from: &Url, relative: &str) -> Result<Url, MediaError> {
        match CONTENT_PATHS.iter().any(|path| relative.starts_with(path)) {
            true => Ok(self.url(relative)),
            false => from.join(relative).map_err(|_| MediaError::NotAUrl),
        }
    }

    /// A signed content URL works without it. Other API paths are refused, so that no graph can read account data into its output.
    pub fn needs_key(&self, url: &Url) -> Result<bool, ProviderError> {
        if url.origin() != self.base.origin() {
            return Ok(false);
        }
        let path = url.path().strip_prefix(self.base.path().trim_end_matches('/')).unwrap_or(url.path());
        match path.split('/').nth(1) {
            _ if CONTENT_PATHS.contains(&path) => Ok(!url.query_pairs().any(|(name, _)| name == "sig")),
            Some("api" | "v1") => Err(ProviderError::Unusable(format!("it names {path:.80}, which is not a file"))),
            _ => Ok(false),
        }
    }

    async fn download(&self, url: &Url) -> Result<Content, ProviderError> {
        let once = || async {
            let response = open(self.authorized(Method::GET, url.clone())?.timeout(DOWNLOAD_DEADLINE)).await?;
            if !response.status().is_success() {
                let reply = Reply::read(response).await?;
                let redirect = Content::Redirect(reply.header("location").map(str::to_owned));
                return if reply.status < 400 { Ok(redirect) } else { Err(self.refusal(&reply)) };
            }
            match read_body(response, INLINE_LIMIT).await {
                Ok(bytes) => Ok(Content::File(bytes)),
                Err(BodyError::TooLarge(_)) => Ok(Content::Large),
                Err(error) => Err(ProviderError::Lost(error.to_string())),
            }
        };
        let passing = |error: &ProviderError| {
            matches!(
                error,
                ProviderError::Lost(_)
                    | ProviderError::Unreachable(_)
                    | ProviderError::Fault { .. }
                    | ProviderError::Limited(_)
            )
        };
        once.retry(ExponentialBuilder::new().with_min_delay(Duration::from_millis(250))).when(passing).await
    }
}
