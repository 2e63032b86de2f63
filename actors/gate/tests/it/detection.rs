//! Finding payments, however they are hidden or repeated.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt, future::join_all};
use gate::Status;
use ledger::Via;
use money::{Hash, Raw};
use sandbox::{Dialect, Reply};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::mpsc};
use tokio_tungstenite::tungstenite::Message;

use crate::rig::*;

async fn ways_seen(process: &Process) -> Vec<Via> {
    process.books(|books| books.deposits()).await.iter().map(|deposit| deposit.arrival.via).collect()
}

#[tokio::test]
async fn a_deposit_that_another_wallet_pocketed_is_found_in_the_history() {
    for dialect in [Dialect::default(), Dialect::RsNano] {
        let rig = Rig::new().await;
        rig.node.set_dialect(dialect);
        let process = rig.start().await;
        let quote = process.quote("t").await;
        rig.node.receive(&key(), rig.pay(0, quote.amount));
        process.until_status(&quote, Status::Paid).await;
        process.redeem(&quote).await;
        rig.audit(&process, &[&[quote.change()]]).await;
        assert_eq!(ways_seen(&process).await, [Via::History]);
    }
}

#[tokio::test]
async fn one_payment_seen_by_websocket_poll_and_history_counts_once() {
    let mut rig = Rig::new().await;
    rig.websocket = Some(rig.node.websocket_url());
    let process = rig.start().await;
    let quote = process.quote("t").await;
    let send = rig.pay(0, quote.amount);
    process.until_status(&quote, Status::Paid).await;
    rig.node.receive(&key(), send);
    process.scan().await;
    let process = rig.restart(process).await;
    rig.audit(&process, &[&[]]).await;
    assert_eq!((ways_seen(&process).await.len(), process.statement().await.held), (1, quote.amount));
}

#[tokio::test]
async fn a_burst_is_found_whole_behind_a_proxy_that_cuts_its_pages_short() {
    let (rig, process) = Rig::started().await;
    let cut = |reply: &mut Value| {
        if let Some(blocks) = reply["blocks"].as_object() {
            reply["blocks"] = blocks.clone().into_iter().take(7).collect();
        }
    };
    rig.node.always("receivable", Reply::edited(cut));
    let quotes = join_all((0..70).map(|_| process.quote("t"))).await;
    quotes.iter().for_each(|quote| _ = rig.pay(0, quote.amount));
    process.scan().await;
    assert!(quotes.iter().all(|quote| process.view(quote).status == Status::Paid));
}

#[tokio::test]
async fn a_server_that_is_never_idle_still_receives_before_the_waiting_sends_fill_a_page() {
    let (rig, process) = Rig::started().await;
    process.wallet.warm().await;
    let quotes = join_all((0..chain::PAGE * 2 / 3).map(|_| process.quote("t"))).await;
    let first = rig.paid_quote(&process).await;
    process.redeem(&first).await;
    quotes.iter().for_each(|quote| _ = rig.node.fund(us(), quote.amount));
    process.scan().await;
    process.redeem(&quotes[0]).await;
    until(async || rig.node.receivable(us()).len() <= chain::PAGE / 2).await;
}

#[tokio::test]
async fn a_long_history_is_read_to_its_end_through_a_failure_and_a_kill() {
    let (rig, process) = Rig::started().await;
    let quote = process.quote("t").await;
    process.die().await;
    let filler = rig.payer(1);
    for row in 0..chain::PAGE + 20 {
        let send =
            if row == chain::PAGE + 10 { rig.pay(0, quote.amount) } else { rig.node.send(&filler, us(), Raw::DUST) };
        rig.node.receive(&key(), send);
    }
    let pages = rig.node.calls("account_history");
    rig.node.script("account_history", Reply::normal());
    rig.node.script("account_history", Reply::hang());
    rig.node.script("account_history", Reply::malformed());
    let process = rig.start().await;
    rig.node.wait_for("account_history", pages + 2).await;
    process.detector.kill().await;
    process.until_status(&quote, Status::Paid).await;
    assert_eq!(ways_seen(&process).await.len(), chain::PAGE + 20);
}

