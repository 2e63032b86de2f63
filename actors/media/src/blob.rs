//! Media held in memory.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use base64_simd::STANDARD;
use bytes::Bytes;
use graph::MediaKind;

use crate::{MediaError, av::Wav, format};

/// Bytes, their base64 text, or both. Each form is made when first asked for and then shared by every clone,
/// so base64 that only passes from one request to the next is never converted.
#[derive(Clone)]
pub struct Blob(Arc<Forms>);

/// At least one of `bytes` and `base64` is set, and `base64` is canonical.
struct Forms {
    mime: String,
    /// The type that the content shows, as opposed to one that was only declared.
    sniffed: Option<&'static str>,
    len: usize,
    bytes: OnceLock<Bytes>,
    base64: OnceLock<Bytes>,
}

impl Forms {
    fn new(head: &[u8], len: usize, fallback_mime: &str) -> Self {
        let declared = format::clean(fallback_mime);
        let sniffed = format::sniff(head, &declared);
        let mime = sniffed.map_or(declared, str::to_owned);
        Self { mime, sniffed, len, bytes: OnceLock::new(), base64: OnceLock::new() }
    }
}

impl Blob {
    /// The type comes from the content, else from `fallback_mime`. An MP4, WebM or Ogg is audio if the fallback is.
    pub fn from_bytes(bytes: Bytes, fallback_mime: &str) -> Self {
        let forms = Forms::new(&bytes, bytes.len(), fallback_mime);
        Self(Arc::new(Forms { bytes: bytes.into(), ..forms }))
    }

    /// Keeps `text` without copying it, unless it has white space or lacks its padding.
    pub fn from_base64(text: Bytes, fallback_mime: &str) -> Result<Self, MediaError> {
        let blob = match STANDARD.check(&text).and_then(|()| STANDARD.decoded_length(&text)) {
            Ok(len) => {
                let forms = Forms::new(&decode_head(&text, format::HEAD_BYTES), len, fallback_mime);
                Self(Arc::new(Forms { base64: text.into(), ..forms }))
            }
            Err(_) => {
                let bytes = base64_simd::forgiving_decode_to_vec(&text);
                Self::from_bytes(
                    bytes.map_err(|_| MediaError::BadInline("it is not valid base64"))?.into(),
                    fallback_mime,
                )
            }
        };
        if blob.is_empty() { Err(MediaError::BadInline("it is empty")) } else { Ok(blob) }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        [&self.0.bytes, &self.0.base64].into_iter().filter_map(OnceLock::get).map(Bytes::len).sum()
    }

    /// Never needs escaping in JSON or in a header.
    pub fn mime(&self) -> &str {
        &self.0.mime
    }

    pub fn kind(&self) -> Option<MediaKind> {
        format::kind(self.mime())
    }

    /// The size in bytes, decoded.
    pub fn len(&self) -> usize {
        self.0.len
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn data_url_len(&self) -> usize {
        data_url_prefix_len(self.mime()) + STANDARD.encoded_length(self.len())
    }

    pub fn bytes(&self) -> Bytes {
        self.0.bytes.get_or_init(|| decode_head(&self.base64(), self.len())).clone()
    }

    /// Padded, in the standard alphabet and on one line, so it never needs escaping in JSON.
    pub fn base64(&self) -> Bytes {
        self.0.base64.get_or_init(|| STANDARD.encode_type::<Vec<u8>>(self.bytes()).into()).clone()
    }

    /// Whether cutting or joining this takes ffmpeg. Images and uncompressed WAV do not.
    pub fn needs_ffmpeg(&self) -> bool {
        match self.kind() {
            Some(MediaKind::Image | MediaKind::Model3d) => false,
            _ => self.0.sniffed != Some("audio/wav") || Wav::parse(&self.bytes()).is_none(),
        }
    }

    pub(crate) fn sniffed(&self) -> Option<&'static str> {
        self.0.sniffed
    }

    /// About the first `len` bytes, without decoding the rest.
    pub(crate) fn head(&self, len: usize) -> Bytes {
        match self.0.bytes.get() {
            Some(bytes) => bytes.slice(..len.min(bytes.len())),
            None => decode_head(&self.base64(), len),
        }
    }
}

/// Shows no content, which must stay out of logs.
impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Blob({}, {} bytes)", self.mime(), self.len())
    }
}

/// The most bytes of type `mime` whose `data:` URL is within `data_url_len`.
pub(crate) fn bytes_within(mime: &str, data_url_len: usize) -> usize {
    data_url_len.saturating_sub(data_url_prefix_len(mime)) / 4 * 3
}

fn data_url_prefix_len(mime: &str) -> usize {
    "data:;base64,".len() + mime.len()
}

fn decode_head(canonical: &[u8], len: usize) -> Bytes {
    let groups = &canonical[..STANDARD.encoded_length(len).min(canonical.len())];
    STANDARD.decode_to_vec(groups).expect("whole groups of checked base64 decode").into()
}
