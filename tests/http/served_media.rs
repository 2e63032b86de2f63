//! `/out/`, and the sweep behind it.

use std::time::{Duration, SystemTime};

use reqwest::Method;
use serde_json::json;

use crate::{
    client::{Server, send},
    serving,
    support::until,
    world,
};

/// A name such as the server gives.
pub fn named(stem: &str, extension: &str) -> String {
    format!("{stem}-nn{}.{extension}", "0123456789abcdef".repeat(2))
}

#[tokio::test]
async fn a_result_links_to_its_file() {
    let (world, server) = serving(&[]).await;
    let text = server.call("draw", json!({"Prompt": "a"})).await.ok().text();
    let prefix = format!("Picture: {}", server.url("/"));
    let path = text.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap();
    let got = server.get(&format!("/{path}")).await;
    assert_eq!((got.header("content-type"), got.header("x-content-type-options")), ("image/png", "nosniff"));
    assert!(got.header("content-security-policy").starts_with("sandbox;"));
    assert_eq!(got.body, std::fs::read(world.path(path)).unwrap());
    assert!(!text.contains(world.home.path().to_str().unwrap()), "{text}");
}

#[tokio::test]
async fn ranges_and_head() {
    let (world, server) = serving(&[]).await;
    let (path, bytes) =
        (format!("out/{}", named("clip", "mp4")), Vec::from_iter((0..300_000).map(|at| (at % 251) as u8)));
    std::fs::create_dir_all(world.path("out")).unwrap();
    world.write(&path, &bytes);
    for (range, status, part, told) in [
        ("bytes=0-0", 206, 0..1, "bytes 0-0/300000"),
        ("bytes=10-", 206, 10..300_000, "bytes 10-299999/300000"),
        ("bytes=-5", 206, 299_995..300_000, "bytes 299995-299999/300000"),
        ("bytes=-999999", 206, 0..300_000, "bytes 0-299999/300000"),
        ("bytes=299990-18446744073709551615", 206, 299_990..300_000, "bytes 299990-299999/300000"),
        ("bytes=300000-", 416, 0..0, "bytes */300000"),
        ("bytes=0-1,5-6", 200, 0..300_000, ""),
        ("lines=1-2", 200, 0..300_000, ""),
    ] {
        for method in [Method::GET, Method::HEAD] {
            let body = if method == Method::GET { &bytes[part.clone()] } else { &[] };
            let got = send(server.request(method, &format!("/{path}")).header("range", range)).await;
            assert_eq!((got.status, got.header("content-range")), (status, told), "{range}");
            assert!(got.body == body && got.header("content-length") == part.len().to_string(), "{range}");
        }
    }
}

#[tokio::test]
async fn nothing_else_in_the_folder_is_served() {
    let (world, server) = serving(&[]).await;
    std::fs::create_dir_all(world.path(&format!("out/{}", named("folder", "png")))).unwrap();
    let mut names =
        ["gate-state.json", "usage.jsonl", "money.db", "costs.json", "mine.png"].map(str::to_owned).to_vec();
    names.extend([named("page", "html"), named("state", "json")]);
    names.iter().for_each(|name| drop(world.write(&format!("out/{name}"), "hush")));
    let outside = named("outside", "png");
    let absolute = world.write(&outside, "hush");
    #[cfg(unix)]
    std::os::unix::fs::symlink(&absolute, world.path(&format!("out/{}", named("link", "png")))).unwrap();
    names.extend(["../", "..%2f", "%2e%2e/", "..\\"].map(|up| format!("{up}{outside}")));
    names.extend([absolute, named("link", "png"), named("folder", "png"), named("missing", "png"), String::new()]);
    for name in names {
        let reply = server.raw(&format!("GET /out/{name} HTTP/1.0\r\n\r\n")).await;
        assert!(reply.starts_with("HTTP/1.0 404") && !reply.contains("hush"), "{name}: {reply}");
    }
}

#[tokio::test]
async fn served_media_is_kept_for_a_day() {
    let world = world().await;
    std::fs::create_dir(world.path("out")).unwrap();
    let [old, recent, foreign] = [(named("old", "png"), 25), (named("recent", "png"), 23), ("mine.png".into(), 25)]
        .map(|(name, hours)| {
            let path = world.path(&format!("out/{name}"));
            std::fs::File::create(&path)
                .unwrap()
                .set_modified(SystemTime::now() - Duration::from_hours(hours))
                .unwrap();
            path
        });
    let _server = Server::of(&world, &[]).await;
    until(async || !old.exists()).await;
    assert!(recent.exists() && foreign.exists());
}