#[tokio::test]
async fn dust_neither_hides_a_payment_nor_gets_any_work() {
    let (rig, process) = Rig::started().await;
    let spammer = rig.payer(1);
    (0..chain::PAGE + 1).for_each(|_| _ = rig.node.send(&spammer, us(), Raw::new(1)));
    let quote = rig.paid_quote(&process).await;
    process.redeem(&quote).await;
    rig.audit(&process, &[&[quote.change()]]).await;
    assert_eq!((ways_seen(&process).await.len(), rig.node.chain(us()).len()), (1, 2));
}

#[tokio::test]
async fn nothing_unconfirmed_is_credited() {
    let (rig, process) = Rig::started().await;
    let (quote, _) = (process.quote("t").await, rig.payer(0));
    rig.node.hold_confirmations();
    rig.node.receive(&key(), rig.pay(0, quote.amount));
    process.scan().await;
    assert_eq!(
        (process.view(&quote).status, process.books(|books| books.scan()).await.cursor),
        (Status::Pending, None)
    );
    rig.node.release_confirmations();
    process.until_status(&quote, Status::Paid).await;
}

#[tokio::test]
async fn the_payer_and_the_amount_come_from_the_block_and_not_from_the_list() {
    let (rig, process) = Rig::started().await;
    let quote = process.quote("t").await;
    let (small, elsewhere) = (rig.pay(1, Raw::DUST), rig.node.send(&rig.payer(1), AUTHOR, quote.amount));
    let lie = json!({"blocks": {small.to_string(): quote.amount, elsewhere.to_string(): quote.amount}});
    rig.node.always("receivable", Reply::json(200, lie));
    process.scan().await;
    assert_eq!(ways_seen(&process).await, []);

    let without_source = |reply: &mut Value| {
        reply["blocks"].as_object_mut().into_iter().flatten().for_each(|(_, send)| *send = send["amount"].take());
    };
    rig.node.always("receivable", Reply::edited(without_source));
    rig.pay(0, quote.amount);
    process.until_status(&quote, Status::Paid).await;
    process.redeem(&quote).await;
    rig.audit(&process, &[&[quote.change()], &[]]).await;
}

#[tokio::test]
async fn a_quote_does_not_expire_while_a_send_of_its_amount_waits_for_its_proof() {
    for pocketed in [false, true] {
        let (rig, process) = Rig::started().await;
        let quote = process.quote("t").await;
        process.die().await;
        let send = rig.pay(0, quote.amount);
        if pocketed {
            rig.node.hold_confirmations();
            rig.node.receive(&key(), send);
        } else {
            rig.node.always("blocks_info", Reply::json(200, json!({"blocks": ""})));
        }
        rig.skip(16 * MINUTE);
        let (process, scans) = (rig.start().await, rig.node.calls("account_history"));
        process.until(async || rig.node.calls("account_history") > scans + 2).await;
        rig.node.always("*", Reply::normal());
        rig.node.release_confirmations();
        process.until(async || process.view(&quote).pay_hash.is_some()).await;
        assert_eq!(process.view(&quote).status, Status::Paid);
    }
}

#[tokio::test]
async fn a_second_payment_that_a_stale_endpoint_hides_after_an_outage_is_still_refunded() {
    let (rig, process) = Rig::started().await;
    let quote = rig.paid_quote(&process).await;
    process.redeem(&quote).await;
    process.until(async || process.view(&quote).is_final()).await;
    process.die().await;
    rig.node.go_stale();
    rig.pay(1, quote.amount);
    rig.skip(2 * DAY);
    let process = rig.start().await;
    process.scan().await;
    rig.node.catch_up();
    rig.audit(&process, &[&[quote.change()], &[quote.amount]]).await;
}

