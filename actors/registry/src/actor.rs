//! Keeps the shelf in step with the folders, the catalogs and the observed costs, and publishes it with its tool list.

use std::{
    mem,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use graph::CatalogKind;
use provider::Cost;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use run::Runner;
use tokio::{
    sync::watch,
    task::{JoinHandle, spawn_blocking},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;
use tool::{ToolList, ToolSpec};

use crate::{
    Config, GraphTool, Library, Shelf, builtin,
    costs::{self, Costs, Observed},
    describe,
    shelf::Style,
};

/// Looking works on every kind of file system, and through symlinks and folders that are replaced whole.
const RESCAN_INTERVAL: Duration = Duration::from_millis(600);
/// The first listing goes out before any catalog is asked for.
const FIRST_PRICING_DELAY: Duration = Duration::from_millis(30);
const PRICING_INTERVAL: Duration = Duration::from_secs(15 * 60);
/// How long a run that changes only the time in `costs.json` may wait to be written.
const LAZY_WRITE_DELAY: Duration = Duration::from_secs(2);
/// A file with more tools than this is always written lazily, so that a call does not pay for all of them.
const MAX_PROMPTLY_WRITTEN: usize = 50;

pub(crate) enum Msg {
    /// Answered once the new description is published and a new price is on disk.
    Succeeded {
        tool: String,
        cost: Cost,
        took: Duration,
        done: RpcReplyPort<()>,
    },
    Reloaded(Vec<Arc<GraphTool>>),
    Priced(Option<RpcReplyPort<()>>),
    Write,
    Written,
}

#[derive(Clone)]
pub(crate) struct Keeper {
    /// Outlives a restart, since it holds the last good version of each broken file.
    library: Arc<Mutex<Library>>,
    style: Style,
    out: Arc<PathBuf>,
    sandbox: bool,
    runner: Runner,
    pub shelf: watch::Sender<Arc<Shelf>>,
    pub list: watch::Sender<ToolList>,
}

pub(crate) struct State {
    costs: Costs,
    unwritten: Costs,
    waiting: Vec<RpcReplyPort<()>>,
    writing: Option<JoinHandle<()>>,
    _watcher: AbortOnDropHandle<()>,
    pricer: AbortOnDropHandle<()>,
}

/// Nothing is asked of NanoGPT on behalf of graphs that could not be paid for anyway.
pub(crate) async fn load_prices(runner: &Runner, shelf: &Shelf) {
    let services = runner.services();
    if services.provider.ready(CatalogKind::Chat).is_ok() {
        services.load_catalogs(shelf.tools.iter().map(|tool| &*tool.graph)).await;
    }
}

impl Keeper {
    pub fn new(Config { library, out, short_names, sandbox, .. }: Config, runner: Runner) -> Self {
        let style = Style { short_names, remote: runner.services().public_url.is_some() };
        Self {
            library: Arc::new(Mutex::new(library)),
            style,
            out: Arc::new(out),
            sandbox,
            runner,
            shelf: <_>::default(),
            list: <_>::default(),
        }
    }

    fn with_library<T>(&self, read: impl FnOnce(&mut Library) -> T) -> T {
        read(&mut tool::lock(&self.library))
    }

    async fn watch_folders(self, myself: ActorRef<Msg>) {
        while self.with_library(|library| library.has_folders()) {
            sleep(RESCAN_INTERVAL).await;
            let keeper = self.clone();
            match spawn_blocking(move || {
                keeper.with_library(|library| library.rescan().then(|| library.styled(keeper.style)))
            })
            .await
            {
                Ok(changed) => changed.into_iter().for_each(|tools| drop(myself.send_message(Msg::Reloaded(tools)))),
                Err(_) => return myself.stop(Some("reading the folders failed".to_owned())),
            }
        }
    }

    fn start_pricing(&self, myself: ActorRef<Msg>) -> AbortOnDropHandle<()> {
        let keeper = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            sleep(FIRST_PRICING_DELAY).await;
            loop {
                let shelf = keeper.shelf.borrow().clone();
                load_prices(&keeper.runner, &shelf).await;
                drop((shelf, myself.send_message(Msg::Priced(None))));
                sleep(PRICING_INTERVAL).await;
            }
        }))
    }

    /// The sentence about money. The forecast stands in until there is a last run.
    fn price(&self, tool: &GraphTool, last: Option<&Observed>) -> String {
        if !tool.graph.spends() {
            return "It uses no paid model".to_owned();
        }
        let forecast = last.is_none().then(|| self.runner.services().forecast(&tool.graph, 0));
        let forecast = forecast.filter(|forecast| forecast.unpriced() < forecast.steps.len());
        describe::spending(self.sandbox).to_owned()
            + &forecast.map(|forecast| format!("; forecast {}", describe::forecast(&forecast))).unwrap_or_default()
    }

    fn publish(&self, tools: Vec<Arc<GraphTool>>, costs: &Costs) {
        let specs = tools.iter().map(|tool| tool.spec(&self.price(tool, costs.get(&tool.name)), costs.get(&tool.name)));
        let list =
            specs.chain(builtin::specs(describe::spending(self.sandbox), self.style.remote)).map(Arc::new).collect();
        self.shelf.send_replace(Arc::new(Shelf::new(tools, costs.clone())));
        self.list.send_if_modified(|current| mem::replace(current, list) != *current);
    }

    fn reloaded(&self, myself: ActorRef<Msg>, state: &mut State, tools: Vec<Arc<GraphTool>>) {
        self.publish(tools, &state.costs);
        state.pricer = self.start_pricing(myself);
    }

    fn priced(&self, state: &State, done: Option<RpcReplyPort<()>>) {
        let tools = self.shelf.borrow().tools.clone();
        self.publish(tools, &state.costs);
        done.into_iter().for_each(|done| drop(done.send(())));
    }

    fn record(
        &self,
        myself: &ActorRef<Msg>,
        state: &mut State,
        name: String,
        observed: Observed,
        done: RpcReplyPort<()>,
    ) {
        let earlier = state.costs.insert(name.clone(), observed.clone());
        let same_price =
            earlier.as_ref().is_some_and(|earlier| (earlier.usd, earlier.exact) == (observed.usd, observed.exact));
        if !same_price || earlier.is_none_or(|earlier| describe::last_run(&earlier) != describe::last_run(&observed)) {
            self.republish(&name, &observed);
        }
        if state.unwritten.is_empty() {
            myself.send_after(LAZY_WRITE_DELAY, || Msg::Write);
        }
        state.unwritten.insert(name, observed);
        if same_price || state.costs.len() > MAX_PROMPTLY_WRITTEN {
            let _ = done.send(());
        } else {
            state.waiting.push(done);
            self.write(myself, state);
        }
    }

    /// Touches one tool, however many there are.
    fn republish(&self, name: &str, observed: &Observed) {
        self.shelf.send_modify(|shelf| drop(Arc::make_mut(shelf).costs.insert(name.to_owned(), observed.clone())));
        let shelf = self.shelf.borrow().clone();
        let Some(at) = shelf.position(name) else { return };
        let (tool, last) = (&shelf.tools[at], Some(observed));
        let description = describe::description(&tool.graph, &self.price(tool, last), last, tool.remote);
        self.list.send_if_modified(|list| {
            let changed = list[at].description != description;
            if changed {
                Arc::make_mut(list)[at] = Arc::new(ToolSpec { description, ..ToolSpec::clone(&list[at]) });
            }
            changed
        });
    }

    fn write(&self, myself: &ActorRef<Msg>, state: &mut State) {
        if state.writing.is_some() || state.unwritten.is_empty() {
            return;
        }
        let (changed, waiting) = (mem::take(&mut state.unwritten), mem::take(&mut state.waiting));
        let (out, myself) = (self.out.clone(), myself.clone());
        state.writing = Some(spawn_blocking(move || {
            if let Err(error) = costs::write(&out, changed) {
                tracing::warn!("cannot write costs.json in {}: {error}", out.display());
            }
            waiting.into_iter().for_each(|done| drop(done.send(())));
            let _ = myself.send_message(Msg::Written);
        }));
    }

    fn written(&self, myself: &ActorRef<Msg>, state: &mut State) {
        state.writing = None;
        if !state.waiting.is_empty() {
            self.write(myself, state);
        } else if !state.unwritten.is_empty() {
            myself.send_after(LAZY_WRITE_DELAY, || Msg::Write);
        }
    }
}

