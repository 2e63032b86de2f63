//! Replies to `process` that are lost, wrong or not the whole story.

use ledger::Obstacle;
use money::{Hash, Raw};
use sandbox::Reply;
use serde_json::json;
use wallet::PayError;

use crate::rig::*;

#[tokio::test]
async fn a_send_whose_reply_and_follow_up_reads_are_lost_is_not_signed_again() {
    let rig = Rig::funded().await;
    rig.node.script("process", Reply::drop_connection().after_applying());
    let (process, work) = (rig.start().await, rig.hold_work());
    process.owe_shop("refund", 5).await;
    process.until(|agenda| agenda.head.is_some()).await;
    rig.node.always("blocks_info", Reply::bad_gateway());
    work.cancel();
    soon(rig.node.wait_for("process", 3)).await;
    assert_eq!(process.agenda().await.pending.len(), 1);
    rig.heal();
    rig.audit(&process, &[5]).await;
    assert_eq!(rig.blocks_published(), 1);
}

#[tokio::test]
async fn a_landed_send_that_is_refused_when_published_again_is_found_by_its_hash() {
    let mut rig = Rig::funded().await;
    let proxy = rig.first_endpoint().await;
    proxy.script("process", Reply::throttled_inside_200(600).after_applying());
    let process = rig.start().await;
    let hash = process.pay("invoice", 5).await.unwrap();
    assert_eq!(rig.node.published().iter().map(|signed| signed.hash()).collect::<Vec<_>>(), [hash, hash]);
    rig.audit(&process, &[5]).await;
}

#[tokio::test]
async fn a_publish_that_names_no_hash_or_another_or_goes_nowhere_is_repeated() {
    for reply in [json!({}), json!({"hash": Hash::ZERO}), json!({"error": "Old block"})] {
        let rig = Rig::funded().await;
        rig.node.script("process", Reply::json(200, reply));
        let process = rig.start().await;
        let hash = process.pay("invoice", 5).await.unwrap();
        assert!(rig.node.block(hash).unwrap().confirmed);
        rig.audit(&process, &[5]).await;
        assert_eq!(rig.blocks_published(), 1);
    }
}

#[tokio::test]
async fn an_accepted_block_is_published_again_and_counts_only_once_confirmed() {
    let mut rig = Rig::funded().await;
    rig.timing = IMPATIENT;
    rig.node.hold_confirmations();
    let process = rig.start().await;
    let error = process.pay("invoice", 5).await.unwrap_err();
    soon(rig.node.wait_for("process", 2)).await;
    let hash = rig.node.frontier(us()).unwrap().hash;
    assert!(error.may_have_paid() && error == PayError::Unconfirmed(hash), "{error}");
    assert_eq!(process.status().await.unwrap().pending[0].signed.hash(), hash);
    rig.node.release_confirmations();
    rig.audit(&process, &[5]).await;
    assert_eq!(process.pay("invoice", 5).await, Ok(hash));
}

#[tokio::test]
async fn a_gap_keeps_the_block_and_the_parent_is_supplied() {
    let rig = Rig::funded().await;
    rig.node.script("process", Reply::json(200, json!({"error": "Old block"})));
    let (process, work) = (rig.start().await, rig.hold_work());
    process.owe_shop("parent", 1).await;
    process.owe_shop("child", 2).await;
    work.cancel();
    rig.audit(&process, &[1, 2]).await;
    assert_eq!(rig.blocks_published(), 2);
}

#[tokio::test]
async fn nothing_is_signed_while_the_fate_of_a_send_is_unknown() {
    let rig = Rig::funded().await;
    rig.node.always("process", Reply::bad_gateway());
    let process = rig.start().await;
    process.owe_shop("first", 5).await;
    soon(rig.node.wait_for("process", 1)).await;
    rig.node.fund(us(), xno(50));
    process.owe_shop("needs a receive", 120).await;
    let held_up = |agenda: &ledger::Agenda| matches!(agenda.queue[0].obstacle, Some(Obstacle::Node(_)));
    assert_eq!(process.until(held_up).await.pending.len(), 1);
    rig.heal();
    rig.audit(&process, &[5, 120]).await;
    assert_eq!(rig.blocks_published(), 3);
}

#[tokio::test]
async fn a_debt_that_keeps_failing_is_kept_shown_and_tried_ever_more_rarely() {
    let rig = Rig::funded().await;
    rig.node.always("process", Reply::json(200, json!({"error": "Error processing block"})));
    let (process, started) = (rig.start().await, std::time::Instant::now());
    process.owe_shop("stuck", 5).await;
    process.owe_shop("behind it", 6).await;
    while rig.node.calls("process") < 6 {
        process.owe_shop("stuck", 5).await;
        process.warm().await;
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    assert!(started.elapsed().as_millis() >= 100 + 200 + 400 + 800);
    process.until(|agenda| agenda.queue[0].obstacle.is_some()).await;
    let status = process.status().await.unwrap();
    assert_eq!((status.pending.len(), status.debts, status.owed), (1, 1, xno(6)));
    assert!(matches!(&status.queue[0].obstacle, Some(Obstacle::Node(why)) if why.contains("Error processing block")));
    rig.heal();
    rig.audit(&process, &[5, 6]).await;
}

#[tokio::test]
async fn equal_debts_get_a_block_each() {
    let rig = Rig::funded().await;
    let (process, work) = (rig.start().await, rig.hold_work());
    for id in ["a", "b", "c", "a"] {
        process.owe_shop(id, 5).await;
    }
    work.cancel();
    rig.audit(&process, &[5, 5, 5]).await;
}

#[tokio::test]
async fn zero_and_self_make_no_block_and_the_burn_address_is_refused() {
    use ledger::Refusal::*;
    let rig = Rig::funded().await;
    let process = rig.start().await;
    for (to, amount, refusal) in
        [(SHOP, Raw::ZERO, Zero), (us(), xno(1), OwnAddress), (money::Address::BURN, xno(1), BurnAddress)]
    {
        assert_eq!(process.owe("debt", to, amount).await, Err(refusal.clone().into()));
        assert_eq!(process.send("sweep", to, amount).await, Err(PayError::Refused(refusal)));
    }
    rig.audit(&process, &[]).await;
    assert_eq!(rig.blocks_published(), 0);
}

#[tokio::test]
async fn blocks_that_a_node_called_confirmed_and_kept_are_supplied_to_the_network() {
    let rig = Rig::funded().await;
    let (process, lock) = rig.start_locked_out().await;
    // What the signer writes on the liar's word.
    let mut tip = rig.node.frontier(us()).unwrap().signed.block;
    process.ledger.adopt(money::Head { block: tip, height: 1 }, vec![]).await.unwrap();
    for whole in 1..=3 {
        process.owe_shop(&whole.to_string(), whole).await;
        let balance = tip.balance.checked_sub(xno(whole)).unwrap();
        tip = money::Block { previous: tip.hash(), balance, link: SHOP.into(), ..tip };
        let good = |work: &money::Work| work.value(&tip.root()) >= money::Network::Dev.send_threshold();
        let signed = key().sign(tip, (0..).map(money::Work).find(good).unwrap());
        assert!(process.ledger.store_block(&lock, signed, Some(process.agenda().await.queue[0].seq)).await.unwrap());
        process.ledger.confirm(tip.hash()).await.unwrap();
    }
    drop(lock);
    process.pay("next", 4).await.unwrap();
    rig.audit(&process, &[1, 2, 3, 4]).await;
}
