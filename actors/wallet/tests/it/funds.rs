//! Opening, receiving, and having too little.

use std::time::Duration;

use ledger::Obstacle;
use money::{Hash, Raw};
use sandbox::{Dialect, Kind, Reply};
use serde_json::json;
use wallet::{PayError, Timing};

use crate::rig::*;

#[tokio::test]
async fn a_new_account_is_opened_and_pays_through_every_kind_of_node() {
    for dialect in [Dialect::Reference, Dialect::RsNano, Dialect::Proxy { max_count: 10 }] {
        let rig = Rig::unopened().await;
        rig.node.set_dialect(dialect);
        let funding = rig.node.block(rig.node.fund(us(), xno(10))).unwrap();
        let process = rig.start().await;
        process.pay("invoice", 4).await.unwrap();
        assert_eq!(rig.node.chain(us())[0].signed.block.representative, funding.signed.block.representative);
        rig.audit(&process, &[4]).await;
    }
}

#[tokio::test]
async fn a_short_wallet_receives_the_largest_sends_until_it_is_covered() {
    let rig = Rig::funded().await;
    for whole in [3, 40, 1, 20] {
        rig.node.fund(us(), xno(whole));
    }
    let process = rig.start().await;
    process.pay("invoice", 150).await.unwrap();
    let blocks: Vec<_> = rig.node.chain(us())[1..].iter().map(|entry| (entry.kind, entry.amount)).collect();
    assert_eq!(blocks, [(Kind::Receive, xno(40)), (Kind::Receive, xno(20)), (Kind::Send, xno(150))]);
}

#[tokio::test]
async fn funds_beyond_the_first_page_are_reached() {
    let rig = Rig::unopened().await;
    for _ in 0..chain::RECEIVABLE_PAGE + 6 {
        rig.node.fund(us(), xno(1));
    }
    let process = rig.start().await;
    process.pay("invoice", chain::RECEIVABLE_PAGE as u128 + 5).await.unwrap();
    assert_eq!(rig.node.receivable(us()).len(), 1);
}

#[tokio::test]
async fn short_funds_names_the_address_the_balance_and_the_need_and_a_top_up_mends_it() {
    let rig = Rig::unopened().await;
    rig.node.fund(us(), xno(2));
    rig.node.fund(us(), Raw::DUST.saturating_sub(Raw::new(1)));
    let process = rig.start().await;
    let error = process.pay("invoice", 5).await.unwrap_err();
    assert!(
        !error.may_have_paid() && error.to_string().contains(&format!("{} has 2 XNO and needs 5 XNO", us())),
        "{error}"
    );
    rig.node.fund(us(), xno(3));
    process.pay("invoice", 5).await.unwrap();
    rig.audit(&process, &[5]).await;
}

#[tokio::test]
async fn what_is_owed_is_not_spent_and_a_debt_waits_for_funds() {
    let rig = Rig::funded().await;
    let process = rig.start().await;
    process.owe_shop("debt", 120).await;
    let short = |need| Err(PayError::ShortFunds { address: us(), balance: xno(100), owed: xno(120), need: xno(need) });
    assert_eq!(process.pay("invoice", 1).await, short(1));
    assert_eq!(soon(process.send("sweep", SHOP, xno(100))).await, short(100));
    assert!(matches!(process.agenda().await.queue[0].obstacle, Some(Obstacle::ShortFunds { .. })));
    rig.node.fund(us(), xno(30));
    let hash = soon(process.send("sweep", SHOP, xno(10))).await.unwrap();
    assert!(rig.node.block(hash).unwrap().confirmed);
    rig.audit(&process, &[10, 120]).await;
}

#[tokio::test]
async fn a_receivable_that_is_invented_or_inflated_does_not_jam_the_wallet() {
    for invented in [true, false] {
        let mut rig = Rig::funded().await;
        let real = rig.node.fund(us(), xno(10));
        let listed = if invented { Hash::from_bytes([3; 32]) } else { real };
        let liar = rig.first_endpoint().await;
        liar.always("receivable", Reply::json(200, json!({"blocks": {listed.to_string(): {"amount": xno(500)}}})));
        let process = rig.start().await;
        process.pay("invoice", 105).await.unwrap();
        rig.audit(&process, &[105]).await;
    }
}

#[tokio::test]
async fn a_warm_wallet_receives_when_idle() {
    let mut rig = Rig::funded().await;
    rig.timing = Timing { idle: Duration::ZERO, ..PATIENT };
    rig.node.fund(us(), xno(1));
    rig.node.fund(us(), xno(2));
    let process = rig.start().await;
    process.warm().await;
    process.until(|agenda| agenda.head.is_some_and(|head| head.block.balance == xno(103))).await;
    rig.audit(&process, &[]).await;
}

#[tokio::test]
async fn the_status_is_proven_and_needs_neither_the_lock_nor_work() {
    let rig = Rig::funded().await;
    rig.node.fund(us(), xno(7));
    rig.node.always("account_info", Reply::lying_balance(xno(1)));
    let (process, _lock) = rig.start_locked_out().await;
    process.owe_shop("debt", 3).await;
    let status = process.status().await.unwrap();
    assert_eq!((status.address, status.balance, status.receivable), (us(), xno(100), xno(7)));
    assert_eq!((status.debts, status.owed, status.pending.len()), (1, xno(3), 0));
    assert_eq!(rig.node.calls("process") + rig.worker.calls("*"), 0);
}
