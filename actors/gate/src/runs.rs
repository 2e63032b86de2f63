//! The paid runs of this process. Each belongs to its payment, not to a caller, and has a task that sees it settled.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::BoxFuture;
use run::{Journal, Report, StepRecord, Terms};
use serde_json::{Map, Value};
use tokio::{
    sync::SetOnce,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;
use tool::{Progress, ToolResult};

use crate::{
    Core, Job,
    limits::{MAX_PAID_RUNS, RESUMABLE_WAIT, RUN_DEADLINE},
    lock,
    machine::Event,
    sale::{Delivery, Pointer, Sale, Stage},
    words,
};

/// How long a write that failed waits to be tried again.
const RETRY: Duration = Duration::from_secs(1);
const DRAIN_POLL: Duration = Duration::from_millis(20);
/// How long a drain waits for the runs that it leaves to be noted.
const PAUSE_DEADLINE: Duration = Duration::from_secs(3);

/// The result, if a run made one. The error tells the caller to try again.
type Ended = Result<Option<Arc<ToolResult>>, &'static str>;

#[derive(Default)]
pub(crate) struct Run {
    job: SetOnce<Arc<dyn Job>>,
    ended: SetOnce<Ended>,
}

pub(crate) enum Waited {
    Ended(Ended),
    Running(String),
}

impl Run {
    pub async fn wait(&self, progress: Option<&Progress>, deadline: Option<Instant>) -> Waited {
        let relay = async {
            if progress.is_some() {
                self.job.wait().await.wait(progress).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            ended = self.ended.wait() => Waited::Ended(ended.clone()),
            never = relay => never,
            () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                Waited::Running(self.job.get().map_or_else(|| "starting".to_owned(), |job| job.status()))
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Runs {
    by_payment: Mutex<HashMap<String, Arc<Run>>>,
    /// Each rerun's loss is stored before the next is weighed.
    rerun_turn: tokio::sync::Mutex<()>,
    /// The runs are to be left for the next process.
    paused: CancellationToken,
    pub abandoned: CancellationToken,
}

impl Runs {
    pub fn len(&self) -> usize {
        lock(&self.by_payment).len()
    }

    pub fn find(&self, id: &str) -> Option<Arc<Run>> {
        lock(&self.by_payment).get(id).cloned()
    }

    pub async fn drain(&self, deadline: Duration) {
        let began = Instant::now();
        let can_be_left =
            |run: &Arc<Run>| began.elapsed() >= RESUMABLE_WAIT && run.job.get().is_some_and(|job| job.resumable());
        self.until(deadline, can_be_left).await;
        self.paused.cancel();
        self.until(PAUSE_DEADLINE, |_| false).await;
    }

    /// Waits until every run has ended or is `done`.
    async fn until(&self, deadline: Duration, done: impl Fn(&Arc<Run>) -> bool) {
        let began = Instant::now();
        while began.elapsed() < deadline && !lock(&self.by_payment).values().all(&done) {
            tokio::time::sleep(DRAIN_POLL).await;
        }
    }
}

/// A run's place in the table. However its task ends, its callers hear of it and another start becomes possible.
struct Place {
    core: Arc<Core>,
    id: String,
    run: Arc<Run>,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.run.job.get().into_iter().filter(|_| !self.run.ended.initialized()).for_each(|job| job.cancel());
        self.core.board().set_running(&self.id, false);
        lock(&self.core.runs.by_payment).remove(&self.id);
        let _ = self.run.ended.set(Err(words::RESTARTING));
    }
}

struct Steps {
    core: Arc<Core>,
    id: String,
}

impl Journal for Steps {
    /// A step that cannot be stored holds its run up, since a restart would buy it again.
    fn record(&self, step: StepRecord) -> BoxFuture<'_, ()> {
        let storing = self.core.insist(&self.id, Event::Step(step));
        Box::pin(async { _ = self.core.runs.abandoned.run_until_cancelled(storing).await })
    }
}

impl Core {
    /// Starts the run of a paid sale, or the rerun of a closed one, unless that is under way.
    pub(crate) fn start_run(self: &Arc<Self>, sale: Sale, arguments: Map<String, Value>) -> Result<Arc<Run>, String> {
        let mut runs = lock(&self.runs.by_payment);
        if let Some(run) = runs.get(&sale.id) {
            return Ok(run.clone());
        } else if self.draining.is_cancelled() {
            return Err(words::RESTARTING.to_owned());
        } else if runs.len() >= MAX_PAID_RUNS {
            return Err(format!("the server is busy with its limit of {MAX_PAID_RUNS} runs. {}", words::RETRY));
        }
        let run = runs.entry(sale.id.clone()).or_default().clone();
        drop(runs);
        let place = Place { core: self.clone(), id: sale.id.clone(), run: run.clone() };
        tokio::spawn(self.runs.abandoned.clone().run_until_cancelled_owned(async move {
            let (core, token) = (&place.core, getrandom::u64().expect("the system provides random numbers"));
            match core.runs.paused.run_until_cancelled(core.see_through(&place, sale, arguments, token)).await {
                Some(ended) => _ = place.run.ended.set(ended),
                None => {
                    place.run.job.get().into_iter().for_each(|job| job.cancel());
                    let _ = core.apply(&place.id, Event::Pause { token }).await;
                }
            }
        }));
        Ok(run)
    }

    async fn see_through(
        self: &Arc<Self>,
        place: &Place,
        sale: Sale,
        arguments: Map<String, Value>,
        token: u64,
    ) -> Ended {
        let (shop, id) = (&self.config.shop, &place.id);
        let available = shop.has(&sale.tool, sale.graph);
        // Quotes that were hoarded before a tool was paused cannot run its losses up without end.
        let ruinous = || self.board().has_lost(&sale.tool, self.config.max_loss + self.config.max_loss);
        let is_rerun = matches!(sale.stage, Stage::Closed(_));
        let turn = if is_rerun { Some(self.runs.rerun_turn.lock().await) } else { None };
        let event = match sale.stage {
            Stage::Closed(_) if !available => return Ok(None),
            Stage::Closed(ref closed) if ruinous() => return closed.has_files().then_some(None).ok_or(words::PAUSED),
            Stage::Closed(_) => Event::Rerun { token },
            _ => {
                // After a restore from a backup, only the chain can tell that a deposit has been used.
                if !self.config.detector.has_scanned() {
                    self.config.detector.can_see().await;
                }
                Event::Claim { token, runnable: available && !ruinous() }
            }
        };
        let claimed = self.apply(id, event).await.map_err(|_| words::STORE_FAILED)?;
        drop(turn);
        let Some(sale) = claimed.filter(|sale| sale.is_held_by(token)) else { return Ok(None) };
        let mut terms = Terms { limit: Some(sale.usd), ..Terms::default() };
        if let Stage::Paid(paid) = &sale.stage {
            terms.journal = Some(Arc::new(Steps { core: self.clone(), id: id.clone() }));
            terms.earlier = paid.steps.clone();
        }
        self.board().set_running(id, true);
        let report = match shop.launch(&sale.tool, sale.graph, arguments, terms) {
            Ok(job) => finish(&place.run, job).await,
            Err(reason) => Arc::new(Report::failed(reason)),
        };
        let (cost, failed) = (report.cost.usd, report.failure.as_ref());
        // A refunded run delivers nothing.
        let result = Arc::new(failed.map_or_else(|| report.to_result(), ToolResult::error));
        if matches!(sale.stage, Stage::Paid(_)) {
            let files =
                report.files.iter().cloned().map(|file| Pointer { key: file.key, path: file.path, line: file.line });
            let delivery = Delivery { files: files.collect(), has_text: report.has_text };
            self.insist(
                id,
                if failed.is_some() { Event::Failed { cost } } else { Event::Succeeded { cost, delivery } },
            )
            .await;
        }
        self.board().keep(id, result.clone());
        Ok(Some(result))
    }

    /// Tries until the event is stored.
    async fn insist(self: &Arc<Self>, id: &str, event: Event) {
        while let Err(error) = self.apply(id, event.clone()).await {
            self.warn(format!("paid runs wait until they can be recorded: {error}"));
            tokio::time::sleep(RETRY).await;
        }
    }
}

async fn finish(run: &Run, job: Arc<dyn Job>) -> Arc<Report> {
    let _ = run.job.set(job.clone());
    timeout(RUN_DEADLINE, job.wait(None)).await.unwrap_or_else(|_| {
        job.cancel();
        Arc::new(Report::failed(format!("the run did not end within {} minutes", RUN_DEADLINE.as_secs() / 60)))
    })
}
