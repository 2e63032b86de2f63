//! One request to NanoGPT, and the rule for repeating a paid one: only when the last try is known to have been free.

use std::{sync::OnceLock, time::Duration};

use bytes::Bytes;
use graph::{json, text};
use money::Usd;
use reqwest::{
    Client, Method, RequestBuilder, Response,
    header::{self, HeaderMap},
};
use secrecy::ExposeSecret;
use serde_json::{Map, Value};
use url::Url;

use crate::{Bill, Config, Credentials, ProviderError, bill::Charge, rate::Rates, read};

/// The longest request body that NanoGPT's edge lets through.
pub const INLINE_LIMIT: usize = 4_613_734;
const MAX_REPLY_BYTES: usize = 160 << 20;
pub(crate) const PAID_DEADLINE: Duration = Duration::from_secs(15 * 60);
const FREE_DEADLINE: Duration = Duration::from_secs(30);
const FREE_RETRY_WAITS: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(2)];
/// A longer `Retry-After` is reported, not waited out.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
/// A request on a connection that the server is just closing cannot be told from one that was billed.
const MAX_CONNECTION_IDLE: Duration = Duration::from_secs(4);

pub type Body = Map<String, Value>;

pub(crate) struct Payload {
    pub content_type: String,
    pub bytes: Bytes,
    /// Equal for equal requests, which the bytes of a form are not.
    pub identity: Bytes,
}

/// `body` as it is sent, if it is within the inline limit.
pub fn encode(body: &Body) -> Result<Bytes, ProviderError> {
    let bytes = serde_json::to_vec(body).expect("a JSON map serializes");
    if bytes.len() > INLINE_LIMIT { Err(ProviderError::TooLarge(bytes.len())) } else { Ok(bytes.into()) }
}

impl Payload {
    pub fn json(body: &Body) -> Result<Self, ProviderError> {
        let bytes = encode(body)?;
        Ok(Self { content_type: "application/json".to_owned(), identity: bytes.clone(), bytes })
    }
}

pub(crate) struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// Empty once a success has been parsed into `json`.
    pub body: Bytes,
    /// `null` unless the body is a JSON object.
    pub json: Value,
}

/// Sends `request`, and waits for the head of its reply.
pub(crate) async fn open(request: RequestBuilder) -> Result<Response, ProviderError> {
    request.send().await.map_err(|error| match error.is_connect() || error.is_builder() {
        true => ProviderError::Unreachable(tool::http::cause(&error)),
        false => ProviderError::Lost(tool::http::cause(&error)),
    })
}

impl Reply {
    /// Leaves the body unparsed.
    pub async fn read(mut response: Response) -> Result<Self, ProviderError> {
        let (status, headers) = (response.status().as_u16(), std::mem::take(response.headers_mut()));
        let body = tool::http::read_body(response, MAX_REPLY_BYTES)
            .await
            .map_err(|error| ProviderError::Lost(error.to_string()))?;
        Ok(Self { status, headers, body, json: Value::Null })
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        tool::http::retry_after(self.header("retry-after")?)
    }

    /// `None` is unknown, which is not free.
    pub fn cost(&self) -> Option<Usd> {
        let at = |pointer| usd(self.json.pointer(pointer)?);
        let of_decision = || at("/usage/cost").filter(|_| self.json.get("answers").is_some());
        let detailed =
            ["/x_nanogpt_pricing/costUsd", "/x_nanogpt_pricing/cost", "/x_nanogpt_pricing/amount", "/metadata/cost"];
        of_decision()
            .or_else(|| at("/cost").filter(|&cost| cost > Usd::ZERO))
            .or_else(|| detailed.into_iter().find_map(at))
            .or_else(|| at("/cost"))
            .or_else(|| ["x-cost", "x-nano-cost"].into_iter().find_map(|name| self.header(name)?.parse().ok()))
    }

    /// A 429 for a daily, weekly or monthly cap, which no short wait will lift.
    fn is_cap(&self) -> bool {
        let code = json::first_str(&self.json, &["/error/code", "/code"]).unwrap_or_default();
        code.starts_with("daily_")
            || code.ends_with("_limit")
            || self.retry_after().is_some_and(|wait| wait > MAX_RETRY_AFTER)
    }
}

pub(crate) fn usd(value: &Value) -> Option<Usd> {
    json::scalar(value)?.parse().ok()
}

pub(crate) struct Transport {
    pub base: Url,
    pub credentials: Credentials,
    pub rates: Rates,
    client: OnceLock<Result<Client, String>>,
}

impl Transport {
    pub fn new(Config { base_url, credentials, fixed_rate }: Config) -> Self {
        Self { base: base_url, credentials, rates: Rates::new(fixed_rate), client: OnceLock::new() }
    }

    fn key(&self) -> Option<&str> {
        if let Credentials::Key(key) = &self.credentials { Some(key.expose_secret()) } else { None }
    }

    /// `path`, with any query, under the base URL's own path.
    pub fn url(&self, path: &str) -> Url {
        Url::parse(&format!("{}{path}", self.base.as_str().trim_end_matches('/')))
            .expect("a path can be appended to a URL")
    }

