//! The block lattice and its rules. Every account is at version 2, so the two-level work thresholds apply.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use money::{Address, Block, Hash, Network, PrivateKey, Raw, SignedBlock, Work};

/// The dev network's published genesis key. It holds the supply and signs epoch blocks, whatever the network.
const GENESIS_KEY: &str = "34F0A37AAD20F4A260F0A5B3CB3D7FB50673212263E58A380BC10474BB039CE4";
const GENESIS_SIGNATURE: &str = "ECDA914373A2F0CA1296475BAEE40500A7F0A7AD72A5A80C81D7FAB7F6C802B2\
                                 CC7DB50F5DD0FB25B2EF11761FA7344A158DD5A700B21BD47DE5BD0F63153A02";
const GENESIS_WORK: Work = Work(0x7b42a00ee91d5810);

pub(super) fn genesis_key() -> PrivateKey {
    PrivateKey::from_hex(GENESIS_KEY).expect("64 hex digits")
}

pub(super) fn genesis_hash(network: Network) -> Hash {
    network.genesis().unwrap_or(Hash::from_bytes([0xBE; 32]))
}

pub(super) fn epoch_link(version: u8) -> Hash {
    let mut link = [0; 32];
    link[..14].copy_from_slice(format!("epoch v{version} block").as_bytes());
    Hash::from_bytes(link)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The one block in the legacy format.
    Genesis,
    Send,
    /// An account's first block is one too.
    Receive,
    Change,
    Epoch,
}

/// A block that is in the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub hash: Hash,
    pub signed: SignedBlock,
    pub kind: Kind,
    pub amount: Raw,
    pub height: usize,
    pub confirmed: bool,
    /// For a send, the block that took it in.
    pub received_by: Option<Hash>,
    pub(super) seen_at_s: i64,
}

impl Entry {
    pub fn payee(&self) -> Option<Address> {
        (self.kind == Kind::Send).then(|| self.signed.block.link.into())
    }
}

/// Why a block was not taken, in the reference node's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("Old block")]
    Old,
    #[error("Bad signature")]
    BadSignature,
    #[error("Fork")]
    Fork,
    #[error("Gap previous block")]
    GapPrevious,
    #[error("Gap source block")]
    GapSource,
    #[error("Unreceivable")]
    Unreceivable,
    #[error("Balance and amount delta do not match")]
    BalanceMismatch,
    #[error("Block work is less than threshold")]
    WorkBelowEveryThreshold,
    #[error("Block work is insufficient")]
    WorkInsufficient,
}

/// The blocks that a test makes are excused from work, which would take minutes on the live thresholds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WorkRule {
    Checked,
    Excused,
}

#[derive(Clone)]
pub(crate) struct Ledger {
    pub(super) network: Network,
    /// While set, new blocks stay unconfirmed.
    pub(super) holding: bool,
    /// Every block given to `process`, taken or not.
    pub(super) published: Vec<SignedBlock>,
    /// In the order in which they were confirmed.
    pub(super) confirmations: Vec<Hash>,
    /// Blocks that wait for their parent or source.
    pub(super) unchecked: Vec<(SignedBlock, WorkRule)>,
    entries: HashMap<Hash, Entry>,
    chains: HashMap<Address, Vec<Hash>>,
    sends_by_payee: HashMap<Address, BTreeSet<Hash>>,
    unreceived_by_payee: HashMap<Address, BTreeSet<Hash>>,
    /// Blocks that were refused as forks, and can still win.
    rivals: HashMap<Hash, (SignedBlock, WorkRule)>,
    genesis_account: Address,
}

impl Ledger {
    pub(super) fn new(network: Network) -> Self {
        let (account, hash, supply) = (genesis_key().address(), genesis_hash(network), Raw::new(u128::MAX));
        let block =
            Block { account, previous: Hash::ZERO, representative: account, balance: supply, link: account.into() };
        let signature = GENESIS_SIGNATURE.parse().expect("128 hex digits");
        let mut ledger = Self {
            network,
            holding: false,
            published: Vec::new(),
            confirmations: Vec::new(),
            unchecked: Vec::new(),
            entries: HashMap::new(),
            chains: HashMap::new(),
            sends_by_payee: HashMap::new(),
            unreceived_by_payee: HashMap::new(),
            rivals: HashMap::new(),
            genesis_account: account,
        };
        ledger.append(hash, SignedBlock { block, signature, work: GENESIS_WORK }, Kind::Genesis, supply);
        ledger
    }

