use sandbox::{Reply, placeholder};
use serde_json::{Value, json};

use crate::support::*;

async fn one(node_type: &str, prompt: &str) -> (World, Client) {
    World::serving(json!({"a": [node_type, {"model": "m", "prompt": prompt}]}), &[]).await
}

fn finished(url: &str) -> Reply {
    Reply::json(200, json!({"data": {"status": "COMPLETED", "output": {"video": {"url": url}}}}))
}

#[tokio::test]
async fn a_paid_request_is_repeated_only_when_it_was_free() {
    let (world, mut client) = one("llm", "p").await;
    let error = |status, error: Value| Reply::json(status, json!({"error": error}));
    let chat = |choice: Value| Reply::json(200, json!({"choices": [choice], "cost": 0.5}));
    for (reply, cause, cost) in [
        (error(400, json!("white_balance is invalid")), "refused the request (400)", "$0.0000"),
        (
            error(401, json!(format!("bad key {KEY}"))),
            "rejected the API key (401); check NANOGPT_API_KEY: bad key [key]",
            "$0.0000",
        ),
        (error(402, json!("top up")), "balance is too low", "$0.0000"),
        (Reply::bytes(403, "text/html", "<title>Vercel Security Checkpoint</title>"), "bot check", "$0.0000"),
        (error(429, json!({"message": "cap", "code": "daily_usd_limit_exceeded"})), "limit was reached", "$0.0000"),
        (error(429, json!("later")).header("retry-after", "7200"), "limit was reached", "$0.0000"),
        (error(503, json!("down")), "may have been billed", "(or more: not every request reported its price)"),
        (Reply::drop_connection(), "may have been billed", "(or more: not every request reported its price)"),
        (chat(json!({"message": {"content": ""}})), "returned no text", "$0.5000"),
    ] {
        let before = world.paid().len();
        world.provider.script(CHAT, reply);
        assert!(client.call("t", json!({})).await.failed(cause).text().ends_with(cost), "{cause}");
        assert_eq!(world.paid().len(), before + 1, "{cause}");
    }
    world.provider.script(CHAT, error(429, json!("slow down")).header("retry-after", "0"));
    world
        .provider
        .script(CHAT, chat(json!({"message": {"content": [{"text": "a"}, {"text": "b"}]}, "finish_reason": "length"})));
    assert_eq!(client.call("t", json!({})).await.ok().says("cut off").texts()[1..], ["ab", "cost: $0.5000"]);
    assert!(!client.stderr().contains(KEY));
}

#[tokio::test]
async fn a_stated_prompt_cap_is_met_at_once_and_remembered() {
    let (world, mut client) = one("image", &"word ".repeat(100)).await;
    let refusal =
        format!("{} (current: 499 characters). Please shorten it to 100 characters.", "Too long. ".repeat(60));
    world.provider.script(IMAGES, Reply::json(400, json!({"error": refusal})));
    for _ in 0..2 {
        let answer = client.call("t", json!({})).await.ok();
        assert_eq!(
            answer.notes(),
            ["\"Image\" (a): the prompt was trimmed from 499 to 99 characters, since m takes at most 100"]
        );
    }
    assert_eq!(
        world.paid().iter().map(|body| body["prompt"].as_str().unwrap().len()).collect::<Vec<_>>(),
        [499, 99, 99]
    );
}

#[tokio::test]
async fn a_job_outlasts_failed_polls_and_costs_its_final_price() {
    let (world, mut client) = one("tvideo", "p").await;
    world.provider.script(VIDEO_STATUS, Reply::json(404, json!({})));
    world.provider.script(VIDEO_STATUS, Reply::drop_connection());
    let answer = client.call("t", json!({})).await.ok().says("cost: $0.0800");
    assert_eq!(std::fs::read(&answer.files()[0]).unwrap(), placeholder::mp4());
    assert!(
        world
            .provider
            .requests()
            .iter()
            .filter(|request| request.path.starts_with("/files/"))
            .all(|request| request.header("x-api-key").is_none())
    );

    world.provider.script(VIDEO_STATUS, Reply::json(200, json!({"data": {"status": "FAILED", "error": "too spicy"}})));
    client.call("t", json!({})).await.failed("too spicy").says("cost: $0.0000");
    world.provider.always(VIDEO_STATUS, Reply::json(403, json!({"error": "not yours"})));
    client.call("t", json!({})).await.failed("job vid_3 is paid for").says("cost: $0.1000");
    assert_eq!(world.paid().len(), 3);
}

