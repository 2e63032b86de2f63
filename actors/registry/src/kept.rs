//! Runs that a later call may need: by their run id, or because it is the same call again. All of it stays in memory.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use run::{Report, RunHandle};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

const KEEP: Duration = Duration::from_secs(3600);
const MAX_KEPT_BYTES: usize = 256 << 20;
/// Counted for each finished run, however little it holds, so that their number is bounded too.
const ENTRY_BYTES: usize = 32 << 10;

/// A keyed hash of all that makes two calls the same call.
pub(crate) type CallKey = u64;

struct Entry {
    run: RunHandle,
    /// `None` once no identical call may have it.
    key: Option<CallKey>,
    id: Option<String>,
    waiters: usize,
    /// Above zero once the run has ended.
    bytes: usize,
    expiry: Option<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct Table {
    /// Oldest first.
    entries: BTreeMap<u64, Entry>,
    by_id: HashMap<String, u64>,
    /// The entries that nobody is waiting for.
    idle: HashMap<CallKey, Vec<u64>>,
    last_number: u64,
    bytes: usize,
}

#[derive(Clone, Default)]
pub(crate) struct Kept(Arc<Mutex<Table>>);

/// One call's wait for a run.
pub(crate) struct Waiter {
    kept: Kept,
    number: u64,
    pub run: RunHandle,
    /// The run was already there.
    pub rejoined: bool,
    /// If this has fired when the wait ends, the run is cancelled.
    pub cancel: CancellationToken,
}

impl Kept {
    fn table(&self) -> MutexGuard<'_, Table> {
        tool::lock(&self.0)
    }

    /// Joins an identical run that nobody is waiting for. Otherwise `launch` starts one, after any that failed or was cancelled.
    pub fn join_or_launch(&self, key: Option<CallKey>, launch: impl FnOnce(Option<RunHandle>) -> RunHandle) -> Waiter {
        let mut table = self.table();
        let idle = key.and_then(|key| table.idle.get(&key)?.last().copied());
        let earlier = idle.map(|number| table.entries[&number].run.clone());
        if let Some((number, run)) = idle.zip(earlier.as_ref()) {
            if run.report().map_or(!run.is_cancelled(), |report| report.failure.is_none()) {
                return self.waiter(&mut table, number, true);
            }
            table.retire(number);
        }
        table.last_number += 1;
        let number = table.last_number;
        table.entries.insert(number, Entry { run: launch(earlier), key, id: None, waiters: 0, bytes: 0, expiry: None });
        self.waiter(&mut table, number, false)
    }

    pub fn find(&self, id: &str) -> Option<Waiter> {
        let mut table = self.table();
        let number = *table.by_id.get(id)?;
        Some(self.waiter(&mut table, number, false))
    }

    fn waiter(&self, table: &mut Table, number: u64, rejoined: bool) -> Waiter {
        table.leave_idle(number);
        let entry = table.entries.get_mut(&number).expect("the indexes name entries");
        entry.waiters += 1;
        Waiter { kept: self.clone(), number, run: entry.run.clone(), rejoined, cancel: CancellationToken::new() }
    }

    /// Counts the run's size once it has ended, and lets it go in time.
    async fn expire(self, number: u64, run: RunHandle) {
        let bytes = ENTRY_BYTES + run.wait(None).await.held_bytes();
        drop(run);
        self.table().weigh(number, bytes);
        tokio::time::sleep(KEEP).await;
        self.table().remove(number);
    }
}

impl Table {
    fn leave_idle(&mut self, number: u64) {
        let Some(key) = self.entries.get(&number).and_then(|entry| entry.key) else { return };
        if let Some(idle) = self.idle.get_mut(&key) {
            idle.retain(|&other| other != number);
            if idle.is_empty() {
                self.idle.remove(&key);
            }
        }
    }

    /// From now on only its run id reaches it.
    fn retire(&mut self, number: u64) {
        self.leave_idle(number);
        let Some(entry) = self.entries.get_mut(&number) else { return };
        entry.key = None;
        if entry.id.is_none() && entry.waiters == 0 {
            self.remove(number);
        }
    }

    fn remove(&mut self, number: u64) {
        self.leave_idle(number);
        let Some(entry) = self.entries.remove(&number) else { return };
        self.bytes -= entry.bytes;
        entry.id.and_then(|id| self.by_id.remove(&id));
    }

    fn weigh(&mut self, number: u64, bytes: usize) {
        let Some(entry) = self.entries.get_mut(&number) else { return };
        entry.bytes = bytes;
        self.bytes += bytes;
        while self.bytes > MAX_KEPT_BYTES {
            let Some((&oldest, _)) = self.entries.iter().find(|(_, entry)| entry.bytes > 0) else { break };
            self.remove(oldest);
        }
    }
}

impl Waiter {
    /// The run's id, which is made when it is first given out.
    pub fn id(&self) -> String {
        let table = &mut *self.kept.table();
        let Some(entry) = table.entries.get_mut(&self.number) else { return String::new() };
        let id = entry.id.get_or_insert_with(|| tool::unguessable_id("run_")).clone();
        table.by_id.insert(id.clone(), self.number);
        id
    }

    /// The caller has the report, so an identical call is a new generation, unless there is something to reuse.
    pub fn delivered(&self, report: &Report) {
        if !report.has_leftovers() {
            self.kept.table().retire(self.number);
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if self.cancel.is_cancelled() {
            self.run.cancel();
        }
        let table = &mut *self.kept.table();
        let Some(entry) = table.entries.get_mut(&self.number) else { return };
        entry.waiters -= 1;
        if entry.waiters > 0 {
            return;
        }
        if entry.key.is_none() && entry.id.is_none() {
            return table.remove(self.number);
        }
        entry.key.into_iter().for_each(|key| table.idle.entry(key).or_default().push(self.number));
        let expire = self.kept.clone().expire(self.number, self.run.clone());
        if let (None, Ok(runtime)) = (&entry.expiry, tokio::runtime::Handle::try_current()) {
            entry.expiry = Some(AbortOnDropHandle::new(runtime.spawn(expire)));
        }
    }
}