    pub(super) fn get(&self, hash: &Hash) -> Option<&Entry> {
        self.entries.get(hash)
    }

    pub(super) fn block_count(&self) -> usize {
        self.entries.len()
    }

    /// Oldest first.
    pub(super) fn chain(&self, account: &Address) -> impl DoubleEndedIterator<Item = &Entry> {
        self.chains.get(account).into_iter().flatten().map(|hash| &self.entries[hash])
    }

    pub(super) fn frontier(&self, account: &Address) -> Option<&Entry> {
        self.chain(account).next_back()
    }

    pub(super) fn confirmed_frontier(&self, account: &Address) -> Option<&Entry> {
        self.chain(account).rfind(|entry| entry.confirmed)
    }

    pub(super) fn successor(&self, entry: &Entry) -> Option<&Entry> {
        self.get(self.chains[&entry.signed.block.account].get(entry.height)?)
    }

    /// The account that sent what `entry` receives.
    pub(super) fn payer(&self, entry: &Entry) -> Option<Address> {
        (entry.kind == Kind::Receive).then(|| self.entries[&entry.signed.block.link].signed.block.account)
    }

    /// In order of hash.
    pub(crate) fn sends_to(&self, payee: &Address) -> impl Iterator<Item = &Entry> + use<'_> {
        self.sends_by_payee.get(payee).into_iter().flatten().map(|hash| &self.entries[hash])
    }

    pub(super) fn receivable(&self, payee: &Address, only_confirmed: bool) -> impl Iterator<Item = &Entry> + use<'_> {
        let sends = self.unreceived_by_payee.get(payee).into_iter().flatten().map(|hash| &self.entries[hash]);
        sends.filter(move |send| send.confirmed || !only_confirmed)
    }

    /// Takes a block, and then those that waited for it.
    pub(super) fn process(&mut self, signed: SignedBlock, rule: WorkRule) -> Result<Hash, Refusal> {
        let hash = self.admit(signed, rule)?;
        let mut arrived = vec![hash];
        while let Some(hash) = arrived.pop() {
            let awaits = |(child, _): &mut (SignedBlock, _)| child.block.previous == hash || child.block.link == hash;
            let ready: Vec<_> = self.unchecked.extract_if(.., awaits).collect();
            arrived.extend(ready.into_iter().filter_map(|(child, rule)| self.admit(child, rule).ok()));
        }
        Ok(hash)
    }

    fn admit(&mut self, signed: SignedBlock, rule: WorkRule) -> Result<Hash, Refusal> {
        let hash = signed.hash();
        let verdict = self.judge(&hash, &signed, rule);
        match verdict {
            Ok((kind, amount)) => self.append(hash, signed, kind, amount),
            Err(Refusal::Fork) => _ = self.rivals.insert(hash, (signed, rule)),
            Err(Refusal::GapPrevious | Refusal::GapSource) if !self.unchecked.contains(&(signed, rule)) => {
                self.unchecked.push((signed, rule));
            }
            Err(_) => {}
        }
        verdict.map(|_| hash)
    }

    /// The checks come in the reference node's order, since that decides which refusal a client sees.
    fn judge(&self, hash: &Hash, signed: &SignedBlock, rule: WorkRule) -> Result<(Kind, Raw), Refusal> {
        let block = &signed.block;
        let work = if rule == WorkRule::Checked { signed.work.value(&block.root()) } else { u64::MAX };
        if work < self.network.receive_threshold() {
            return Err(Refusal::WorkBelowEveryThreshold);
        }
        if self.entries.contains_key(hash) {
            return Err(Refusal::Old);
        }
        let balance = balance_at(self.get(&block.previous));
        let is_epoch = [epoch_link(1), epoch_link(2)].contains(&block.link) && block.balance == balance;
        if !signed.signature.is_by(if is_epoch { &self.genesis_account } else { &block.account }, hash) {
            return Err(Refusal::BadSignature);
        }
        let frontier = self.frontier(&block.account);
        if block.previous != Hash::ZERO && (frontier.is_none() || self.get(&block.previous).is_none()) {
            return Err(Refusal::GapPrevious);
        }
        if frontier.is_some_and(|frontier| frontier.hash != block.previous) {
            return Err(Refusal::Fork);
        }
        let amount = Raw::new(block.balance.get().abs_diff(balance.get()));
        let kind = if is_epoch {
            Kind::Epoch
        } else if block.balance < balance {
            Kind::Send
        } else if block.link == Hash::ZERO && frontier.is_some() {
            (amount == Raw::ZERO).then_some(Kind::Change).ok_or(Refusal::BalanceMismatch)?
        } else {
            let send = self.get(&block.link).ok_or(Refusal::GapSource)?;
            if send.payee() != Some(block.account) || send.received_by.is_some() {
                return Err(Refusal::Unreceivable);
            }
            (amount == send.amount).then_some(Kind::Receive).ok_or(Refusal::BalanceMismatch)?
        };
        if matches!(kind, Kind::Send | Kind::Change) && work < self.network.send_threshold() {
            return Err(Refusal::WorkInsufficient);
        }
        Ok((kind, amount))
    }

    fn append(&mut self, hash: Hash, signed: SignedBlock, kind: Kind, amount: Raw) {
        let chain = self.chains.entry(signed.block.account).or_default();
        chain.push(hash);
        let (height, seen_at_s) = (chain.len(), Timestamp::now().as_second());
        let entry = Entry { hash, signed, kind, amount, height, confirmed: false, received_by: None, seen_at_s };
        if let Some(payee) = entry.payee() {
            self.sends_by_payee.entry(payee).or_default().insert(hash);
            self.unreceived_by_payee.entry(payee).or_default().insert(hash);
        }
        if kind == Kind::Receive {
            self.entries.entry(signed.block.link).and_modify(|send| send.received_by = Some(hash));
            self.unreceived_by_payee.entry(signed.block.account).or_default().remove(&signed.block.link);
        }
        self.entries.insert(hash, entry);
        if !self.holding {
            self.cement(hash);
        }
    }

    /// Confirms a block. A rival first takes the place of the block that it forked with.
    pub(super) fn elect(&mut self, hash: Hash) {
        if self.get(&hash).is_none() {
            let (rival, rule) = self.rivals.remove(&hash).expect("the block to confirm was never published");
            let on_same_root = |entry: &&Entry| entry.signed.block.previous == rival.block.previous;
            let loser = self.chain(&rival.block.account).find(on_same_root).map(|entry| entry.hash);
            loser.into_iter().for_each(|loser| self.roll_back(loser));
            self.process(rival, rule).expect("the block to confirm is not valid");
        }
        self.cement(hash);
    }

    pub(super) fn confirm_all(&mut self) {
        let frontiers: BTreeSet<Hash> = self.chains.values().filter_map(|chain| chain.last().copied()).collect();
        frontiers.into_iter().for_each(|frontier| self.cement(frontier));
    }

    /// Confirms a block after all that it rests on.
    fn cement(&mut self, hash: Hash) {
        let Entry { signed: SignedBlock { block, .. }, height, .. } = self.entries[&hash];
        let confirmed_height = self.confirmed_frontier(&block.account).map_or(0, |entry| entry.height);
        for index in confirmed_height..height {
            let entry = self.entries[&self.chains[&block.account][index]];
            if entry.kind == Kind::Receive {
                self.cement(entry.signed.block.link);
            }
            self.entries.insert(entry.hash, Entry { confirmed: true, ..entry });
            self.confirmations.push(entry.hash);
        }
    }

    /// Removes a block after all that rests on it.
    fn roll_back(&mut self, hash: Hash) {
        let Entry { signed: SignedBlock { block: Block { account, .. }, .. }, confirmed, .. } = self.entries[&hash];
        assert!(!confirmed, "a confirmed block cannot lose a fork; hold confirmations first");
        while self.entries.contains_key(&hash) {
            let last = *self.frontier(&account).expect("the block is in its chain");
            if let Some(receive) = last.received_by {
                self.roll_back(receive);
                continue;
            }
            if last.kind == Kind::Receive {
                self.entries.entry(last.signed.block.link).and_modify(|send| send.received_by = None);
                self.unreceived_by_payee.entry(account).or_default().insert(last.signed.block.link);
            }
            for index in [&mut self.sends_by_payee, &mut self.unreceived_by_payee] {
                index.entry(last.signed.block.link.into()).and_modify(|sends| _ = sends.remove(&last.hash));
            }
            self.chains.entry(account).and_modify(|chain| _ = chain.pop());
            self.entries.remove(&last.hash);
        }
    }
}

pub(super) fn balance_at(entry: Option<&Entry>) -> Raw {
    entry.map_or(Raw::ZERO, |entry| entry.signed.block.balance)
}
