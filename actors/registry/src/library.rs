//! From folders of graph files to named tools, and again when the folders change.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use graph::{CheckedGraph, MAX_GRAPH_BYTES, names};

use crate::{GraphTool, builtin, shelf::Style};

/// The protocol's limit.
const MAX_TOOL_NAME_CHARS: usize = 128;
/// File times are coarse, so a file that changed this recently can change again under the same time.
const SETTLING_TIME: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("cannot read the graph folder {}: {source}", folder.display())]
pub struct LoadError {
    folder: PathBuf,
    source: io::Error,
}

#[derive(Clone, Default)]
struct Source {
    /// Its size and time, once they can be relied on to show a change.
    stamp: Option<(u64, SystemTime)>,
    /// The last version that could run.
    good: Option<(Arc<CheckedGraph>, Arc<[u8]>)>,
    problem: Option<String>,
    /// It was not there at the last look. Some editors remove a file for a moment while they save it.
    missed: bool,
}

/// Files in name order. Those of a folder are looked at again.
#[derive(Clone)]
struct Group {
    folder: Option<PathBuf>,
    files: BTreeMap<PathBuf, Source>,
    unreadable: bool,
}

#[derive(Clone, Default)]
pub struct Library {
    groups: Vec<Group>,
    reserved: Vec<String>,
}

impl Library {
    /// No graph gets one of the `reserved` names, nor a built-in tool's.
    pub fn new(reserved: &[&str]) -> Self {
        Self { groups: Vec::new(), reserved: reserved.iter().map(|&name| name.to_owned()).collect() }
    }

    /// Adds each `*.json` in `folder`.
    pub fn add_folder(&mut self, folder: &Path) -> Result<(), LoadError> {
        let files = list(folder).map_err(|source| LoadError { folder: folder.to_owned(), source })?;
        self.push(Some(folder.to_owned()), files.into_iter().map(Source::of_file));
        Ok(())
    }

    pub fn add_file(&mut self, file: PathBuf) {
        self.push(None, [Source::of_file(file)]);
    }

    pub fn add(&mut self, file: PathBuf, bytes: &[u8]) {
        let mut source = Source::default();
        source.accept(Ok(bytes.to_vec()));
        self.push(None, [(file, source)]);
    }

    fn push(&mut self, folder: Option<PathBuf>, files: impl IntoIterator<Item = (PathBuf, Source)>) {
        self.groups.push(Group { folder, files: files.into_iter().collect(), unreadable: false });
    }

    fn files(&self) -> impl Iterator<Item = (&PathBuf, &Source)> {
        self.groups.iter().flat_map(|group| &group.files)
    }

    /// Each file that is not a tool, with the reason.
    pub fn skipped(&self) -> Vec<(&Path, &str)> {
        self.files().filter_map(|(file, source)| Some((file.as_path(), source.problem.as_deref()?))).collect()
    }

    pub fn tools(&self) -> Vec<Arc<GraphTool>> {
        self.styled(Style::default())
    }

    /// A name that is taken gets a number, so an earlier folder wins.
    pub(crate) fn styled(&self, style: Style) -> Vec<Arc<GraphTool>> {
        let mut names = names::Unique::default();
        builtin::NAMES
            .into_iter()
            .chain(self.reserved.iter().map(String::as_str))
            .for_each(|name| drop(names.tool(name)));
        let tool = |(file, source): (&PathBuf, &Source)| {
            let (graph, source) = source.good.clone()?;
            let name = names.tool(&file.file_name().unwrap_or_default().to_string_lossy());
            let short_name = names::short_tool_name(&name);
            let listed_name = short_name
                .clone()
                .filter(|_| style.short_names || name.len() > MAX_TOOL_NAME_CHARS)
                .unwrap_or(name.clone());
            Some(Arc::new(GraphTool {
                name,
                short_name,
                listed_name,
                file: file.clone(),
                graph,
                source,
                identity: <_>::default(),
                remote: style.remote,
            }))
        };
        self.files().filter_map(tool).collect()
    }

    pub(crate) fn has_folders(&self) -> bool {
        self.groups.iter().any(|group| group.folder.is_some())
    }

    /// Looks at the folders again, and logs what it finds. True if the tools have changed.
    pub(crate) fn rescan(&mut self) -> bool {
        self.groups.iter_mut().map(Group::rescan).filter(|&changed| changed).count() > 0
    }
}

impl Group {
    fn rescan(&mut self) -> bool {
        let Some(folder) = &self.folder else { return false };
        let listed = list(folder);
        if let (Err(error), false) = (&listed, std::mem::replace(&mut self.unreadable, listed.is_err())) {
            tracing::warn!("cannot read the graph folder {}: {error}; its tools stay as they were", folder.display());
        }
        let Ok(listed) = listed else { return false };
        let (mut earlier, mut changed) = (std::mem::take(&mut self.files), false);
        for file in listed {
            let mut source = Source { missed: false, ..earlier.remove(&file).unwrap_or_default() };
            let known_problem = source.problem.clone();
            if source.refresh(&file) {
                tracing::info!("loaded {}", file.display());
                changed = true;
            } else if let Some(problem) = source.problem.as_ref().filter(|_| source.problem != known_problem) {
                let outcome = if source.good.is_some() { "keeping the last good version of" } else { "skipping" };
                tracing::warn!("{outcome} {}: {problem}", file.display());
            }
            self.files.insert(file, source);
        }
        for (file, source) in earlier {
            if !source.missed {
                self.files.insert(file, Source { missed: true, ..source });
            } else if source.good.is_some() {
                tracing::info!("{} is gone, and so is its tool", file.display());
                changed = true;
            }
        }
        changed
    }
}

impl Source {
    fn of_file(file: PathBuf) -> (PathBuf, Self) {
        let mut source = Self::default();
        source.refresh(&file);
        (file, source)
    }

    /// True if there is a new good version.
    fn refresh(&mut self, file: &Path) -> bool {
        let metadata = fs::metadata(file);
        let stamp = metadata.as_ref().ok().and_then(|metadata| Some((metadata.len(), metadata.modified().ok()?)));
        if stamp.is_some() && stamp == self.stamp {
            return false;
        }
        let bytes = metadata.and_then(|metadata| read(file, &metadata));
        self.stamp =
            stamp.filter(|(_, modified)| bytes.is_ok() && !modified.elapsed().is_ok_and(|age| age < SETTLING_TIME));
        self.accept(bytes)
    }

    fn accept(&mut self, bytes: io::Result<Vec<u8>>) -> bool {
        let loaded = bytes.map_err(|error| error.to_string()).and_then(|bytes| match &self.good {
            Some((_, known)) if **known == *bytes => Ok(None),
            _ => Ok(Some((CheckedGraph::from_bytes(&bytes).map_err(|error| error.to_string())?, bytes))),
        });
        self.problem = loaded.as_ref().err().cloned();
        let Ok(Some((graph, bytes))) = loaded else { return false };
        self.good = Some((Arc::new(graph), bytes.into()));
        true
    }
}

fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")));
    Ok(files)
}

/// Stops just past the size limit. Opening a pipe or a device could wait for ever, so only regular files are read.
fn read(file: &Path, metadata: &fs::Metadata) -> io::Result<Vec<u8>> {
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let limit = MAX_GRAPH_BYTES as u64 + 1;
    let mut bytes = Vec::with_capacity(metadata.len().min(limit) as usize + 1);
    File::open(file)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