impl Actor for Keeper {
    type Msg = Msg;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Msg>, (): ()) -> Result<State, ActorProcessingErr> {
        let costs = costs::read(&self.out);
        self.publish(self.with_library(|library| library.styled(self.style)), &costs);
        let _watcher = AbortOnDropHandle::new(tokio::spawn(self.clone().watch_folders(myself.clone())));
        Ok(State {
            costs,
            unwritten: Costs::new(),
            waiting: Vec::new(),
            writing: None,
            _watcher,
            pricer: self.start_pricing(myself),
        })
    }

    async fn handle(&self, myself: ActorRef<Msg>, message: Msg, state: &mut State) -> Result<(), ActorProcessingErr> {
        match message {
            Msg::Succeeded { tool, cost, took, done } => {
                let observed = Observed::now(cost, took, state.costs.get(&tool));
                self.record(&myself, state, tool, observed, done);
            }
            Msg::Reloaded(tools) => self.reloaded(myself, state, tools),
            Msg::Priced(done) => self.priced(state, done),
            Msg::Write => self.write(&myself, state),
            Msg::Written => self.written(&myself, state),
        }
        Ok(())
    }

    async fn post_stop(&self, myself: ActorRef<Msg>, state: &mut State) -> Result<(), ActorProcessingErr> {
        self.write(&myself, state);
        while let Some(writing) = state.writing.take() {
            writing.await?;
            self.write(&myself, state);
        }
        Ok(())
    }
}
