//! One poll: read the chain, prove what is new, and record it.

use std::collections::{HashMap, HashSet};

use chain::{Chain, ChainError, Incoming, PAGE, Reach, Receivable, Row};
use ledger::{Access, Arrival, Clock, Handled, Ledger, LedgerError, Movement, Scan, Via};
use money::{Hash, Head};

use crate::pace::Depth;

/// The pages of waiting sends that one scan reads. They come largest first, so what lies beyond is the least.
const MAX_PAGES: usize = 100;
/// The blocks that are asked for at once.
const PROOF_BATCH: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum ScanError {
    #[error(transparent)]
    Chain(#[from] ChainError),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error("no Nano node shows block {0} as confirmed; try again later, or name another with --nano-rpc")]
    Unproved(Hash),
}

type Result<T = (), E = ScanError> = std::result::Result<T, E>;

/// Brings the books up to date, for a command that runs with or without the server.
pub async fn scan_once(chain: &Chain, ledger: &Ledger) -> Result {
    Scanner::new(chain.clone(), ledger.clone(), Clock::default()).poll(Depth::Scan, &[]).await.map(drop)
}

/// No quote may end while a send that could be its payment is `unproved`, so the scan counts only up to that moment.
/// Returns the send that holds it back.
fn complete(books: &ledger::Books, started_ms: i64, unproved: &[Receivable]) -> Result<Option<Hash>, LedgerError> {
    let (mut until_ms, mut holder) = (started_ms, None);
    for send in unproved {
        if books.awaits_recording(send.hash, send.amount)?
            && let Some(due_ms) = books.due_for(send.amount)?.filter(|&due_ms| due_ms <= until_ms)
        {
            (until_ms, holder) = (due_ms - 1, Some(send.hash));
        }
    }
    books.complete_scan(until_ms.max(1)).map(|()| holder)
}

pub(crate) struct Scanner {
    chain: Chain,
    ledger: Ledger,
    clock: Clock,
    /// The waiting sends that a glance need not look into again.
    listed: HashSet<Hash>,
    /// The sends that this poll has heard of and could not record.
    unproved: Vec<Receivable>,
    warned_of: Option<Hash>,
    /// Which endpoint to ask first.
    pub turn: usize,
    /// The questions asked so far.
    pub calls: u32,
}

impl Scanner {
    pub fn new(chain: Chain, ledger: Ledger, clock: Clock) -> Self {
        Self { chain, ledger, clock, listed: HashSet::new(), unproved: Vec::new(), warned_of: None, turn: 0, calls: 0 }
    }

    /// Returns how deep it went: a hinted send that is not waiting may have been received elsewhere.
    pub async fn poll(&mut self, depth: Depth, hinted: &[Hash]) -> Result<Depth> {
        self.unproved.clear();
        if depth == Depth::Glance {
            self.read_waiting(Depth::Glance, hinted, false).await?;
            if self.unrecorded(hinted.to_vec()).await?.is_empty() {
                return Ok(Depth::Glance);
            }
        }
        let (started_ms, mut scan) =
            (self.clock.now_ms(), self.ledger.books(Access::Read, |books| books.scan()).await?);
        let mut must_reach = None;
        if scan.complete_ms == 0 {
            must_reach = self.confirmed_frontier().await?;
            let origin = must_reach.filter(|_| scan.takeover.is_none());
            scan = self.ledger.books(Access::Write, move |books| books.begin_scan(origin)).await?;
        }
        // In this order, a send that is received meanwhile is in one answer or the other.
        self.read_waiting(Depth::Scan, hinted, scan.taking_over().is_some()).await?;
        let scan = self.read_history(scan).await?;
        if let Some(frontier) = must_reach.filter(|frontier| frontier.height > scan.height()) {
            return Err(ScanError::Unproved(frontier.block.hash()));
        }
        let unproved = std::mem::take(&mut self.unproved);
        let holder = self.ledger.books(Access::Write, move |books| complete(books, started_ms, &unproved)).await?;
        if let Some(hash) = holder.filter(|&hash| self.warned_of.replace(hash) != Some(hash)) {
            tracing::warn!("no quote ends while a payment may be on its way: {}", ScanError::Unproved(hash));
        }
        Ok(Depth::Scan)
    }

    async fn confirmed_frontier(&mut self) -> Result<Option<Head>> {
        let known = self.ledger.agenda().await?.head;
        self.calls += 2 * u32::try_from(self.chain.endpoint_count()).unwrap_or(1);
        match self.chain.frontier_above(self.ledger.account(), known, Reach::All).await? {
            Some(found) if found.confirmed => Ok(Some(found.head)),
            Some(found) if known.is_none() && found.head.height > 1 => {
                Err(ScanError::Unproved(found.head.block.hash()))
            }
            _ => Ok(known),
        }
    }

    async fn read_waiting(&mut self, depth: Depth, hinted: &[Hash], early: bool) -> Result {
        if depth == Depth::Scan {
            self.listed.clear();
        }
        let mut offset = 0;
        for _ in 0..MAX_PAGES {
            self.calls += 1;
            let mut page = self.chain.waiting(self.ledger.account(), offset, self.turn).await?;
            let length = page.len();
            page.retain(|send| !self.listed.contains(&send.hash));
            self.record_waiting(&page, hinted, early).await?;
            self.listed.extend(page.iter().map(|send| send.hash));
            // A proxy may cut a page short, so for a scan only a page with nothing new is the end.
            if page.is_empty() || (depth == Depth::Glance && length < PAGE) {
                break;
            }
            offset += length;
        }
        Ok(())
    }

    /// A send that cannot be proved is left for the next scan.
    async fn record_waiting(&mut self, sends: &[Receivable], hinted: &[Hash], early: bool) -> Result {
        let unrecorded = self.unrecorded(sends.iter().map(|send| send.hash).collect()).await?;
        let proofs = self.prove(&unrecorded).await?;
        let arrival = |send: &Receivable| {
            let proof =
                proofs.get(&send.hash).filter(|proof| proof.amount.is_none_or(|amount| amount == send.amount))?;
            let via = if hinted.contains(&send.hash) { Via::Websocket } else { Via::Receivable };
            Some(self.arrival(*send, proof, via, early))
        };
        let arrivals: Vec<_> = sends.iter().filter_map(arrival).collect();
        let is_left = |hash| unrecorded.contains(&hash) && arrivals.iter().all(|arrival| arrival.hash != hash);
        for send in sends.iter().filter(|send| is_left(send.hash)) {
            let amounts = proofs.get(&send.hash).and_then(|proof| proof.amount).into_iter().chain([send.amount]);
            self.unproved.extend(amounts.map(|amount| Receivable { amount, ..*send }));
        }
        if !arrivals.is_empty() {
            self.ledger
                .books(Access::Write, move |books| arrivals.iter().try_for_each(|&new| books.record(new)))
                .await?;
        }
        Ok(())
    }

    async fn read_history(&mut self, mut scan: Scan) -> Result<Scan> {
        let since_ms = scan.taking_over().map(|takeover| takeover.since_ms);
        let matters = |row: &Row| since_ms.is_none_or(|since_ms| row.seen_ms >= since_ms);
        loop {
            self.calls += 1;
            let page = self.chain.history(self.ledger.account(), scan.cursor, self.turn).await?;
            self.unproved.extend(&page.in_transit);
            let received = page.rows.iter().filter(|row| matters(row)).filter_map(Row::received);
            let unrecorded = self.unrecorded(received.map(|send| send.hash).collect()).await?;
            let proofs = self.prove(&unrecorded).await?;
            let unproved = unrecorded.into_iter().find(|hash| !proofs.contains_key(hash));
            let handle = |row: &Row| {
                let arrival = |send: Receivable| {
                    proofs.get(&send.hash).map(|proof| self.arrival(send, proof, Via::History, since_ms.is_some()))
                };
                let received = row.received().map(|send| Movement::Received(arrival(send)));
                let movement = received.or(row.sent().map(Movement::Sent)).filter(|_| matters(row));
                Handled { signed: row.signed, height: row.height, movement }
            };
            // The cursor stops before a receive whose payer is not known.
            let provable = page.rows.iter().take_while(|row| Some(row.signed.block.link) != unproved);
            let (handled, now_ms): (Vec<_>, _) = (provable.map(handle).collect(), self.clock.now_ms());
            if !handled.is_empty() {
                scan = self.ledger.books(Access::Write, move |books| books.record_history(&handled, now_ms)).await?;
            }
            match unproved {
                Some(hash) => return Err(ScanError::Unproved(hash)),
                None if page.more => {}
                None => return Ok(scan),
            }
        }
    }

    fn arrival(&self, Receivable { hash, amount }: Receivable, proof: &Incoming, via: Via, early: bool) -> Arrival {
        let seen_ms = if early && proof.seen_ms > 0 { proof.seen_ms } else { self.clock.now_ms() };
        Arrival { hash, payer: proof.payer, amount, via, seen_ms, early }
    }

    async fn unrecorded(&self, hashes: Vec<Hash>) -> Result<Vec<Hash>> {
        if hashes.is_empty() {
            return Ok(hashes);
        }
        let sift = move |books: &ledger::Books| {
            hashes
                .iter()
                .filter_map(|&hash| books.is_recorded(hash).map(|is| (!is).then_some(hash)).transpose())
                .collect()
        };
        Ok(self.ledger.books(Access::Read, sift).await?)
    }

    async fn prove(&mut self, hashes: &[Hash]) -> Result<HashMap<Hash, Incoming>> {
        let mut proofs = HashMap::new();
        for batch in hashes.chunks(PROOF_BATCH) {
            self.calls += 1;
            let sends = self.chain.incoming(self.ledger.account(), batch, self.turn).await?;
            proofs.extend(sends.into_iter().map(|send| (send.hash, send)));
        }
        Ok(proofs)
    }
}
