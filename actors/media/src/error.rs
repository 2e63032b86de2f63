//! What can go wrong, in words for whoever supplied the media.

use std::{error::Error, path::PathBuf};

use graph::MediaKind;
use url::Url;

use crate::{
    net::NotPublic,
    picture::{MAX_IMAGE_PIXELS, MAX_IMAGE_SIDE},
};

/// URLs appear without their query, which may hold a signature.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum MediaError {
    #[error("this is not a data: or http(s) URL")]
    NotAUrl,
    #[error("the inline media cannot be read: {0}")]
    BadInline(&'static str),
    #[error("{subject} cannot be used as {} {kind}: {why}", if matches!(kind, MediaKind::Image | MediaKind::Audio) { "an" } else { "a" })]
    NotMedia { subject: String, kind: MediaKind, why: Mismatch },
    #[error("cannot read {}: {reason}", path.display())]
    Unreadable { path: PathBuf, reason: String },
    #[error("{subject} is larger than the limit of {} MB; use a smaller or shorter one", limit_bytes >> 20)]
    TooLarge { subject: String, limit_bytes: u64 },
    #[error(
        "an image of {width}×{height} is past the limit of {} megapixels and {MAX_IMAGE_SIDE} pixels a side; use a smaller size",
        MAX_IMAGE_PIXELS / 1_000_000
    )]
    TooManyPixels { width: u32, height: u32 },
    #[error("the image is damaged ({0}); export it again")]
    BadImage(String),
    #[error("{0} cannot be processed here; use a PNG, JPEG, WebP, GIF or BMP image")]
    UnsupportedImage(String),
    #[error("a resize needs a width or a height above 0")]
    NoSize,
    #[error("the image is longer than {0} characters as a data: URL even when scaled down; give it as an https URL")]
    DoesNotFit(usize),
    #[error("{0} is a private address, which this URL may not reach; use a public one")]
    PrivateAddress(String),
    #[error("the connection to {url} failed: {reason}")]
    Transport { url: String, reason: String },
    #[error("{url} answered HTTP {status}; check that the link is public and has not expired")]
    Status { url: String, status: u16 },
    #[error("cannot download {url}: {reason}")]
    Download { url: String, reason: String },
    #[error("cannot write to the output folder {}: {reason}; choose another with --out DIR", path.display())]
    OutFolder { path: PathBuf, reason: String },
    #[error(
        "{0} was not found, and video and compressed audio need it; install ffmpeg (`brew install ffmpeg`, \
         `apt install ffmpeg` or `winget install ffmpeg`), or pass --ffmpeg PATH"
    )]
    FfmpegMissing(String),
    #[error("ffmpeg could not process the media: {0}")]
    Ffmpeg(String),
    #[error("the media has no sound")]
    NoSound,
    #[error("the media has no video frames")]
    NoVideo,
    #[error("the start, {0} s, is at or past the end of the media or of the range; choose an earlier one")]
    StartPastEnd(f64),
    #[error("joining takes 2 to {max} clips, and there are {given}")]
    ClipCount { given: usize, max: usize },
    #[error("too much media work is waiting; try again shortly")]
    Busy,
    #[error("the media work was interrupted; try again")]
    Interrupted,
}

/// Why some bytes are not the media that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("it is empty")]
    Empty,
    #[error("it is a HEIC photo, which models do not take; convert it to JPEG or PNG")]
    Heic,
    #[error("its content is not in a known media format, whatever its name says")]
    Unknown,
    #[error("its content is {0}")]
    OtherKind(&'static str),
}

impl MediaError {
    /// Describes the failure of a request made by [`crate::MediaPool::request`].
    pub fn from_transport(error: &reqwest::Error, url: &Url) -> Self {
        if std::iter::successors(error.source(), |&error| error.source()).any(|error| error.is::<NotPublic>()) {
            return Self::PrivateAddress(tool::http::origin(url));
        }
        Self::Transport { url: shown(url), reason: tool::http::cause(error) }
    }

    /// Whether the same download could work a little later.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Transport { .. } | Self::Status { status: 408 | 429 | 500.., .. })
    }

    pub(crate) fn too_large(subject: impl ToString, limit_bytes: u64) -> Self {
        Self::TooLarge { subject: subject.to_string(), limit_bytes }
    }
}

/// A URL without credentials, query or fragment, and short enough for a message.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}{:.120}", tool::http::origin(url), url.path())
}
