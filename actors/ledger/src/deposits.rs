//! Every send to a charging server, by its hash, and what became of it.

use std::collections::BTreeMap;

use money::{Address, Hash, Head, Raw, SignedBlock, Split};
use serde::{Deserialize, Serialize};

use crate::{
    Books, Cause, LedgerError, Purpose, Result, Scan,
    store::{Text, text},
};

const UNPOCKETED: &str =
    "WHERE NOT pocketed AND NOT EXISTS (SELECT 1 FROM blocks WHERE subtype != 'send' AND link = deposits.hash)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    Receivable,
    Websocket,
    History,
}

/// A confirmed send to the account.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    pub hash: Hash,
    pub payer: Address,
    pub amount: Raw,
    pub via: Via,
    pub seen_ms: i64,
    /// It came under an earlier server, and `seen_ms` is a node's word.
    pub early: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    RunFailed,
    LatePayment,
    DuplicatePayment,
    Unclaimed,
    Operator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// It has a quote's amount, and the gate has yet to look at it.
    New,
    /// It pays for a run that has not ended.
    Held,
    Settled {
        split: Split,
        author: Option<Address>,
    },
    Refunded(Reason),
    /// Only the operator can send it back.
    Unmatched,
    /// An earlier server dealt with it.
    Earlier,
}

impl Fate {
    /// All of it may have to go back.
    pub fn is_reserved(self) -> bool {
        matches!(self, Self::New | Self::Held)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deposit {
    pub arrival: Arrival,
    /// The id of the quote that had its amount when it was recorded.
    pub sale: Option<String>,
    pub fate: Fate,
}

impl Deposit {
    /// What its fate sends out. Nothing is sent of zero, or to the account itself.
    pub fn debts(&self, own: Address) -> Vec<(Purpose, Address, Raw)> {
        let Arrival { payer, amount, .. } = self.arrival;
        let mut debts = match self.fate {
            Fate::Settled { split, author } => {
                vec![(Purpose::Change, payer, split.change), (Purpose::AuthorPayout, author.unwrap_or(own), split.take)]
            }
            Fate::Refunded(reason) => vec![(Purpose::Refund(reason), payer, amount)],
            _ => Vec::new(),
        };
        debts.retain(|&(_, to, amount)| to != own && amount != Raw::ZERO);
        debts
    }
}

/// One tool's totals since the books began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Takings {
    pub sales: u64,
    pub refunds: u64,
    /// What callers paid for the provider's work.
    pub cost_raw: Raw,
    /// The markup that stayed.
    pub earned_raw: Raw,
    pub authors_raw: Raw,
    pub refunded_raw: Raw,
}

/// One confirmed block of the account's history.
#[derive(Clone, Copy, Debug)]
pub struct Handled {
    pub signed: SignedBlock,
    pub height: u32,
    /// `None` if there is nothing in it to record.
    pub movement: Option<Movement>,
}

#[derive(Clone, Copy, Debug)]
pub enum Movement {
    Sent(Raw),
    /// `None` if the send is recorded already.
    Received(Option<Arrival>),
}

impl Books<'_> {
    fn find_deposits(&self, filter: &str, params: impl rusqlite::Params) -> Result<Vec<Deposit>> {
        let sql = format!("SELECT arrival, sale, fate FROM deposits {filter}");
        let read = |row: &rusqlite::Row| Ok(Deposit { arrival: text(row, 0)?, sale: row.get(1)?, fate: text(row, 2)? });
        Ok(self.0.rows(&sql, params, read)?)
    }

    pub fn deposit(&self, hash: Hash) -> Result<Option<Deposit>> {
        Ok(self.find_deposits("WHERE hash = ?", [Text(hash)])?.pop())
    }

    /// Oldest first.
    pub fn deposits(&self) -> Result<Vec<Deposit>> {
        self.find_deposits("ORDER BY rowid", [])
    }

    /// Oldest first.
    pub fn new_deposits(&self, limit: u32) -> Result<Vec<Deposit>> {
        self.find_deposits("WHERE fate IN ('new', 'unmatched') AND fate = 'new' ORDER BY rowid LIMIT ?", [limit])
    }

    /// Oldest first.
    pub fn unmatched(&self) -> Result<Vec<Deposit>> {
        self.find_deposits("WHERE fate IN ('new', 'unmatched') AND fate = 'unmatched' ORDER BY rowid", [])
    }

    pub fn is_recorded(&self, hash: Hash) -> Result<bool> {
        Ok(self.0.exists("SELECT 1 FROM deposits WHERE hash = ?", [Text(hash)])?)
    }

    /// Whether a send looks like the payment of a quote and is not recorded. The wallet leaves such a one alone.
    pub fn awaits_recording(&self, hash: Hash, amount: Raw) -> Result<bool> {
        Ok(self.sale_for(amount)?.is_some() && !self.is_recorded(hash)?)
    }

    /// Binds a send to the quote that has its amount now, so that it can never pay a later one.
    pub fn record(&self, arrival: Arrival) -> Result<()> {
        if self.is_recorded(arrival.hash)? {
            return Ok(());
        }
        // When our own wallet took it in, no quote had its amount. An unconfirmed receive may rest on a false amount.
        let sql = "SELECT 1 FROM blocks WHERE subtype != 'send' AND link = ? AND confirmed";
        let predates = self.0.exists(sql, [Text(arrival.hash)])?;
        let sale = self.sale_for(arrival.amount)?.filter(|_| !predates);
        let fate = match sale {
            Some(_) => Fate::New,
            None if arrival.early && arrival.via == Via::History => Fate::Earlier,
            None => Fate::Unmatched,
        };
        let sql = "INSERT INTO deposits (hash, arrival, sale, fate) VALUES (?, ?, ?, ?)";
        self.0.execute(sql, (Text(arrival.hash), Text(arrival), sale, Text(fate)))?;
        if fate.is_reserved() { self.adjust_held(arrival.amount, Raw::checked_add) } else { Ok(()) }
    }

