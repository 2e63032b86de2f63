//! The supervisor of runs, and the handle that starts them.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use graph::{CheckedGraph, Forecast, Runs};
use ledger::Budget;
use media::MediaPool;
use money::Usd;
use provider::Provider;
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio_util::task::TaskTracker;
use tool::{Handle, StartError, Supervisor};
use url::Url;

use crate::{
    Arguments, Journal, Report, RunHandle, StepRecord, Trust,
    actor::{Launch, RunActor},
};

const MAX_RUNS: usize = 2_000;

#[derive(Clone)]
pub struct Services {
    pub provider: Provider,
    pub media: MediaPool,
    /// Whether image results come with a small inline copy.
    pub previews: bool,
    /// The most that one run may spend.
    pub max_run_usd: Option<Usd>,
    pub budget: Option<Budget>,
    /// If there is one, results name media by its URL under this, and not by its path.
    pub public_url: Option<Url>,
}

impl Services {
    /// With no limit on spending.
    pub fn new(provider: Provider, media: MediaPool) -> Self {
        Self { provider, media, previews: true, max_run_usd: None, budget: None, public_url: None }
    }

    /// Waits only for catalogs that have never been tried.
    pub fn load_catalogs<'a>(&self, graphs: impl IntoIterator<Item = &'a CheckedGraph>) -> BoxFuture<'_, ()> {
        let kinds: HashSet<_> =
            graphs.into_iter().flat_map(CheckedGraph::nodes).filter_map(|node| node.spec().catalog()).collect();
        join_all(kinds.into_iter().map(|kind| self.provider.load_catalog(kind))).map(drop).boxed()
    }

    /// From the catalogs at hand.
    pub fn forecast(&self, graph: &CheckedGraph, argument_chars: usize) -> Forecast {
        Forecast::of(graph, argument_chars, |kind, model| self.provider.loaded_entry(kind, model))
    }
}

#[derive(Default)]
pub struct Terms {
    /// No paid step starts once this is spent.
    pub limit: Option<Usd>,
    pub journal: Option<Arc<dyn Journal>>,
    /// The records of an interrupted start. Its jobs are collected, and each node is billed once.
    pub earlier: Vec<StepRecord>,
}

pub type Epilogue = Box<dyn FnOnce(Report) -> BoxFuture<'static, Report> + Send>;

pub struct Request {
    /// Names the run's files and log lines.
    pub name: String,
    pub graph: Arc<CheckedGraph>,
    pub trust: Trust,
    pub arguments: Arguments,
    pub terms: Terms,
    /// A failed or cancelled run of the same call. This one starts when that has ended, and reuses its steps.
    pub after: Option<RunHandle>,
    /// Sees the report before any caller does.
    pub epilogue: Option<Epilogue>,
}

#[derive(Clone)]
pub struct Runner {
    pub(crate) actor: Handle<Launch>,
    pub(crate) services: Arc<Services>,
    runs: TaskTracker,
    /// When the out folder was last seen to be writable.
    out_proved: Arc<Mutex<Option<Instant>>>,
}

impl Runner {
    pub async fn start(supervisor: &Supervisor, services: Services) -> Result<Self, StartError> {
        Ok(Self {
            actor: supervisor.child("runner", Nursery, ()).await?,
            services: Arc::new(services),
            runs: TaskTracker::new(),
            out_proved: Arc::default(),
        })
    }

    pub fn services(&self) -> &Services {
        &self.services
    }

