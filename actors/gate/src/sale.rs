//! What is stored about a quote. It holds no argument, no text result and no error text.

use std::path::PathBuf;

use blake2::{Blake2b256, Digest};
use jiff::Timestamp;
use ledger::{Arrival, Reason};
use money::{Address, Hash, Rate, Raw, Split, Usd};
use run::StepRecord;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    QuoteView, SettlementKind, SettlementView, Status,
    limits::{MEMORY, QUOTE_LIFE, RUN_DEADLINE, ms},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sale {
    pub id: String,
    pub tool: String,
    /// The version of the graph that was quoted. An earlier server's quote names none.
    pub graph: Option<Hash>,
    pub call: Fingerprint,
    pub usd: Usd,
    pub rate: Rate,
    pub amount: Raw,
    pub author: Option<Address>,
    pub created_ms: i64,
    pub stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// It expires only once the chain has been read past its end.
    Pending,
    Expired,
    Paid(Paid),
    Closed(Closed),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paid {
    pub deposit: Arrival,
    pub at_ms: i64,
    pub starts: u8,
    /// The latest start. Its process may be dead.
    pub holder: Option<Holder>,
    pub steps: Vec<StepRecord>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub token: u64,
    pub since_ms: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Closed {
    /// `None` while the send of an earlier server's sale has not been found.
    pub deposit: Option<Hash>,
    pub at_ms: i64,
    pub outcome: Outcome,
    /// `None` if an earlier server closed it.
    pub back: Option<Back>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// `rerun` is the token of the one free run that a lost text gets.
    Delivered {
        delivery: Delivery,
        split: Option<Split>,
        rerun: Option<u64>,
    },
    Refunded(Reason),
}

/// What goes back to the payer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Back {
    pub amount: Raw,
    pub confirmed: bool,
    pub block: Option<Hash>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub files: Vec<Pointer>,
    pub has_text: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pointer {
    pub key: String,
    pub path: PathBuf,
    pub line: String,
}

impl Closed {
    pub fn has_files(&self) -> bool {
        matches!(&self.outcome, Outcome::Delivered { delivery, .. } if !delivery.files.is_empty())
    }
}

impl Paid {
    pub fn is_held_by(&self, token: u64) -> bool {
        self.holder.is_some_and(|holder| holder.token == token)
    }
}

impl Sale {
    pub fn expires_ms(&self) -> i64 {
        self.created_ms.saturating_add(ms(QUOTE_LIFE))
    }

    /// When it next changes by itself.
    pub fn due_ms(&self) -> Option<i64> {
        let day_after = |at_ms: i64| at_ms.saturating_add(ms(MEMORY));
        match &self.stage {
            Stage::Pending => Some(self.expires_ms()),
            Stage::Expired => Some(day_after(self.expires_ms())),
            // A run that starts at the last moment has time to end.
            Stage::Paid(paid) => {
                Some(day_after(paid.at_ms).max(paid.holder.map_or(0, |holder| holder.since_ms + 2 * ms(RUN_DEADLINE))))
            }
            Stage::Closed(closed) => closed.back.is_none_or(|back| back.confirmed).then(|| day_after(closed.at_ms)),
        }
    }

    pub fn deposit(&self) -> Option<Hash> {
        match &self.stage {
            Stage::Pending | Stage::Expired => None,
            Stage::Paid(paid) => Some(paid.deposit.hash),
            Stage::Closed(closed) => closed.deposit,
        }
    }

    /// Whether the start or rerun of this token may go ahead.
    pub fn is_held_by(&self, token: u64) -> bool {
        match &self.stage {
            Stage::Paid(paid) => paid.is_held_by(token),
            Stage::Closed(Closed { outcome: Outcome::Delivered { rerun, .. }, .. }) => *rerun == Some(token),
            _ => false,
        }
    }

    pub fn view(&self, address: Address) -> QuoteView {
        let (status, settlement) = match &self.stage {
            Stage::Pending => (Status::Pending, None),
            Stage::Expired => (Status::Expired, None),
            Stage::Paid(_) => (Status::Paid, None),
            Stage::Closed(Closed { outcome, back, .. }) => {
                let (status, kind) = match outcome {
                    Outcome::Delivered { .. } => (Status::Consumed, SettlementKind::Change),
                    Outcome::Refunded(_) => (Status::Refunded, SettlementKind::Refund),
                };
                let view = |Back { amount, confirmed, block }| SettlementView { kind, amount, confirmed, hash: block };
                (status, back.map(view))
            }
        };
        QuoteView {
            status,
            tool: self.tool.as_str().into(),
            address,
            amount: self.amount,
            usd: self.usd,
            expires_at: timestamp(self.expires_ms()),
            pay_hash: self.deposit(),
            running: false,
            settlement,
        }
    }
}

fn timestamp(unix_ms: i64) -> Timestamp {
    Timestamp::from_millisecond(unix_ms).unwrap_or_default()
}

/// As every time is shown: ISO 8601, to the millisecond.
pub fn iso(unix_ms: i64) -> String {
    format!("{:.3}", timestamp(unix_ms))
}

/// Ties a payment to one tool and its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fingerprint {
    /// The key is in no file, and the id is mixed in, so the store tells nothing about any prompt.
    Keyed(Hash),
    /// An earlier server's `argsHash`.
    Inherited(String),
}

impl Fingerprint {
    /// The order of the arguments does not count, nor one that is null, nor whether a number is in quotes.
    pub fn new(secret: &[u8; 32], id: &str, tool: &str, arguments: &Map<String, Value>) -> Self {
        let mut hasher = Blake2b256::new().chain_update(secret);
        let mut add = |part: &str| {
            hasher.update((part.len() as u64).to_le_bytes());
            hasher.update(part);
        };
        add(id);
        add(tool);
        let mut given: Vec<_> = arguments.iter().filter(|(_, value)| !value.is_null()).collect();
        given.sort_unstable_by_key(|&(name, _)| name);
        for (name, value) in given {
            add(name);
            match value {
                Value::String(text) => add(text),
                other => add(&other.to_string()),
            }
        }
        Self::Keyed(Hash::from_bytes(hasher.finalize().into()))
    }

    pub fn matches(&self, secret: &[u8; 32], id: &str, tool: &str, arguments: &Map<String, Value>) -> bool {
        let Self::Inherited(digits) = self else { return *self == Self::new(secret, id, tool, arguments) };
        let mut sorted = Value::Object(arguments.clone());
        sorted.sort_all_objects();
        hex::encode(&sha2::Sha256::digest(format!("{tool}\n{sorted}"))[..8]) == *digits
    }
}
