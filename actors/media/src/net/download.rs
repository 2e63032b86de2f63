//! Downloads, with limits on hops, size and time.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use reqwest::{Method, Response, header};
use tokio::{
    io::{AsyncWriteExt, BufWriter},
    sync::Semaphore,
    time::timeout,
};
use url::Url;

use super::Clients;
use crate::{
    Blob, Hosted, MediaError, Saved,
    error::shown,
    format,
    out::{Name, OutFolder},
};

const MAX_MEMORY_BYTES: u64 = 128 << 20;
const MAX_DISK_BYTES: u64 = 512 << 20;
const MAX_REDIRECTS: usize = 5;
const TRIES: usize = 3;
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);
/// The longest wait for the reply to begin, or for more of it.
const STALL_DEADLINE: Duration = Duration::from_secs(30);
/// For all tries together.
const TOTAL_DEADLINE: Duration = Duration::from_secs(600);
/// Gathers writes to disk, and holds a body of unknown length until it is outgrown.
const BUFFER_BYTES: u64 = 1 << 20;

/// The memory that downloads under way may fill together, in bytes.
pub(crate) struct Room {
    /// A body that states its length waits for that much.
    stated: Semaphore,
    /// Any other may be endless, so those share little more than one's limit.
    unstated: Semaphore,
}

impl Default for Room {
    fn default() -> Self {
        Self { stated: Semaphore::new(512 << 20), unstated: Semaphore::new(MAX_MEMORY_BYTES as usize + (16 << 20)) }
    }
}

pub(crate) async fn to_memory(clients: &Clients, link: &Hosted, fallback_mime: &str) -> Result<Blob, MediaError> {
    let attempt = || async {
        let mut body = Body::open(clients, link, MAX_MEMORY_BYTES).await?;
        let (stated, room) = (body.response.content_length(), &clients.room);
        let _stated = room.stated.acquire_many(stated.unwrap_or(0) as u32).await;
        let take = |bytes: usize| room.unstated.try_acquire_many(bytes as u32).map_err(|_| MediaError::Busy);
        let mut unstated = take(0)?;
        let mut bytes = Vec::with_capacity(stated.unwrap_or(BUFFER_BYTES) as usize);
        while let Some(chunk) = body.next().await? {
            if stated.is_none() {
                unstated.merge(take(chunk.len())?);
            }
            if chunk.len() > bytes.capacity() - bytes.len() {
                // Growing once avoids holding two large copies, and pages cost nothing until they are written.
                bytes.reserve_exact(MAX_MEMORY_BYTES as usize - bytes.len());
            }
            bytes.extend_from_slice(&chunk);
        }
        bytes.shrink_to_fit();
        let mime = body.mime(&bytes, fallback_mime)?;
        Ok(Blob::from_bytes(bytes.into(), &mime))
    };
    persist(link, attempt).await
}

pub(crate) async fn to_disk(
    clients: &Clients,
    link: &Hosted,
    fallback_mime: &str,
    out: &OutFolder,
    name: &Name,
) -> Result<Saved, MediaError> {
    let attempt = || async {
        let mut body = Body::open(clients, link, MAX_DISK_BYTES).await?;
        let partial = out.begin()?;
        let file = tokio::fs::File::from_std(partial.as_file().try_clone().map_err(|error| out.error(&error))?);
        let mut file = BufWriter::with_capacity(BUFFER_BYTES as usize, file);
        let mut head = Vec::new();
        while let Some(chunk) = body.next().await? {
            head.extend(chunk.iter().take(format::HEAD_BYTES - head.len()));
            file.write_all(&chunk).await.map_err(|error| out.error(&error))?;
        }
        file.flush().await.map_err(|error| out.error(&error))?;
        out.finish(partial, name, &body.mime(&head, fallback_mime)?)
    };
    persist(link, attempt).await
}

/// Repeats `attempt` after the failures that may pass.
async fn persist<T, F>(link: &Hosted, attempt: impl FnMut() -> F) -> Result<T, MediaError>
where
    F: Future<Output = Result<T, MediaError>>,
{
    let backoff = ExponentialBuilder::new().with_min_delay(FIRST_RETRY_DELAY).with_max_times(TRIES - 1);
    let tries = attempt.retry(backoff).when(MediaError::may_pass);
    let late = || refused(link.url(), format!("it took more than {} minutes", TOTAL_DEADLINE.as_secs() / 60));
    timeout(TOTAL_DEADLINE, tries).await.map_err(|_| late())?
}

struct Body {
    response: Response,
    limit_bytes: u64,
    received_bytes: u64,
}

impl Body {
    async fn open(clients: &Clients, link: &Hosted, limit_bytes: u64) -> Result<Self, MediaError> {
        let (mut url, mut credentials) = (link.url().clone(), link.credentials().clone());
        for _ in 0..=MAX_REDIRECTS {
            let request = clients.request(Method::GET, &url, link.reach()).await?;
            let response = unless_stalled(&url, request.headers(std::mem::take(&mut credentials)).send()).await?;
            let status = response.status();
            if status.is_success() {
                let body = Self { response, limit_bytes, received_bytes: 0 };
                return body.check_size(body.response.content_length().unwrap_or(0)).map(|()| body);
            }
            let location = response.headers().get(header::LOCATION).filter(|_| status.is_redirection());
            let location = location.ok_or_else(|| MediaError::Status { url: shown(&url), status: status.as_u16() })?;
            let next = url.join(&String::from_utf8_lossy(location.as_bytes())).ok();
            url = next
                .filter(|next| matches!(next.scheme(), "http" | "https"))
                .ok_or_else(|| refused(&url, "it redirects to something that is not an http(s) URL"))?;
        }
        Err(refused(link.url(), format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    async fn next(&mut self) -> Result<Option<Bytes>, MediaError> {
        let url = self.response.url().clone();
        let chunk = unless_stalled(&url, self.response.chunk()).await?;
        self.received_bytes += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        self.check_size(self.received_bytes).map(|()| chunk)
    }

    fn check_size(&self, bytes: u64) -> Result<(), MediaError> {
        if bytes > self.limit_bytes {
            return Err(MediaError::too_large(shown(self.response.url()), self.limit_bytes));
        }
        Ok(())
    }

    /// The type by content, else as served, else `fallback`. A sign-in or error page served with 200 is refused.
    fn mime(&self, head: &[u8], fallback: &str) -> Result<String, MediaError> {
        let served = self.response.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let served = format::clean(served.unwrap_or_default());
        let declared = if served == format::UNKNOWN { format::clean(fallback) } else { served };
        match (format::sniff(head, &declared), declared.as_str()) {
            (Some(mime), _) => Ok(mime.to_owned()),
            _ if head.is_empty() => Err(refused(self.response.url(), "the file is empty")),
            (_, "text/html" | "application/json" | "application/xml" | "text/xml") => {
                Err(refused(self.response.url(), format!("it is a page ({declared}); link to the media file itself")))
            }
            _ => Ok(declared),
        }
    }
}

async fn unless_stalled<T>(url: &Url, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, MediaError> {
    let outcome = timeout(STALL_DEADLINE, step).await.map_err(|_| MediaError::Transport {
        url: shown(url),
        reason: format!("nothing arrived for {} s", STALL_DEADLINE.as_secs()),
    })?;
    outcome.map_err(|error| MediaError::from_transport(&error, url))
}

fn refused(url: &Url, reason: impl ToString) -> MediaError {
    MediaError::Download { url: shown(url), reason: reason.to_string() }
}
