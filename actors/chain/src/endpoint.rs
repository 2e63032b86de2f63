//! One POST to one node or work server, and what its reply means.

use std::{fmt, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, InvalidHeaderValue, RETRY_AFTER};
use serde_json::Value;
use tokio::sync::OnceCell;
use tool::http;
use url::Url;

const MAX_REPLY_BYTES: usize = 1 << 20;
const MAX_QUOTED_CHARS: usize = 160;
/// Shorter parts of a URL are words such as `api`, not keys.
const MIN_KEY_CHARS: usize = 6;

/// Each message continues a sentence that begins with the endpoint, and holds none of its secrets.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RpcError {
    #[error("is limiting our requests{}", .retry_after.map(|wait| format!(" for {} s", wait.as_secs().max(1))).unwrap_or_default())]
    Throttled { retry_after: Option<Duration> },
    /// It does not offer this action, or not to us.
    #[error("refused the request: {0}")]
    Refused(String),
    /// The node's own answer, such as `Fork` or `Account not found`.
    #[error("answered: {0}")]
    Node(String),
    #[error("did not answer in time")]
    TimedOut,
    /// The request may have taken effect all the same.
    #[error("failed: {0}")]
    Failed(String),
    #[error("gave a reply that cannot be right: {0}")]
    Malformed(&'static str),
    #[error("is not on the {0} network (see NANO_NETWORK)")]
    WrongNetwork(money::Network),
}

/// What a simulation puts in the place of HTTP. It gives the reply's status and body, or `None` for a broken connection.
pub type Transport = Arc<dyn Fn(&Value) -> BoxFuture<'_, Option<(u16, Vec<u8>)>> + Send + Sync>;

/// It prints as its scheme, host and port, since the rest of a URL may hold a key.
#[derive(Clone)]
pub struct Endpoint {
    url: Url,
    headers: HeaderMap,
    client: Arc<OnceCell<reqwest::Client>>,
    transport: Option<Transport>,
}

impl Endpoint {
    pub fn new(url: Url) -> Self {
        Self { url, headers: HeaderMap::new(), client: Arc::default(), transport: None }
    }

    pub fn simulated(url: Url, transport: Transport) -> Self {
        Self { transport: Some(transport), ..Self::new(url) }
    }

    /// Adds a header to each request. `name` is lower case; `secret` is removed from any reply that is quoted.
    pub fn with_header(mut self, name: &'static str, secret: &str) -> Result<Self, InvalidHeaderValue> {
        let mut value = HeaderValue::from_str(secret)?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(self)
    }

    /// The reply, if it is a JSON object with no `error`. `deadline` covers the whole exchange; no redirect is followed.
    pub async fn post(&self, request: &Value, deadline: Duration) -> Result<Value, RpcError> {
        if let Some(transport) = &self.transport {
            let reply = tokio::time::timeout(deadline, transport(request)).await.map_err(|_| RpcError::TimedOut)?;
            let (status, body) = reply.ok_or_else(|| RpcError::Failed("the connection broke".to_owned()))?;
            return self.classify(status, None, &body);
        }
        let client = self.client.get_or_try_init(build_client).await.map_err(RpcError::Failed)?;
        tokio::time::timeout(deadline, self.exchange(client, request)).await.unwrap_or(Err(RpcError::TimedOut))
    }