    /// Whether there is a way to pay for each step, and somewhere to put what is paid for.
    /// A proof of the out folder that is younger than `proof_life` is not repeated.
    pub(crate) async fn check_means(&self, graph: &CheckedGraph, proof_life: Duration) -> Result<(), String> {
        for node in graph.nodes() {
            let payable = node.spec().catalog().map_or(Ok(()), |kind| self.services.provider.ready(kind));
            payable.map_err(|error| format!("{} cannot run: {error}", node.label()))?;
        }
        let proved = || tool::lock(&self.out_proved);
        let is_proved = proved().is_some_and(|at| at.elapsed() < proof_life);
        if !is_proved && graph.nodes().iter().any(|node| matches!(node.spec().runs, Runs::Paid(_) | Runs::Custom)) {
            let proof = self.services.media.check_out().await;
            *proved() = proof.is_ok().then(Instant::now);
            proof.map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    pub fn running(&self) -> usize {
        self.runs.len()
    }

    /// From now on new runs are told to try again. Returns when none is left.
    pub async fn drain(&self) {
        self.runs.close();
        self.runs.wait().await;
    }

    pub fn launch(&self, request: Request) -> RunHandle {
        let (runner, handle) = (self.clone(), RunHandle::new());
        let refusal = match (self.runs.is_closed(), self.running() >= MAX_RUNS) {
            (true, _) => Some("the server is restarting and ran nothing; try again in a few seconds".to_owned()),
            (false, busy) => {
                busy.then(|| format!("the server is busy with its limit of {MAX_RUNS} runs; try again shortly"))
            }
        };
        let run = handle.clone();
        self.runs.spawn(async move { runner.conduct(request, refusal, run).await });
        handle
    }
}

/// The parent of every run.
#[derive(Clone)]
struct Nursery;

impl Actor for Nursery {
    type Msg = Launch;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Launch>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(&self, myself: ActorRef<Launch>, launch: Launch, (): &mut ()) -> Result<(), ActorProcessingErr> {
        if let Err(error) = Actor::spawn_linked(None, RunActor, launch, myself.get_cell()).await {
            tracing::error!("a run could not start: {error}");
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Launch>,
        event: SupervisionEvent,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(_, error) = event {
            tracing::error!("a run failed: {error}");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Map, json};

    #[tokio::test]
    async fn a_kill_mid_job_reports_what_was_paid_and_buys_nothing_again() {
        let (standin, out) = (sandbox::Provider::start().await.unwrap(), tempfile::tempdir().unwrap());
        standin.record();
        standin.set_job_duration(Duration::from_secs(3600));
        let tree = Supervisor::start().await.unwrap();
        let provider = Provider::start(
            &tree,
            provider::Config {
                base_url: standin.url(),
                credentials: provider::Credentials::Key("k".into()),
                fixed_rate: None,
            },
        )
        .await
        .unwrap();
        let media = MediaPool::start(&tree, media::Config { out: out.path().into(), out_ttl: None, ffmpeg: None })
            .await
            .unwrap();
        let runner = Runner::start(&tree, Services::new(provider, media)).await.unwrap();
        let graph = json!({"nodes": [{"id": 1, "type": "tvideo", "fields": {"model": "m", "prompt": "p"}}]});
        let graph = Arc::new(CheckedGraph::from_json(graph).unwrap());
        let launch = |after| {
            let (arguments, terms) = (Arguments::new(&graph, Map::new(), Trust::Owner).unwrap(), Terms::default());
            runner.launch(Request {
                name: "t".into(),
                graph: graph.clone(),
                trust: Trust::Owner,
                arguments,
                terms,
                after,
                epilogue: None,
            })
        };
        let first = launch(None);
        standin.wait_for("/api/video/status", 1).await;
        runner.actor.kill().await;
        let killed = first.wait(None).await;
        assert!(killed.failure.as_ref().unwrap().contains("job vid_1 was paid for"));
        assert_eq!(killed.cost.to_string(), "$0.1000");

        let done = json!({"data": {"status": "COMPLETED", "output": {"url": "/files/a.mp4"}}});
        standin.always("/api/video/status", sandbox::Reply::json(200, done));
        let second = launch(Some(first)).wait(None).await;
        assert_eq!(
            (&second.failure, second.files.len(), second.cost.usd, standin.paid().len()),
            (&None, 1, Usd::ZERO, 1)
        );
    }
}
