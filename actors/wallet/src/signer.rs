//! The loop that turns the ledger's agenda into blocks. Each step reads the agenda afresh and does one thing.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use chain::Reach;
use ledger::{Access, Agenda, Kind, LedgerError, Obstacle, Pending, SignerLock};
use money::{Hash, Subtype, Work};
use tokio::{sync::Notify, time::Instant};
use work::Priority;

use crate::{
    StatusError,
    actor::Setup,
    backoff::Backoff,
    funds::Funds,
    plan::{Plan, Situation, Step, plan},
    settle::{Finding, Settler, landed_after_all},
    works::{Need, Works},
};

/// How often the store is read for what other processes did, while somebody waits and otherwise.
pub(crate) const BUSY_POLL: Duration = Duration::from_millis(50);
const IDLE_POLL: Duration = Duration::from_secs(1);
/// A block is signed only on a head that a node showed this recently. That also shows that it can be published.
const FRESH: Duration = Duration::from_secs(5);
/// With more deposits than this left unreceived, a new payment could lie beyond the one page that a poll reads.
const MAX_UNRECEIVED: u32 = chain::PAGE as u32 / 2;

type Result<T = (), E = LedgerError> = std::result::Result<T, E>;

pub(crate) struct Signer {
    setup: Arc<Setup>,
    wake: Arc<Notify>,
    lock: Option<SignerLock>,
    works: Works,
    funds: Funds,
    settler: Settler,
    /// When a node last agreed with our head, since the lock was last taken.
    head_seen: Option<Instant>,
    reads: Backoff,
    read_failure: Option<String>,
    housekeeping: Housekeeping,
    /// A receive was signed since housekeeping last stopped.
    has_received: bool,
    invoice_streak: u32,
    /// An account that was opened from an old one needs a send's work for every block.
    strong_receives: bool,
    last_warning: Option<String>,
}

/// What a warm wallet does between payments.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Housekeeping {
    ReadHead,
    ReceiveAt(Instant),
    Receiving,
    /// A page has been taken in, and more may wait behind it.
    Received,
    Done,
}

impl Signer {
    pub fn new(setup: Arc<Setup>, wake: Arc<Notify>) -> Self {
        Self {
            works: Works::new(setup.pool.clone(), wake.clone()),
            setup,
            wake,
            lock: None,
            funds: Funds::default(),
            settler: Settler::default(),
            head_seen: None,
            reads: Backoff::default(),
            read_failure: None,
            housekeeping: Housekeeping::ReadHead,
            has_received: false,
            invoice_streak: 0,
            strong_receives: false,
            last_warning: None,
        }
    }

    pub async fn run(mut self) {
        let mut changes = self.setup.ledger.changes();
        loop {
            match self.step().await {
                Ok(Duration::ZERO) => {}
                Ok(pause) => tokio::select! {
                    biased;
                    () = changes.next(pause) => {}
                    () = self.wake.notified() => {}
                },
                Err(error) => {
                    self.warn(error.to_string());
                    tokio::time::sleep(IDLE_POLL).await;
                }
            }
        }
    }

    /// Returns how long there is nothing more to do, unless something changes.
    async fn step(&mut self) -> Result<Duration> {
        let agenda = self.setup.ledger.agenda().await?;
        if !agenda.queue.is_empty() {
            self.housekeeping = Housekeeping::ReceiveAt(Instant::now() + self.setup.idle);
        }
        if agenda.queue.is_empty() && agenda.pending.is_empty() && self.housekeeping != Housekeeping::Receiving {
            if !self.setup.ledger.is_serving() && self.lock.take().is_some() {
                self.funds.forget();
            } else if self.setup.ledger.is_serving() && self.lock.is_none() {
                self.lock = self.setup.ledger.try_lock()?;
            }
            return self.keep_house(&agenda).await;
        }
        if self.lock.is_none() {
            self.lock = self.setup.ledger.try_lock()?;
            (self.head_seen, self.settler) = (None, Settler::default());
            if self.lock.is_none() {
                // The holder serves every process's payments: it needs the cores, and may receive what we saw.
                self.works.want(&[], false);
                self.funds.forget();
                self.stop_receiving();
                return Ok(BUSY_POLL);
            }
            return Ok(Duration::ZERO);
        }
        self.advance(&agenda).await
    }

