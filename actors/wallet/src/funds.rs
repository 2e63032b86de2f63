//! What waits to be received, and how hard it has been looked for.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use chain::{Chain, Reach, Receivable};
use ledger::{Access, Books, Ledger};
use money::{Address, Hash, Raw};
use tokio::time::Instant;

use crate::{StatusError, backoff::Backoff};

/// How long a send that nodes would not let us receive is passed over.
const PASS_OVER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Funds {
    /// Largest first.
    pub sends: Vec<Receivable>,
    /// That of the largest send, for the block that opens the account.
    pub representative: Option<Address>,
    /// For each payment that is short, how far the last look went.
    looked: HashMap<i64, Reach>,
    looks: Backoff,
    passed_over: Vec<(Receivable, Instant)>,
}

impl Funds {
    /// The look that is due for these short payments: one endpoint, then all, then all again ever more rarely.
    pub fn due_look(&mut self, short: &[i64]) -> Option<Reach> {
        self.looked.retain(|seq, _| short.contains(seq));
        if short.is_empty() {
            self.looks = Backoff::default();
            None
        } else if self.looked.len() < short.len() {
            Some(Reach::First)
        } else {
            (short.iter().any(|&seq| !self.was_searched_for(seq)) || self.looks.is_due(false)).then_some(Reach::All)
        }
    }

    /// One endpoint's "nothing there" does not make a payment short.
    pub fn was_searched_for(&self, seq: i64) -> bool {
        self.looked.get(&seq) == Some(&Reach::All)
    }

    pub async fn look(
        &mut self,
        chain: &Chain,
        ledger: &Ledger,
        opened: bool,
        short: &[i64],
        reach: Reach,
    ) -> Result<(), StatusError> {
        self.passed_over.retain(|(_, since)| since.elapsed() < PASS_OVER);
        let passed_over: Vec<_> = self.passed_over.iter().map(|&(send, _)| send).collect();
        let mut sends = unreceived(chain, ledger, reach, &passed_over).await?;
        // Once a listed send has proved false, each must be shown as a signed block.
        if (!opened || !passed_over.is_empty()) && !sends.is_empty() {
            let found = chain.blocks(&sends.iter().map(|send| send.hash).collect::<Vec<_>>(), reach).await?;
            sends.retain(|send| {
                found.get(&send.hash).is_some_and(|found| found.head.block.link == ledger.account().into())
            });
            self.representative = sends.first().map(|send| found[&send.hash].head.block.representative);
        }
        self.sends = sends;
        for &seq in short {
            if !self.was_searched_for(seq) {
                self.looked.insert(seq, reach);
            }
        }
        self.looks.tried();
        Ok(())
    }

    pub fn taken(&mut self, hash: Hash) {
        self.sends.retain(|send| send.hash != hash);
    }

    pub fn pass_over(&mut self, send: Receivable) {
        self.passed_over.push((send, Instant::now()));
    }

    /// For when another hand may have received some.
    pub fn forget(&mut self) {
        *self = Self { passed_over: std::mem::take(&mut self.passed_over), ..Self::default() };
    }
}

/// The receivable sends, each once and largest first, without those that a stored block already receives,
/// or that a charging server has yet to record as a quote's payment.
pub(crate) async fn unreceived(
    chain: &Chain,
    ledger: &Ledger,
    reach: Reach,
    except: &[Receivable],
) -> Result<Vec<Receivable>, StatusError> {
    let mut sends = chain.receivable(ledger.account(), Raw::DUST, reach).await?;
    let received = ledger.received(sends.iter().map(|send| send.hash).collect()).await?;
    let mut seen: HashSet<Hash> = received.into_iter().collect();
    sends.retain(|send| !except.contains(send) && seen.insert(send.hash));
    let recorded = move |books: &Books| {
        let unrecorded = |send: &Receivable| books.awaits_recording(send.hash, send.amount);
        sends.iter().filter_map(|send| unrecorded(send).map(|skip| (!skip).then_some(*send)).transpose()).collect()
    };
    Ok(ledger.books(Access::Read, recorded).await?)
}
