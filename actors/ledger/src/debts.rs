//! The debts of a charging server, and the sends from elsewhere that may have paid them already.

use money::{Address, Hash, Raw, SignedBlock};
use serde::{Deserialize, Serialize};

use crate::{
    Books, Kind, Payment, Progress, Reason, Result,
    store::{Text, text},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Change,
    AuthorPayout,
    Refund(Reason),
}

impl Purpose {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Change => "change",
            Self::AuthorPayout => "author_payout",
            Self::Refund(_) => "refund",
        }
    }

    pub fn debt_id(self, deposit: Hash) -> String {
        format!("{}:{deposit}", self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub purpose: Purpose,
    /// `None` for a debt that was inherited from an earlier server.
    pub deposit: Option<Hash>,
    pub sale: Option<String>,
    pub tool: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Debt {
    pub id: String,
    pub cause: Cause,
    pub to: Address,
    pub amount: Raw,
    pub progress: Progress,
}

/// A debt that waits because a send from elsewhere may have paid it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doubt {
    pub debt: String,
    pub stray: Hash,
}

impl Books<'_> {
    /// Does nothing if the id is known.
    pub fn owe(&self, id: &str, to: Address, amount: Raw, cause: &Cause, since_ms: i64) -> Result<()> {
        self.0.request(&Payment { kind: Kind::Debt, id: id.to_owned(), to, amount }, None)?;
        let sql = "INSERT INTO debts (id, cause, since_ms, inherited) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING";
        Ok(self.0.execute(sql, (id, Text(cause), since_ms, cause.deposit.is_none()))?)
    }

    fn find_debts(&self, filter: &str, params: impl rusqlite::Params) -> Result<Vec<Debt>> {
        let sql = format!(
            "SELECT debts.id, cause, payee, amount, obstacle, block, confirmed FROM debts
             CROSS JOIN payments ON kind = 'debt' AND payments.id = debts.id LEFT JOIN blocks ON hash = block {filter}"
        );
        Ok(self.0.rows(&sql, params, |row| {
            let progress = match (text(row, 5)?, row.get(6)?) {
                (Some(hash), Some(true)) => Progress::Confirmed(hash),
                (Some(hash), _) => Progress::Signed(hash),
                (None, _) => Progress::Queued(text(row, 4)?),
            };
            Ok(Debt { id: row.get(0)?, cause: text(row, 1)?, to: text(row, 2)?, amount: text(row, 3)?, progress })
        })?)
    }

    pub fn debt(&self, id: &str) -> Result<Option<Debt>> {
        Ok(self.find_debts("WHERE debts.id = ?", [id])?.pop())
    }

    /// Those that are not confirmed, oldest first.
    pub fn open_debts(&self) -> Result<Vec<Debt>> {
        self.find_debts("WHERE NOT done AND confirmed IS NOT 1", [])
    }

    /// The debts that were confirmed since the last call.
    pub fn take_paid_debts(&self) -> Result<Vec<Debt>> {
        let paid = self.find_debts("WHERE NOT done AND confirmed", [])?;
        for debt in &paid {
            self.0.execute("UPDATE debts SET done = 1 WHERE id = ?", [&debt.id])?;
        }
        Ok(paid)
    }

    /// The payment that a block of this store makes.
    pub fn paid_by(&self, block: Hash) -> Result<Option<Payment>> {
        Ok(self.0.entries("WHERE block = ?", [Text(block)])?.pop().map(|entry| entry.queued.payment))
    }

    /// The blocks above `height` that this store takes to be confirmed.
    pub fn confirmed_above(&self, height: u32) -> Result<Vec<Hash>> {
        Ok(self.0.rows("SELECT hash FROM blocks WHERE confirmed AND height > ?", [height], |row| text(row, 0))?)
    }

    pub(crate) fn note_send(&self, signed: &SignedBlock, height: u32, amount: Raw, noted_ms: i64) -> Result<()> {
        if self.0.stored(signed.hash())?.is_some() {
            return Ok(());
        }
        let (hash, link) = (signed.hash(), signed.block.link);
        let row = (Text(hash), height, Text(link), Text(signed), Text(Address::from(link)), Text(amount), noted_ms);
        Ok(self.0.execute("INSERT INTO strays VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", row)?)
    }

    pub fn is_stray(&self, block: Hash) -> Result<bool> {
        Ok(self.0.exists("SELECT 1 FROM strays WHERE hash = ?", [Text(block)])?)
    }

    /// Whether a send from elsewhere has gone to `payee` since then.
    pub fn strayed_to(&self, payee: Address, since_ms: i64) -> Result<bool> {
        let sql = "SELECT 1 FROM strays WHERE payee = ? AND noted_ms >= ?
                   AND NOT EXISTS (SELECT 1 FROM blocks WHERE blocks.hash = strays.hash) LIMIT 1";
        Ok(self.0.exists(sql, (Text(payee), since_ms))?)
    }

    pub fn doubts(&self) -> Result<Vec<Doubt>> {
        let read = |row: &rusqlite::Row| Ok(Doubt { debt: row.get(0)?, stray: text(row, 1)? });
        Ok(self.0.rows("SELECT id, stray FROM doubts", [], read)?)
    }

    /// Completes each debt that a stray pays to the raw. An earlier server's payouts repeat their amounts, so for
    /// those a match proves nothing.
    pub fn credit_strays(&self) -> Result<()> {
        let read = |row: &rusqlite::Row| Ok((row.get::<_, String>(0)?, text::<Hash>(row, 1)?));
        for (id, stray) in self.0.rows("SELECT id, stray FROM doubts WHERE exact ORDER BY seq", [], read)? {
            let Some(Debt { cause, to, amount, progress: Progress::Queued(_), .. }) = self.debt(&id)? else { continue };
            let ambiguous = cause.deposit.is_none() && cause.purpose == Purpose::AuthorPayout;
            if !ambiguous && self.0.stored(stray)?.is_none() {
                self.credit(stray, &Payment { kind: Kind::Debt, id, to, amount })?;
            }
        }
        Ok(())
    }

    fn credit(&self, stray: Hash, payment: &Payment) -> Result<()> {
        let sql = "INSERT INTO blocks (hash, height, subtype, link, signed, confirmed)
                   SELECT hash, height, 'send', link, signed, 1 FROM strays WHERE hash = ?";
        self.0.execute(sql, [Text(stray)])?;
        let sql = "UPDATE payments SET block = ?, obstacle = NULL WHERE kind = 'debt' AND id = ?";
        self.0.execute(sql, (Text(stray), &payment.id))?;
        self.0.adjust_owed(payment, Raw::checked_sub)
    }

    /// The operator's word on a stray: it `paid` the oldest debt that waits for it, whatever its amount, or it had
    /// nothing to do with any. Either way the others go on. Returns the debts that were waiting, oldest first.
    pub fn explain_stray(&self, stray: Hash, paid: bool) -> Result<Vec<Debt>> {
        let waiting = self.find_debts(
            "WHERE debts.id IN (SELECT id FROM doubts WHERE stray = ?) ORDER BY payments.seq",
            [Text(stray)],
        )?;
        match waiting.first() {
            Some(Debt { id, to, amount, .. }) if paid => {
                self.credit(stray, &Payment { kind: Kind::Debt, id: id.clone(), to: *to, amount: *amount })?
            }
            Some(_) => self.0.execute("DELETE FROM strays WHERE hash = ?", [Text(stray)])?,
            None => {}
        }
        Ok(waiting)
    }
}