    async fn advance(&mut self, agenda: &Agenda) -> Result<Duration> {
        let (receivable, representative) = (self.funds.sends.clone(), self.funds.representative);
        let plan = plan(&Situation {
            account: self.setup.ledger.account(),
            agenda,
            receivable: &receivable,
            representative,
            invoice_streak: self.invoice_streak,
            pocket: self.housekeeping == Housekeeping::Receiving,
        });
        if plan.steps.is_empty() {
            self.stop_receiving();
        }
        let block_awaited = agenda.pending.iter().any(|pending| pending.awaited);
        let awaited = block_awaited || agenda.queue.iter().any(|queued| queued.payment.kind != Kind::Debt);
        self.ask_for_work(agenda, &plan, awaited);
        let short: Vec<_> = plan.short.iter().map(|&(seq, _)| seq).collect();
        let look = self.funds.due_look(&short);
        self.note_obstacles(agenda, &plan).await?;

        let next = plan.steps.first().filter(|step| self.settler.may_extend(agenda, step.pays.is_some()));
        let ready = next.and_then(|step| Some((step, self.work_for(agenda, self.need(step))?)));
        let outdated = |seen: Instant| ready.is_some() && seen.elapsed() > FRESH;
        let head_unsure = agenda.pending.is_empty() && self.head_seen.is_none_or(outdated);
        let may_read = self.reads.is_due(awaited);
        if self.settler.is_due(agenda, awaited) && (ready.is_none() || block_awaited) {
            self.settle(agenda).await?;
        } else if head_unsure && may_read {
            self.read(agenda, None, Reach::First).await?;
        } else if let Some(reach) = look.filter(|_| may_read) {
            self.read(agenda, Some(&short), reach).await?;
        } else if let Some((step, work)) = ready.filter(|_| !head_unsure) {
            return self.sign(step, work).await;
        } else {
            let soon = awaited || !agenda.pending.is_empty() || agenda.queue.is_empty();
            return Ok(if soon { BUSY_POLL } else { IDLE_POLL });
        }
        Ok(Duration::ZERO)
    }

    /// Record, then act: the block is published only once the ledger has it, and the ledger checks it again.
    async fn sign(&mut self, step: &Step<'_>, work: Work) -> Result<Duration> {
        let (signed, seq) = (self.setup.key.sign(step.block, work), step.pays.map(|queued| queued.seq));
        let Some(lock) = &self.lock else { return Ok(BUSY_POLL) };
        if seq.is_none() {
            self.funds.taken(step.block.link);
        }
        if !self.setup.ledger.store_block(lock, signed, seq).await? {
            return Ok(BUSY_POLL);
        }
        self.has_received |= seq.is_none();
        if let Some(queued) = step.pays {
            let invoice = queued.payment.kind == Kind::Invoice;
            self.invoice_streak = if invoice { self.invoice_streak.saturating_add(1) } else { 0 };
        }
        let subtype = match (seq, step.block.previous) {
            (Some(_), _) => Subtype::Send,
            (None, Hash::ZERO) => Subtype::Open,
            (None, _) => Subtype::Receive,
        };
        self.settler.publish(&self.setup.chain, &Pending { signed, subtype, awaited: false }).await;
        Ok(Duration::ZERO)
    }

