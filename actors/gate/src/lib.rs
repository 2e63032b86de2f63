//! A payment's life: quote, deposit, run, settlement.
//!
//! Every decision is made by the pure [`machine`], inside the ledger transaction that stores its outcome, so no kill can
//! part the two. Calls drive it from their own tasks. The actor takes one message, to look at the ledger again, and
//! drives what happens without a caller. A restart of it loses nothing: the views and the paid runs live beside it.

mod actor;
mod board;
mod books;
pub mod limits;
pub mod machine;
mod quoting;
mod redeeming;
mod runs;
pub mod sale;
mod shelf;
mod shop;
mod statement;
mod takeover;
mod usage;
mod view;
mod words;

use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use detector::Detector;
use futures_util::future::BoxFuture;
use ledger::{Access, Changes, Clock, Ledger, LedgerError};
use money::Usd;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use tool::{About, Call, CallError, Handle, StartError, Supervisor, ToolList, ToolResult, ToolSource, lock};
use url::Url;

use board::Board;
use books::{Clerk, News};
use machine::Event;
use runs::Runs;
use sale::Sale;
pub use sale::iso;
pub use shelf::RegistryShop;
pub use shop::{Appraisal, Job, Shop};
pub use statement::Statement;
pub use takeover::{TakeoverError, open_till};
pub use view::{Metric, Offer, QuoteView, SettlementKind, SettlementView, Status};

/// The argument that turns a call into the paid one.
const PAYMENT_ID: &str = "_payment_id";

pub struct Config {
    pub shop: Arc<dyn Shop>,
    /// After [`open_till`].
    pub ledger: Ledger,
    pub detector: Detector,
    pub clock: Clock,
    /// The key of the arguments' hashes. It must be the same after a restart.
    pub secret: [u8; 32],
    /// Where callers reach this server. It ends in a slash.
    pub base: Url,
    /// The folder of `usage.jsonl`.
    pub out: PathBuf,
    pub max_loss: Usd,
    /// A paid call that is still running after this is told to come back. Zero is never.
    pub wait: Duration,
    /// Runs are paid for from the wallet that takes the deposits.
    pub wallet_pays_runs: bool,
    pub fixed_rate: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum GateError {
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error(transparent)]
    Start(#[from] StartError),
}

/// What outlives a restart of the actor.
struct Core {
    config: Config,
    board: Mutex<Board>,
    runs: Runs,
    draining: CancellationToken,
    /// Each quote that is being made holds a clone.
    quoting: Arc<()>,
    quotes_given: AtomicU64,
    last_warning: Mutex<String>,
}

/// Dropping it abandons the paid runs, as the death of the process would.
pub struct Gate {
    core: Arc<Core>,
    actor: Handle<Changes>,
    _alive: DropGuard,
}

impl Gate {
    pub async fn start(supervisor: &Supervisor, config: Config) -> Result<Self, GateError> {
        let (runs, (board, draining, quoting, quotes_given, last_warning)) = (Runs::default(), Default::default());
        let _alive = runs.abandoned.clone().drop_guard();
        let core = Arc::new(Core { config, board, runs, draining, quoting, quotes_given, last_warning });
        let account = core.config.ledger.account();
        let load = move |books: &ledger::Books| books.sales(|sale: Sale| (sale.view(account), sale.id));
        for (view, id) in core.config.ledger.books(Access::Read, load).await? {
            core.board().show(&id, view);
        }
        core.transact(Access::Read, |clerk| clerk.count_losses()).await?;
        Ok(Self { actor: supervisor.child("gate", actor::Keeper, core.clone()).await?, core, _alive })
    }

    /// A quote's state now and at each change. The channel closes when the quote is forgotten.
    /// Asking for one that is pending counts as somebody waiting for its payment.
    pub fn watch(&self, id: &str) -> Option<watch::Receiver<QuoteView>> {
        self.core.watch(id)
    }

    /// The terms of the tool of this name. `None` if it is not on sale.
    pub fn offer(&self, tool: &str) -> Option<Offer> {
        self.core.config.shop.offer(tool)
    }

    /// The totals that come from the store are left out while it cannot be read.
    pub async fn metrics(&self) -> Vec<Metric> {
        let core = &self.core;
        let stored = core.config.ledger.books(Access::Read, statement::metrics).await.unwrap_or_default();
        let board = core.board();
        let paused = board.paused(core.config.max_loss).len();
        let given = core.quotes_given.load(Ordering::Relaxed);
        let seen = !core.config.detector.is_blind();
        let live = [
            ("nanoodle_quotes_total", "Quotes given since the start", given as f64),
            ("nanoodle_open_quotes", "Quotes that wait for their payment", board.pending as f64),
            ("nanoodle_paid_runs", "Paid runs under way", core.runs.len() as f64),
            ("nanoodle_loss_usd", "What refunds and overruns cost in the last 24 hours", board.total_loss().to_f64()),
            ("nanoodle_paused_tools", "Tools that give no quote because of their losses", paused as f64),
            ("nanoodle_payments_visible", "1 while payments can be seen", f64::from(seen)),
        ];
        live.into_iter().chain(stored).map(|(name, help, value)| Metric { name, help, value }).collect()
    }

