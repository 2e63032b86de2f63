use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    time::Duration,
};

use graph::MediaKind;
use media::{Media, MediaError, Reach};
use url::Url;

use crate::{Rig, small_png};

struct Server {
    url: Url,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets the number of earlier requests.
    fn start(answer: impl Fn(usize, &mut TcpStream) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/file?signature=secret", listener.local_addr().unwrap()).parse().unwrap();
        let server = Self { url, requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for (earlier, mut stream) in listener.incoming().flatten().enumerate() {
                let head = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let head = head.collect::<Vec<_>>().join("\n");
                requests.lock().unwrap().push(head);
                answer(earlier, &mut stream);
            }
        });
        server
    }

    fn replying(head: impl ToString, body: impl Into<Vec<u8>>) -> Self {
        let (head, body) = (head.to_string(), body.into());
        Self::start(move |_, stream| reply(stream, &head, &body))
    }

    fn media(&self) -> Media {
        Media::parse(self.url.as_str(), Reach::Anywhere).unwrap()
    }

    fn hits(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}

fn reply(stream: &mut TcpStream, head: &str, body: &[u8]) {
    let _ = stream.write_all(&[format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n").as_bytes(), body].concat());
}

#[tokio::test]
async fn a_hosted_file_is_fetched_once_and_without_credentials() {
    let (rig, server) = (Rig::start().await, Server::replying("200 OK\r\nContent-Type: text/html", small_png()));
    let media = Media::parse(&server.url.as_str().replace("//", "//user:password@"), Reach::Anywhere).unwrap();
    let copy = media.clone();
    let (one, other) = tokio::try_join!(rig.pool.fetch(&media, ""), rig.pool.fetch(&copy, "")).unwrap();
    assert_eq!((one.mime(), other.bytes()), ("image/png", small_png().into()));
    rig.pool.save(&media, MediaKind::Image, "a").await.unwrap();
    assert_eq!(server.hits(), 1);
    assert!(!server.requests.lock().unwrap()[0].to_lowercase().contains("authorization"));
}

#[tokio::test]
async fn a_private_address_is_refused_however_it_is_written_or_reached() {
    let (rig, target) = (Rig::start().await, Server::replying("200 OK", small_png()));
    let provider = Server::replying(format!("302 Found\r\nLocation: {}", target.url), "");
    let mut refused = vec![Media::parse(provider.url.as_str(), Reach::PublicOr(provider.url.origin())).unwrap()];
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        refused.push(Media::parse(&target.url.as_str().replace("127.0.0.1", host), Reach::Public).unwrap());
    }
    for media in refused {
        assert!(matches!(rig.pool.fetch(&media, "").await, Err(MediaError::PrivateAddress(_))), "{media:?}");
        assert!(matches!(rig.pool.save(&media, MediaKind::Image, "a").await, Err(MediaError::PrivateAddress(_))));
    }
    assert_eq!((provider.hits(), target.hits()), (2, 0));
    assert_eq!(rig.pool.fetch(&provider.media(), "").await.unwrap().bytes(), small_png());
}

#[tokio::test]
async fn a_broken_download_is_tried_again_and_saved_whole() {
    let rig = Rig::start().await;
    let server = Server::start(|earlier, stream| match earlier {
        0 => reply(stream, "503 Busy", b""),
        1 => reply(stream, "200 OK\r\nContent-Length: 9999", b"a start"),
        _ => reply(stream, "200 OK", &small_png()),
    });
    let saved = rig.pool.save(&server.media(), MediaKind::Image, "a").await.unwrap();
    assert_eq!((saved.mime.as_str(), std::fs::read(&saved.path).unwrap()), ("image/png", small_png()));
    assert_eq!(rig.pool.preview(&saved, &server.media()).await.unwrap().mime(), "image/jpeg");
    assert_eq!((rig.out_files(), server.hits()), (vec![saved.path], 3));
}

#[tokio::test]
async fn failures_are_told_without_the_query() {
    let rig = Rig::start().await;
    let rows = [
        ("403 Forbidden", "", 1, "HTTP 403"),
        ("500 Oops", "", 3, "HTTP 500"),
        ("302 Found\r\nLocation: ?signature=secret", "", 6, "more than 5 times"),
        ("302 Found\r\nLocation: data:,x", "", 1, "not an http(s) URL"),
        ("200 OK\r\nContent-Type: text/html", "<html>Sign in", 1, "it is a page"),
        ("200 OK", "", 1, "empty"),
        ("200 OK\r\nContent-Length: 99999999999", "", 1, "larger than the limit"),
    ];
    for (head, body, hits, says) in rows {
        let server = Server::replying(head, body);
        let error = rig.pool.save(&server.media(), MediaKind::Video, "a").await.unwrap_err().to_string();
        assert!(error.contains(says) && error.contains("/file") && !error.contains("secret"), "{error}");
        assert_eq!(server.hits(), hits, "{head}");
    }
    assert!(rig.out_files().is_empty());
}

#[tokio::test]
async fn an_endless_download_is_cut_off_and_not_repeated() {
    let server = Server::start(|_, stream| {
        reply(stream, "200 OK", b"");
        while stream.write_all(&[0; 1 << 16]).is_ok() {}
    });
    let outcome = Rig::start().await.pool.fetch(&server.media(), "").await;
    assert!(matches!(outcome, Err(MediaError::TooLarge { .. })), "{outcome:?}");
    assert_eq!(server.hits(), 1);
}

#[tokio::test]
async fn a_silent_host_is_given_up_on() {
    let (rig, server) =
        (Rig::start().await, Server::start(|_, stream| drop(std::io::copy(stream, &mut std::io::sink()))));
    let (media, mut skipped) = (server.media(), Duration::ZERO);
    let mut fetch = std::pin::pin!(rig.pool.fetch(&media, ""));
    let error = loop {
        tokio::select! {
            outcome = &mut fetch => break outcome.unwrap_err(),
            () = tokio::time::sleep(Duration::from_millis(5)) => {}
        }
        // The clock jumps only while a request hangs, so that connecting never times out.
        if skipped < Duration::from_secs(31) * server.hits() as u32 {
            tokio::time::pause();
            tokio::time::advance(Duration::from_secs(31)).await;
            tokio::time::resume();
            skipped += Duration::from_secs(31);
        }
    };
    assert!(error.to_string().contains("nothing arrived for 30 s"), "{error}");
}
