//! The queue of payments.

use std::time::SystemTime;

use money::{Address, Hash, Raw};

use crate::{
    Books, Kind, LedgerError, Obstacle, Payment, Progress, Queued, Refusal, Result,
    locks::{Stub, unix_ms},
    records::MAX_ID_BYTES,
    store::{Text, Tx, text},
};

/// The debts that an agenda lists.
const DEBT_WINDOW: u32 = 64;

pub(crate) struct Entry {
    pub queued: Queued,
    ticket: Option<String>,
    deadline_ms: Option<i64>,
    pub block: Option<Hash>,
}

impl Tx<'_> {
    pub fn entries(&self, filter: &str, params: impl rusqlite::Params) -> Result<Vec<Entry>> {
        let sql =
            format!("SELECT seq, kind, id, payee, amount, obstacle, ticket, deadline_ms, block FROM payments {filter}");
        Ok(self.rows(&sql, params, |row| {
            let payment = Payment { kind: text(row, 1)?, id: row.get(2)?, to: text(row, 3)?, amount: text(row, 4)? };
            let queued = Queued { seq: row.get(0)?, payment, obstacle: text(row, 5)? };
            Ok(Entry { queued, ticket: row.get(6)?, deadline_ms: row.get(7)?, block: text(row, 8)? })
        })?)
    }

    fn unsigned_invoices_and_sweeps(&self) -> Result<Vec<Entry>> {
        self.entries("INDEXED BY queued_others WHERE block IS NULL AND kind != 'debt'", [])
    }

    pub fn is_awaited(&self, entry: &Entry) -> Result<bool> {
        Ok(entry.ticket.as_ref().map_or(Ok(false), |ticket| self.store.locks.is_held(ticket))?)
    }

    /// Whether a block may be signed for it now.
    pub fn is_wanted(&self, entry: &Entry) -> Result<bool> {
        let in_time = entry.deadline_ms.is_some_and(|deadline| unix_ms(SystemTime::now()) < deadline);
        Ok(entry.block.is_none() && (entry.queued.payment.kind == Kind::Debt || (self.is_awaited(entry)? && in_time)))
    }

    /// The entry under the payment's id, unless it lapsed. It must have the same terms.
    fn standing(&self, payment: &Payment) -> Result<Option<Entry>> {
        let Some(entry) = self.entries("WHERE kind = ? AND id = ?", (Text(payment.kind), &payment.id))?.pop() else {
            return Ok(None);
        };
        let Payment { to, amount, .. } = entry.queued.payment;
        if entry.block.is_none() && !self.is_wanted(&entry)? {
            Ok(None)
        } else if entry.queued.payment == *payment {
            Ok(Some(entry))
        } else {
            Err(Refusal::OtherTerms { to, amount }.into())
        }
    }

    pub fn request(&self, payment: &Payment, stub: Option<&Stub>) -> Result<()> {
        check(payment, self.store.account)?;
        self.ensure_not_moved()?;
        let (ticket, deadline_ms) = stub.map(|stub| (&stub.name, stub.deadline_ms)).unzip();
        if let Some(entry) = self.standing(payment)? {
            if ticket.is_some() && !self.is_awaited(&entry)? {
                let sql = "UPDATE payments SET ticket = ?, deadline_ms = ? WHERE seq = ?";
                self.execute(sql, (ticket, deadline_ms, entry.queued.seq))?;
            }
            return Ok(());
        }
        for entry in self.unsigned_invoices_and_sweeps()? {
            if !self.is_wanted(&entry)? {
                self.execute("DELETE FROM payments WHERE seq = ?", [entry.queued.seq])?;
            }
        }
        self.execute(
            "INSERT INTO payments (kind, id, payee, amount, ticket, deadline_ms) VALUES (?, ?, ?, ?, ?, ?)",
            (Text(payment.kind), &payment.id, Text(payment.to), Text(payment.amount), ticket, deadline_ms),
        )?;
        self.adjust_owed(payment, Raw::checked_add)
    }

    /// Keeps the running sum in step as a debt enters or leaves the queue.
    pub fn adjust_owed(&self, payment: &Payment, by: fn(Raw, Raw) -> Option<Raw>) -> Result<()> {
        if payment.kind != Kind::Debt {
            return Ok(());
        }
        let owed = by(self.account("owed")?, payment.amount);
        Ok(self.set_account("owed", owed.ok_or(LedgerError::Failed("the sum of debts is out of range".to_owned()))?)?)
    }

    pub fn progress(&self, payment: &Payment) -> Result<Option<Progress>> {
        let Some(entry) = self.standing(payment)? else { return Ok(None) };
        let Some(hash) = entry.block else { return Ok(Some(Progress::Queued(entry.queued.obstacle))) };
        let confirmed = self.stored(hash)?.is_some_and(|stored| stored.confirmed);
        Ok(Some(if confirmed { Progress::Confirmed(hash) } else { Progress::Signed(hash) }))
    }

    /// Whether a block from elsewhere may have paid this debt already.
    pub fn is_in_doubt(&self, seq: i64) -> Result<bool> {
        Ok(self.exists("SELECT 1 FROM doubts WHERE seq = ? LIMIT 1", [seq])? || Books(self).awaits_review()?)
    }

    pub fn queue(&self) -> Result<Vec<Queued>> {
        let debts = "AS queued INDEXED BY queued_debts WHERE block IS NULL AND kind = 'debt'
                     AND NOT EXISTS (SELECT 1 FROM doubts WHERE doubts.seq = queued.seq) ORDER BY seq LIMIT ?";
        let window = if Books(self).awaits_review()? { 0 } else { DEBT_WINDOW };
        let mut queue = Vec::new();
        for entry in self.unsigned_invoices_and_sweeps()?.into_iter().chain(self.entries(debts, [window])?) {
            if self.is_wanted(&entry)? {
                queue.push(entry.queued);
            }
        }
        queue.sort_by_key(|queued| queued.seq);
        Ok(queue)
    }

    pub fn unsigned_debts(&self) -> Result<u32> {
        let sql = "SELECT count(*) FROM payments WHERE block IS NULL AND kind = 'debt'";
        Ok(self.db.query_row(sql, [], |row| row.get(0))?)
    }

    pub fn set_obstacles(&self, obstacles: &[(i64, Option<Obstacle>)]) -> Result<()> {
        for (seq, obstacle) in obstacles {
            self.execute("UPDATE payments SET obstacle = ? WHERE seq = ? AND block IS NULL", (Text(obstacle), seq))?;
        }
        Ok(())
    }
}

fn check(payment: &Payment, own: Address) -> Result<(), Refusal> {
    match payment {
        Payment { id, .. } if id.is_empty() || id.len() > MAX_ID_BYTES => Err(Refusal::BadId),
        Payment { amount: Raw::ZERO, .. } => Err(Refusal::Zero),
        Payment { to: Address::BURN, .. } => Err(Refusal::BurnAddress),
        Payment { to, .. } if *to == own => Err(Refusal::OwnAddress),
        _ => Ok(()),
    }
}
