//! One run. Free nodes that need no paid result go first, then the rest are rehearsed, and only then is anything paid.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use graph::{Runs, text};
use provider::ProviderError;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::{sync::oneshot, task::JoinSet, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    Report, RunHandle,
    error::{NodeError, Result},
    nodes,
    preflight::{self, Problem},
    recall::Recall,
    report,
    schedule::Schedule,
    step::{Context, Step},
    value::{Ports, Produced},
};

const MAX_STEPS_AT_ONCE: usize = 64;

pub(crate) struct Launch {
    pub context: Arc<Context>,
    pub name: String,
    pub schedule: Schedule,
    pub notes: Vec<String>,
    pub handle: RunHandle,
    /// Stops paid requests. It fires with the handle's cancellation, and when the run can no longer succeed.
    pub halt: CancellationToken,
    pub reply: oneshot::Sender<Report>,
}

pub(crate) enum Msg {
    Finished(usize, Result<Produced>, Vec<String>),
    Rehearsed(Vec<Problem>),
    Delivered(Box<Report>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Free,
    Rehearsing,
    Paying,
    Delivering,
}

pub(crate) struct RunActor;

pub(crate) struct Run {
    myself: ActorRef<Msg>,
    context: Arc<Context>,
    name: String,
    schedule: Schedule,
    phase: Phase,
    running: HashMap<usize, Instant>,
    /// Dropped with the actor, which stops them.
    tasks: JoinSet<()>,
    notes: Vec<String>,
    handle: RunHandle,
    halt: CancellationToken,
    reply: Option<oneshot::Sender<Report>>,
    /// The steps that the same inputs would make fail again.
    failed_for_good: Vec<usize>,
}

impl Actor for RunActor {
    type Msg = Msg;
    type State = Run;
    type Arguments = Launch;

    async fn pre_start(&self, myself: ActorRef<Msg>, launch: Launch) -> std::result::Result<Run, ActorProcessingErr> {
        Ok(Run::new(myself, launch))
    }

    async fn post_start(&self, _: ActorRef<Msg>, run: &mut Run) -> std::result::Result<(), ActorProcessingErr> {
        run.begin();
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Msg>,
        message: Msg,
        run: &mut Run,
    ) -> std::result::Result<(), ActorProcessingErr> {
        match message {
            Msg::Finished(node, result, notes) => run.step_finished(node, result, notes),
            Msg::Rehearsed(problems) => run.rehearsed(problems),
            Msg::Delivered(report) => run.reply(*report),
        }
        Ok(())
    }
}

impl Run {
    fn new(myself: ActorRef<Msg>, launch: Launch) -> Self {
        let Launch { context, name, schedule, notes, handle, halt, reply } = launch;
        let (phase, running, tasks) = (Phase::Free, HashMap::new(), JoinSet::new());
        Self {
            myself,
            context,
            name,
            schedule,
            phase,
            running,
            tasks,
            notes,
            handle,
            halt,
            reply: Some(reply),
            failed_for_good: Vec::new(),
        }
    }

    fn begin(&mut self) {
        self.handle.begin(self.context.clone());
        for (node, problem) in preflight::evident(&self.context.graph, &self.context.services.media) {
            self.schedule.fail(node, problem);
        }
        self.advance();
    }

    /// Runs `work` beside the mailbox, and posts its outcome there.
    fn spawn(&mut self, work: impl Future<Output = Msg> + Send + 'static) {
        let myself = self.myself.clone();
        self.tasks.spawn(async move {
            match AssertUnwindSafe(work).catch_unwind().await {
                Ok(message) => drop(myself.send_message(message)),
                Err(_) => myself.kill(),
            }
        });
    }

    fn advance(&mut self) {
        let graph = self.context.graph.clone();
        let is_free = |node: usize| matches!(graph.nodes()[node].spec().runs, Runs::Pure | Runs::Local);
        loop {
            if self.schedule.doomed {
                self.halt.cancel();
            }
            let (halted, paying) = (self.halt.is_cancelled(), self.phase == Phase::Paying);
            let has_room = self.running.len() < MAX_STEPS_AT_ONCE;
            let Some(node) = self.schedule.take_ready(|node| has_room && (is_free(node) || paying || halted)) else {
                break;
            };
            // After a failure, free nodes still finish what was paid for.
            if self.handle.is_cancelled() || (halted && !(is_free(node) && paying)) {
                self.schedule.stop(node);
            } else {
                self.start(node);
            }
        }
        if !self.running.is_empty() {
            return;
        }
        match graph.order().iter().filter(|&&node| self.phase == Phase::Free && self.schedule.is_open(node)).count() {
            0 => self.deliver(),
            // A lone step makes its own checks before it pays.
            1 => self.rehearsed(Vec::new()),
            _ => {
                self.phase = Phase::Rehearsing;
                self.spawn(preflight::rehearse(&self.context, &self.schedule).map(Msg::Rehearsed));
            }
        }
    }

