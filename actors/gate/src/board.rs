//! What is in memory beside the books: each quote's view, the losses, and the results that can be replayed.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use money::Usd;
use tokio::sync::watch;
use tool::ToolResult;

use crate::{QuoteView, Status, limits::MAX_KEPT_BYTES};

/// What keeping a result costs beyond its blocks.
const RESULT_OVERHEAD_BYTES: usize = 512;

struct Entry {
    view: QuoteView,
    /// Made for the first watcher.
    channel: Option<watch::Sender<QuoteView>>,
    result: Option<Arc<ToolResult>>,
}

#[derive(Default)]
pub(crate) struct Board {
    entries: HashMap<Box<str>, Entry>,
    pub pending: usize,
    pub expired: usize,
    /// Those that were given a result, oldest first, with its size.
    kept: VecDeque<(Box<str>, usize)>,
    kept_bytes: usize,
    /// By tool, over the last 24 hours.
    pub losses: BTreeMap<String, Usd>,
}

impl Board {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    fn counter(&mut self, status: Status) -> Option<&mut usize> {
        match status {
            Status::Pending => Some(&mut self.pending),
            Status::Expired => Some(&mut self.expired),
            _ => None,
        }
    }

    pub fn show(&mut self, id: &str, view: QuoteView) {
        self.counter(view.status).into_iter().for_each(|count| *count += 1);
        let Some(entry) = self.entries.get_mut(id) else {
            self.entries.insert(id.into(), Entry { view, channel: None, result: None });
            return;
        };
        let before = entry.view.status;
        entry.publish(QuoteView { running: entry.view.running && view.status == Status::Paid, ..view });
        self.counter(before).into_iter().for_each(|count| *count -= 1);
    }

    pub fn forget(&mut self, id: &str) {
        let status = self.entries.remove(id).map(|entry| entry.view.status);
        status.and_then(|status| self.counter(status)).into_iter().for_each(|count| *count -= 1);
    }

    pub fn set_running(&mut self, id: &str, running: bool) {
        if let Some(entry) = self.entries.get_mut(id) {
            entry.publish(QuoteView { running: running && entry.view.status == Status::Paid, ..entry.view.clone() });
        }
    }

    pub fn watch(&mut self, id: &str) -> Option<watch::Receiver<QuoteView>> {
        let Entry { view, channel, .. } = self.entries.get_mut(id)?;
        Some(channel.get_or_insert_with(|| watch::Sender::new(view.clone())).subscribe())
    }

    pub fn keep(&mut self, id: &str, result: Arc<ToolResult>) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        let bytes = result.bytes() + RESULT_OVERHEAD_BYTES;
        entry.result = Some(result);
        self.kept.push_back((id.into(), bytes));
        self.kept_bytes += bytes;
        while self.kept_bytes > MAX_KEPT_BYTES
            && let Some((oldest, bytes)) = self.kept.pop_front()
        {
            self.kept_bytes -= bytes;
            self.entries.get_mut(&oldest).into_iter().for_each(|entry| entry.result = None);
        }
    }

    pub fn result(&self, id: &str) -> Option<Arc<ToolResult>> {
        self.entries.get(id)?.result.clone()
    }

    pub fn total_loss(&self) -> Usd {
        self.losses.values().copied().sum()
    }

    pub fn paused(&self, limit: Usd) -> Vec<&str> {
        self.losses.keys().map(String::as_str).filter(|tool| self.has_lost(tool, limit)).collect()
    }

    /// Whether the losses have reached `limit`, and `tool` caused some of them.
    pub fn has_lost(&self, tool: &str, limit: Usd) -> bool {
        self.losses.contains_key(tool) && self.total_loss() >= limit
    }
}

impl Entry {
    fn publish(&mut self, view: QuoteView) {
        if view != self.view {
            self.channel.take_if(|channel| channel.send(view.clone()).is_err());
            self.view = view;
        }
    }
}
