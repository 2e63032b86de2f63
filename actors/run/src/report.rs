//! What the caller gets from a run: its failure, notes, outputs and cost.

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures_util::future::join_all;
use graph::{CatalogKind, CheckedGraph, MediaKind, text};
use media::{Blob, Media, MediaError};
use money::Usd;
use provider::Cost;
use tool::{Block, ToolResult};

use crate::{
    Services,
    recall::Recall,
    schedule::{Schedule, State},
    step::Context,
    value::Value,
};

/// Clients refuse or cut results that are much larger. Text past this goes to a file.
const MAX_INLINE_TEXT_BYTES: usize = 80_000;
const EXCERPT_BYTES: usize = 2_000;
const MAX_EXCERPTS: usize = 10;
const MAX_PREVIEWS: usize = 4;
const MAX_NOTES: usize = 50;
const MAX_NAMES_BYTES: usize = 1_000;

#[derive(Clone)]
pub struct Report {
    /// It may quote upstream text, so it is for the caller alone.
    pub failure: Option<String>,
    pub notes: Vec<String>,
    pub outputs: Vec<Block>,
    pub files: Vec<SavedFile>,
    /// Some output is text, which is in no file.
    pub has_text: bool,
    /// What this call is billed.
    pub cost: Cost,
    /// What the steps that it took over from an earlier call had cost.
    pub reused: Usd,
    pub elapsed: Duration,
    /// For the next try of a run that failed.
    pub(crate) leftovers: Recall,
    /// The nodes that would fail again with what they were given, or whose own result is of no use.
    pub(crate) failed_for_good: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedFile {
    pub key: String,
    pub path: PathBuf,
    /// How the result tells of it.
    pub line: String,
}

impl Default for Report {
    fn default() -> Self {
        let (failure, notes, outputs, files, has_text, reused, elapsed, leftovers, failed_for_good) =
            Default::default();
        Self {
            failure,
            notes,
            outputs,
            files,
            has_text,
            cost: Cost { usd: Usd::ZERO, exact: true },
            reused,
            elapsed,
            leftovers,
            failed_for_good,
        }
    }
}

impl Report {
    /// For a run that did not get as far as having outputs.
    pub fn failed(reason: impl ToString) -> Self {
        Self { failure: Some(reason.to_string()), ..Self::default() }
    }

    /// True if another try would not have to pay for everything again.
    pub fn has_leftovers(&self) -> bool {
        !self.leftovers.is_empty()
    }

    /// About how much memory it holds.
    pub fn held_bytes(&self) -> usize {
        self.to_result().bytes() + self.leftovers.held_bytes()
    }