    /// Records what `blocks` did and moves the cursor over them, as far as they follow it.
    pub fn record_history(&self, blocks: &[Handled], now_ms: i64) -> Result<Scan> {
        let mut scan = self.scan()?;
        let noted_ms = if scan.taking_over().is_some() { 0 } else { now_ms };
        for &Handled { signed, height, movement } in blocks {
            if scan.cursor.is_some_and(|cursor| cursor.block.hash() != signed.block.previous) {
                continue;
            }
            match movement {
                Some(Movement::Sent(amount)) => self.note_send(&signed, height, amount, noted_ms)?,
                Some(Movement::Received(arrival)) => {
                    arrival.map_or(Ok(()), |arrival| self.record(arrival))?;
                    self.0.execute("UPDATE deposits SET pocketed = 1 WHERE hash = ?", [Text(signed.block.link)])?;
                }
                None => {}
            }
            scan.cursor = Some(Head { block: signed.block, height });
        }
        self.set_scan(&scan)?;
        Ok(scan)
    }

    fn adjust_held(&self, amount: Raw, by: fn(Raw, Raw) -> Option<Raw>) -> Result<()> {
        let held = by(self.0.account("held")?, amount);
        let held = held.ok_or(LedgerError::Failed("the sum of deposits is out of range".to_owned()))?;
        Ok(self.0.set_account("held", held)?)
    }

    /// Gives a deposit its fate, with all the debts that follow from it. It is settled or refunded once at most.
    /// `since_ms` is the earliest time at which a lost copy of these books could have done the same.
    pub fn decide(&self, hash: Hash, fate: Fate, tool: Option<&str>, since_ms: i64) -> Result<()> {
        let refused = || LedgerError::Failed(format!("the deposit {hash} cannot become {fate:?}"));
        let before = self.deposit(hash)?.ok_or_else(refused)?;
        let allowed = match (before.fate, fate) {
            (Fate::Held, Fate::Settled { split, .. }) => split.total() == before.arrival.amount,
            (Fate::New | Fate::Held | Fate::Unmatched, Fate::Refunded(_)) => true,
            (Fate::New, Fate::Held | Fate::Unmatched | Fate::Earlier) => true,
            _ => false,
        };
        if !allowed {
            return Err(refused());
        }
        self.0.execute("UPDATE deposits SET fate = ? WHERE hash = ?", (Text(fate), Text(hash)))?;
        if before.fate.is_reserved() && !fate.is_reserved() {
            self.adjust_held(before.arrival.amount, Raw::checked_sub)?;
        }
        let deposit = Deposit { fate, ..before };
        for (purpose, to, amount) in deposit.debts(self.account()) {
            let cause = Cause { purpose, deposit: Some(hash), sale: deposit.sale.clone(), tool: tool.map(Into::into) };
            self.owe(&purpose.debt_id(hash), to, amount, &cause, since_ms)?;
        }
        tool.map_or(Ok(()), |tool| self.count(tool, &deposit))
    }

    fn count(&self, tool: &str, deposit: &Deposit) -> Result<()> {
        let stored = self.0.rows("SELECT record FROM takings WHERE tool = ?", [tool], |row| text(row, 0))?.pop();
        let mut takings: Takings = stored.unwrap_or_default();
        let add = |sum: &mut Raw, amount| *sum = sum.saturating_add(amount);
        match deposit.fate {
            Fate::Settled { split, author } => {
                takings.sales += 1;
                add(&mut takings.cost_raw, split.cost);
                let stays = author.is_none_or(|author| author == self.account());
                add(if stays { &mut takings.earned_raw } else { &mut takings.authors_raw }, split.take);
            }
            Fate::Refunded(_) => {
                takings.refunds += 1;
                add(&mut takings.refunded_raw, deposit.arrival.amount);
            }
            _ => return Ok(()),
        }
        Ok(self.0.execute("REPLACE INTO takings VALUES (?, ?)", (tool, Text(takings)))?)
    }

    pub fn takings(&self) -> Result<BTreeMap<String, Takings>> {
        let rows = self.0.rows("SELECT tool, record FROM takings", [], |row| Ok((row.get(0)?, text(row, 1)?)))?;
        Ok(rows.into_iter().collect())
    }

    /// The sum of the debts that have no block, and that of the deposits that are not settled.
    pub fn owed_and_held(&self) -> Result<(Raw, Raw)> {
        Ok((self.0.account("owed")?, self.0.account("held")?))
    }

    /// Those that no block is known to receive.
    pub fn unpocketed(&self) -> Result<Vec<Deposit>> {
        self.find_deposits(UNPOCKETED, [])
    }

    /// Only payments of quotes count, so that a stranger's dust brings on no work.
    pub fn has_more_unpocketed_than(&self, count: u32) -> Result<bool> {
        Ok(self
            .0
            .exists(&format!("SELECT 1 FROM deposits {UNPOCKETED} AND sale NOT NULL LIMIT 1 OFFSET ?"), [count])?)
    }

    /// The balance after every stored block, and the recorded sends that wait.
    pub fn funds(&self) -> Result<Raw> {
        let newest = [self.0.tip()?, self.scan()?.cursor].into_iter().flatten().max_by_key(|head| head.height);
        let waiting = self.unpocketed()?.into_iter().map(|deposit| deposit.arrival.amount);
        Ok(Raw::total(waiting.chain(newest.map(|head| head.block.balance))))
    }
}
