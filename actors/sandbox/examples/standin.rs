//! Starts the stand-ins for a program in another language, prints their URLs as one line of JSON, and runs until
//! standard input closes. `sandbox::Provider` lists the routes that steer it. The node is on the dev network, and
//! each address given as an argument is sent 100 XNO there. Each line `ADDRESS RAW` on standard input is a payment
//! from the genesis account.

use std::io;

use money::{Network, Raw};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

const FUNDS: Raw = Raw::new(100 * 10u128.pow(30));

#[tokio::main]
async fn main() -> io::Result<()> {
    let provider = sandbox::Provider::start().await?;
    provider.record();
    let node = sandbox::Node::start(Network::Dev).await?;
    provider.accept_payments(&node);
    for address in std::env::args().skip(1) {
        node.fund(address.parse().map_err(io::Error::other)?, FUNDS);
    }
    let boards = sandbox::BoardBackend::start(sandbox::Release::July).await?;
    let [provider_url, node_url, websocket_url, boards_url] =
        [provider.url(), node.url(), node.websocket_url(), boards.url()].map(|url| url.origin().ascii_serialization());
    println!(
        "{}",
        json!({"provider": provider_url, "node": node_url, "websocket": websocket_url, "boards": boards_url})
    );
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        let (address, raw) = line.split_once(' ').unwrap_or_default();
        node.fund(address.parse().map_err(io::Error::other)?, Raw::new(raw.parse().map_err(io::Error::other)?));
    }
    Ok(())
}
