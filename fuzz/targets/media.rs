//! Any bytes as an MP4 or a WAV.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| media::fuzzing::read_file(data));
