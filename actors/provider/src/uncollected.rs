//! Invoices whose result has not been collected. If their process dies, the same request takes one up and is not paid for twice.
//!
//! Each is a file that its owner keeps locked, so the system itself shows when that owner has gone.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use blake2::{Blake2b256, Digest};
use serde::{Deserialize, Serialize};

use crate::invoice::Invoice;

const KEEP: Duration = Duration::from_secs(24 * 3600);

#[derive(Serialize, Deserialize)]
struct Record {
    /// A keyed hash. The request itself is never written down.
    request: String,
    invoice: Invoice,
}

/// Where a wallet's invoices are kept.
#[derive(Clone)]
pub struct Uncollected {
    folder: PathBuf,
    /// Keys the hashes, and is in no file.
    secret: [u8; 32],
}

/// Dropping it leaves the invoice for another request.
pub(crate) struct Claim {
    path: PathBuf,
    _locked: File,
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

impl Uncollected {
    pub fn new(folder: PathBuf, secret: [u8; 32]) -> Self {
        Self { folder, secret }
    }

    pub(crate) fn digest(&self, request: &[u8]) -> String {
        hex::encode(Blake2b256::new().chain_update(self.secret).chain_update(request).finalize())
    }

    /// On disk when it returns.
    pub(crate) async fn record(&self, invoice: &Invoice, digest: &str) -> io::Result<Claim> {
        let (folder, record) = (self.folder.clone(), Record { request: digest.to_owned(), invoice: invoice.clone() });
        blocking(move || {
            fs::create_dir_all(&folder)?;
            let (mut file, path) = loop {
                let (file, path) = tempfile::Builder::new().prefix("invoice-").tempfile_in(&folder)?.keep()?;
                file.lock()?;
                // Until it was locked, another request could take it for a dead owner's and remove it.
                if path.try_exists()? {
                    break (file, path);
                }
            };
            file.write_all(&serde_json::to_vec(&record)?)?;
            file.sync_all()?;
            Ok(Claim { path, _locked: file })
        })
        .await
    }

    /// An invoice for the request with this digest that nobody is working on.
    pub(crate) async fn abandoned(&self, digest: &str) -> Option<(Claim, Invoice)> {
        let (folder, digest) = (self.folder.clone(), digest.to_owned());
        let take = move |path: PathBuf| {
            let file = File::open(&path).ok()?;
            let is_empty = || file.metadata().is_ok_and(|found| found.len() == 0);
            // Its owner was killed before writing it, so nothing was paid. Only the look under the lock is final.
            let never_written = is_empty() && file.try_lock().is_ok() && is_empty();
            if never_written || file.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age > KEEP) {
                return fs::remove_file(&path).ok().and(None);
            }
            let record: Record = serde_json::from_reader(io::BufReader::new(&file)).ok()?;
            // Only the wanted one is locked, so that looking never hides an invoice from its own request.
            let is_ours = record.request == digest && file.try_lock().is_ok() && path.exists();
            is_ours.then_some((Claim { path, _locked: file }, record.invoice))
        };
        blocking(move || Ok(fs::read_dir(folder)?.flatten().find_map(|entry| take(entry.path())))).await.ok()?
    }
}

impl Claim {
    /// Nothing more can be had from the invoice.
    pub fn close(self) -> io::Result<()> {
        fs::remove_file(&self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_record_that_was_never_written_is_removed_once_its_owner_has_gone() {
        let folder = tempfile::tempdir().unwrap();
        let (uncollected, path) = (Uncollected::new(folder.path().into(), [0; 32]), folder.path().join("invoice-a"));
        let owner = File::create(&path).unwrap();
        owner.lock().unwrap();
        assert!(uncollected.abandoned("request").await.is_none() && path.exists());
        owner.unlock().unwrap();
        assert!(uncollected.abandoned("request").await.is_none() && !path.exists());
    }
}
