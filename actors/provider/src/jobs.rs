//! Waiting for a job that is already paid for. Polls are free, so trouble is waited out and nothing is submitted again.

use std::{sync::Mutex, time::Duration};

use graph::{json, text};
use media::Media;
use money::Usd;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};
use url::Url;

use crate::{
    Bill, ProviderError,
    bill::Charge,
    read,
    transport::{Transport, usd},
};

const VIDEO_PATIENCE: Duration = Duration::from_secs(6 * 3600);
const OTHER_PATIENCE: Duration = Duration::from_secs(25 * 60);
/// The wait between polls is this share of the job's age, within the bounds, so lateness stays small beside the job.
const POLL_AGE_DIVISOR: u32 = 30;
const MIN_POLL_WAIT: Duration = Duration::from_millis(400);
const MAX_POLL_WAIT: Duration = Duration::from_secs(5);
const MAX_TROUBLE_WAIT: Duration = Duration::from_secs(60);
/// All jobs together poll ten times a second at most, which leaves room under NanoGPT's 25 requests a second.
const POLL_SPACING: Duration = Duration::from_millis(100);
/// A new job may not be visible at once, so one refusal proves nothing.
const MAX_REFUSALS: u32 = 4;

/// The time of the next free slot for a poll.
#[derive(Default)]
pub(crate) struct Pace(Mutex<Option<Instant>>);

impl Pace {
    async fn turn(&self) {
        let slot = {
            let mut next = tool::lock(&self.0);
            let slot = next.map_or(Instant::now(), |next| next.max(Instant::now()));
            *next = Some(slot + POLL_SPACING);
            slot
        };
        sleep_until(slot).await;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Product {
    Video,
    Mesh,
    /// A 3D result whose `model_url` is only a preview.
    Splat,
    Audio,
}

/// A job that NanoGPT has accepted. It holds nothing of the request's content, so it may be stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobTicket {
    pub id: String,
    product: Product,
    /// Sent with each poll, besides the id.
    query: Vec<(String, String)>,
    /// Paid by invoice, so a final cost or a refund changes nothing.
    prepaid: bool,
}

impl JobTicket {
    /// From a submit reply, if that names a job.
    pub(crate) fn new(product: Product, reply: &Value, model: &Value, charge: &Charge<'_>) -> Option<Self> {
        let id = ["runId", "id"]
            .into_iter()
            .find_map(|key| json::scalar(&reply[key]).filter(|id| !id.is_empty()))?
            .into_owned();
        // NanoGPT needs these back to refund an audio job that fails.
        let echoed = ["cost", "paymentSource", "isApiRequest"].map(|key| (key, &reply[key]));
        let pairs = [("model", model)].into_iter().chain(echoed).filter(|_| product == Product::Audio);
        let query =
            pairs.filter_map(|(key, value)| Some((key.to_owned(), json::scalar(value)?.into_owned()))).collect();
        Some(Self { id, product, query, prepaid: charge.committed })
    }

    /// The file that a status reply names, and its usual type.
    pub(crate) fn file_in<'a>(&self, status: &'a Value) -> Option<(&'a str, &'static str)> {
        let output = read::output(status);
        let mesh = |places: &[&str]| {
            json::first_str(output, places).filter(|_| output["kind"] == "3d" || output["format"] == "glb")
        };
        Some(match self.product {
            Product::Video => (read::video_url(output)?, "video/mp4"),
            Product::Mesh => (
                mesh(&["/model_url", "/model/url", "/video/url", "/videoUrls/0", "/videoUrls/0/url"])?,
                "model/gltf-binary",
            ),
            Product::Splat => (mesh(&["/model_mesh/url"])?, "model/ply"),
            Product::Audio => (read::audio_url(status)?, "audio/mpeg"),
        })
    }

