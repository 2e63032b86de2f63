//! The model catalogs: fetched on first need, shared as snapshots, refreshed behind their readers.

use std::{collections::HashMap, sync::Arc, time::Duration};

use dashmap::DashMap;
use futures_util::TryFutureExt;
use graph::{CatalogKind, Entry};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use reqwest::Method;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tool::{Handle, StartError, Supervisor};

use crate::transport::{Reply, Transport, open};

const FETCH_DEADLINE: Duration = Duration::from_secs(8);
const KEEP: Duration = Duration::from_secs(3600);
const KEEP_FAILURE: Duration = Duration::from_secs(60);

/// Entries by id. They stay text until used, which takes a tenth of the memory.
type Models = HashMap<String, Box<RawValue>>;

#[derive(Clone)]
struct Snapshot {
    models: Arc<Models>,
    fresh_until: Instant,
}

#[derive(Clone)]
struct Shared {
    transport: Arc<Transport>,
    published: Arc<DashMap<CatalogKind, Snapshot>>,
}

impl Shared {
    fn snapshot(&self, kind: CatalogKind) -> Option<Snapshot> {
        self.published.get(&kind).map(|snapshot| snapshot.clone())
    }
}

#[derive(Clone)]
pub(crate) struct Catalogs {
    actor: Handle<Msg>,
    shared: Shared,
}

impl Catalogs {
    pub async fn start(supervisor: &Supervisor, transport: Arc<Transport>) -> Result<Self, StartError> {
        let shared = Shared { transport, published: Arc::default() };
        Ok(Self { actor: supervisor.child("provider", Keeper, shared.clone()).await?, shared })
    }

    /// Waits only if the catalog has never been tried. False if it could not be had.
    pub async fn load(&self, kind: CatalogKind) -> bool {
        match self.shared.snapshot(kind) {
            Some(snapshot) if snapshot.fresh_until > Instant::now() => {}
            Some(snapshot) if !snapshot.models.is_empty() => drop(self.actor.cast(Msg::Refresh(kind, None)).await),
            _ => drop(self.actor.call_idempotent(|done| Msg::Refresh(kind, Some(done))).await),
        }
        self.shared.snapshot(kind).is_some_and(|snapshot| !snapshot.models.is_empty())
    }

    pub fn loaded_entry(&self, kind: CatalogKind, model: &str) -> Option<Entry> {
        serde_json::from_str(self.shared.snapshot(kind)?.models.get(model)?.get()).ok().map(Entry)
    }
}

enum Msg {
    Refresh(CatalogKind, Option<RpcReplyPort<()>>),
    Fetched(CatalogKind, Result<Models, String>),
}

#[derive(Clone)]
struct Keeper;

struct Fetch {
    _task: AbortOnDropHandle<()>,
    waiting: Vec<RpcReplyPort<()>>,
}

struct State {
    shared: Shared,
    fetches: HashMap<CatalogKind, Fetch>,
}

impl State {
    fn refresh(&mut self, myself: ActorRef<Msg>, kind: CatalogKind, done: Option<RpcReplyPort<()>>) {
        if self.shared.snapshot(kind).is_some_and(|snapshot| snapshot.fresh_until > Instant::now()) {
            return done.into_iter().for_each(|done| drop(done.send(())));
        }
        let transport = self.shared.transport.clone();
        let task = async move { drop(myself.send_message(Msg::Fetched(kind, fetch(&transport, kind).await))) };
        let start = || Fetch { _task: AbortOnDropHandle::new(tokio::spawn(task)), waiting: Vec::new() };
        self.fetches.entry(kind).or_insert_with(start).waiting.extend(done);
    }

    fn publish(&mut self, kind: CatalogKind, fetched: Result<Models, String>) {
        let (models, keep) = match fetched {
            Ok(models) => (Arc::new(models), KEEP),
            Err(reason) => {
                tracing::warn!("NanoGPT's {kind} catalog could not be refreshed: {reason}");
                (self.shared.snapshot(kind).map(|old| old.models).unwrap_or_default(), KEEP_FAILURE)
            }
        };
        self.shared.published.insert(kind, Snapshot { models, fresh_until: Instant::now() + keep });
        for done in self.fetches.remove(&kind).into_iter().flat_map(|fetch| fetch.waiting) {
            let _ = done.send(());
        }
    }
}

