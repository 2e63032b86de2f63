//! An account's file, and how values sit in its columns.

use std::{error::Error, path::PathBuf, sync::Arc};

use money::Address;
use rusqlite::{
    Connection, Row, ToSql,
    types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Config, Disk, LedgerError,
    file::{self, Format},
    locks::Locks,
};

const SCHEMA: &str = concat!(include_str!("schema.sql"), include_str!("books.sql"));
const FORMAT: Format = Format { application: *b"nOOd", version: 1, schema: SCHEMA };

pub(crate) struct Store {
    pub path: PathBuf,
    pub account: Address,
    pub locks: Locks,
    /// In place of the file.
    pub disk: Option<Arc<dyn Disk>>,
}

/// The store, inside a transaction.
pub(crate) struct Tx<'a> {
    pub db: &'a Connection,
    pub store: &'a Store,
}

impl Store {
    pub fn prepare(Config { path, account, network }: Config) -> Result<Self, LedgerError> {
        let fill = |db: &Connection| {
            db.execute("INSERT INTO account (address, network) VALUES (?, ?)", (Text(account), network.name()))
                .map(drop)
        };
        let check = |db: &Connection| -> Result<(), Box<dyn Error>> {
            let (address, name): (Address, String) =
                db.query_row("SELECT address, network FROM account", [], |row| Ok((text(row, 0)?, row.get(1)?)))?;
            if (address, name.as_str()) != (account, network.name()) {
                Err(format!("it belongs to {address} on the {name} network, not {account} on {network}"))?;
            }
            Ok(())
        };
        let (path, locks) = FORMAT.prepare(&path, fill, check)?;
        Ok(Self { path, account, locks, disk: None })
    }

    pub fn connect(&self) -> rusqlite::Result<Connection> {
        file::connect(&self.path)
    }
}

impl Tx<'_> {
    pub fn execute(&self, sql: &str, params: impl rusqlite::Params) -> rusqlite::Result<()> {
        self.db.prepare_cached(sql)?.execute(params).map(drop)
    }

    pub fn rows<T>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>> {
        self.db.prepare_cached(sql)?.query_map(params, read)?.collect()
    }

    pub fn exists(&self, sql: &str, params: impl rusqlite::Params) -> rusqlite::Result<bool> {
        self.db.prepare_cached(sql)?.exists(params)
    }

    /// One column of the account's row.
    pub fn account<T: DeserializeOwned>(&self, column: &str) -> rusqlite::Result<T> {
        self.db.prepare_cached(&format!("SELECT {column} FROM account"))?.query_row([], |row| text(row, 0))
    }

    pub fn set_account(&self, column: &str, value: impl Serialize) -> rusqlite::Result<()> {
        self.execute(&format!("UPDATE account SET {column} = ?"), [Text(value)])
    }
}

/// A value in a text column: a scalar as it prints, a record as JSON, `None` as NULL.
pub(crate) struct Text<T>(pub T);

pub(crate) fn text<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    row.get(column).map(|Text(value)| value)
}

impl<T: Serialize> ToSql for Text<T> {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        match serde_json::to_value(&self.0).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))? {
            Value::Null => column.assign_null(),
            Value::String(scalar) => scalar.to_sql(column),
            record => record.to_string().to_sql(column),
        }
    }
}

impl<T: DeserializeOwned> FromSql for Text<T> {
    fn column_result(column: ValueRef<'_>) -> FromSqlResult<Self> {
        let value = match column.as_str_or_null()? {
            Some(record) if record.starts_with('{') => serde_json::from_str(record),
            scalar => serde_json::from_value(scalar.into()),
        };
        value.map(Self).map_err(FromSqlError::other)
    }
}
