//! Asking other machines for work.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use chain::{Chain, Endpoint, RpcError};
use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use money::{Hash, Work};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use crate::{Config, WorkError};

/// How long a source has to itself before the next is started beside it.
const HEAD_START: Duration = Duration::from_secs(3);
const SERVER_DEADLINE: Duration = Duration::from_secs(120);
const CANCEL_DEADLINE: Duration = Duration::from_secs(5);
/// How long a server that throttles us is left alone if it does not say, and at most.
const DEFAULT_REST: Duration = Duration::from_secs(5);
const MAX_REST: Duration = Duration::from_secs(3600);

#[derive(Debug, thiserror::Error)]
#[error("NANO_WORK_KEY holds a character that cannot be sent in a header; check how it was pasted")]
pub(crate) struct BadKey;

pub(crate) struct Sources {
    servers: Vec<Server>,
    chain: Option<Chain>,
}

impl Sources {
    pub fn new(config: Config, chain: Option<Chain>) -> Result<Self, BadKey> {
        let server = |url| {
            // Some services read the key from this header, and others from the body.
            let endpoint = match &config.key {
                Some(key) => {
                    Endpoint::new(url).with_header("nodes-api-key", key.expose_secret()).map_err(|_| BadKey)?
                }
                None => Endpoint::new(url),
            };
            Ok(Server { endpoint, key: config.key.clone(), resting_until: Mutex::new(Instant::now()) })
        };
        Ok(Self { servers: config.servers.into_iter().map(server).collect::<Result<_, _>>()?, chain })
    }

    /// The first good answer. Each source starts when one before it fails or has had its head start, and after the
    /// last of them `local_turn` is called in the same way.
    pub async fn generate(&self, root: Hash, threshold: u64, local_turn: impl FnOnce()) -> Result<Work, WorkError> {
        let mut waiting: Vec<_> = self.servers.iter().map(|server| server.generate(root, threshold).boxed()).collect();
        if let Some(chain) = &self.chain {
            waiting.push(chain.work_generate(root, threshold).map(|work| work.map_err(|e| e.to_string())).boxed());
        }
        let (mut waiting, mut running) = (waiting.into_iter(), FuturesUnordered::new());
        let (mut local_turn, mut reasons) = (Some(local_turn), Vec::new());
        loop {
            match waiting.next() {
                Some(source) => running.push(source),
                None => local_turn.take().into_iter().for_each(|call| call()),
            }
            match tokio::time::timeout(HEAD_START, running.next()).await {
                Ok(Some(Ok(work))) => return Ok(work),
                Ok(Some(Err(reason))) => reasons.push(reason),
                Ok(None) if reasons.is_empty() => return Err(WorkError::NoSource("there is nobody to ask".into())),
                Ok(None) => return Err(WorkError::NoSource(reasons.join("; "))),
                Err(_head_start_is_over) => {}
            }
        }
    }
}

struct Server {
    endpoint: Endpoint,
    key: Option<SecretString>,
    resting_until: Mutex<Instant>,
}

impl Server {
    async fn generate(&self, root: Hash, threshold: u64) -> Result<Work, String> {
        let resting_until = || tool::lock(&self.resting_until);
        let describe = |error| format!("the work server {} {error}", self.endpoint);
        let rest = resting_until().saturating_duration_since(Instant::now());
        if !rest.is_zero() {
            return Err(describe(RpcError::Throttled { retry_after: Some(rest) }));
        }
        let mut outcome = self.ask(root, threshold).await;
        // A `work_cancel` for an earlier request on this root can arrive after this request.
        if matches!(&outcome, Err(RpcError::Node(text)) if text == "Cancelled") {
            outcome = self.ask(root, threshold).await;
        }
        if let Err(RpcError::Throttled { retry_after }) = outcome {
            *resting_until() = Instant::now() + retry_after.unwrap_or(DEFAULT_REST).min(MAX_REST);
        }
        outcome.map_err(describe).inspect_err(|reason| tracing::warn!("{reason}"))
    }

    async fn ask(&self, root: Hash, threshold: u64) -> Result<Work, RpcError> {
        let mut request = self.request("work_generate", root);
        request["difficulty"] = json!(format!("{threshold:016x}"));
        let mut pending = Pending { server: self, root, answered: false };
        let reply = self.endpoint.post(&request, SERVER_DEADLINE).await;
        pending.answered = reply != Err(RpcError::TimedOut);
        chain::checked_work(&reply?, &root, threshold)
    }

    fn request(&self, action: &str, root: Hash) -> Value {
        let mut request = json!({"action": action, "hash": root});
        if let Some(key) = &self.key {
            request["key"] = json!(key.expose_secret());
        }
        request
    }
}

/// Most servers go on searching after their client hangs up, so one that has not answered is told to stop.
struct Pending<'a> {
    server: &'a Server,
    root: Hash,
    answered: bool,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if !self.answered
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (endpoint, cancel) = (self.server.endpoint.clone(), self.server.request("work_cancel", self.root));
            runtime.spawn(async move { endpoint.post(&cancel, CANCEL_DEADLINE).await });
        }
    }
}
