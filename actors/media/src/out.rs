//! The out folder: naming, writing and sweeping the media in it.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use tempfile::NamedTempFile;

use crate::{Blob, MediaError, format};

const MAX_STEM_CHARS: usize = 48;
/// Sets our names apart from files that merely end in a hash.
const MARK: &str = "-nn";
/// Of an unguessable id.
const RANDOM_BYTES: usize = 16;
const PARTIAL_PREFIX: &str = ".nanoodle-";
const PARTIAL_SUFFIX: &str = ".part";
/// A partial file that was written to more recently than this may still be in use.
const PARTIAL_GRACE: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Saved {
    pub path: PathBuf,
    pub mime: String,
    pub bytes: u64,
}

/// A file name without its extension. It is chosen before the job that writes it, so a repeat leaves one file.
#[derive(Clone)]
pub(crate) struct Name(String);

impl Name {
    pub fn new(stem: &str) -> Self {
        let words: Vec<_> =
            stem.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|w| !w.is_empty()).collect();
        let stem = if words.is_empty() { "media".to_owned() } else { words.join("-").to_ascii_lowercase() };
        Self(tool::unguessable_id(&format!("{stem:.MAX_STEM_CHARS$}{MARK}")))
    }
}

/// The MIME type of a file in the out folder, if its name is one that this program gives. No path is such a name.
pub fn saved_type(file_name: &str) -> Option<&'static str> {
    let (name, extension) = file_name.split_once('.')?;
    hex::decode_to_slice(name.rsplit_once(MARK)?.1, &mut [0; RANDOM_BYTES]).ok()?;
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    format::of_extension(extension).filter(|_| plain)
}

#[derive(Clone)]
pub(crate) struct OutFolder(pub PathBuf);

impl OutFolder {
    /// Writes a byte, because a full disk still creates empty files.
    pub fn check(&self) -> Result<(), MediaError> {
        self.begin()?.write_all(b"\n").map_err(|error| self.error(&error))
    }

    pub fn write(&self, name: &Name, blob: &Blob) -> Result<Saved, MediaError> {
        let mut partial = self.begin()?;
        partial.write_all(&blob.bytes()).map_err(|error| self.error(&error))?;
        self.finish(partial, name, blob.mime())
    }

    /// A hidden file that deletes itself unless it is finished.
    pub fn begin(&self) -> Result<NamedTempFile, MediaError> {
        let mut partial = tempfile::Builder::new();
        partial.prefix(PARTIAL_PREFIX).suffix(PARTIAL_SUFFIX);
        let created =
            fs::create_dir_all(&self.0).and_then(|()| partial.make_in(&self.0, |path| File::create_new(path)));
        created.map_err(|error| self.error(&error))
    }

    pub fn finish(&self, partial: NamedTempFile, name: &Name, mime: &str) -> Result<Saved, MediaError> {
        let path = self.0.join(format!("{}.{}", name.0, format::extension(mime)));
        let metadata = partial.persist(&path).map_err(io::Error::from).and_then(|file| file.metadata());
        Ok(Saved { path, mime: mime.to_owned(), bytes: metadata.map_err(|error| self.error(&error))?.len() })
    }

    pub fn error(&self, error: &io::Error) -> MediaError {
        MediaError::OutFolder { path: self.0.clone(), reason: error.to_string() }
    }

    /// Deletes the regular files that we named and that are older than `ttl`.
    pub fn sweep(&self, ttl: Duration) {
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let keep_for = match entry.file_name().to_str() {
                Some(name) if saved_type(name).is_some() => ttl,
                Some(name) if name.starts_with(PARTIAL_PREFIX) && name.ends_with(PARTIAL_SUFFIX) => PARTIAL_GRACE,
                _ => continue,
            };
            let modified = entry.metadata().ok().filter(fs::Metadata::is_file).and_then(|file| file.modified().ok());
            if modified.and_then(|at| at.elapsed().ok()).is_some_and(|age| age > keep_for)
                && let Err(error) = fs::remove_file(entry.path())
                && error.kind() != io::ErrorKind::NotFound
            {
                tracing::warn!("cannot delete expired media in {}: {error}", self.0.display());
            }
        }
    }
}
