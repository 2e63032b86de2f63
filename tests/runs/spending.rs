use sandbox::Reply;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{peer::*, support::*};

over_both![
    the_budget_holds_across_concurrent_calls_and_a_kill,
    a_run_with_no_forecast_starts_while_budget_remains_and_stops_when_it_is_gone,
    max_usd_refuses_a_forecast_above_it_and_stops_a_run_that_passes_it,
    parallel_steps_with_no_price_pass_a_limit_by_one_step_at_most,
];

/// The tool `t` draws two images in turn, at a cent each.
async fn two_images(model: &str) -> World {
    let (world, node) = (World::new().await, |kind| json!([kind, {"model": model, "prompt": "p"}]));
    world.provider.set_catalog(
        "/api/v1/image-models",
        json!({"data": [{"id": "priced", "pricing": {"per_image": {"1k": 0.01}}}]}),
    );
    world.save("t", &graph(json!({"a": node("image"), "b": node("edit")}), &["a.image>b.image"]));
    world
}

async fn the_budget_holds_across_concurrent_calls_and_a_kill(over: Over) {
    let (world, flags) = (two_images("priced").await, ["--budget-usd", "0.05"]);
    let mut peer = over.serve(&world, &flags).await;
    peer.call("t", json!({})).await.ok();
    world.provider.script(IMAGES, Reply::normal().held(CancellationToken::new()));
    let unfinished = peer.begin_call("t", json!({})).await;
    world.provider.wait_for(IMAGES, 3).await;
    peer.call("t", json!({})).await.failed("$0.05 is spent and $0.02 is reserved").says("UTC");
    if let Pending::Http(response) = unfinished {
        response.abort();
    }
    drop(peer);
    over.serve(&world, &flags).await.call("t", json!({})).await.failed("budget");
    assert_eq!(world.paid().len(), 3);
    over.serve(&world, &["--budget-usd", "0.05", "--key", "another"]).await.call("t", json!({})).await.ok();
}

async fn a_run_with_no_forecast_starts_while_budget_remains_and_stops_when_it_is_gone(over: Over) {
    let world = two_images("unlisted").await;
    let mut peer = over.serve(&world, &["--budget-usd", "0.025"]).await;
    peer.call("t", json!({})).await.ok();
    peer.call("t", json!({})).await.failed("the budget for these 24 hours is used up").says(".png");
    peer.call("t", json!({})).await.failed("the run was not started");
    assert_eq!(world.paid().len(), 3);
}

async fn max_usd_refuses_a_forecast_above_it_and_stops_a_run_that_passes_it(over: Over) {
    let world = two_images("priced").await;
    over.serve(&world, &["--max-usd", "0.019"]).await.call("t", json!({})).await.failed("its forecast is $0.0200");
    assert!(world.paid().is_empty());
    let mut peer = over.serve(&world, &["--max-usd", "0.02"]).await;
    peer.call("t", json!({})).await.ok();
    world
        .provider
        .script(IMAGES, Reply::json(200, json!({"data": [{"url": world.url("/files/a.mp4")}], "cost": 0.03})));
    peer.call("t", json!({})).await.failed("the run has spent $0.0300, and its limit is $0.0200");
    assert_eq!(world.paid().len(), 3);
}

async fn parallel_steps_with_no_price_pass_a_limit_by_one_step_at_most(over: Over) {
    for (kind, flags) in [("image", ["--max-usd", "0.015"]), ("tvideo", ["--budget-usd", "0.15"])] {
        let (world, node) = (World::new().await, json!([kind, {"model": "unlisted", "prompt": "p"}]));
        world.save("t", &graph((0..8).map(|id| (format!("n{id}"), node.clone())).collect(), &[]));
        over.serve(&world, &flags).await.call("t", json!({})).await.failed("run failed");
        assert_eq!(world.paid().len(), 2, "{kind}");
    }
}

#[tokio::test]
async fn the_forecast_counts_the_settings_that_wires_and_model_options_give() {
    let world = World::new().await;
    let (choice, text) =
        (|options| json!(["choice", {"options": options}]), json!(["text", {"text": "x".repeat(1 << 20)}]));
    world.save("unused", &graph(json!({"a": text}), &[]));
    let mut client = world.serve(&["--max-usd", "0.02"]);
    for (source, wire, paid, forecast) in [
        (
            choice("4"),
            "a.text>z.variations",
            json!(["image", {"model": "nano-banana-2-lite", "prompt": "p"}]),
            "$0.0400",
        ),
        (choice("ltx-2-19b"), "a.text>z.model", json!(["tvideo", {"prompt": "p"}]), "$0.1000"),
        (
            choice("10"),
            "a.text>z.duration",
            json!(["tvideo", {"model": "ltx-2-19b", "prompt": "p", "duration": 1}]),
            "$0.2000",
        ),
        (
            choice("p"),
            "a.text>z.prompt",
            json!(["tvideo", {"model": "ltx-2-19b", "modelOpts": {"duration": 10}}]),
            "$0.2000",
        ),
        (text, "a.text>z.prompt", json!(["llm", {"model": "z-ai/glm-5.3-flash"}]), "$0.0264"),
    ] {
        let graph = graph(json!({"a": source, "z": paid}), &[wire]);
        client.call("run_noodle", json!({"graph": graph})).await.failed(&format!("its forecast is {forecast}"));
    }
    assert!(world.paid().is_empty());
}
