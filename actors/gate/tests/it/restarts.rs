//! Kills and graceful stops in the middle of a sale.

use std::{sync::atomic::Ordering, time::Duration};

use futures_util::future::join_all;
use gate::{
    Status,
    limits::{MAX_STARTS, RESUMABLE_WAIT},
};

use crate::{
    rig::*,
    shop::{costing, failing},
};

#[tokio::test]
async fn a_killed_run_resumes_from_its_steps_and_is_refunded_after_three_starts() {
    let (rig, mut process) = Rig::started().await;
    rig.shop.change(|script| script.report = None);
    let quote = rig.paid_quote(&process).await;
    for start in 0..usize::from(MAX_STARTS) {
        let (_caller, run) = (process.redeem_later(&quote), rig.shop.run(start).await);
        assert_eq!(run.terms.earlier.len(), start);
        run.pay_for(&start.to_string(), usd("0.001")).await;
        run.pay_for(&start.to_string(), usd("0.01")).await;
        process = rig.restart(process).await;
    }
    assert_says(&process.redeem(&quote).await, true, "nothing was charged");
    rig.audit(&process, &[&[quote.amount]]).await;
    assert_eq!((rig.shop.launches(), process.statement().await.losses["t"]), (3, usd("0.03")));
}

#[tokio::test]
async fn a_lost_text_is_made_again_once_and_that_moves_no_money_even_if_it_fails() {
    let (rig, process) = Rig::started().await;
    let (redone, spoiled) = (rig.paid_quote(&process).await, rig.paid_quote(&process).await);
    tokio::join!(process.redeem(&redone), process.redeem(&spoiled));

    let process = rig.restart(process).await;
    for _ in 0..2 {
        assert_says(&process.redeem(&redone).await, false, "made again at no charge, and may differ\nthe answer");
    }
    rig.shop.change(|script| script.report = Some(|| failing("0.05")));
    assert_says(&process.redeem(&spoiled).await, false, "can no longer be had\nreceipt:");

    let process = rig.restart(process).await;
    for quote in [&redone, &spoiled] {
        assert_says(&process.redeem(quote).await, false, "can no longer be had\nreceipt:");
    }
    rig.audit(&process, &[&[redone.change(), spoiled.change()]]).await;
    assert_eq!(rig.shop.launches(), 4);
}

#[tokio::test]
async fn free_reruns_are_losses_and_wait_at_twice_the_limit() {
    let mut rig = Rig::new().await;
    rig.max_loss = usd("0.05");
    let process = rig.start().await;
    rig.shop.change(|script| script.report = Some(|| costing("0.05")));
    let quotes = join_all((0..3).map(|_| rig.paid_quote(&process))).await;
    join_all(quotes.iter().map(|quote| process.redeem(quote))).await;

    let process = rig.restart(process).await;
    let results = join_all(quotes.iter().map(|quote| process.redeem(quote))).await;
    let waiting = results.iter().position(|result| result.is_error).unwrap();
    assert_says(&results[waiting], true, "paused");
    assert_eq!((rig.shop.launches(), process.statement().await.losses["t"]), (5, usd("0.10")));

    rig.max_loss = usd("1");
    assert_says(&rig.restart(process).await.redeem(&quotes[waiting]).await, false, "made again");
}

#[tokio::test]
async fn a_drain_finishes_running_calls_and_tells_new_ones_to_retry() {
    let (rig, process) = Rig::started().await;
    rig.shop.change(|script| script.report = None);
    let (running, unpaid) = (rig.paid_quote(&process).await, process.quote("t").await);
    let (waiting, payer) = (process.redeem_later(&running), process.redeem_later(&unpaid));
    let run = rig.shop.run(0).await;
    let meanwhile = async {
        assert_says(&payer.await.unwrap(), true, "restarting");
        assert_says(&process.ask("t").await, true, "restarting");
        fast_forward(2 * RESUMABLE_WAIT).await;
        process.scan().await;
        run.end(costing("0.05"));
    };
    tokio::join!(process.drain(DAY), meanwhile);
    assert_eq!(process.view(&running).status, Status::Consumed);
    assert_says(&waiting.await.unwrap(), false, "the answer");
}

#[tokio::test]
async fn graceful_stops_leave_a_run_to_the_next_process_and_never_count_against_it() {
    let (rig, mut process) = Rig::started().await;
    rig.shop.change(|script| script.report = None);
    let quote = rig.paid_quote(&process).await;
    for start in 0..=usize::from(MAX_STARTS) {
        let (waiting, run) = (process.redeem_later(&quote), rig.shop.run(start).await);
        // One that can be resumed is left after ten seconds, and any other at the deadline.
        let resumable = start % 2 == 0;
        run.resumable.store(resumable, Ordering::Relaxed);
        let deadline = if resumable { DAY } else { Duration::from_secs(1) };
        tokio::join!(biased; process.drain(deadline), fast_forward(RESUMABLE_WAIT));
        assert_says(&waiting.await.unwrap(), true, "restarting");
        assert!(run.cancelled.load(Ordering::Relaxed));
        process = rig.restart(process).await;
    }
    rig.shop.change(|script| script.report = Some(|| costing("0.05")));
    assert_says(&process.redeem(&quote).await, false, "the answer");
    rig.audit(&process, &[&[quote.change()]]).await;
}

#[tokio::test]
async fn killing_the_actors_throughout_a_burst_of_sales_loses_no_raw_and_no_usage_line() {
    let (rig, process) = Rig::started().await;
    let mut quotes = Vec::new();
    for round in 0..6 {
        let quote = process.quote("t").await;
        rig.pay(0, quote.amount);
        process.detector.look_now();
        tokio::time::sleep(Duration::from_millis(5 * round)).await;
        tokio::join!(process.detector.kill(), process.gate.kill(), process.ledger.kill());
        assert_says(&process.redeem(&quote).await, false, "the answer");
        quotes.push(quote);
    }
    let process = rig.restart(process).await;
    rig.audit(&process, &[&quotes.iter().map(Quote::change).collect::<Vec<_>>()]).await;
    for event in ["change", "paid", "quote"] {
        assert_eq!(rig.usage(event, 6).await.len(), 6);
    }
}
