//! Each limit gives a clear refusal, and the server goes on.

use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::{
    client::{Http, message, send},
    serving,
    support::until,
};

const MAX_BODY: usize = 32 << 20;
const HEAD: &str = "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\nconnection: close\r\n";

fn padded_ping(bytes: usize) -> String {
    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    ping.to_owned() + &" ".repeat(bytes - ping.len())
}

#[tokio::test]
async fn a_body_or_a_head_past_its_limit_is_refused() {
    let (_world, server) = serving(&[]).await;
    let got = send(server.post(padded_ping(MAX_BODY + 1))).await;
    assert!(got.status == 413 && got.text().contains("32 MB"), "{}", got.text());
    let chunk = format!("{:x}\r\n{}\r\n0\r\n\r\n", MAX_BODY + 1, padded_ping(MAX_BODY + 1));
    assert!(server.raw(&format!("{HEAD}transfer-encoding: chunked\r\n\r\n{chunk}")).await.starts_with("HTTP/1.1 413"));
    let endless_head = format!("{HEAD}x: ");
    let endless_head = endless_head.clone() + &"x".repeat((64 << 10) - endless_head.len());
    assert!(server.raw(&endless_head).await.starts_with("HTTP/1.1 431"));
    assert_eq!(send(server.post(padded_ping(MAX_BODY))).await.json()["result"], json!({}));
}

#[tokio::test]
async fn uploads_share_one_allowance_which_small_calls_do_not_need() {
    let (_world, mut server) = serving(&["--metrics", "0"]).await;
    let metrics = Http::new(&server.logged_address("metrics are at http://").await);
    let (head, nearly_all) = (format!("{HEAD}content-length: {MAX_BODY}\r\n\r\n"), vec![b' '; MAX_BODY - 1]);
    let mut uploads = Vec::new();
    for _ in 0..8 {
        let mut upload = TcpStream::connect(&server.address).await.unwrap();
        upload.write_all(head.as_bytes()).await.unwrap();
        upload.write_all(&nearly_all).await.unwrap();
        uploads.push(upload);
    }
    let all_read = format!("nanoodle_http_body_bytes {}", 8 * (MAX_BODY - 1 - (16 << 10)));
    until(async || metrics.get("/metrics").await.text().contains(&all_read)).await;
    let got = send(server.post(padded_ping(1 << 20))).await;
    assert_eq!((got.status, got.header("retry-after")), (503, "5"));
    assert!(got.text().contains("try again"), "{}", got.text());
    let short_but_costly = message("ping", json!({"values": vec![0; 5_000]}));
    assert_eq!(send(server.post(short_but_costly)).await.status, 503);
    assert_eq!(server.rpc("ping", json!({})).await["result"], json!({}));
    assert!(metrics.get("/metrics").await.text().contains("nanoodle_http_busy_total 2"));
    drop(uploads);
    until(async || send(server.post(padded_ping(1 << 20))).await.status == 200).await;
}

/// The limits follow from the open-file limit: 200 files allow 100 connections, and 75 streams.
#[cfg(unix)]
#[tokio::test]
async fn streams_have_a_limit_that_leaves_room_for_calls() {
    use crate::client::{Events, Server};

    let world = crate::world().await;
    let command = Server::command(&world, &["--sandbox", "--charge-usd", "0.05"]);
    let server = Server::start(&mut crate::lifecycle::in_shell("ulimit -Sn 64; ulimit -Hn 200;", &command)).await;
    let watch = format!("/x402/watch/{}", crate::payments::quote(&server).await);
    let mut streams = Vec::new();
    for _ in 0..75 {
        streams.push(Events::open(server.request(reqwest::Method::GET, &watch)).await);
    }
    let got = server.get(&watch).await;
    assert!(got.status == 503 && got.text().contains("limit of 75 waiting streams"), "{}", got.text());
    crate::payments::quote(&server).await;
    streams.pop();
    until(async || server.request(reqwest::Method::GET, &watch).send().await.unwrap().status() == 200).await;
}

/// Here 200 files allow 50 downloads.
#[cfg(unix)]
#[tokio::test]
async fn unread_downloads_have_a_limit_and_give_their_places_back() {
    use crate::{client::Server, served_media::named};

    let (world, path) = (crate::world().await, format!("/out/{}", named("clip", "mp4")));
    std::fs::create_dir_all(world.path("out")).unwrap();
    std::fs::File::create(world.path(&path[1..])).unwrap().set_len(100 << 20).unwrap();
    let server = Server::start(&mut crate::lifecycle::in_shell("ulimit -n 200;", &Server::command(&world, &[]))).await;
    let download = async || server.request(reqwest::Method::GET, &path).send().await.unwrap();
    let mut unread = Vec::new();
    for _ in 0..50 {
        unread.push(download().await.error_for_status().unwrap());
    }
    assert!(download().await.text().await.unwrap().contains("limit of 50 downloads"));
    server.call("draw", json!({"Prompt": "a"})).await.ok();
    unread.pop();
    until(async || download().await.status() == 200).await;
}