    fn deliver(&mut self) {
        self.phase = Phase::Delivering;
        let report = report::deliver(&self.context, &self.schedule, &self.name, std::mem::take(&mut self.notes));
        self.spawn(report.map(|report| Msg::Delivered(Box::new(report))));
    }

    fn start(&mut self, at: usize) {
        let has_job = self.context.bills[at].ticket().is_some();
        let inputs = if has_job { Ok(Ports::new()) } else { self.schedule.inputs(at) };
        let step = match inputs.and_then(|inputs| Step::new(self.context.clone(), at, inputs, false)) {
            Ok(step) => step,
            Err(error) => return self.record(at, Err(error), Duration::ZERO),
        };
        let runs = step.node().spec().runs;
        if runs == Runs::Pure {
            let (result, notes) = nodes::perform_pure(step);
            self.notes.extend(notes);
            return self.record(at, result, Duration::ZERO);
        }
        let model = step
            .model()
            .ok()
            .filter(|_| runs != Runs::Custom)
            .map(|model| format!(" on {}", text::excerpt(&model, 80)));
        self.handle
            .step_started(at, || format!("{}: started{}", step.node().display_name(), model.unwrap_or_default()));
        self.running.insert(at, Instant::now());
        // A request that is under way is seen through, since it is paid for. Local work can just stop.
        let cancel = if runs == Runs::Local { self.handle.cancellation().clone() } else { CancellationToken::new() };
        self.spawn(async move {
            let stopped = || (Err(ProviderError::Halted.into()), Vec::new());
            let (result, notes) = cancel.run_until_cancelled(nodes::perform(step)).await.unwrap_or_else(stopped);
            Msg::Finished(at, result, notes)
        });
    }

    fn step_finished(&mut self, node: usize, mut result: Result<Produced>, notes: Vec<String>) {
        result.iter_mut().for_each(|produced| produced.notes.clone_from(&notes));
        while self.tasks.try_join_next().is_some() {}
        let took = self.running.remove(&node).map_or(Duration::ZERO, |started| started.elapsed());
        self.notes.extend(notes);
        self.record(node, result, took);
        self.advance();
    }

    fn record(&mut self, node: usize, result: Result<Produced>, took: Duration) {
        self.failed_for_good.extend(result.as_ref().is_err_and(NodeError::is_lasting).then_some(node));
        self.handle.step_ended(node, || {
            let ending = if result.is_ok() { "done" } else { "failed" };
            let took = if took.is_zero() { String::new() } else { format!(" after {:.1} s", took.as_secs_f64()) };
            format!("{}: {ending}{took}", self.context.graph.nodes()[node].display_name())
        });
        match result {
            Ok(produced) => self.schedule.finish(node, produced),
            Err(NodeError::Provider(ProviderError::Halted)) => self.schedule.stop(node),
            Err(error) => self.schedule.fail(node, error),
        }
    }

    fn rehearsed(&mut self, problems: Vec<Problem>) {
        for (node, problem) in problems {
            self.schedule.fail(node, problem);
        }
        self.phase = Phase::Paying;
        self.advance();
    }

    fn reply(&mut self, mut report: Report) {
        if report.failure.is_some() {
            report.leftovers = Recall::left_by(&self.context, Some(&self.schedule));
            report.failed_for_good.append(&mut self.failed_for_good);
        }
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(report);
        }
        self.myself.stop(None);
    }
}

/// A job goes on at NanoGPT when its run is gone, so its id is left where the owner can find it.
impl Drop for Run {
    fn drop(&mut self) {
        for job in self.running.keys().filter_map(|&node| self.context.bills[node].job()) {
            tracing::warn!(
                "{} ended while its paid job {job} was running; look for the result in your NanoGPT history",
                self.name
            );
        }
    }
}