#[tokio::test]
async fn a_receive_that_rests_on_a_false_amount_does_not_keep_its_send_from_paying() {
    let (rig, process) = Rig::started().await;
    let quote = process.quote("t").await;
    let lock = process.ledger.try_lock().unwrap().unwrap();
    rig.payer(0);
    rig.node.hold_confirmations();
    let link = rig.pay(0, quote.amount);
    let receive = money::Block { account: us(), previous: Hash::ZERO, representative: us(), balance: xno("3"), link };
    assert!(process.ledger.store_block(&lock, key().sign(receive, money::Work(0)), None).await.unwrap());
    rig.node.release_confirmations();
    process.scan().await;
    assert_eq!(process.view(&quote).status, Status::Paid);
}

#[tokio::test]
async fn a_frozen_first_endpoint_hides_no_payment() {
    let mut rig = Rig::new().await;
    let frozen = rig.node.front().await.unwrap();
    frozen.freeze();
    rig.endpoints.insert(0, frozen.url());
    let process = rig.start().await;
    assert_eq!(process.view(&rig.paid_quote(&process).await).status, Status::Paid);
}

/// A websocket that says what it is told to, and hangs up on `null`. It reports each subscription.
async fn scripted_websocket(rig: &mut Rig) -> (mpsc::UnboundedSender<Value>, mpsc::UnboundedReceiver<Value>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    rig.websocket = Some(format!("ws://{}/", listener.local_addr().unwrap()).parse().unwrap());
    let ((say, mut lines), (report, subscriptions)) = (mpsc::unbounded_channel::<Value>(), mpsc::unbounded_channel());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let mut socket = tokio_tungstenite::accept_async(stream).await.unwrap();
            let _ = report.send(serde_json::from_slice(&socket.next().await.unwrap().unwrap().into_data()).unwrap());
            while let Some(line) = lines.recv().await.filter(|line| !line.is_null()) {
                let _ = socket.send(Message::text(line.to_string())).await;
            }
        }
    });
    (say, subscriptions)
}

fn event(hash: Hash, amount: Raw) -> Value {
    let block = json!({"subtype": "send", "link": Hash::from(us())});
    json!({"topic": "confirmation", "message": {"hash": hash, "amount": amount, "block": block}})
}

#[tokio::test]
async fn a_websocket_event_prompts_a_poll_and_is_never_believed() {
    let mut rig = Rig::new().await;
    let (say, mut subscriptions) = scripted_websocket(&mut rig).await;
    let process = rig.start().await;
    assert_eq!(subscriptions.recv().await.unwrap()["options"]["accounts"], json!([us()]));
    // With no quote pending the next poll is minutes away, so only the event can prompt one.
    until(async || process.detector.has_scanned()).await;
    let send = rig.pay(0, xno("3"));
    for line in
        [event(Hash::from_bytes([3; 32]), xno("1")), event(send, xno("500")), event(send, xno("500")), json!("?")]
    {
        say.send(line).unwrap();
    }
    until(async || !ways_seen(&process).await.is_empty()).await;
    process.scan().await;
    assert_eq!(process.statement().await.unmatched.iter().map(|send| send.amount).collect::<Vec<_>>(), [xno("3")]);
}

#[tokio::test]
async fn polling_goes_on_beside_a_silent_websocket_which_is_then_replaced() {
    let mut rig = Rig::new().await;
    let (say, mut subscriptions) = scripted_websocket(&mut rig).await;
    let process = rig.start().await;
    subscriptions.recv().await.unwrap();
    let quote = process.quote("t").await;
    rig.pay(0, quote.amount);
    until(async || process.view(&quote).status == Status::Paid).await;

    for _ in 0..2 {
        fast_forward(Duration::from_secs(31)).await;
        process.scan().await;
    }
    // The stand-in takes one connection at a time; the first has been given up by now.
    say.send(Value::Null).unwrap();
    assert_eq!(subscriptions.recv().await.unwrap()["action"], "subscribe");
}
