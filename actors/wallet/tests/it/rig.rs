//! A node, a store, the "processes" that use them, and the audit that ends every test.

use std::{
    collections::HashSet,
    ops::Deref,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use chain::Chain;
use ledger::{Agenda, Ledger, SignerLock};
use money::{Address, Hash, Network, PrivateKey, Raw};
use rusqlite::Connection;
use sandbox::{Front, Node, Reply};
use tempfile::TempDir;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tool::Supervisor;
use url::Url;
use wallet::{Invoice, PayError, Timing, Wallet};
use work::WorkPool;

pub const SHOP: Address = Address::from_bytes([7; 32]);
pub const STRANGER: Address = Address::from_bytes([9; 32]);
/// Only a test that has already failed waits this long.
const HUNG: Duration = Duration::from_secs(120);
pub const PATIENT: Timing = Timing { patience: HUNG, idle: Duration::from_secs(3600) };
pub const IMPATIENT: Timing = Timing { patience: Duration::from_millis(200), ..PATIENT };

pub fn key() -> PrivateKey {
    PrivateKey::from_seed(&"5".repeat(64), 0).unwrap()
}

pub fn us() -> Address {
    key().address()
}

pub fn xno(whole: u128) -> Raw {
    Raw::new(whole * 10u128.pow(30))
}

pub fn invoice(id: &str, whole: u128) -> Invoice {
    Invoice { id: id.to_owned(), to: SHOP, amount: xno(whole), expires_at: SystemTime::now() + 2 * HUNG }
}

pub async fn soon<T>(event: impl Future<Output = T>) -> T {
    tokio::time::timeout(HUNG, event).await.expect("it never happened")
}

pub struct Rig {
    pub node: Node,
    /// The only source of work.
    pub worker: Front,
    pub timing: Timing,
    pub endpoints: Vec<Url>,
    folder: TempDir,
    unrecorded: Arc<Mutex<Vec<String>>>,
}

pub struct Process {
    pub wallet: Wallet,
    pub ledger: Ledger,
    pub chain: Chain,
    supervisor: Supervisor,
}

impl Deref for Process {
    type Target = Wallet;

    fn deref(&self) -> &Wallet {
        &self.wallet
    }
}

impl Rig {
    pub async fn unopened() -> Self {
        let node = Node::start(Network::Dev).await.unwrap();
        let (worker, endpoints) = (node.front().await.unwrap(), vec![node.url()]);
        let folder = TempDir::new().unwrap();
        let rig = Self { node, worker, timing: PATIENT, endpoints, folder, unrecorded: Arc::default() };
        rig.heal();
        rig
    }

    /// The account holds 100 XNO.
    pub async fn funded() -> Self {
        let rig = Self::unopened().await;
        rig.node.receive(&key(), rig.node.fund(us(), xno(100)));
        rig
    }

    /// Another endpoint, which is asked before the sound one.
    pub async fn first_endpoint(&mut self) -> Front {
        let front = self.node.front().await.unwrap();
        self.endpoints.insert(0, front.url());
        front
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("money.db")
    }

    pub fn store(&self) -> Connection {
        Connection::open(self.path()).unwrap()
    }

    /// Ends the node's standing faults. It then notes any block that reaches it before the store has it.
    pub fn heal(&self) {
        let (path, unrecorded) = (self.path(), self.unrecorded.clone());
        let check = Reply::edited(move |reply| {
            let Some(hash) = reply["hash"].as_str() else { return };
            if Connection::open(&path)
                .unwrap()
                .query_row("SELECT 1 FROM blocks WHERE hash = ?", [hash], |_| Ok(()))
                .is_err()
            {
                unrecorded.lock().unwrap().push(hash.to_owned());
            }
        });
        self.node.always("*", Reply::normal());
        self.node.always("process", check);
    }

    pub async fn start(&self) -> Process {
        let (supervisor, network) = (Supervisor::start().await.unwrap(), Network::Dev);
        let chain =
            Chain::start(&supervisor, chain::Config { endpoints: self.endpoints.clone(), network }).await.unwrap();
        let ledger =
            Ledger::start(&supervisor, ledger::Config { path: self.path(), account: us(), network }).await.unwrap();
        let sources = work::Config { servers: vec![self.worker.url()], key: None, local: false };
        let pool = WorkPool::start(&supervisor, sources, None).await.unwrap();
        let config = wallet::Config { key: key(), warm: false, timing: self.timing };
        let wallet = Wallet::start(&supervisor, config, chain.clone(), ledger.clone(), pool).await.unwrap();
        Process { wallet, ledger, chain, supervisor }
    }

    /// A process that cannot sign until the lock is dropped.
    pub async fn start_locked_out(&self) -> (Process, SignerLock) {
        let config = ledger::Config { path: self.path(), account: us(), network: Network::Dev };
        let ledger = Ledger::start(&Supervisor::start().await.unwrap(), config).await.unwrap();
        let lock = soon(async {
            loop {
                match ledger.try_lock().unwrap() {
                    Some(lock) => return lock,
                    None => tokio::task::yield_now().await,
                }
            }
        });
        let lock = lock.await;
        (self.start().await, lock)
    }

    /// Keeps all work back until the token is cancelled.
    pub fn hold_work(&self) -> CancellationToken {
        let release = CancellationToken::new();
        self.worker.always("work_generate", Reply::normal().held(release.clone()));
        release
    }

    /// The different blocks that were ever offered to the network.
    pub fn blocks_published(&self) -> usize {
        self.node.published().iter().map(|signed| signed.hash()).collect::<HashSet<_>>().len()
    }

    /// Waits for all to settle. Then the shop has got exactly `expected` XNO, in any order; each send is the block of
    /// one payment; no block was published before it was stored; and nothing is left owing.
    pub async fn audit(&self, process: &Process, expected: &[u128]) {
        let agenda = process.until(|agenda| agenda.pending.is_empty() && agenda.queue.is_empty()).await;
        assert_eq!(agenda.owed, Raw::ZERO);
        assert_eq!(*self.unrecorded.lock().unwrap(), Vec::<String>::new());

        let sends = self.node.sends_to(SHOP);
        assert!(sends.iter().all(|send| send.confirmed));
        let mut on_chain: Vec<_> = sends.iter().map(|send| (send.amount, send.hash)).collect();
        let store = self.store();
        let mut payments =
            store.prepare("SELECT amount, block FROM payments WHERE block NOT NULL OR kind = 'debt'").unwrap();
        let rows = payments.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?))).unwrap();
        let parse = |(amount, hash): (String, String)| (amount.parse().unwrap(), hash.parse().unwrap());
        let mut recorded: Vec<(Raw, Hash)> = rows.map(|row| parse(row.unwrap())).collect();
        let mut expected: Vec<_> = expected.iter().map(|&whole| xno(whole)).collect();
        on_chain.sort();
        recorded.sort();
        expected.sort();
        assert_eq!(on_chain, recorded);
        assert_eq!(on_chain.iter().map(|&(amount, _)| amount).collect::<Vec<_>>(), expected);
    }
}