    pub fn anonymous(&self, method: Method, url: Url) -> Result<RequestBuilder, ProviderError> {
        let client =
            self.client.get_or_init(|| tool::http::client(|builder| builder.pool_idle_timeout(MAX_CONNECTION_IDLE)));
        Ok(client
            .as_ref()
            .map_err(|reason| ProviderError::Unreachable(reason.clone()))?
            .request(method, url)
            .timeout(FREE_DEADLINE))
    }

    /// Only for URLs on the provider's own origin.
    pub fn authorized(&self, method: Method, url: Url) -> Result<RequestBuilder, ProviderError> {
        let request = self.anonymous(method, url)?;
        match &self.credentials {
            Credentials::Key(key) => {
                Ok(request.bearer_auth(key.expose_secret()).header("x-api-key", key.expose_secret()))
            }
            Credentials::Wallet(_) => Ok(request.header("x-x402", "true")),
            Credentials::Missing(why) => Err(ProviderError::NoCredentials(why.clone())),
        }
    }

    /// What [`Self::authorized`] adds to a request.
    pub fn credential_headers(&self) -> Result<HeaderMap, ProviderError> {
        let request = self.authorized(Method::GET, self.base.clone())?.build();
        Ok(request.map_err(|error| ProviderError::Unreachable(tool::http::cause(&error)))?.headers().clone())
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Reply, ProviderError> {
        let mut reply = Reply::read(open(request).await?).await?;
        if reply.body.trim_ascii_start().starts_with(b"{") {
            reply.json = json::parse(&reply.body).unwrap_or_default();
        }
        if reply.is_success() && !reply.json.is_null() {
            reply.body = Bytes::new();
        }
        Ok(reply)
    }

    /// Makes a paid request and enters it on `bill`. The reply is a success.
    pub async fn buy<'a>(
        &self,
        bill: &'a Bill,
        path: &str,
        payload: &Payload,
    ) -> Result<(Reply, Charge<'a>), ProviderError> {
        let request = || {
            let request = self.authorized(Method::POST, self.url(path))?.timeout(PAID_DEADLINE);
            Ok::<_, ProviderError>(
                request.header(header::CONTENT_TYPE, &payload.content_type).body(payload.bytes.clone()),
            )
        };
        let mut waits = FREE_RETRY_WAITS.into_iter();
        loop {
            bill.admit()?;
            let (first, mut charge) = (request()?, bill.open());
            let outcome = match &self.credentials {
                Credentials::Wallet(payer) => {
                    Box::pin(payer.buy(self, &mut charge, &payload.identity, request)).await?
                }
                _ => self.send(first).await,
            };
            let (error, asked_wait) = match outcome {
                Ok(reply) if reply.is_success() => {
                    charge.set(reply.cost());
                    return Ok((reply, charge));
                }
                Ok(reply) if reply.status == 429 && !reply.is_cap() => {
                    (self.refusal(&reply), Some(reply.retry_after()))
                }
                Ok(reply) => (self.refusal(&reply), None),
                Err(error @ ProviderError::Unreachable(_)) => (error, Some(None)),
                Err(error) => (error, None),
            };
            if !matches!(error, ProviderError::Lost(_) | ProviderError::Fault { .. }) {
                charge.set(Some(Usd::ZERO));
            }
            let Some((asked_wait, usual_wait)) = asked_wait.zip(waits.next()) else { return Err(error) };
            bill.halt().run_until_cancelled(tokio::time::sleep(asked_wait.unwrap_or(usual_wait))).await;
        }
    }

    /// Goes by the status alone, since the words of a message can be about anything.
    pub fn refusal(&self, reply: &Reply) -> ProviderError {
        let full = self.redact(&read::complaint(&reply.body));
        let (status, message) = (reply.status, text::excerpt(&full, 400));
        match status {
            401 => ProviderError::KeyRejected(message),
            402 => ProviderError::BalanceLow(message),
            403 if reply.header("x-vercel-mitigated").is_some() || full.contains("Vercel Security Checkpoint") => {
                ProviderError::BotCheck
            }
            429 => ProviderError::Limited(message),
            408 | 500.. => ProviderError::Fault { status, message },
            _ => ProviderError::Refused { status, message: full },
        }
    }

    pub fn redact(&self, upstream: &str) -> String {
        self.key().map_or_else(|| upstream.to_owned(), |key| upstream.replace(key, "[key]"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_cost_is_the_first_one_stated() {
        for (json, header, nanos) in [
            (json!({"answers": {}, "usage": {"cost": 1e-9}, "cost": 2}), None, Some(1)),
            (json!({"usage": {"cost": 1}, "cost": 2e-9, "metadata": {"cost": 3}}), Some("4"), Some(2)),
            (json!({"cost": 0, "x_nanogpt_pricing": {"amount": "0.000000003"}}), None, Some(3)),
            (json!({"cost": 0}), Some("4"), Some(0)),
            (json!({"cost": -1}), Some("0.000000005"), Some(5)),
            (json!({"cost": null}), None, None),
        ] {
            let headers = header
                .map(|cost| (header::HeaderName::from_static("x-cost"), cost.parse().unwrap()))
                .into_iter()
                .collect();
            let reply = Reply { status: 200, headers, body: Bytes::new(), json };
            assert_eq!(reply.cost().map(Usd::nanos), nanos, "{}", reply.json);
        }
    }
}