    pub(crate) async fn collect(
        &self,
        bill: &Bill,
        transport: &Transport,
        pace: &Pace,
    ) -> Result<Media, ProviderError> {
        let (path, id_key) = if self.product == Product::Audio {
            ("/api/tts/status", "runId")
        } else {
            ("/api/video/status", "requestId")
        };
        let mut status_url = transport.url(path);
        status_url.query_pairs_mut().append_pair(id_key, &self.id).extend_pairs(&self.query);
        let mut job = Job { id: &self.id, status_url, charge: bill.reopen(self.prepaid) };
        let patience = if self.product == Product::Video { VIDEO_PATIENCE } else { OTHER_PATIENCE };
        let status = tokio::time::timeout(patience, job.poll(transport, pace)).await;
        let status = status
            .map_err(|_| job.lost(format!("it was not finished after {} minutes", patience.as_secs() / 60)))??;
        let (url, mime) = self
            .file_in(&status)
            .ok_or_else(|| job.lost("it finished without the kind of file that the node makes"))?;
        transport.file(url, mime).await.map_err(|error| job.lost(error))
    }
}

struct Job<'a> {
    id: &'a str,
    status_url: Url,
    charge: Charge<'a>,
}

impl Job<'_> {
    fn lost(&self, reason: impl ToString) -> ProviderError {
        ProviderError::JobLost { job: self.id.to_owned(), reason: reason.to_string() }
    }

    /// The status reply of the finished job.
    async fn poll(&mut self, transport: &Transport, pace: &Pace) -> Result<Value, ProviderError> {
        let started = Instant::now();
        let (mut troubles, mut refusals, mut asked_wait) = (0, 0, None);
        loop {
            let usual = (started.elapsed() / POLL_AGE_DIVISOR).clamp(MIN_POLL_WAIT, MAX_POLL_WAIT);
            sleep(asked_wait.take().unwrap_or(usual * (1 << troubles.min(7))).clamp(MIN_POLL_WAIT, MAX_TROUBLE_WAIT))
                .await;
            pace.turn().await;
            let Ok(reply) = transport.send(transport.authorized(Method::GET, self.status_url.clone())?).await else {
                troubles += 1;
                continue;
            };
            let status = json::first_str(&reply.json, &["/data/status", "/status"]).unwrap_or_default().to_lowercase();
            match status.as_str() {
                "completed" | "succeeded" if reply.is_success() => {
                    self.charge.set(usd(&reply.json["data"]["cost"]));
                    return Ok(reply.json);
                }
                "failed" | "canceled" | "cancelled" | "content_policy_violation" => {
                    return Err(self.failed(transport, &reply.json, &status));
                }
                "error" if reply.is_success() => return Err(self.failed(transport, &reply.json, &status)),
                _ if reply.is_success() => (troubles, refusals) = (0, 0),
                _ => {
                    let error = transport.refusal(&reply);
                    let passing = matches!(
                        error,
                        ProviderError::Fault { .. } | ProviderError::Limited(_) | ProviderError::BotCheck
                    );
                    refusals += u32::from(!passing);
                    troubles += u32::from(passing);
                    if refusals == MAX_REFUSALS {
                        return Err(self.lost(error));
                    }
                    asked_wait = reply.retry_after();
                }
            }
        }
    }

    fn failed(&mut self, transport: &Transport, reply: &Value, status: &str) -> ProviderError {
        self.charge.set(Some(Usd::ZERO));
        self.charge.bill.set_ticket(None);
        let places =
            ["/data/userFriendlyError", "/data/error", "/data/error/message", "/error", "/error/message", "/message"];
        let reason = text::excerpt(&transport.redact(json::first_str(reply, &places).unwrap_or(status)), 400);
        ProviderError::JobFailed { job: self.id.to_owned(), reason }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn any_number_of_jobs_share_ten_polls_a_second() {
        let (pace, started) = (Pace::default(), Instant::now());
        futures_util::future::join_all((0..=50).map(|_| pace.turn())).await;
        assert_eq!(started.elapsed().as_secs(), 5);
    }
}
