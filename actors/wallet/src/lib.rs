//! The only holder of the key. It pays what the ledger has queued, one block after another, and each exactly once.
//!
//! A caller records its payment in the ledger and watches it there, so any process with the account's store may be the
//! one that signs. The actor owns the signer's task; it takes `Warm`, and `Stopped` if that task ends. A restart loses
//! only plans and unfinished work: the signer reads the ledger and goes on with the blocks and payments that it finds.

mod actor;
mod backoff;
mod error;
mod funds;
mod plan;
mod request;
mod settle;
mod signer;
mod status;
mod works;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use chain::Chain;
use ledger::{Kind, Ledger, LedgerError, Payment};
use money::{Address, Hash, PrivateKey, Raw};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tool::{Handle, StartError, Supervisor};
use work::WorkPool;

use actor::{Keeper, Msg, Setup};
pub use error::PayError;
pub use request::{EXPIRY_MARGIN, MAX_WAITING};
pub use status::{Status, StatusError};

pub struct Config {
    pub key: PrivateKey,
    /// Start as if [`Wallet::warm`] had been called.
    pub warm: bool,
    pub timing: Timing,
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How long a caller waits while nodes or work keep failing, or while its block stays unconfirmed.
    pub patience: Duration,
    /// How long a warm wallet is left alone before it receives what has arrived. Receiving spends the work made ahead.
    pub idle: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self { patience: Duration::from_secs(30), idle: Duration::from_secs(30) }
    }
}

#[derive(Clone, Debug)]
pub struct Invoice {
    pub id: String,
    pub to: Address,
    pub amount: Raw,
    pub expires_at: SystemTime,
}

#[derive(Clone)]
pub struct Wallet {
    keeper: Handle<Msg>,
    chain: Chain,
    ledger: Ledger,
    waiting: Arc<Semaphore>,
    patience: Duration,
}

impl Wallet {
    /// Waits for no network. Blocks and debts that the ledger holds unfinished are taken up at once.
    ///
    /// Panics if `ledger` is not the account of the key.
    pub async fn start(
        supervisor: &Supervisor,
        Config { key, warm, timing }: Config,
        chain: Chain,
        ledger: Ledger,
        pool: WorkPool,
    ) -> Result<Self, StartError> {
        assert_eq!(key.address(), ledger.account(), "the ledger is another account's");
        let setup =
            Setup { key, warm: warm.into(), idle: timing.idle, chain: chain.clone(), ledger: ledger.clone(), pool };
        let keeper = supervisor.child("wallet", Keeper, Arc::new(setup)).await?;
        Ok(Self { keeper, chain, ledger, waiting: Arc::new(Semaphore::new(MAX_WAITING)), patience: timing.patience })
    }

    pub fn address(&self) -> Address {
        self.ledger.account()
    }

    /// From now on the next block's work is kept ready, and what arrives is received when the wallet is idle.
    pub async fn warm(&self) {
        let _ = self.keeper.cast(Msg::Warm).await;
    }

    /// Pays once for each id, for ever, and returns when the block is confirmed. It also warms the wallet.
    ///
    /// Nothing is signed after `cancel`, within [`EXPIRY_MARGIN`] of expiry, or once this future or its process is
    /// gone. A block that was signed is seen through; see [`PayError::may_have_paid`].
    pub async fn pay_invoice(&self, invoice: Invoice, cancel: &CancellationToken) -> Result<Hash, PayError> {
        let Invoice { id, to, amount, expires_at } = invoice;
        self.warm().await;
        self.pay(&Payment { kind: Kind::Invoice, id, to, amount }, Some(expires_at), cancel).await
    }

    /// The operator's send. It is paid as an invoice is, but takes its turn among the debts.
    /// An interrupted command has either signed its block or will never pay.
    pub async fn send(&self, id: &str, to: Address, amount: Raw) -> Result<Hash, PayError> {
        self.pay(&Payment { kind: Kind::Sweep, id: id.to_owned(), to, amount }, None, &CancellationToken::new()).await
    }

    /// Waits, within its patience, while a block that was signed earlier is unconfirmed. Whether it was confirmed.
    pub async fn see_through(&self, hash: Hash) -> Result<bool, LedgerError> {
        let (mut changes, started) = (self.ledger.changes(), tokio::time::Instant::now());
        while self.ledger.agenda().await?.pending.iter().any(|pending| pending.signed.hash() == hash) {
            if started.elapsed() > self.patience {
                return Ok(false);
            }
            changes.next(signer::BUSY_POLL).await;
        }
        Ok(self.ledger.block(hash).await?.is_some())
    }

    pub async fn status(&self) -> Result<Status, StatusError> {
        Status::read(&self.chain, &self.ledger).await
    }

    /// Kills the actor, as a fault would.
    pub async fn kill(&self) {
        self.keeper.kill().await;
    }
}
