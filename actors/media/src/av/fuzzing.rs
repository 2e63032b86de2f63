//! The private readers of MP4 and WAV files, for the fuzzer. Nothing here starts ffmpeg.

use super::{
    Cut, Wav,
    mp4::{self, Movie},
};

/// Reads `file` as each format, and makes from it what the nodes do. Panics if a promise is broken.
pub fn read_file(file: &[u8]) {
    if let Some(Ok(cut)) = Wav::parse(file).map(|wav| wav.cut(Cut::new(0.001, Some(0.05), 8000))) {
        assert!(Wav::parse(&cut.bytes()).is_some());
    }
    let Some(clips) = Movie::read(file).zip(Movie::read(file)).map(<[Movie; 2]>::from) else { return };
    let timeline = clips[0].timeline();
    assert!(timeline.length_secs > 0.0 && timeline.frame_secs.iter().all(|secs| secs.is_finite()));
    for (made, copies) in [(mp4::join(&clips), 2), (mp4::with_sound(&clips[0], file), 1)] {
        if let Some(movie) = made.as_deref().and_then(Movie::read) {
            assert_eq!(movie.timeline().frame_secs.len(), copies * timeline.frame_secs.len());
        }
    }
}
