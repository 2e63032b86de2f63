//! Audio and video: uncompressed WAV and the tracks of plain MP4s in-process, and everything else through ffmpeg.

mod edit;
mod ffmpeg;
mod frames;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod locate;
mod mp4;
mod probe;
mod resample;
mod scratch;
mod wav;

pub(crate) use edit::{check_clip_count, combine, cut_audio, soundtrack};
pub(crate) use ffmpeg::Ffmpeg;
pub use frames::FramePlan;
pub(crate) use frames::frames;
pub(crate) use locate::Locator;
pub(crate) use wav::{Cut, Wav};

/// The largest audio or video that a job may produce.
const MAX_RESULT_BYTES: u64 = 512 << 20;