    /// From now on calls are told to retry. Returns when no run is left that is worth waiting for, or after `deadline`.
    /// The runs that remain are left for the next process, and this start is not counted against them.
    pub async fn drain(&self, deadline: Duration) {
        self.core.draining.cancel();
        self.core.runs.drain(deadline).await;
    }

    /// Kills the actor, as a fault would.
    pub async fn kill(&self) {
        self.actor.kill().await;
    }
}

impl Core {
    fn board(&self) -> MutexGuard<'_, Board> {
        lock(&self.board)
    }

    fn watch(&self, id: &str) -> Option<watch::Receiver<QuoteView>> {
        let view = self.board().watch(id)?;
        if view.borrow().status == Status::Pending {
            self.config.detector.somebody_waits();
        }
        Some(view)
    }

    /// Runs `job` as one transaction. The board follows the commit, whatever becomes of the caller.
    async fn transact<T: Send + 'static>(
        self: &Arc<Self>,
        access: Access,
        job: impl Fn(&mut Clerk) -> Result<T, LedgerError> + Clone + Send + 'static,
    ) -> Result<T, LedgerError> {
        let (core, clock) = (self.clone(), self.config.clock.clone());
        let job = move |books: &ledger::Books| {
            let mut clerk = Clerk::new(books, clock.now_ms());
            Ok((job(&mut clerk)?, clerk.news))
        };
        Ok(self.config.ledger.books_then(access, job, move |(_, news)| core.publish(news)).await?.0)
    }

    async fn apply(self: &Arc<Self>, id: &str, event: Event) -> Result<Option<Sale>, LedgerError> {
        let makes_debts = !matches!(event, Event::Step(_) | Event::Pause { .. } | Event::Rerun { .. });
        let (access, id) = (if makes_debts { Access::Write } else { Access::Aside }, id.to_owned());
        self.transact(access, move |clerk| clerk.apply(&id, event.clone())).await
    }

    fn publish(&self, news: &News) {
        let (mut board, limit) = (self.board(), self.config.max_loss);
        for (sale, forgotten) in &news.sales {
            if *forgotten {
                board.forget(&sale.id)
            } else {
                board.show(&sale.id, sale.view(self.config.ledger.account()))
            }
        }
        self.config.detector.set_pending(board.pending > 0);
        let Some(losses) = news.losses.as_ref().filter(|&losses| *losses != board.losses) else { return };
        let before = board.paused(limit).join(", ");
        board.losses = losses.clone();
        match board.paused(limit).join(", ") {
            now if now == before => {}
            now if now.is_empty() => tracing::info!("the losses are below --max-loss-usd again, so every tool quotes"),
            now => tracing::warn!(
                "refunds, overruns and free reruns have cost {} in 24 hours, which reaches --max-loss-usd; these tools \
                 give no quote until that falls: {now}",
                board.total_loss().short()
            ),
        }
    }

    /// Logs `trouble`, unless it was the last.
    fn warn(&self, trouble: String) {
        let mut last = lock(&self.last_warning);
        if *last != trouble {
            tracing::warn!("{trouble}");
            *last = trouble;
        }
    }
}

impl ToolSource for Gate {
    fn about(&self) -> About {
        About {
            name: "nanoodle-mcp",
            title: "nanoodle",
            description: "Runs nanoodle media pipelines, paid per call in Nano",
            website: Some(self.core.config.base.to_string()),
            instructions: words::INSTRUCTIONS.to_owned(),
            fixed_for: None,
            closing_grace: Duration::ZERO,
        }
    }

    fn tools(&self) -> watch::Receiver<ToolList> {
        self.core.config.shop.tools()
    }

    fn call(&self, mut call: Call) -> BoxFuture<'_, Result<ToolResult, CallError>> {
        Box::pin(async move {
            call.arguments.shift_remove(tool::CLIENT_ARGUMENT);
            let id = match call.arguments.shift_remove(PAYMENT_ID).unwrap_or_default() {
                Value::Null => String::new(),
                Value::String(id) => id.trim().to_owned(),
                _ => return Err(CallError::BadArguments(format!("{PAYMENT_ID} must be a string"))),
            };
            if self.core.draining.is_cancelled() {
                Ok(ToolResult::error(words::RESTARTING))
            } else if id.is_empty() {
                self.core.quote(&call).await
            } else {
                Ok(self.core.redeem(&id, call).await)
            }
        })
    }
}