    pub fn to_result(&self) -> ToolResult {
        let more = self.notes.len().checked_sub(MAX_NOTES + 1).map(|more| format!("and {} more", more + 1));
        let notes = self.notes.iter().take(MAX_NOTES).chain(&more).map(|note| format!("note: {note}"));
        let lead = self.failure.iter().cloned().chain(notes).map(Block::Text);
        let blocks =
            lead.chain(self.outputs.iter().cloned()).chain([Block::Text(format!("cost: {}", self.cost))]).collect();
        ToolResult { blocks, structured: None, is_error: self.failure.is_some() }
    }
}

/// One value for the caller, under its output's key.
struct Item {
    node: usize,
    key: String,
    value: Value,
    kind: MediaKind,
    /// False for the result of a step on the way, which is delivered because it was paid for and is in no output.
    is_output: bool,
    /// It fits within the result's room for text or previews.
    shown: bool,
    /// It is text that does not, and there is room for its beginning.
    excerpted: bool,
}

pub(crate) fn deliver(
    context: &Arc<Context>,
    schedule: &Schedule,
    name: &str,
    mut notes: Vec<String>,
) -> impl Future<Output = Report> + use<> {
    let graph = &context.graph;
    let mut failure = schedule.doomed.then(|| describe_failure(graph, schedule));
    notes.extend(describe_skips(graph, schedule, failure.is_some()));
    let items = items(graph, schedule);
    let (context, name) = (context.clone(), name.to_owned());
    async move {
        let (mut outputs, mut files, mut failed_for_good) = (Vec::new(), Vec::new(), Vec::new());
        for (item, presented) in
            items.iter().zip(join_all(items.iter().map(|item| present(&context.services, &name, item))).await)
        {
            match presented {
                Ok((blocks, file)) => {
                    outputs.extend(blocks);
                    files.extend(file);
                }
                Err(error) => {
                    let passing = error.may_pass() || matches!(error, MediaError::OutFolder { .. });
                    failed_for_good.extend((!passing).then_some(item.node));
                    failure.get_or_insert_with(|| format!("the run finished, but \"{}\" could not be saved", item.key));
                    let place = if let Value::Media(Media::Hosted(hosted)) = &item.value {
                        format!("; it is at {}", hosted.as_str())
                    } else {
                        String::new()
                    };
                    outputs.push(Block::Text(format!("{}: not saved ({error}){place}", item.key)));
                }
            }
        }
        let has_text = items.iter().any(|item| item.shown && matches!(item.value, Value::Text(..)));
        Report { failure, notes, outputs, files, has_text, failed_for_good, ..Report::default() }
    }
}

fn names_where(graph: &CheckedGraph, schedule: &Schedule, test: impl Fn(&State) -> bool) -> Option<String> {
    let nodes = graph.order().iter().filter(|&&node| test(schedule.state(node)));
    Some(text::list(nodes.map(|&node| graph.nodes()[node].label()), ", ", MAX_NAMES_BYTES))
        .filter(|names| !names.is_empty())
}

fn describe_failure(graph: &CheckedGraph, schedule: &Schedule) -> String {
    let reasons = |excused: bool| {
        let reason = |&node: &usize| match (schedule.state(node), excused) {
            (State::Failed(reason), false) | (State::Excused(reason), true) => {
                Some(format!("{}: {reason}", graph.nodes()[node].label()))
            }
            _ => None,
        };
        Some(text::list(graph.order().iter().filter_map(reason), "\nalso at ", 4_000))
            .filter(|reasons| !reasons.is_empty())
    };
    let lead = reasons(false)
        .or_else(|| reasons(true))
        .map_or("run cancelled".to_owned(), |reasons| format!("run failed at {reasons}"));
    match names_where(graph, schedule, |state| matches!(state, State::Unreached)) {
        Some(names) => format!("{lead}\nnever ran: {names}"),
        None => lead,
    }
}

fn describe_skips(graph: &CheckedGraph, schedule: &Schedule, failed: bool) -> Vec<String> {
    let excused = graph.order().iter().filter_map(|&node| match schedule.state(node) {
        State::Excused(reason) => Some(format!("{} failed and was skipped: {reason}", graph.nodes()[node].label())),
        State::Failed(reason) if !failed => Some(format!("{} failed: {reason}", graph.nodes()[node].label())),
        _ => None,
    });
    let gates = names_where(graph, schedule, |state| matches!(state, State::Done(produced) if produced.gated));
    let gated = gates.zip(names_where(graph, schedule, |state| matches!(state, State::Gated)));
    let gated = gated.map(|(gates, skipped)| format!("the gate {gates} answered no, so these were skipped: {skipped}"));
    let off_branch = names_where(graph, schedule, |state| matches!(state, State::OffBranch));
    excused
        .chain(gated)
        .chain(off_branch.map(|names| format!("on a branch that was not taken, and so skipped: {names}")))
        .collect()
}

fn items(graph: &CheckedGraph, schedule: &Schedule) -> Vec<Item> {
    let outputs = graph.outputs().iter().map(|output| (output.node, output.key.as_str(), true, 0));
    let stranded =
        stranded(graph, schedule).map(|(node, first)| (node, graph.nodes()[node].display_name(), false, first));
    let (mut items, mut text_room, mut preview_room) = (Vec::new(), MAX_INLINE_TEXT_BYTES, MAX_PREVIEWS);
    let mut excerpts = 0..MAX_EXCERPTS;
    for (node, key, is_output, first) in outputs.chain(stranded) {
        let State::Done(produced) = schedule.state(node) else { continue };
        let port_kinds =
            produced.ports.iter().filter_map(|(port, _)| graph.nodes()[node].spec().output(port).flatten());
        let kind = port_kinds.into_iter().next().unwrap_or(MediaKind::Image);
        let mut media_count = first;
        for value in produced.results.iter().skip(first) {
            let (room, needed) = match value {
                Value::Text(text, _) => (&mut text_room, text.len()),
                _ => (&mut preview_room, usize::from(kind == MediaKind::Image)),
            };
            let shown = room.checked_sub(needed).map(|left| *room = left).is_some();
            media_count += usize::from(matches!(value, Value::Media(_)));
            let key = if media_count > 1 { format!("{key} ({media_count})") } else { key.to_owned() };
            let excerpted = !shown && matches!(value, Value::Text(..)) && excerpts.next().is_some();
            items.push(Item { node, key, value: value.clone(), kind, is_output, shown, excerpted });
        }
    }
    items
}

/// Paid steps whose results may be in no output, each with the index of the first such result: all of them if a node
/// after it failed or never ran, and otherwise the images that no wire took.
fn stranded(graph: &CheckedGraph, schedule: &Schedule) -> impl Iterator<Item = (usize, usize)> {
    let mut before_failure = vec![false; graph.nodes().len()];
    let failed = |node| matches!(schedule.state(node), State::Failed(_) | State::Unreached | State::Excused(_));
    for &node in graph.order().iter().rev() {
        before_failure[node] = graph.flow(node).outgoing.iter().any(|wire| failed(wire.to) || before_failure[wire.to]);
    }
    graph.order().iter().filter_map(move |&node| {
        let (kind, outgoing) = (graph.nodes()[node].spec().catalog()?, &graph.flow(node).outgoing);
        let passes_one_on = !outgoing.is_empty() && outgoing.iter().all(|wire| wire.from_port != "images");
        (before_failure[node].then_some((node, 0)))
            .or((kind == CatalogKind::Image && passes_one_on).then_some((node, 1)))
    })
}

async fn present(services: &Services, name: &str, item: &Item) -> Result<(Vec<Block>, Option<SavedFile>), MediaError> {
    let Item { key, value, kind, is_output, shown, excerpted, .. } = item;
    let label = if *is_output { key.clone() } else { format!("{key} (an earlier step)") };
    let (media, excerpt) = match value {
        Value::Text(text, _) if *shown => {
            return Ok((
                vec![Block::Text(if *is_output { text.to_string() } else { format!("{label}: {text}") })],
                None,
            ));
        }
        Value::Text(text, _) => {
            let start = &text[..text.floor_char_boundary(EXCERPT_BYTES)];
            let excerpt = format!("\nThe text is too long to show here ({} bytes). It begins:\n{start}", text.len());
            (Media::Inline(Blob::from_bytes(text.to_string().into(), "text/plain")), excerpted.then_some(excerpt))
        }
        Value::Media(media) => (media.clone(), None),
        Value::Many(_) | Value::Pending { .. } => unreachable!("a result is one finished value"),
    };
    let saved = services.media.save(&media, *kind, &format!("{name}-{key}")).await?;
    let line = match (&services.public_url, saved.path.file_name()) {
        (Some(base), Some(file)) => format!("{label}: {}/out/{}", base.as_str().trim_end_matches('/'), file.display()),
        _ => format!("{label}: saved {}", saved.path.display()),
    };
    let mut blocks = vec![Block::Text(line.clone() + &excerpt.unwrap_or_default())];
    if services.previews
        && *shown
        && *kind == MediaKind::Image
        && let Ok(preview) = services.media.preview(&saved, &media).await
    {
        let base64 = String::from_utf8_lossy(&preview.base64()).into_owned();
        blocks.push(Block::Image { base64, mime: preview.mime().to_owned() });
    }
    Ok((blocks, Some(SavedFile { key: key.clone(), path: saved.path, line })))
}
