//! Opening the books, and taking over the `gate-state.json` of the npm package if that is the first start.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use blake2::{Blake2b256, Digest};
use ledger::{Access, Books, Cause, Ledger, LedgerError, Purpose, Reason, Takeover};
use money::{Address, Rate, Raw, Usd};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    limits::{MEMORY, ms},
    sale::{Closed, Delivery, Fingerprint, Outcome, Pointer, Sale, Stage},
    shelf::author,
};

const FILE_NAME: &str = "gate-state.json";
/// How far back the history is searched for a send that the file lists as owed, when its quote is gone.
const OWED_REACH_DAYS: i64 = 30;
const HOUR_MS: i64 = 3_600_000;

type Tools = [Arc<registry::GraphTool>];

#[derive(Debug, thiserror::Error)]
pub enum TakeoverError {
    #[error("{} cannot be taken over: {reason}. It may list money that is owed, so mend it or move it away", .path.display())]
    Unreadable { path: PathBuf, reason: String },
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

#[derive(Deserialize)]
struct State {
    v: u32,
    #[serde(default)]
    quotes: Vec<Quote>,
    #[serde(default)]
    owed: Vec<Owed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Quote {
    id: String,
    tool: String,
    args_hash: String,
    usd: f64,
    #[serde(default)]
    pair: Value,
    amount_raw: Raw,
    created_at: i64,
    paid_at: Option<i64>,
    status: String,
    settled: Option<bool>,
    #[serde(default)]
    result: Value,
    #[serde(default)]
    error: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Owed {
    to: Address,
    amount_raw: Raw,
    event: Option<String>,
    #[serde(default)]
    fields: Value,
}

struct Inheritance {
    takeover: Takeover,
    sales: Vec<Sale>,
    debts: Vec<(Address, Raw, Cause)>,
}

/// Makes the store a charging server's. The file is renamed once it is in the books, so that nothing is paid from both.
pub async fn open_till(ledger: &Ledger, out: &Path, tools: &Tools, now_ms: i64) -> Result<(), TakeoverError> {
    let path = out.join(FILE_NAME);
    let unreadable = |reason: String| TakeoverError::Unreadable { path: path.clone(), reason };
    let inheritance = match fs::read(&path) {
        Ok(bytes) => Some(Arc::new(read(&bytes, out, tools, now_ms).map_err(unreadable)?)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(unreadable(error.to_string())),
    };
    let found = inheritance.as_ref().map(|found| (found.takeover.digest.clone(), found.sales.len(), found.debts.len()));
    let taken = ledger.books(Access::Write, move |books| open(books, inheritance.as_deref(), now_ms)).await?;
    match found {
        Some((digest, quotes, debts)) if taken.is_some_and(|taken| taken.digest == digest) => {
            fs::rename(&path, path.with_added_extension("imported")).map_err(|error| unreadable(error.to_string()))?;
            tracing::info!("took over {quotes} quotes and {debts} debts from {}", path.display());
        }
        Some(_) => tracing::warn!("{} is ignored, since these books were begun without it", path.display()),
        None => {}
    }
    Ok(())
}

fn open(books: &Books, inheritance: Option<&Inheritance>, now_ms: i64) -> Result<Option<Takeover>, LedgerError> {
    if books.open_till(inheritance.map(|found| found.takeover.clone()))?
        && let Some(Inheritance { sales, debts, .. }) = inheritance
    {
        for sale in sales {
            books.add_sale(&sale.id, sale.amount, sale.due_ms(), sale)?;
        }
        let payable = debts
            .iter()
            .filter(|&&(to, amount, _)| amount != Raw::ZERO && ![books.account(), Address::BURN].contains(&to));
        for (number, (to, amount, cause)) in payable.enumerate() {
            books.owe(&format!("inherited:{number}"), *to, *amount, cause, now_ms)?;
        }
    }
    Ok(books.scan()?.takeover)
}

fn read(bytes: &[u8], out: &Path, tools: &Tools, now_ms: i64) -> Result<Inheritance, String> {
    // The parser's own words could quote the file.
    let state: State = serde_json::from_slice(bytes)
        .map_err(|error| format!("it is not as expected at line {}, column {}", error.line(), error.column()))?;
    if state.v != 2 {
        return Err(format!("it has version {}, and only 2 is known", state.v));
    }
    let owed_for: HashSet<_> = state.owed.iter().map(|owed| owed.fields["paymentId"].as_str()).collect();
    let owes_for = |quote: &Quote| owed_for.contains(&Some(&quote.id));
    let sales = state.quotes.iter().map(|quote| quote.sale(owes_for(quote), out, tools).ok_or("a quote has no price"));
    let sales = sales.collect::<Result<Vec<_>, _>>()?;
    let quoted = sales.iter().map(|sale| Some(sale.id.as_str())).collect();
    let reach_ms = if owed_for.is_subset(&quoted) { 0 } else { OWED_REACH_DAYS * ms(MEMORY) };
    let since_ms = sales.iter().map(|sale| sale.created_ms).fold(now_ms - reach_ms, i64::min) - HOUR_MS;
    let takeover = Takeover { digest: hex::encode(Blake2b256::digest(bytes)), since_ms };
    Ok(Inheritance { takeover, debts: state.owed.iter().map(Owed::debt).collect(), sales })
}

impl Quote {
    /// One that is paid and not settled becomes pending: the first scan finds its send, and it goes on from there.
    fn sale(&self, is_owed_for: bool, out: &Path, tools: &Tools) -> Option<Sale> {
        let usd = Usd::from_f64(self.usd)?;
        let number =
            |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned).parse::<u128>().ok();
        let pair = number(&self.pair["raw"]).zip(number(&self.pair["usdNano"]).and_then(|nanos| nanos.try_into().ok()));
        let (raw, worth) = pair.map_or((self.amount_raw, usd), |(raw, nanos)| (Raw::new(raw), Usd::from_nanos(nanos)));
        let at_ms = self.paid_at.unwrap_or(self.created_at);
        let closed = |outcome| Stage::Closed(Closed { deposit: None, at_ms, outcome, back: None });
        let stage = match self.status.as_str() {
            _ if self.settled == Some(true) => {
                closed(Outcome::Delivered { delivery: self.delivery(out), split: None, rerun: None })
            }
            status if status == "refunded" || is_owed_for || !self.error.is_null() => {
                closed(Outcome::Refunded(Reason::RunFailed))
            }
            "expired" => Stage::Expired,
            _ => Stage::Pending,
        };
        Some(Sale {
            id: self.id.clone(),
            tool: self.tool.clone(),
            graph: None,
            call: Fingerprint::Inherited(self.args_hash.clone()),
            usd,
            rate: Rate::new(raw, worth)?,
            amount: self.amount_raw,
            author: tools.iter().find(|tool| tool.name == self.tool).and_then(|tool| author(tool).ok()?),
            created_ms: self.created_at,
            stage,
        })
    }

    /// A result was stored only if it was all media.
    fn delivery(&self, out: &Path) -> Delivery {
        let lines = self.result["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
        let pointer = |line: &str| {
            let ((key, _), (_, name)) = (line.split_once(": http")?, line.rsplit_once("/out/")?);
            let name = Path::new(name.split_whitespace().next()?).file_name()?;
            Some(Pointer { key: key.to_owned(), path: out.join(name), line: line.to_owned() })
        };
        let files: Vec<_> = lines.filter_map(pointer).collect();
        Delivery { has_text: files.is_empty(), files }
    }
}

impl Owed {
    fn debt(&self) -> (Address, Raw, Cause) {
        let field = |name: &str| self.fields[name].as_str().map(str::to_owned);
        let purpose = match self.event.as_deref() {
            Some("change") => Purpose::Change,
            Some("refund") => Purpose::Refund(Reason::deserialize(&self.fields["reason"]).unwrap_or(Reason::RunFailed)),
            _ => Purpose::AuthorPayout,
        };
        (self.to, self.amount_raw, Cause { purpose, deposit: None, sale: field("paymentId"), tool: field("tool") })
    }
}