    async fn exchange(&self, client: &reqwest::Client, request: &Value) -> Result<Value, RpcError> {
        let post = client.post(self.url.clone()).headers(self.headers.clone()).header(CONTENT_TYPE, "application/json");
        let sent = post.body(request.to_string()).send().await;
        let response = sent.map_err(|error| RpcError::Failed(self.quote(&http::cause(&error))))?;
        let status = response.status().as_u16();
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| http::retry_after(value.to_str().ok()?));
        let body = http::read_body(response, MAX_REPLY_BYTES).await;
        self.classify(status, retry_after, &body.map_err(|error| RpcError::Failed(error.to_string()))?)
    }

    pub(crate) fn classify(&self, status: u16, retry_after: Option<Duration>, body: &[u8]) -> Result<Value, RpcError> {
        let reply: Value = serde_json::from_slice(body).unwrap_or_default();
        let error = scalar(&reply["error"]);
        // Proxies put an HTTP status in `error` and answer 200.
        let code = error.as_ref().and_then(|error| error.parse::<u16>().ok());
        let Some(text) =
            error.filter(|_| code.is_none()).or_else(|| scalar(&reply["message"]).filter(|_| code.is_some()))
        else {
            return match (status, code) {
                (200, None) if reply.is_object() => Ok(reply),
                (200, None) => Err(RpcError::Malformed("it is not a JSON object")),
                _ => Err(self.failure(code.unwrap_or(status), retry_after, &reply, &String::from_utf8_lossy(body))),
            };
        };
        Err(self.failure(code.unwrap_or(status), retry_after, &reply, &text))
    }

    fn failure(&self, status: u16, retry_after: Option<Duration>, reply: &Value, text: &str) -> RpcError {
        let not_offered = ["not allowed", "disabled", "Unknown command"].iter().any(|words| text.contains(words));
        let text = self.quote(text);
        match status {
            429 => RpcError::Throttled {
                retry_after: retry_after.or_else(|| http::retry_after(&scalar(&reply["retry_after"])?)),
            },
            _ if not_offered => RpcError::Refused(text),
            200 => RpcError::Node(text),
            400..500 if status != 408 => RpcError::Refused(format!("HTTP {status} {text}")),
            _ => RpcError::Failed(format!("HTTP {status} {text}")),
        }
    }

    /// A short line of the endpoint's own words, which may echo a key that it was sent.
    fn quote(&self, text: &str) -> String {
        let url = &self.url;
        let decoded: Vec<_> = url.query_pairs().map(|(_, value)| value).collect();
        let in_url = (url.path().split('/').chain(url.query().unwrap_or_default().split(['&', '='])))
            .chain(decoded.iter().map(AsRef::as_ref))
            .chain([url.username()])
            .filter(|part| part.len() >= MIN_KEY_CHARS);
        let certain = self.headers.values().flat_map(HeaderValue::to_str).chain(url.password());
        let secrets = in_url.chain(certain.filter(|secret| !secret.is_empty()));
        let clean = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "…"));
        clean.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).take(MAX_QUOTED_CHARS).collect()
    }
}

/// Reading the system's certificates takes too long for an async thread.
async fn build_client() -> Result<reqwest::Client, String> {
    tokio::task::spawn_blocking(|| http::client(|builder| builder)).await.map_err(|error| error.to_string())?
}

fn scalar(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&http::origin(&self.url))
    }
}

#[cfg(test)]
mod tests {
    use super::{RpcError::*, *};

    #[test]
    fn only_a_nodes_own_error_is_taken_as_its_answer() {
        let endpoint = Endpoint::new("http://127.0.0.1/".parse().unwrap());
        let throttled = |seconds: Option<u64>| Throttled { retry_after: seconds.map(Duration::from_secs) };
        for (status, body, error) in [
            (200, r#"{"error":"Fork"}"#, Node("Fork".into())),
            (200, r#"{"error":429,"message":"slow down","retry_after":7}"#, throttled(Some(7))),
            (200, r#"{"error":"429","retry_after":"7"}"#, throttled(Some(7))),
            (429, "Too many requests", throttled(None)),
            (200, r#"{"error":503,"message":"busy"}"#, Failed("HTTP 503 busy".into())),
            (502, "Bad\ngateway", Failed("HTTP 502 Bad gateway".into())),
            (500, r#"{"error":"Action receivable not allowed"}"#, Refused("Action receivable not allowed".into())),
            (200, r#"{"error":"RPC control is disabled"}"#, Refused("RPC control is disabled".into())),
            (422, "unknown variant", Refused("HTTP 422 unknown variant".into())),
            (200, "<html>", Malformed("it is not a JSON object")),
            (200, "", Malformed("it is not a JSON object")),
        ] {
            assert_eq!(endpoint.classify(status, None, body.as_bytes()), Err(error), "{body}");
        }
    }

    #[test]
    fn keys_in_a_url_or_header_are_never_shown_even_when_echoed() {
        let url = "http://someone:pw1@127.0.0.1:9/pow/PATHKEY?api=QUERY%2BKEY".parse().unwrap();
        let endpoint = Endpoint::new(url).with_header("nodes-api-key", "HEADERKEY").unwrap();
        let error = endpoint.classify(401, None, b"someone pw1 /pow/PATHKEY QUERY%2BKEY QUERY+KEY HEADERKEY");
        assert_eq!(
            format!("{endpoint} {}", error.unwrap_err()),
            "http://127.0.0.1:9 refused the request: HTTP 401 … … /pow/… … … …"
        );
    }
}