impl Process {
    pub async fn pay(&self, id: &str, whole: u128) -> Result<Hash, PayError> {
        soon(self.start_paying(invoice(id, whole), CancellationToken::new())).await.unwrap()
    }

    pub fn start_paying(&self, invoice: Invoice, cancel: CancellationToken) -> JoinHandle<Result<Hash, PayError>> {
        let wallet = self.wallet.clone();
        tokio::spawn(async move { wallet.pay_invoice(invoice, &cancel).await })
    }

    pub fn pay_later(&self, id: &str, whole: u128) -> JoinHandle<Result<Hash, PayError>> {
        self.start_paying(invoice(id, whole), CancellationToken::new())
    }

    pub async fn owe_shop(&self, id: &str, whole: u128) {
        self.owe(id, SHOP, xno(whole)).await.unwrap();
    }

    pub async fn owe(&self, id: &str, to: Address, amount: Raw) -> Result<(), ledger::LedgerError> {
        self.ledger.request(&ledger::Payment { kind: ledger::Kind::Debt, id: id.to_owned(), to, amount }, None).await
    }

    pub async fn agenda(&self) -> Agenda {
        self.ledger.agenda().await.unwrap()
    }

    pub async fn until(&self, condition: impl Fn(&Agenda) -> bool) -> Agenda {
        let mut changes = self.ledger.changes();
        soon(async {
            loop {
                match self.agenda().await {
                    agenda if condition(&agenda) => return agenda,
                    _ => changes.next(Duration::from_millis(20)).await,
                }
            }
        })
        .await
    }

    /// Ends it wherever it is: the signer does nothing on the way out.
    pub async fn die(self) {
        self.supervisor.stop().await;
    }
}
