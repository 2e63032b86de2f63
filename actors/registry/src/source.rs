//! The registry as a tool source: finds a call's graph, checks its arguments, starts or rejoins its run, and waits.

use std::{
    hash::{BuildHasher, Hash, Hasher, RandomState},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use graph::{CheckedGraph, Forecast, text};
use run::{Arguments, Report, Request, RunHandle, Runner, Terms, Trust};
use serde_json::{Map, Value};
use tokio::{sync::watch, time::Instant};
use tool::{About, Block, Call, CallError, Caller, Handle, StartError, Supervisor, ToolList, ToolResult, ToolSource};

use crate::{
    GraphTool, Library, RUN_NOODLE, Shelf,
    actor::{Keeper, Msg},
    builtin::{Given, INSPECT_NOODLE, Target, WAIT_FOR_RUN, bad},
    kept::{Kept, Waiter},
    links,
};

const SANDBOX_NOTE: &str = "sandbox placeholder: no real model ran, nothing was spent, and any cost below is made up";
/// How long a cancellation waits to answer with the run's own report.
const CANCEL_WAIT: Duration = Duration::from_secs(1);
const FOR_EVER: Duration = Duration::from_secs(365 * 86_400);

pub struct Config {
    pub library: Library,
    pub out: PathBuf,
    /// Lists long names in their short form.
    pub short_names: bool,
    pub sandbox: bool,
    /// A call that is still running after this returns a run id. Zero is never.
    pub wait: Duration,
}

pub struct Registry {
    actor: Handle<Msg>,
    shelf: watch::Receiver<Arc<Shelf>>,
    list: watch::Receiver<ToolList>,
    runner: Runner,
    kept: Kept,
    hashers: RandomState,
    sandbox: bool,
    wait: Duration,
}

/// A call's graph.
struct Found {
    name: String,
    graph: Arc<CheckedGraph>,
    trust: Trust,
    /// Tells it from every other graph.
    identity: u64,
    /// It is a saved tool as it is, so what it costs is worth recording.
    as_saved: bool,
}

fn trust_of(caller: Caller) -> Trust {
    if caller == Caller::Local { Trust::Owner } else { Trust::Stranger }
}

impl Registry {
    pub async fn start(supervisor: &Supervisor, config: Config, runner: Runner) -> Result<Self, StartError> {
        let (sandbox, wait) = (config.sandbox, config.wait);
        let keeper = Keeper::new(config, runner.clone());
        let (shelf, list) = (keeper.shelf.subscribe(), keeper.list.subscribe());
        let actor = supervisor.child("registry", keeper, ()).await?;
        Ok(Self { actor, shelf, list, runner, kept: Kept::default(), hashers: RandomState::new(), sandbox, wait })
    }

    /// Changes on a reload, on a new observed cost, and when prices arrive.
    pub fn shelf(&self) -> watch::Receiver<Arc<Shelf>> {
        self.shelf.clone()
    }

    pub fn runner(&self) -> &Runner {
        &self.runner
    }

    /// Returns when the descriptions show what forecasts can be had.
    pub async fn load_prices(&self) {
        let shelf = self.shelf.borrow().clone();
        crate::actor::load_prices(&self.runner, &shelf).await;
        let _ = self.actor.call_idempotent(|done| Msg::Priced(Some(done))).await;
    }

    pub async fn load_catalogs(&self, tool: &GraphTool) {
        self.runner.services().load_catalogs([&*tool.graph]).await;
    }

    /// From the catalogs at hand.
    pub fn forecast(&self, tool: &GraphTool, argument_chars: usize) -> Forecast {
        self.runner.services().forecast(&tool.graph, argument_chars)
    }

    /// Whether a stranger's call could run, as far as that can be known for free. The inner error says why not.
    pub async fn check(
        &self,
        tool: &GraphTool,
        arguments: &Map<String, Value>,
    ) -> Result<Result<(), String>, CallError> {
        let arguments = Arguments::new(&tool.graph, arguments.clone(), Trust::Stranger)?;
        Ok(self.runner.check(tool.graph.clone(), Trust::Owner, arguments).await)
    }

    /// Starts a stranger's call, which shares nothing with any other run.
    pub fn launch(
        &self,
        tool: &Arc<GraphTool>,
        arguments: Map<String, Value>,
        terms: Terms,
    ) -> Result<RunHandle, CallError> {
        let arguments = Arguments::new(&tool.graph, arguments, Trust::Stranger)?;
        Ok(self.start_run(self.saved(tool), arguments, terms, None))
    }

    fn saved(&self, tool: &GraphTool) -> Found {
        let identity = *tool.identity.get_or_init(|| self.hashers.hash_one((&tool.name, &tool.source)));
        Found { name: tool.name.clone(), graph: tool.graph.clone(), trust: Trust::Owner, identity, as_saved: true }
    }

    fn start_run(&self, found: Found, arguments: Arguments, terms: Terms, after: Option<RunHandle>) -> RunHandle {
        let Found { name, graph, trust, as_saved, .. } = found;
        let (actor, sandbox, observed) =
            (self.actor.clone(), self.sandbox, (as_saved && graph.spends()).then(|| name.clone()));
        let epilogue = move |mut report: Report| {
            async move {
                if let Some(tool) = observed.filter(|_| report.failure.is_none()) {
                    let (cost, took) =
                        (provider::Cost { usd: report.cost.usd + report.reused, ..report.cost }, report.elapsed);
                    let _ = actor.call_idempotent(|done| Msg::Succeeded { tool: tool.clone(), cost, took, done }).await;
                }
                report.notes.splice(..0, sandbox.then(|| SANDBOX_NOTE.to_owned()));
                report
            }
            .boxed()
        };
        self.runner.launch(Request { name, graph, trust, arguments, terms, after, epilogue: Some(Box::new(epilogue)) })
    }

    /// The inner error is for a graph that cannot be had or cannot run.
    async fn find(
        &self,
        target: Target,
        settings: Map<String, Value>,
        caller: Caller,
    ) -> Result<Result<Found, String>, CallError> {
        let shelf = self.shelf.borrow().clone();
        let unsaved = |graph, identity| Found {
            name: "noodle".to_owned(),
            graph: Arc::new(graph),
            trust: Trust::Stranger,
            identity,
            as_saved: false,
        };
        let found = match target {
            Target::Link(link) if shelf.position(&link).is_none() => {
                let opened = links::open(link, trust_of(caller).reach(), &self.runner.services().media).await;
                opened
                    .map(|(graph, link)| unsaved(graph, self.hashers.hash_one(&link)))
                    .map_err(|error| error.to_string())
            }
            Target::Link(name) | Target::Saved(name) => Ok(self.saved(shelf.find(&name)?)),
            Target::Inline(document) => {
                let identity = self.hashers.hash_one(&document);
                CheckedGraph::from_json(document.into())
                    .map(|graph| unsaved(graph, identity))
                    .map_err(|error| format!("the graph cannot run: {error}"))
            }
        };
        Ok(match found {
            Ok(found) if !settings.is_empty() => {
                let (graph, identity) = (
                    found.graph.overridden(&settings).map_err(bad)?,
                    self.hashers.hash_one((found.identity, &settings)),
                );
                Ok(Found { graph: Arc::new(graph), identity, as_saved: false, ..found })
            }
            found => found,
        })
    }

    async fn run(
        &self,
        found: Found,
        inputs: Map<String, Value>,
        call: &Call,
        deadline: Instant,
    ) -> Result<ToolResult, CallError> {
        let arguments = Arguments::new(&found.graph, inputs, trust_of(call.caller))?;
        let key = (call.caller != Caller::Stranger).then(|| {
            let mut hasher = self.hashers.build_hasher();
            found.identity.hash(&mut hasher);
            arguments.identify(&found.graph, &mut hasher);
            hasher.finish()
        });
        let mut waiter =
            self.kept.join_or_launch(key, |after| self.start_run(found, arguments, Terms::default(), after));
        waiter.cancel = call.cancel.clone();
        Ok(self.wait(waiter, call, deadline).await)
    }

    async fn wait(&self, waiter: Waiter, call: &Call, deadline: Instant) -> ToolResult {
        let pass_on_cancellation = async {
            waiter.cancel.cancelled().await;
            waiter.run.cancel();
            std::future::pending().await
        };
        let report = tokio::select! {
            biased;
            report = waiter.run.wait(call.progress.as_ref()) => report,
            never = pass_on_cancellation => never,
            () = tokio::time::sleep_until(deadline) => return self.marked(unfinished(&waiter)),
        };
        waiter.delivered(&report);
        let mut result = report.to_result();
        if waiter.rejoined {
            add_note(&mut result, "this is the run that an identical call had started, so nothing was bought twice");
        }
        result
    }

    async fn run_noodle(
        &self,
        arguments: Map<String, Value>,
        call: &Call,
        deadline: Instant,
    ) -> Result<ToolResult, CallError> {
        let mut given = Given::new(arguments, &["url", "tool", "graph", "inputs", "settings"])?;
        let target =
            given.target()?.ok_or_else(|| bad("missing required argument: one of \"url\", \"tool\" and \"graph\""))?;
        let inputs = given.object("inputs")?;
        match self.find(target, given.object("settings")?, call.caller).await? {
            Ok(found) => self.run(found, inputs, call, deadline).await,
            Err(reason) => Ok(self.marked(ToolResult::error(reason))),
        }
    }

    async fn inspect_noodle(&self, arguments: Map<String, Value>, caller: Caller) -> Result<ToolResult, CallError> {
        let mut given = Given::new(arguments, &["url", "tool", "graph", "settings"])?;
        let Some(target) = given.target()? else {
            let shelf = self.shelf.borrow().clone();
            let line = |tool: &Arc<GraphTool>| {
                format!(
                    "{}: {}",
                    tool.listed_name,
                    tool.graph.purpose().unwrap_or_else(|| crate::describe::steps(&tool.graph))
                )
            };
            return Ok(ToolResult::text(text::list(shelf.tools.iter().map(line), "\n", 60_000)));
        };
        Ok(match self.find(target, given.object("settings")?, caller).await? {
            Ok(found) => ToolResult::text(format!(
                "{}\n{}",
                found.name,
                crate::inspect(&self.runner, &found.graph, found.trust).await
            )),
            Err(reason) => ToolResult::error(reason),
        })
    }

    /// Cancelling this call ends only the wait; its `cancel` argument is what stops the run.
    async fn wait_for_run(
        &self,
        arguments: Map<String, Value>,
        call: &Call,
        mut deadline: Instant,
    ) -> Result<ToolResult, CallError> {
        let mut given = Given::new(arguments, &["run_id", "cancel"])?;
        let (id, cancel) =
            (given.text("run_id")?.ok_or_else(|| bad("missing required argument: \"run_id\""))?, given.flag("cancel")?);
        let Some(waiter) = self.kept.find(&id) else {
            return Ok(self.marked(ToolResult::error(
                "there is no run with this id. A result is kept for an hour, and not across a restart of the server",
            )));
        };
        if cancel {
            waiter.run.cancel();
            deadline = Instant::now() + CANCEL_WAIT;
        }
        Ok(self.wait(waiter, call, deadline).await)
    }

    fn marked(&self, mut result: ToolResult) -> ToolResult {
        if self.sandbox {
            add_note(&mut result, SANDBOX_NOTE);
        }
        result
    }
}

/// Notes come first, unless there is a failure to lead with.
fn add_note(result: &mut ToolResult, note: &str) {
    result.blocks.insert(usize::from(result.is_error), Block::Text(format!("note: {note}")));
}

fn unfinished(waiter: &Waiter) -> ToolResult {
    let (id, status) = (waiter.id(), waiter.run.status());
    ToolResult::text(match waiter.run.is_cancelled() {
        true => format!(
            "cancelled: no further step will be paid for. Those that are paid for are finishing ({status}).\nrun_id: {id}\nCall {WAIT_FOR_RUN} with it to collect them."
        ),
        false => format!(
            "still running: {status}\nrun_id: {id}\nCall {WAIT_FOR_RUN} with this run_id to go on waiting, or add cancel: true to stop. Do not repeat the call."
        ),
    })
}

impl ToolSource for Registry {
    fn about(&self) -> About {
        let instructions = format!(
            "Each tool runs a nanoodle media pipeline. Most spend the user's money on every call, so do not repeat a call that \
             succeeded; {INSPECT_NOODLE} shows the forecast for free. Leave out optional inputs to use their defaults. A result \
             says where its media is, and ends with the cost. A long call answers with a run id: pass it to {WAIT_FOR_RUN}."
        );
        let (name, title, description) = ("nanoodle-mcp", "nanoodle", "Runs nanoodle media pipelines on NanoGPT");
        About { name, title, description, website: None, instructions, fixed_for: None, closing_grace: Duration::ZERO }
    }

    fn tools(&self) -> watch::Receiver<ToolList> {
        self.list.clone()
    }

    fn call(&self, mut call: Call) -> BoxFuture<'_, Result<ToolResult, CallError>> {
        let deadline =
            Instant::now() + if call.patient || self.wait.is_zero() { FOR_EVER } else { self.wait.min(FOR_EVER) };
        let arguments = std::mem::take(&mut call.arguments);
        async move {
            match call.tool.as_str() {
                RUN_NOODLE => self.run_noodle(arguments, &call, deadline).await,
                INSPECT_NOODLE => self.inspect_noodle(arguments, call.caller).await.map(|result| self.marked(result)),
                WAIT_FOR_RUN => self.wait_for_run(arguments, &call, deadline).await,
                name => {
                    let found = self.saved(self.shelf.borrow().find(name)?);
                    self.run(found, arguments, &call, deadline).await
                }
            }
        }
        .boxed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use media::MediaPool;
    use provider::{Credentials, Provider};
    use sandbox::Reply;
    use tokio_util::sync::CancellationToken;

    #[tokio::test]
    async fn a_kill_during_a_call_loses_neither_the_call_nor_the_costs() {
        let (standin, out) = (sandbox::Provider::start().await.unwrap(), tempfile::tempdir().unwrap());
        standin.record();
        let tree = Supervisor::start().await.unwrap();
        let paying =
            provider::Config { base_url: standin.url(), credentials: Credentials::Key("k".into()), fixed_rate: None };
        let media = MediaPool::start(&tree, media::Config { out: out.path().into(), out_ttl: None, ffmpeg: None });
        let services = run::Services::new(Provider::start(&tree, paying).await.unwrap(), media.await.unwrap());
        let mut library = Library::default();
        for file in ["a.json", "b.json"] {
            library.add(file.into(), br#"{"nodes":[{"id":1,"type":"llm","fields":{"model":"m","prompt":"p"}}]}"#);
        }
        let config =
            Config { library, out: out.path().into(), short_names: false, sandbox: false, wait: Duration::ZERO };
        let registry = Registry::start(&tree, config, Runner::start(&tree, services).await.unwrap()).await.unwrap();
        let call = |tool: &str| registry.call(Call { tool: tool.into(), ..Call::default() });
        assert!(!call("a").await.unwrap().is_error);

        let release = CancellationToken::new();
        standin.script("/api/v1/chat/completions", Reply::normal().held(release.clone()));
        let kill = async {
            standin.wait_for("/api/v1/chat/completions", 2).await;
            registry.actor.kill().await;
            release.cancel();
        };
        assert!(!tokio::join!(call("b"), kill).0.unwrap().is_error);
        assert!(registry.tools().borrow()[..2].iter().all(|tool| tool.description.contains("last run $0.0001")));
    }
}