    async fn settle(&mut self, agenda: &Agenda) -> Result {
        let ledger = &self.setup.ledger;
        match self.settler.look(&self.setup.chain, ledger, agenda).await {
            None => Ok(()),
            Some(Finding::Confirmed(hash)) => {
                // A head that was never read, as after a restart, may have moved on.
                self.head_seen = self.head_seen.map(|_| Instant::now());
                ledger.confirm(hash).await
            }
            Some(Finding::Beaten(rival)) => {
                let hash = rival.block.hash();
                tracing::warn!("block {hash} was made with this wallet's key elsewhere; payments go on after it");
                self.head_seen = None;
                self.funds.forget();
                ledger.yield_to(rival).await
            }
            Some(Finding::BadReceive { hash, source }) => {
                self.head_seen = None;
                self.strong_receives |= source.is_none();
                self.funds.forget();
                source.into_iter().for_each(|send| self.funds.pass_over(send));
                ledger.drop_receive(hash).await
            }
        }
    }

    /// Reads the head, or with `short` looks for funds for those payments. Returns whether that worked.
    async fn read(&mut self, agenda: &Agenda, short: Option<&[i64]>, reach: Reach) -> Result<bool> {
        let reach = if self.read_failure.is_some() { Reach::All } else { reach };
        self.read_failure = match self.try_read(agenda, short, reach).await {
            Ok(failure) => failure,
            Err(StatusError::Chain(error)) => Some(error.to_string()),
            Err(StatusError::Ledger(error)) => return Err(error),
        };
        match self.read_failure {
            Some(_) => self.reads.tried(),
            None => self.reads = Backoff::default(),
        }
        Ok(self.read_failure.is_none())
    }

    async fn try_read(
        &mut self,
        agenda: &Agenda,
        short: Option<&[i64]>,
        reach: Reach,
    ) -> Result<Option<String>, StatusError> {
        let Setup { chain, ledger, .. } = &*self.setup;
        if let Some(short) = short {
            self.funds.look(chain, ledger, agenda.tip().is_some(), short, reach).await?;
        }
        // The head is read last, so that funds which another wallet receives meanwhile are in one answer or the other.
        if agenda.pending.is_empty() && (short.is_none() || reach == Reach::All) {
            self.head_seen = None;
            if let Some(newer) = chain.frontier_above(ledger.account(), agenda.head, reach).await? {
                if !newer.confirmed {
                    let hash = newer.head.block.hash();
                    return Ok(Some(format!(
                        "block {hash}, made with this wallet's key elsewhere, is not confirmed yet"
                    )));
                }
                if ledger.adopt(newer.head, landed_after_all(chain, ledger).await?).await? {
                    self.funds.forget();
                }
            }
            self.head_seen = Some(Instant::now());
        }
        Ok(None)
    }

    async fn keep_house(&mut self, agenda: &Agenda) -> Result<Duration> {
        let ahead = self.ahead(agenda);
        self.works.want(ahead.as_slice(), false);
        if let Some(work) = ahead.and_then(|(need, _)| self.works.found(need)) {
            self.setup.ledger.save_work(work).await?;
        }
        if !self.setup.warm.load(Ordering::Relaxed) || !self.reads.is_due(false) {
            return Ok(IDLE_POLL);
        }
        match self.housekeeping {
            Housekeeping::ReadHead => {
                if self.read(agenda, None, Reach::First).await? {
                    // An account that is not opened has no work to lose, and can pay nothing until it receives.
                    let opened = self.setup.ledger.agenda().await?.head.is_some();
                    let wait = if opened { self.setup.idle } else { Duration::ZERO };
                    self.housekeeping = Housekeeping::ReceiveAt(Instant::now() + wait);
                }
            }
            Housekeeping::ReceiveAt(at) if at <= Instant::now() || self.is_crowded().await? => {
                if self.read(agenda, Some(&[]), Reach::First).await? {
                    let nothing = self.funds.sends.is_empty();
                    self.housekeeping = if nothing { Housekeeping::Done } else { Housekeeping::Receiving };
                }
            }
            Housekeeping::Received => {
                let again = self.is_crowded().await?;
                self.housekeeping = if again { Housekeeping::ReceiveAt(Instant::now()) } else { Housekeeping::Done };
            }
            _ => return Ok(IDLE_POLL),
        }
        Ok(Duration::ZERO)
    }

