//! Requests to the instance: one deadline each, pooled connections, and no step outside its origin.

use std::{io::Read, sync::OnceLock, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use graph::text;
use reqwest::{
    Method, Response,
    header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, LOCATION},
};
use serde::Serialize;
use serde_json::{Value, json};
use tool::http::{self, BodyError};
use url::Url;

use crate::{
    Config,
    error::{self, Error},
};

const MAX_REPLY_BYTES: usize = 25 << 20;
const MAX_REDIRECTS: usize = 5;
const MAX_DETAIL_CHARS: usize = 300;
const READ_RETRIES: usize = 2;
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(100);
/// The backend closes a connection after 5 idle seconds, and a write sent just then could not be repeated.
const IDLE_CONNECTION_LIFE: Duration = Duration::from_secs(4);
const GENERATE_PATH: &str = "/api/ai/text-to-diagram";

pub(crate) struct Api {
    pub config: Config,
    client: OnceLock<Result<reqwest::Client, String>>,
}

pub(crate) fn encode(body: &impl Serialize) -> Bytes {
    serde_json::to_vec(body).expect("a request serializes").into()
}

impl Api {
    pub fn new(config: Config) -> Self {
        Self { config, client: OnceLock::new() }
    }

    /// `route` follows `/api/documents/`.
    pub async fn get(&self, route: impl std::fmt::Display) -> Result<Value, Error> {
        let path = format!("/api/documents/{route}");
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_RETRY_PAUSE).with_max_times(READ_RETRIES);
        let attempts = (|| self.exchange(Method::GET, &path, None)).retry(pauses).when(|error| {
            matches!(error, Error::Unreachable { .. } | Error::Broken { .. } | Error::Api { status: 502..=504, .. })
        });
        self.within(self.config.timeout, "NODDLE_TIMEOUT", attempts).await
    }

    /// Sent once, since the backend cannot tell a repeat from a new request.
    pub async fn write(&self, method: Method, route: impl std::fmt::Display, body: Bytes) -> Result<Value, Error> {
        let path = format!("/api/documents/{route}");
        let outcome =
            self.within(self.config.timeout, "NODDLE_TIMEOUT", self.exchange(method, &path, Some(body))).await;
        outcome.map_err(|error| match error {
            Error::Broken { .. } | Error::TimedOut { .. } | Error::BadReply(_) | Error::Api { status: 500.., .. } => {
                Error::Uncertain(error.into())
            }
            certain => certain,
        })
    }

    pub async fn health(&self) -> Result<Value, Error> {
        self.exchange(Method::GET, "/api/health", None).await
    }

    /// The only request that carries the key.
    pub async fn generate(&self, body: Bytes) -> Result<Value, Error> {
        let exchange = self.exchange(Method::POST, GENERATE_PATH, Some(body));
        self.within(self.config.ai_timeout, "NODDLE_AI_TIMEOUT", exchange).await
    }

    async fn within(
        &self,
        limit: Duration,
        variable: &'static str,
        work: impl Future<Output = Result<Value, Error>>,
    ) -> Result<Value, Error> {
        let late = |_| Error::TimedOut { base: self.base(), seconds: limit.as_secs_f64(), variable };
        tokio::time::timeout(limit, work).await.map_err(late)?
    }

    fn base(&self) -> String {
        self.config.base_url().to_owned()
    }

    async fn exchange(&self, method: Method, path: &str, body: Option<Bytes>) -> Result<Value, Error> {
        let response = self.send(method, path, body).await?;
        let status = response.status();
        let gzipped = response.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip");
        let raw = http::read_body(response, MAX_REPLY_BYTES).await.map_err(|error| match error {
            BodyError::TooLarge(_) => Error::BadReply(error.to_string()),
            BodyError::Broken(cause) => Error::Broken { base: self.base(), cause },
        })?;
        let decoding = tokio::task::spawn_blocking(move || {
            let body = if gzipped { gunzip(&raw)? } else { raw };
            Ok::<_, Error>(if status.is_success() { Ok(parse(&body)?) } else { Err(error::explanation(&body)) })
        });
        decoding.await??.map_err(|said| {
            let hint = error::hint(status.as_u16(), path == GENERATE_PATH, &said);
            let said = text::excerpt(&self.config.redactor.text(said), MAX_DETAIL_CHARS);
            Error::Api {
                status: status.as_u16(),
                hint,
                detail: if said.is_empty() { said } else { format!(" ({said})") },
            }
        })
    }

    async fn send(&self, method: Method, path: &str, body: Option<Bytes>) -> Result<Response, Error> {
        let unreachable = |cause| Error::Unreachable { base: self.base(), cause };
        let client = self.client.get_or_init(|| {
            http::client(|builder| {
                let builder = builder.pool_idle_timeout(IDLE_CONNECTION_LIFE);
                if http::is_loopback(&self.config.base) { builder.no_proxy() } else { builder }
            })
        });
        let client = client.as_ref().map_err(|cause| unreachable(cause.clone()))?;
        let mut url = Url::parse(&(self.base() + path)).map_err(|error| unreachable(error.to_string()))?;
        for _ in 0..=MAX_REDIRECTS {
            let mut request =
                client.request(method.clone(), url).header(ACCEPT, "application/json").header(ACCEPT_ENCODING, "gzip");
            if let Some(body) = &body {
                request = request.header(CONTENT_TYPE, "application/json").body(body.clone());
            }
            if path == GENERATE_PATH {
                request = request.headers(self.config.ai_headers.clone());
            }
            let response = request.send().await.map_err(|error| match error.is_connect() {
                true => unreachable(http::cause(&error)),
                false => Error::Broken { base: self.base(), cause: http::cause(&error) },
            })?;
            match self.redirection(&method, &response)? {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(Error::BadReply(format!("it redirected more than {MAX_REDIRECTS} times")))
    }

    /// The method is kept at each hop: a write that turned into a read would seem to have succeeded.
    fn redirection(&self, method: &Method, response: &Response) -> Result<Option<Url>, Error> {
        let status = response.status().as_u16();
        let location = response.headers().get(LOCATION).and_then(|to| response.url().join(to.to_str().ok()?).ok());
        let Some(mut next) = location.filter(|_| matches!(status, 301..=303 | 307 | 308)) else { return Ok(None) };
        if next.origin() != self.config.base.origin() {
            return Err(Error::ForeignRedirect(http::origin(&next)));
        }
        if status == 303 && method != Method::GET {
            return Err(Error::BadReply("it answered with status 303 and no result".to_owned()));
        }
        // They would become an `Authorization` header.
        let _ = (next.set_username(""), next.set_password(None));
        Ok(Some(next))
    }
}

fn gunzip(packed: &[u8]) -> Result<Bytes, Error> {
    let mut body = Vec::new();
    match flate2::read::GzDecoder::new(packed).take(MAX_REPLY_BYTES as u64 + 1).read_to_end(&mut body) {
        Ok(..=MAX_REPLY_BYTES) => Ok(body.into()),
        Ok(_) => Err(Error::BadReply(BodyError::TooLarge(MAX_REPLY_BYTES).to_string())),
        Err(error) => Err(Error::BadReply(format!("it cannot be unpacked ({error})"))),
    }
}

fn parse(body: &[u8]) -> Result<Value, Error> {
    if body.is_empty() {
        return Ok(json!({}));
    }
    serde_json::from_slice(body).map_err(|error| Error::BadReply(format!("it is not JSON ({error})")))
}
