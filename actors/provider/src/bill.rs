//! What a run and each of its steps have cost so far.

use std::{
    fmt,
    iter::Sum,
    sync::{Arc, Mutex, OnceLock},
};

use money::Usd;
use tokio_util::sync::CancellationToken;
use tool::lock;

use crate::{JobTicket, ProviderError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost {
    pub usd: Usd,
    /// False if a request went out whose price is not known, so that `usd` is a floor.
    pub exact: bool,
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self { usd: Usd::ZERO, exact: true }, |sum, cost| Self {
            usd: sum.usd + cost.usd,
            exact: sum.exact && cost.exact,
        })
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.usd, if self.exact { "" } else { " (or more: not every request reported its price)" })
    }
}

/// One run's account.
pub struct Tab {
    halt: CancellationToken,
    limit: Option<Usd>,
    spent: Mutex<Usd>,
    closed: OnceLock<String>,
}

impl Tab {
    /// Once `halt` fires no further request is paid for. One that is already under way is seen through.
    pub fn new(halt: CancellationToken, limit: Option<Usd>) -> Arc<Self> {
        Arc::new(Self { halt, limit, spent: Mutex::default(), closed: OnceLock::new() })
    }

    /// Refuses each further paid request, for this reason.
    pub fn close(&self, reason: String) {
        let _ = self.closed.set(reason);
    }

    pub fn spent(&self) -> Usd {
        *lock(&self.spent)
    }
}

/// One step's part of a tab. It outlives the step's task, so it is right even if that is dropped in the middle of a request.
pub struct Bill {
    tab: Arc<Tab>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    usd: Usd,
    unpriced: usize,
    job: Option<String>,
    ticket: Option<JobTicket>,
}

impl Bill {
    pub fn new(tab: Arc<Tab>) -> Self {
        Self { tab, tally: Mutex::default() }
    }

    /// Takes over what an earlier start of the run spent on this step.
    pub fn carry(&self, cost: Cost, ticket: Option<JobTicket>) {
        *lock(&self.tab.spent) += cost.usd;
        *lock(&self.tally) = Tally { usd: cost.usd, unpriced: usize::from(!cost.exact), job: None, ticket: None };
        self.set_ticket(ticket);
    }

    /// All that it takes to collect the step's job, without paying again.
    pub fn ticket(&self) -> Option<JobTicket> {
        lock(&self.tally).ticket.clone()
    }

    pub fn set_ticket(&self, ticket: Option<JobTicket>) {
        let mut tally = lock(&self.tally);
        tally.job = ticket.as_ref().map(|ticket| ticket.id.clone());
        tally.ticket = ticket;
    }

    /// Whether another paid request may start.
    pub(crate) fn admit(&self) -> Result<(), ProviderError> {
        let (tab, spent) = (&self.tab, self.tab.spent());
        match (tab.closed.get(), tab.limit) {
            _ if tab.halt.is_cancelled() => Err(ProviderError::Halted),
            (Some(reason), _) => Err(ProviderError::Overspent(reason.clone())),
            (_, Some(limit)) if spent >= limit => {
                Err(ProviderError::Overspent(format!("the run has spent {spent}, and its limit is {limit}")))
            }
            _ => Ok(()),
        }
    }

    /// The line of a job. It is the only thing that its step pays for.
    pub(crate) fn reopen(&self, committed: bool) -> Charge<'_> {
        let cost = self.cost();
        Charge { bill: self, price: cost.exact.then_some(cost.usd), committed }
    }

    pub(crate) fn halt(&self) -> &CancellationToken {
        &self.tab.halt
    }

    pub(crate) fn limit(&self) -> Option<Usd> {
        self.tab.limit
    }

    pub fn cost(&self) -> Cost {
        let tally = lock(&self.tally);
        Cost { usd: tally.usd, exact: tally.unpriced == 0 }
    }

    /// The id of the job, or else of the invoice, that the step has paid for.
    pub fn job(&self) -> Option<String> {
        lock(&self.tally).job.clone()
    }

    pub(crate) fn set_job(&self, job: &str) {
        lock(&self.tally).job = Some(job.to_owned());
    }

    /// Called before a request is sent. It counts as unpriced until it is told its price.
    pub(crate) fn open(&self) -> Charge<'_> {
        lock(&self.tally).unpriced += 1;
        Charge { bill: self, price: None, committed: false }
    }
}

/// One request's line on a bill.
pub(crate) struct Charge<'a> {
    pub bill: &'a Bill,
    price: Option<Usd>,
    /// The price is an invoice's, which leaves the wallet whatever a reply says later.
    pub committed: bool,
}

impl Charge<'_> {
    /// A later price replaces an earlier one, as a job's final cost does its estimate. `None` changes nothing.
    pub fn set(&mut self, price: Option<Usd>) {
        if price.is_some() && !(self.committed && self.price.is_some()) {
            let bill = self.bill;
            self.replace(price, &mut lock(&bill.tab.spent));
        }
    }

    /// Takes an invoice's price out of the run's limit, in one step with the check. The error is that limit.
    pub fn commit(&mut self, price: Option<Usd>) -> Result<(), Usd> {
        let bill = self.bill;
        let mut spent = lock(&bill.tab.spent);
        if let Some(limit) = bill.tab.limit.filter(|&limit| *spent + price.unwrap_or_default() > limit) {
            return Err(limit);
        }
        self.replace(price, &mut spent);
        self.committed = true;
        Ok(())
    }

    /// The invoice was not paid after all.
    pub fn release(&mut self) {
        self.committed = false;
        self.set(Some(Usd::ZERO));
    }

    fn replace(&mut self, price: Option<Usd>, spent: &mut Usd) {
        let earlier = std::mem::replace(&mut self.price, price);
        let moved = |sum: Usd| sum.saturating_sub(earlier.unwrap_or_default()) + price.unwrap_or_default();
        let mut tally = lock(&self.bill.tally);
        tally.unpriced = tally.unpriced + usize::from(price.is_none()) - usize::from(earlier.is_none());
        (tally.usd, *spent) = (moved(tally.usd), moved(*spent));
    }
}
