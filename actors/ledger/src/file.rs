//! The rules for making, checking and opening any of this crate's SQLite files.

use std::{
    error::Error,
    fs::{self, DirBuilder, File},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, OpenFlags, config::DbConfig};

use crate::{LedgerError, locks::Locks};

/// How long a transaction waits for another process's.
const BUSY_DEADLINE: Duration = Duration::from_secs(10);
/// The indexes are by hash, so their pages are read at random. A small store fills little of this.
const CACHE_KIB: i32 = 32 << 10;

pub(crate) struct Format {
    /// Stored as `application_id`, so that another program's database is not taken for ours.
    pub application: [u8; 4],
    /// Stored as `user_version`. A change to the schema raises it and migrates older files.
    pub version: i32,
    pub schema: &'static str,
}

impl Format {
    /// Makes the file and `fill`s it, or refuses one that is damaged, of another format, or fails `check`.
    /// Returns its one true path, and its locks.
    pub fn prepare(
        &self,
        path: &Path,
        fill: impl FnOnce(&Connection) -> rusqlite::Result<()>,
        check: impl FnOnce(&Connection) -> Result<(), Box<dyn Error>>,
    ) -> Result<(PathBuf, Locks), LedgerError> {
        let attempt = || -> Result<_, Box<dyn Error>> {
            create_private(path)?;
            // Two names for one file must lead to the same locks.
            let path = fs::canonicalize(path)?;
            let locks = Locks { folder: path.with_added_extension("locks") };
            private_folder(&locks.folder)?;
            let _opening = locks.opening()?;
            let mut db = connect(&path)?;
            // A checkpoint would write to a file that may be about to be refused.
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            if self.is_blank(&db)? {
                self.initialize(&mut db, fill)?;
            } else {
                check(&db)?;
            }
            Ok((path, locks))
        };
        attempt().map_err(|error| LedgerError::Unusable { path: path.to_owned(), reason: error.to_string() })
    }

    /// An error unless it is blank, or sound and of this format.
    fn is_blank(&self, db: &Connection) -> Result<bool, Box<dyn Error>> {
        let header = |name| db.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        match (header("application_id")?, header("user_version")?, header("schema_version")?) {
            (0, 0, 0) => Ok(true),
            (application, ..) if application.to_be_bytes() != self.application => {
                Err("it is another program's database")?
            }
            (_, version, _) if version != self.version => Err(format!(
                "it has format {version} and this program knows {}; use a newer nanoodle-mcp",
                self.version
            ))?,
            _ => match db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))?.as_str() {
                "ok" => Ok(false),
                finding => Err(format!("it is damaged ({finding})"))?,
            },
        }
    }

    fn initialize(
        &self,
        db: &mut Connection,
        fill: impl FnOnce(&Connection) -> rusqlite::Result<()>,
    ) -> rusqlite::Result<()> {
        db.pragma_update(None, "journal_mode", "WAL")?;
        let tx = db.transaction()?;
        tx.execute_batch(self.schema)?;
        fill(&tx)?;
        tx.pragma_update(None, "application_id", i32::from_be_bytes(self.application))?;
        tx.pragma_update(None, "user_version", self.version)?;
        tx.commit()
    }
}

pub(crate) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    db.busy_timeout(BUSY_DEADLINE)?;
    db.set_prepared_statement_cache_capacity(64);
    // Otherwise a statement with a bound LIMIT is compiled again each time that it runs.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON")?;
    db.pragma_update(None, "cache_size", -CACHE_KIB)?;
    Ok(db)
}

fn private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// An existing file is not opened here: closing any descriptor of it would drop SQLite's locks in this process.
pub(crate) fn create_private(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), private_folder)?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}
