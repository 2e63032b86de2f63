//! What callers are told.

use ledger::Reason;
use money::{Raw, Split};
use serde_json::json;
use tool::{Block, ToolResult};
use url::Url;

use crate::{
    QuoteView,
    sale::{Back, Closed, Delivery, Outcome, Sale},
};

pub(crate) const INSTRUCTIONS: &str = "Each tool runs a nanoodle media pipeline, paid per call in Nano (XNO). There are no accounts.\n\
1. Call the tool without _payment_id. That is free, and returns PAYMENT REQUIRED with a payUrl, a watchUrl and a paymentId.\n\
2. Show your user the payUrl and nothing else: its page has the QR code and the exact amount.\n\
3. Wait for the payment without asking the user: GET the watchUrl, an event stream that closes when there is news, or just go on to step 4, which waits up to 20 seconds and can be repeated.\n\
4. Repeat the call with the same arguments plus _payment_id. If it answers that it is still running, repeat it again.\n\
The payment is a deposit. What the run does not use comes back as change, and a failed run is refunded in full. For 24 hours \
the same call with the same _payment_id replays its result for free, so after an error or a timeout repeat it, and never pay twice.";

pub(crate) const RETRY: &str = "Repeat the same call in a few seconds; a payment that was made stays valid";
pub(crate) const RESTARTING: &str =
    "the server is restarting. Repeat the same call in a few seconds; a payment that was made stays valid";
pub(crate) const STORE_FAILED: &str =
    "the server cannot use its records at present. Repeat the same call later; a payment that was made stays valid";
pub(crate) const PAUSED: &str = "this tool is paused after too many failed or repeated runs; try again later";
pub(crate) const UNKNOWN: &str =
    "this _payment_id is unknown, or more than 24 hours old. Call the tool without it for a new quote";
pub(crate) const EXPIRED: &str = "this quote has expired unpaid; a payment that still arrives is sent back. \
Call the tool without _payment_id for a new quote";
pub(crate) const OTHER_CALL: &str = "this _payment_id was quoted for another tool or other arguments. It is still valid: \
repeat the quoted call exactly, or leave _payment_id out for a new quote";

pub(crate) fn quote(id: &str, view: &QuoteView, base: &Url) -> ToolResult {
    let (pay_url, watch_url) = (format!("{base}pay/{id}"), format!("{base}x402/watch/{id}"));
    let (xno, expires_at, uri) = (view.amount.xno(), view.expires_at_iso(), view.uri());
    let next = format!(
        "Show the user only payUrl. Then GET watchUrl, which closes when the payment is in, and repeat this call with \
         the same arguments and \"_payment_id\": \"{id}\"."
    );
    let text = format!(
        "PAYMENT REQUIRED: a deposit of {} ({xno} XNO) for {}. What the run does not use comes back as change.\n\
         payUrl: {pay_url}\nwatchUrl: {watch_url}\n{next}\n\
         To pay from your own wallet, send exactly this before {expires_at}: {uri}\n\
         Never pay from an exchange account: change and refunds go to the address that paid.",
        view.usd.short(),
        view.tool,
    );
    let x402 = json!({
        "paymentId": id,
        "payUrl": pay_url,
        "watchUrl": watch_url,
        "blocking": false,
        "phases": ["pay", "watch", "results"],
        "next": next,
        "uri": uri,
        "address": view.address,
        "amountRaw": view.amount,
        "amountXno": xno,
        "amountUsd": view.usd.to_f64(),
        "expiresAt": expires_at,
    });
    let structured = serde_json::Map::from_iter([("x402".to_owned(), x402)]);
    ToolResult { blocks: vec![Block::Text(text)], structured: Some(structured.into()), is_error: false }
}

pub(crate) fn not_paid(id: &str, view: &QuoteView, base: &Url) -> String {
    format!(
        "the payment of {} XNO has not been seen yet. If it is not made, show the user {base}pay/{id} . \
         Then repeat this call with the same _payment_id",
        view.amount.xno()
    )
}

pub(crate) fn still_running(id: &str, status: &str) -> ToolResult {
    ToolResult::text(format!(
        "still running: {status}\nRepeat this call with the same arguments and \"_payment_id\": \"{id}\" to go on \
         waiting. That costs nothing more."
    ))
}

/// `result` is the run's own, if it is still in memory.
pub(crate) fn outcome(sale: &Sale, closed: &Closed, result: Option<&ToolResult>) -> ToolResult {
    match &closed.outcome {
        Outcome::Refunded(reason) => {
            let mut result =
                result.filter(|result| result.is_error).cloned().unwrap_or_else(|| ToolResult::error(why(*reason)));
            let refund =
                closed.back.map_or("it was refunded".to_owned(), |back| format!("the refund of {}", returned(back)));
            result.blocks.push(Block::Text(format!("nothing was charged: {refund}")));
            result
        }
        Outcome::Delivered { delivery, split, rerun } => {
            let mut blocks = delivered(delivery, result.filter(|result| !result.is_error), rerun.is_some());
            blocks.push(Block::Text(receipt(sale, *split, closed.back)));
            ToolResult { blocks, ..ToolResult::default() }
        }
    }
}

fn why(reason: Reason) -> &'static str {
    match reason {
        Reason::LatePayment => "the payment arrived after the quote had expired",
        Reason::Unclaimed => "the paid call was not made within 24 hours, or was interrupted and not repeated",
        _ => "the run failed, or could not be made as it was quoted",
    }
}

fn delivered(delivery: &Delivery, result: Option<&ToolResult>, is_rerun: bool) -> Vec<Block> {
    let note = match result {
        Some(_) => is_rerun.then_some("text is never stored, so it was made again at no charge, and may differ"),
        None => delivery.has_text.then_some("text is never stored, and this result's can no longer be had"),
    };
    let mut blocks: Vec<_> = note.map(|note| Block::Text(format!("note: {note}"))).into_iter().collect();
    blocks.extend(result.into_iter().flat_map(|result| result.blocks.iter().cloned()));
    for file in &delivery.files {
        let shown = blocks.iter().position(|block| matches!(block, Block::Text(text) if text.contains(&file.line)));
        let expired = || Block::Text(format!("{}: the file has expired and was deleted", file.key));
        match (shown, file.path.exists()) {
            (Some(_), true) => {}
            (Some(at), false) => blocks[at] = expired(),
            (None, true) => blocks.push(Block::Text(file.line.clone())),
            (None, false) => blocks.push(expired()),
        }
    }
    blocks
}

fn receipt(sale: &Sale, split: Option<Split>, back: Option<Back>) -> String {
    let Some((split, back)) = split.zip(back) else {
        return format!("receipt: {} was paid and settled", sale.id);
    };
    let usd = |raw| sale.rate.to_usd(raw).unwrap_or_default();
    let author = if sale.author.is_some() { " for the graph's author" } else { "" };
    let change = if back.amount == Raw::ZERO {
        "no change is due".to_owned()
    } else {
        format!("the change of {}", returned(back))
    };
    format!(
        "receipt: deposit {} XNO; cost {} XNO ({}); markup {} XNO{author}; {change}",
        split.total().xno(),
        split.cost.xno(),
        usd(split.cost),
        split.take.xno(),
    )
}

fn returned(Back { amount, confirmed, block }: Back) -> String {
    match block {
        Some(block) => format!("{} XNO was returned in block {block}", amount.xno()),
        None if confirmed => format!("{} XNO needs no transfer", amount.xno()),
        None => format!("{} XNO is queued for the address that paid", amount.xno()),
    }
}