    /// A busy server is never idle for long, so it has to receive in the gaps between its payments.
    async fn is_crowded(&self) -> Result<bool> {
        self.setup.ledger.books(Access::Read, |books| books.has_more_unpocketed_than(MAX_UNRECEIVED)).await
    }

    fn stop_receiving(&mut self) {
        if self.housekeeping == Housekeeping::Receiving {
            let progressed = std::mem::take(&mut self.has_received);
            self.housekeeping = if progressed { Housekeeping::Received } else { Housekeeping::Done };
        }
    }

    fn need(&self, step: &Step) -> Need {
        let network = self.setup.chain.network();
        let strong = step.pays.is_some() || self.strong_receives;
        Need {
            root: step.block.root(),
            threshold: if strong { network.send_threshold() } else { network.receive_threshold() },
        }
    }

    /// The work that a warm wallet should start for whatever block comes next.
    fn ahead(&self, agenda: &Agenda) -> Option<(Need, Priority)> {
        let need = Need { root: agenda.tip()?.hash(), threshold: self.setup.chain.network().send_threshold() };
        let saved = agenda.work.is_some_and(|work| need.is_met_by(work));
        (self.setup.warm.load(Ordering::Relaxed) && !saved).then_some((need, Priority::Ahead))
    }

    fn work_for(&self, agenda: &Agenda, need: Need) -> Option<Work> {
        agenda.work.filter(|&work| need.is_met_by(work)).or_else(|| self.works.found(need))
    }

    fn ask_for_work(&mut self, agenda: &Agenda, plan: &Plan, awaited: bool) {
        let first = if agenda.queue.is_empty() { Priority::Ahead } else { Priority::Urgent };
        let priorities = std::iter::once(first).chain(std::iter::repeat(Priority::RemoteOnly));
        let mut wanted: Vec<_> = plan.steps.iter().map(|step| self.need(step)).zip(priorities).collect();
        wanted.retain(|(need, _)| !agenda.work.is_some_and(|work| need.is_met_by(work)));
        wanted.extend(self.ahead(agenda).filter(|_| plan.steps.is_empty()));
        self.works.want(&wanted, awaited);
    }

    /// Tells each queued payment's requester, in whatever process, what holds it up.
    async fn note_obstacles(&mut self, agenda: &Agenda, plan: &Plan<'_>) -> Result {
        let (overdue, unreadable) = (self.settler.trouble(agenda), self.read_failure.clone());
        let no_work = plan.steps.first().and_then(|step| self.works.failure(self.need(step))).map(ToString::to_string);
        let mut changed = Vec::new();
        for queued in &agenda.queue {
            let short = plan.short.iter().find(|(seq, _)| *seq == queued.seq).map(|(_, obstacle)| obstacle);
            let no_node =
                overdue.as_ref().or(unreadable.as_ref().filter(|_| short.is_some() || self.head_seen.is_none()));
            let obstacle = (short.filter(|_| self.funds.was_searched_for(queued.seq)).cloned())
                .or_else(|| no_node.cloned().map(Obstacle::Node))
                .or_else(|| no_work.clone().map(Obstacle::Work));
            if obstacle != queued.obstacle {
                if matches!(obstacle, Some(Obstacle::ShortFunds { .. })) && queued.payment.kind == Kind::Debt {
                    self.warn(format!("{} holds too little for its debts", self.setup.ledger.account()));
                }
                changed.push((queued.seq, obstacle));
            }
        }
        if let Some(trouble) = overdue.or(unreadable).or(no_work) {
            self.warn(trouble);
        }
        if changed.is_empty() { Ok(()) } else { self.setup.ledger.set_obstacles(changed).await }
    }

    fn warn(&mut self, trouble: String) {
        if self.last_warning.as_ref() != Some(&trouble) {
            tracing::warn!("payments are held up: {trouble}");
            self.last_warning = Some(trouble);
        }
    }
}
