//! What every outgoing HTTP client has in common.

use std::{error::Error, sync::Arc, sync::LazyLock, time::Duration};

use bytes::{Bytes, BytesMut};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use rustls_platform_verifier::BuilderVerifierExt;

const CONNECT_DEADLINE: Duration = Duration::from_secs(15);

/// The system's roots are read once, by the first client that is built.
static TLS: LazyLock<Result<rustls::ClientConfig, rustls::Error>> = LazyLock::new(|| {
    let builder = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    Ok(builder.with_safe_default_protocol_versions()?.with_platform_verifier()?.with_no_client_auth())
});

/// The first call reads the system's certificate store.
pub fn tls() -> Result<rustls::ClientConfig, String> {
    TLS.clone().map_err(|error| format!("the system's TLS certificates cannot be used: {error}"))
}

/// Builds a client that follows no redirect, so that each hop is its caller's decision.
/// Call it on first use: start-up must not wait for the certificate store.
pub fn client(
    adjust: impl FnOnce(reqwest::ClientBuilder) -> reqwest::ClientBuilder,
) -> Result<reqwest::Client, String> {
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls()?)
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_DEADLINE)
        .user_agent(concat!("nanoodle-mcp/", env!("CARGO_PKG_VERSION")));
    adjust(builder).build().map_err(|error| cause(&error))
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the reply is larger than the limit of {} MB", .0 >> 20)]
    TooLarge(usize),
    #[error("the reply broke off: {0}")]
    Broken(String),
}

/// Reads a whole body, and stops as soon as it is known to pass `max_bytes`.
pub async fn read_body(mut response: reqwest::Response, max_bytes: usize) -> Result<Bytes, BodyError> {
    let declared = usize::try_from(response.content_length().unwrap_or(0)).unwrap_or(usize::MAX);
    if declared > max_bytes {
        return Err(BodyError::TooLarge(max_bytes));
    }
    let mut body = BytesMut::with_capacity(declared);
    while let Some(chunk) = response.chunk().await.map_err(|error| BodyError::Broken(cause(&error)))? {
        if body.len() + chunk.len() > max_bytes {
            return Err(BodyError::TooLarge(max_bytes));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.freeze())
}

/// The innermost reason. The outer error quotes the URL, which may hold a key or a signature.
pub fn cause(error: &reqwest::Error) -> String {
    let innermost = std::iter::successors(error.source(), |&error| error.source()).last();
    innermost.map_or_else(|| "the request failed".to_owned(), ToString::to_string)
}

/// The wait that a `Retry-After` asks for, in seconds or up to a date that lies ahead.
pub fn retry_after(text: &str) -> Option<Duration> {
    match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => DateTimeParser::new().parse_timestamp(text).ok()?.duration_since(Timestamp::now()).try_into().ok(),
    }
}

/// Whether the URL's host is written as this machine.
pub fn is_loopback(url: &url::Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Scheme, host and port: the parts of a URL that are safe to show.
pub fn origin(url: &url::Url) -> String {
    url.origin().ascii_serialization()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_may_be_a_date() {
        assert!(retry_after("Fri, 01 Jan 2100 00:00:00 GMT").unwrap() > Duration::from_secs(86_400));
        assert_eq!(["Thu, 01 Jan 1970 00:00:00 GMT", "-1", "1e99"].map(retry_after), [None; 3]);
    }
}
