//! A payment's life. Pure: a sale, an event and the time go in; the new sale and its effects come out.
//!
//! The sale and its effects are stored in one transaction, and every event is safe to repeat.

use ledger::{Arrival, Fate, Reason};
use money::{Hash, Raw, Split, Usd};
use run::StepRecord;

use crate::{
    limits::MAX_STARTS,
    sale::{Back, Closed, Delivery, Holder, Outcome, Paid, Sale, Stage},
};

/// How far a node's clock may be behind an earlier server's.
const CLOCK_SLACK_MS: i64 = 60_000;

#[derive(Clone, Debug)]
pub enum Event {
    /// A send with the sale's amount has been recorded.
    Arrived(Arrival),
    /// Every payment up to this time has been recorded and has `Arrived`.
    ChainRead {
        until_ms: i64,
    },
    /// A caller asks for the run. `token` names this start.
    Claim {
        token: u64,
        runnable: bool,
    },
    Step(StepRecord),
    /// A graceful stop gives the start back.
    Pause {
        token: u64,
    },
    Succeeded {
        cost: Usd,
        delivery: Delivery,
    },
    Failed {
        cost: Usd,
    },
    /// A caller asks for a text that is no longer in memory.
    Rerun {
        token: u64,
    },
    /// The change or refund of this deposit is confirmed, or needs no block.
    Returned {
        deposit: Hash,
        block: Option<Hash>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The ledger derives the debts from the fate.
    Decide(Arrival, Fate),
    Loss(Usd),
    Forget,
}

pub fn step(mut sale: Sale, event: Event, now_ms: i64) -> (Sale, Vec<Effect>) {
    let due_ms = sale.due_ms();
    let is_due = |until_ms| due_ms.is_some_and(|due_ms| due_ms <= until_ms);
    let mut effects = Vec::new();
    match (&mut sale.stage, event) {
        (_, Event::Arrived(arrival)) => effects.extend(arrive(&mut sale, arrival, now_ms)),
        (_, Event::ChainRead { until_ms }) if !is_due(until_ms) => {}
        (Stage::Pending, Event::ChainRead { .. }) => sale.stage = Stage::Expired,
        (Stage::Expired | Stage::Closed(_), Event::ChainRead { .. }) => effects.push(Effect::Forget),
        (Stage::Paid(paid), Event::ChainRead { .. }) => {
            (sale.stage, effects) = refund(paid, Reason::Unclaimed, Usd::ZERO, now_ms);
        }
        (Stage::Paid(paid), Event::Claim { token, .. }) if paid.is_held_by(token) => {}
        (Stage::Paid(paid), Event::Claim { token, runnable: true }) if paid.starts < MAX_STARTS => {
            (paid.starts, paid.holder) = (paid.starts + 1, Some(Holder { token, since_ms: now_ms }));
        }
        (Stage::Paid(paid), Event::Claim { .. }) => {
            (sale.stage, effects) = refund(paid, Reason::RunFailed, Usd::ZERO, now_ms);
        }
        (Stage::Paid(paid), Event::Step(record)) => {
            paid.steps.retain(|earlier| earlier.node != record.node);
            paid.steps.push(record);
        }
        (Stage::Paid(paid), Event::Pause { token }) if paid.is_held_by(token) => {
            (paid.starts, paid.holder) = (paid.starts - 1, None);
        }
        (Stage::Paid(paid), Event::Failed { cost }) => {
            (sale.stage, effects) = refund(paid, Reason::RunFailed, cost, now_ms);
        }
        (Stage::Paid(paid), Event::Succeeded { cost, delivery }) => {
            let deposit = paid.deposit;
            let split = Split::of(deposit.amount, cost, sale.rate);
            let overrun = cost.saturating_sub(sale.rate.to_usd(deposit.amount).unwrap_or(cost));
            let outcome = Outcome::Delivered { delivery, split: Some(split), rerun: None };
            sale.stage = closed(deposit.hash, outcome, split.change, now_ms);
            effects.push(Effect::Decide(deposit, Fate::Settled { split, author: sale.author }));
            effects.extend(loss(overrun));
        }
        // It counts in advance, at the first run's cost, so that neither a kill nor a crowd of them goes unseen.
        (
            Stage::Closed(Closed { outcome: Outcome::Delivered { rerun: rerun @ None, split, .. }, .. }),
            Event::Rerun { token },
        ) => {
            *rerun = Some(token);
            effects.extend(loss(split.and_then(|split| sale.rate.to_usd(split.cost)).unwrap_or(sale.usd)));
        }
        (Stage::Closed(Closed { outcome: Outcome::Delivered { rerun, .. }, .. }), Event::Pause { token }) => {
            rerun.take_if(|holder| *holder == token);
        }
        (Stage::Closed(closed), Event::Returned { deposit, block }) if closed.deposit == Some(deposit) => {
            closed.back = closed.back.map(|back| Back { confirmed: true, block, ..back });
        }
        // Above all, nothing moves the money of a closed sale again.
        _ => {}
    }
    (sale, effects)
}

/// What came under an earlier server is never refunded unasked: that server may have done so already.
fn arrive(sale: &mut Sale, arrival: Arrival, now_ms: i64) -> Option<Effect> {
    if sale.deposit() == Some(arrival.hash) {
        return None;
    }
    let predates = arrival.early && arrival.seen_ms < sale.created_ms - CLOCK_SLACK_MS;
    let fate = match &mut sale.stage {
        _ if predates => Fate::Unmatched,
        Stage::Pending => {
            sale.stage =
                Stage::Paid(Paid { deposit: arrival, at_ms: now_ms, starts: 0, holder: None, steps: Vec::new() });
            Fate::Held
        }
        Stage::Closed(Closed { deposit: inherited @ None, .. }) => {
            *inherited = Some(arrival.hash);
            if arrival.early { Fate::Earlier } else { Fate::Unmatched }
        }
        _ if arrival.early => Fate::Unmatched,
        Stage::Expired => {
            sale.stage = closed(arrival.hash, Outcome::Refunded(Reason::LatePayment), arrival.amount, now_ms);
            Fate::Refunded(Reason::LatePayment)
        }
        Stage::Paid(_) | Stage::Closed(_) => Fate::Refunded(Reason::DuplicatePayment),
    };
    Some(Effect::Decide(arrival, fate))
}

fn refund(paid: &Paid, reason: Reason, reported: Usd, now_ms: i64) -> (Stage, Vec<Effect>) {
    let spent = reported.max(paid.steps.iter().map(|step| step.cost().usd).sum());
    let effects = [Effect::Decide(paid.deposit, Fate::Refunded(reason))].into_iter().chain(loss(spent));
    (closed(paid.deposit.hash, Outcome::Refunded(reason), paid.deposit.amount, now_ms), effects.collect())
}

fn closed(deposit: Hash, outcome: Outcome, amount: Raw, now_ms: i64) -> Stage {
    let back = Some(Back { amount, confirmed: false, block: None });
    Stage::Closed(Closed { deposit: Some(deposit), at_ms: now_ms, outcome, back })
}

fn loss(amount: Usd) -> Option<Effect> {
    (amount != Usd::ZERO).then_some(Effect::Loss(amount))
}
