//! One account has one store. When a charging server keeps it elsewhere, the store in the usual place says where.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use money::{Address, Network};
use rusqlite::Connection;

use crate::{
    Config, LedgerError, Result,
    actor::blocking,
    file,
    store::{Store, Tx, text},
};

/// How long another process may take to finish its payments.
const LOCK_TRIES: u32 = 600;
const LOCK_PAUSE: Duration = Duration::from_millis(50);

fn unusable(path: &Path, reason: impl ToString) -> LedgerError {
    LedgerError::Unusable { path: path.to_owned(), reason: reason.to_string() }
}

fn moved_to(db: &Connection) -> Result<Option<PathBuf>> {
    let path =
        db.prepare_cached("SELECT moved_to FROM account")?.query_row([], |row| row.get::<_, Option<String>>(0))?;
    Ok(path.map(PathBuf::from))
}

impl Tx<'_> {
    /// Stops a process that opened the store before it was moved.
    pub fn ensure_not_moved(&self) -> Result<()> {
        let moved = |to: PathBuf| format!("a charging server has moved it to {}; restart this program", to.display());
        moved_to(self.db)?.map_or(Ok(()), |to| Err(unusable(&self.store.path, moved(to))))
    }
}

/// The store at `config.path`, or the one that it has moved to.
pub(crate) fn follow(config: Config) -> Result<Store> {
    let store = Store::prepare(config.clone())?;
    match moved_to(&store.connect()?)? {
        None => Ok(store),
        Some(path) if path.exists() => Store::prepare(Config { path, ..config }),
        Some(path) => Err(unusable(
            &config.path,
            format!(
                "it says that the account's books are in {}, which is missing; put that back, or start the charging \
                 server where it is now. If it is gone for good, delete this file",
                path.display()
            ),
        )),
    }
}

/// Whose store the file at `path` is.
pub fn identify(path: &Path) -> Result<Config> {
    let read = |row: &rusqlite::Row| Ok((text::<Address>(row, 0)?, row.get::<_, String>(1)?));
    let found = file::connect(path).and_then(|db| db.query_row("SELECT address, network FROM account", [], read));
    let (account, network) = found.map_err(|error| unusable(path, error))?;
    let network: Network = network.parse().map_err(|error| unusable(path, error))?;
    Ok(Config { path: path.to_owned(), account, network })
}

/// Makes `to` the account's store, with all that the one at `usual.path` holds. It can be killed and repeated.
pub async fn relocate(usual: Config, to: PathBuf) -> Result<()> {
    blocking(move || {
        let old = Store::prepare(usual.clone())?;
        let db = old.connect()?;
        let real = |path: &Path| fs::canonicalize(path).ok();
        match moved_to(&db)? {
            // Checking a store reads all of it, and that is done when it is opened.
            Some(noted) if noted.exists() && real(&noted) == real(&to) => return Ok(()),
            Some(noted) if noted.exists() => {
                let advice = "one account has one store, so use that folder as --out, or move the file here";
                return Err(unusable(&to, format!("{}'s books are in {}; {advice}", usual.account, noted.display())));
            }
            _ => {}
        }
        let new = || Store::prepare(Config { path: to.clone(), ..usual.clone() });
        let existing = to.exists().then(new).transpose()?;
        let mut tries = (0..LOCK_TRIES).map(|_| old.locks.try_sign());
        let waited = |lock: std::io::Result<Option<_>>| {
            lock.transpose().or_else(|| {
                std::thread::sleep(LOCK_PAUSE);
                None
            })
        };
        let _lock =
            tries.find_map(waited).ok_or_else(|| unusable(&usual.path, "another process keeps paying from it"))??;
        if existing.is_some() && moved_to(&db)?.is_none() && has_unfinished_payments(&db)? {
            let advice = "let a wallet command or a stdio server finish them first";
            return Err(unusable(
                &usual.path,
                format!("it has unfinished payments that {} lacks; {advice}", to.display()),
            ));
        }
        // The note comes first, so that nothing is added to the old store once it has been copied.
        let name = to.to_str().ok_or_else(|| unusable(&to, "its path is not Unicode"))?;
        db.execute("UPDATE account SET moved_to = ?", [name])?;
        if existing.is_none() {
            copy(&db, &to).map_err(|error| unusable(&to, error))?;
        }
        // What was copied must not be copied again if the new store is lost.
        let clear = "DELETE FROM payments; DELETE FROM blocks; UPDATE account SET owed = '0', head = NULL";
        Ok(db.execute_batch(&format!("BEGIN; {clear}; COMMIT"))?)
    })
    .await
}

fn has_unfinished_payments(db: &Connection) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM blocks WHERE NOT confirmed)
               OR EXISTS (SELECT 1 FROM payments WHERE block IS NULL AND kind = 'debt')";
    Ok(db.query_row(sql, [], |row| row.get(0))?)
}

fn copy(db: &Connection, to: &Path) -> Result<()> {
    let draft = to.with_added_extension("new");
    // A log that has outlived its database would be played into the copy.
    let leftovers = [to, &draft].into_iter().flat_map(|path| {
        ["-wal", "-shm", "-journal"].map(|suffix| PathBuf::from(format!("{}{suffix}", path.display())))
    });
    leftovers.chain([draft.clone()]).for_each(|path| drop(fs::remove_file(path)));
    file::create_private(&draft)?;
    db.execute("VACUUM INTO ?", [draft.to_string_lossy()])?;
    let copy = file::connect(&draft)?;
    copy.execute("UPDATE account SET moved_to = NULL", [])?;
    copy.pragma_update(None, "journal_mode", "WAL")?;
    copy.close().map_err(|(_, error)| error)?;
    File::options().write(true).open(&draft)?.sync_all()?;
    fs::rename(&draft, to)?;
    #[cfg(unix)]
    to.parent().map(|folder| File::open(folder)?.sync_all()).transpose()?;
    Ok(())
}
