//! Board ids. Knowing one is the whole permission, so none is ever logged.

use std::fmt;

use url::Url;

use crate::error::Error;

const ID_DIGITS: usize = 12;
const URI_PREFIX: &str = "noddle://board/";

/// Twelve lower-case hex digits, and so safe in a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BoardId(u64);

impl BoardId {
    pub fn parse(text: &str) -> Option<Self> {
        let fits = text.len() == ID_DIGITS && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        u64::from_str_radix(text, 16).ok().filter(|_| fits).map(Self)
    }

    /// From an id, or from a link to a board of the instance at `base`.
    pub fn locate(written: &str, base: &Url) -> Result<Self, Error> {
        if let Some(id) = Self::parse(written.trim()) {
            return Ok(id);
        }
        let malformed = || {
            Error::argument(
                "doc_id: must be a board's id (12 lower-case hex digits) or its link, with /d/ID or /embed/ID",
            )
        };
        let url = graph::names::web_url(written.trim()).ok_or_else(malformed)?;
        let segments: Vec<_> = url.path().split('/').collect();
        let after_route = segments.windows(2).filter(|pair| matches!(pair[0], "d" | "embed")).map(|pair| pair[1]);
        let id = after_route.filter_map(Self::parse).next().ok_or_else(malformed)?;
        if url.origin() != base.origin() {
            return Err(Error::ForeignLink { link: tool::http::origin(&url), base: tool::http::origin(base) });
        }
        Ok(id)
    }

    pub fn from_uri(uri: &str) -> Option<Self> {
        Self::parse(uri.strip_prefix(URI_PREFIX)?)
    }

    pub fn uri(self) -> String {
        format!("{URI_PREFIX}{self}")
    }
}

impl fmt::Display for BoardId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:0ID_DIGITS$x}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_compared_by_parsed_origin() {
        let base = Url::parse("https://draw.example/team").unwrap();
        for (written, outcome) in [
            (" 00ab34567890\n", "00ab34567890"),
            ("https://draw.example/d/00ab34567890", "00ab34567890"),
            ("HTTPS://DRAW.example:443/team/embed/00ab34567890/x?page=2#n", "00ab34567890"),
            ("http://draw.example/d/00ab34567890", "that link is on http://draw.example,"),
            ("https://draw.example:444/d/00ab34567890", "that link is on https://draw.example:444,"),
            ("https://draw.example@other.example/d/00ab34567890", "that link is on https://other.example,"),
            ("https://draw.example/d/00ab345678901", "Invalid arguments: doc_id"),
            ("https://draw.example/?next=/d/00ab34567890", "Invalid arguments: doc_id"),
            ("00AB34567890", "Invalid arguments: doc_id"),
            ("+0ab34567890", "Invalid arguments: doc_id"),
        ] {
            let found = BoardId::locate(written, &base).map_or_else(|error| error.to_string(), |id| id.to_string());
            assert!(found.starts_with(outcome), "{written}: {found}");
        }
    }
}
