//! A run as its callers see it: its progress, and in the end its report. Any number may wait, or none.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use tokio::{sync::SetOnce, time::Instant};
use tokio_util::sync::CancellationToken;
use tool::Progress;

use crate::{Report, step::Context};

/// Some clients drop a call that stays silent.
const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct RunHandle(Arc<Shared>);

struct Shared {
    cancel: CancellationToken,
    started: Instant,
    report: SetOnce<Arc<Report>>,
    live: Mutex<Live>,
}

#[derive(Default)]
struct Live {
    listeners: Vec<Progress>,
    /// Let go at the end, with all that the run holds.
    context: Option<Arc<Context>>,
    running: Vec<usize>,
    finished_steps: usize,
}

/// Takes a listener off the run when its wait ends.
struct Listening<'a>(&'a RunHandle, &'a Progress);

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.live().listeners.retain(|listener| !listener.same_channel(self.1));
    }
}

impl RunHandle {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Shared {
            cancel: CancellationToken::new(),
            started: Instant::now(),
            report: SetOnce::new(),
            live: Mutex::default(),
        }))
    }

    fn live(&self) -> MutexGuard<'_, Live> {
        tool::lock(&self.0.live)
    }

    /// Dropping the future leaves the run going.
    pub async fn wait(&self, progress: Option<&Progress>) -> Arc<Report> {
        let Some(progress) = progress else { return self.0.report.wait().await.clone() };
        self.live().listeners.push(progress.clone());
        let _listening = Listening(self, progress);
        if self.live().context.is_some() {
            let _ = progress.send(self.status());
        }
        loop {
            match tokio::time::timeout(HEARTBEAT, self.0.report.wait()).await {
                Ok(report) => return report.clone(),
                Err(_) => drop(progress.send(self.status())),
            }
        }
    }

    pub fn report(&self) -> Option<Arc<Report>> {
        self.0.report.get().cloned()
    }

    /// What the run is doing now.
    pub fn status(&self) -> String {
        let (live, seconds) = (self.live(), self.0.started.elapsed().as_secs());
        let Some(context) = live.context.as_ref().filter(|_| !live.running.is_empty()) else {
            return format!("working, {seconds} s in");
        };
        let names =
            graph::text::list(live.running.iter().map(|&node| context.graph.nodes()[node].display_name()), ", ", 200);
        format!("[{}/{}] waiting for {names}, {seconds} s in", live.finished_steps, context.graph.order().len())
    }

    /// No further paid step starts. Those that are paid for are seen through.
    pub fn cancel(&self) {
        self.0.cancel.cancel();
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.cancel.is_cancelled()
    }

    /// True if all that it is waiting for is jobs, which another start of the run could collect.
    pub fn resumable(&self) -> bool {
        let live = self.live();
        let has_job = |context: &Arc<Context>| live.running.iter().all(|&node| context.bills[node].ticket().is_some());
        !live.running.is_empty() && live.context.as_ref().is_some_and(has_job)
    }

    pub(crate) fn cancellation(&self) -> &CancellationToken {
        &self.0.cancel
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.0.started.elapsed()
    }

    pub(crate) fn begin(&self, context: Arc<Context>) {
        self.live().context = Some(context);
    }

    pub(crate) fn step_started(&self, node: usize, line: impl FnOnce() -> String) {
        let mut live = self.live();
        live.running.push(node);
        live.tell(line);
    }

    pub(crate) fn step_ended(&self, node: usize, line: impl FnOnce() -> String) {
        let mut live = self.live();
        live.running.retain(|&running| running != node);
        live.finished_steps += 1;
        live.tell(line);
    }

    pub(crate) fn finish(&self, report: Report) {
        self.live().context = None;
        let _ = self.0.report.set(Arc::new(report));
    }
}

impl Live {
    fn tell(&self, line: impl FnOnce() -> String) {
        let Some(context) = self.context.as_ref().filter(|_| !self.listeners.is_empty()) else { return };
        let line = format!("[{}/{}] {}", self.finished_steps, context.graph.order().len(), line());
        self.listeners.iter().for_each(|listener| drop(listener.send(line.clone())));
    }
}
