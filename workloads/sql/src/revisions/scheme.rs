//! The statements that make up a scheme. Each is one round trip.

use seedfall_contract::{SettingError, Settings};
use seedfall_sql::{Prepared, prepare_setting, sql_setting};

/// The statements of a write take its id as `$1` and its key as `$2`.
pub struct Scheme {
    /// Begins a transaction, and adds the application's row.
    pub begin: Prepared,
    /// What some transactions read before they write.
    pub precondition: Option<Prepared>,
    /// Adds the store's rows.
    pub write: Prepared,
    /// What a slow transaction runs between its write and its hold.
    pub slow: Option<Prepared>,
    pub commit: Prepared,
    /// Gives the revision of the write `$1`, or no row if it has not committed.
    pub resolve: Prepared,
    /// Gives the newest revision that may be read, of `$1` keys. It may begin a transaction for `read`.
    pub head: Prepared,
    /// Says whether the head `$1` is at or past the revision `$2`.
    pub reached: Prepared,
    /// Gives, for each of the `$2` keys in order, the id of its newest write at the revision `$1`.
    pub read: Prepared,
    /// Gives the id of each of the application's rows.
    pub application_rows: Prepared,
    /// Gives the id, the key and the stamp of each of the store's writes.
    pub store_rows: Prepared,
    /// Begins the transaction in which both kinds of row are listed.
    pub begin_audit: Prepared,
    /// Ends a transaction that has read.
    pub end_read: Prepared,
}

impl Scheme {
    pub fn read(settings: &Settings) -> Result<Scheme, SettingError> {
        let optional = |key| {
            let text = settings.text(key, "")?;
            let given = !text.trim().is_empty();
            (given.then(|| prepare_setting(settings, key, &text))).transpose()
        };
        let required =
            |key| optional(key)?.ok_or_else(|| settings.error(key, "must hold a statement"));
        let one_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ";
        Ok(Scheme {
            begin: required("begin")?,
            precondition: optional("precondition")?,
            write: required("write")?,
            slow: optional("slow")?,
            commit: sql_setting(settings, "commit", "COMMIT")?,
            resolve: required("resolve")?,
            head: required("head")?,
            reached: required("reached")?,
            read: required("read")?,
            application_rows: required("application_rows")?,
            store_rows: required("store_rows")?,
            begin_audit: prepare_setting(settings, "store_rows", one_snapshot)?,
            end_read: prepare_setting(settings, "read", "COMMIT")?,
        })
    }
}