#[tokio::test]
async fn the_key_goes_to_content_paths_and_nowhere_else() {
    let ((world, mut client), other) = (one("tvideo", "p").await, sandbox::Provider::start().await.unwrap());
    other.record();
    const CONTENT: &str = "/api/generate-video/content";
    let redirect = |to: &str| Reply::bytes(302, "text/plain", "").header("location", to);
    world.provider.always(VIDEO_STATUS, finished(&format!("{CONTENT}?runId=vid_1")));
    client.call("t", json!({})).await.ok();
    world.provider.script(CONTENT, redirect("/files/signed.mp4"));
    client.call("t", json!({})).await.ok();
    world.provider.script(CONTENT, redirect(other.url().join("/files/a.mp4").unwrap().as_str()));
    client.call("t", json!({})).await.failed("could not be saved").says("private address");
    world.provider.script(CONTENT, redirect("/api/check-balance"));
    world.serve(&[]).call("t", json!({})).await.failed("not a file");
    let mut keyed: Vec<String> = world
        .provider
        .requests()
        .into_iter()
        .filter(|request| request.header("x-api-key") == Some(KEY))
        .map(|request| request.path)
        .collect();
    keyed.sort();
    keyed.dedup();
    assert_eq!(keyed, [VIDEO, CONTENT, VIDEO_STATUS]);
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn a_keyed_file_too_large_for_a_request_is_saved_whole_and_its_url_is_not_passed_on() {
    const CONTENT: &str = "/api/generate-video/content";
    let ((world, mut client), mut video) = (one("tvideo", "p").await, placeholder::mp4().to_vec());
    video.resize(5 << 20, 0);
    let file = || Reply::bytes(200, "video/mp4", video.clone());
    world.provider.always(VIDEO_STATUS, finished(CONTENT));
    world.provider.always(CONTENT, file());
    let nodes = json!({"a": ["tvideo", {"model": "m", "prompt": "p"}], "b": ["vedit", {"model": "m", "prompt": "p"}]});
    let edit = json!({"graph": graph(nodes, &["a.video>b.video"])});
    let answer = client.call("run_noodle", edit).await.failed("has no public URL");
    assert!(std::fs::read(&answer.files()[0]).unwrap() == video);
    let nodes = json!({"a": ["tvideo", {"model": "m", "prompt": "p"}], "b": ["cleanvoice", {"model": "m"}]});
    client.call("run_noodle", json!({"graph": graph(nodes, &["a.video>b.url"])})).await.failed("takes text");
    assert_eq!(world.paid().len(), 2);

    world.provider.script(CONTENT, file());
    world.provider.script(CONTENT, Reply::bytes(302, "text/plain", "").header("location", "/files/moved.mp4"));
    client.call("t", json!({})).await.ok();
    let keyed = |path| {
        let to_path = world.provider.requests().into_iter().filter(|request| request.path == path);
        to_path.map(|request| request.header("x-api-key") == Some(KEY)).collect::<Vec<_>>()
    };
    assert_eq!((keyed(CONTENT), keyed("/files/moved.mp4")), (vec![true; 6], vec![false]));
}

#[tokio::test]
async fn audio_comes_as_bytes_a_url_or_a_job() {
    let (world, mut client) = one("tts", "p").await;
    client.call("t", json!({})).await.ok().says(".wav").says("cost: $0.0010");
    world
        .provider
        .script(SPEECH, Reply::json(200, json!({"data": {"audioUrl": world.url("/files/a.wav")}, "cost": 0.25})));
    client.call("t", json!({})).await.ok().says(".wav").says("cost: $0.2500");
    world.provider.script(
        SPEECH,
        Reply::json(202, json!({"runId": "a b", "cost": 0.5, "paymentSource": "USD", "isApiRequest": true})),
    );
    world.provider.script("/api/tts/status", Reply::json(200, json!({"status": "completed", "url": "/files/a.wav"})));
    client.call("t", json!({})).await.ok().says(".wav").says("cost: $0.5000");
    let poll = world.provider.requests().into_iter().find(|request| request.path == "/api/tts/status").unwrap();
    assert_eq!(poll.query, "runId=a+b&model=m&cost=0.5&paymentSource=USD&isApiRequest=true");
    world.provider.script(SPEECH, Reply::bytes(200, "text/html", "<p>oops</p>"));
    client.call("t", json!({})).await.failed("holds no audio");
}

#[tokio::test]
async fn a_lipsync_that_is_refused_for_its_length_is_cut_once() {
    let [image, audio] = [data_url("image/png", &placeholder::png(8, 8)), data_url("audio/wav", &placeholder::wav(5))];
    let nodes = json!({"i": ["upload", {"image": image}], "s": ["aupload", {"audio": audio}], "l": ["lipsync", {"model": "m"}]});
    let (world, mut client) = World::serving(nodes, &["i.image>l.image", "s.audio>l.audio"]).await;
    let refusal = || Reply::json(400, json!({"error": "Supports up to 2.1 seconds", "code": "INVALID_AUDIO_DURATION"}));
    world.provider.script(VIDEO, refusal());
    client.call("t", json!({})).await.ok().says("cut to its first 2.0 s");
    assert_eq!(decoded(&world.paid()[1]["audioDataUrl"]).len(), 44 + 2 * 2 * 24_000);
    world.provider.always(VIDEO, refusal());
    client.call("t", json!({})).await.failed("up to 2.1 seconds");
    assert_eq!(world.paid().len(), 4);
}

#[tokio::test]
async fn lipsync_audio_that_no_request_could_hold_is_cut_whether_given_or_bought() {
    const CONTENT: &str = "/v1/audio/content";
    let (long, paid) = (placeholder::wav(400), |kind| json!([kind, {"model": "m", "prompt": "p"}]));
    assert!(long.len() > 5 << 20);
    for source in [json!(["aupload", {"audio": data_url("audio/wav", &long)}]), paid("tts")] {
        let nodes = json!({"i": paid("image"), "s": source, "l": paid("lipsync")});
        let (world, mut client) = World::serving(nodes, &["i.image>l.image", "s.audio>l.audio"]).await;
        world.provider.always(SPEECH, Reply::json(200, json!({"data": {"audioUrl": CONTENT}})));
        world.provider.always(CONTENT, Reply::bytes(200, "audio/wav", long.clone()));
        client.call("t", json!({})).await.ok().says("cut to its first 15.0 s");
        assert_eq!(decoded(&world.paid().last().unwrap()["audioDataUrl"]).len(), 44 + 15 * 2 * 24_000);
    }
}