impl Actor for Keeper {
    type Msg = Msg;
    type State = State;
    type Arguments = Shared;

    async fn pre_start(&self, _: ActorRef<Msg>, shared: Shared) -> Result<State, ActorProcessingErr> {
        Ok(State { shared, fetches: HashMap::new() })
    }

    async fn handle(&self, myself: ActorRef<Msg>, message: Msg, state: &mut State) -> Result<(), ActorProcessingErr> {
        match message {
            Msg::Refresh(kind, done) => state.refresh(myself, kind, done),
            Msg::Fetched(kind, fetched) => state.publish(kind, fetched),
        }
        Ok(())
    }
}

async fn fetch(transport: &Transport, kind: CatalogKind) -> Result<Models, String> {
    #[derive(Deserialize)]
    struct Listing {
        data: Vec<Box<RawValue>>,
    }
    #[derive(Deserialize)]
    struct Named {
        id: String,
    }

    let path = match kind {
        CatalogKind::Chat => "/api/v1/models?detailed=true",
        CatalogKind::Image => "/api/v1/image-models",
        CatalogKind::Video => "/api/v1/video-models",
        CatalogKind::Audio => "/api/v1/audio-models",
        CatalogKind::Model3d => "/api/v1/3d-models",
        CatalogKind::Decision => "/api/v1/decision-models",
    };
    let request = transport.anonymous(Method::GET, transport.url(path)).map_err(|error| error.to_string())?;
    let reply = open(request.timeout(FETCH_DEADLINE)).and_then(Reply::read).await.map_err(|_| "it did not answer")?;
    let listing: Listing =
        serde_json::from_slice(&reply.body).map_err(|_| format!("HTTP {} with no list", reply.status))?;
    let named = |entry: Box<RawValue>| Some((serde_json::from_str::<Named>(entry.get()).ok()?.id, entry));
    let models: Models = listing.data.into_iter().filter_map(named).collect();
    if models.is_empty() { Err("it is empty".to_owned()) } else { Ok(models) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use sandbox::Reply;
    use serde_json::json;
    use tokio_util::sync::CancellationToken;

    const PATH: &str = "/api/v1/image-models";

    async fn start() -> (sandbox::Provider, Catalogs) {
        let standin = sandbox::Provider::start().await.unwrap();
        standin.record();
        standin.set_catalog(PATH, json!({"data": [{"id": "m", "name": "first"}, {"no": "id"}]}));
        let transport = Arc::new(Transport::new(crate::Config {
            base_url: standin.url(),
            credentials: crate::Credentials::Missing(String::new()),
            fixed_rate: None,
        }));
        (standin, Catalogs::start(&Supervisor::start().await.unwrap(), transport).await.unwrap())
    }

    #[tokio::test]
    async fn readers_share_one_fetch_and_outlast_a_kill() {
        let (standin, catalogs) = start().await;
        standin.script(PATH, Reply::normal().held(CancellationToken::new()));
        let kill = async {
            standin.wait_for(PATH, 1).await;
            catalogs.actor.kill().await;
        };
        let (one, other, ()) = tokio::join!(catalogs.load(CatalogKind::Image), catalogs.load(CatalogKind::Image), kill);
        assert!(one && other && catalogs.load(CatalogKind::Image).await);
        assert_eq!(catalogs.loaded_entry(CatalogKind::Image, "m").unwrap().0["name"], "first");
        assert_eq!(standin.requests().len(), 2);
    }

    #[tokio::test]
    async fn a_failed_refresh_keeps_the_old_copy_and_is_not_repeated_at_once() {
        let (standin, catalogs) = start().await;
        assert!(catalogs.load(CatalogKind::Image).await);
        catalogs.shared.published.get_mut(&CatalogKind::Image).unwrap().fresh_until = Instant::now();
        standin.always(PATH, Reply::json(503, json!({})));
        catalogs.actor.call(|done| Msg::Refresh(CatalogKind::Image, Some(done))).await.unwrap();
        assert!(catalogs.load(CatalogKind::Image).await);
        assert!(catalogs.loaded_entry(CatalogKind::Image, "m").is_some());
        assert_eq!(standin.requests().len(), 2);
    }
}
