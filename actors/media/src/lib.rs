//! Media as shared bytes, and all local work on it: images and WAV in-process, the rest through ffmpeg,
//! guarded downloads, and the out folder with its sweep.
//!
//! The actor takes two messages: run a job, and sweep. Callers use [`MediaPool`]. Every job is safe to repeat,
//! so a restart stops the jobs in flight and their callers submit them again.

mod actor;
mod av;
mod blob;
mod error;
mod format;
mod input;
mod net;
mod out;
mod picture;
mod pool;
mod source;

pub use av::FramePlan;
#[cfg(feature = "fuzzing")]
pub use av::fuzzing;
pub use blob::Blob;
pub use error::{MediaError, Mismatch};
pub use net::Reach;
pub use out::{Saved, saved_type};
pub use picture::{Fitted, ResizeMode};
pub use pool::{Config, MediaPool};
pub use source::{Hosted, Media};
