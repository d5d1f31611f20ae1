//! The temporary database in which a spec runs on a real server.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use super::{RemoteConnection, ServerUrl};
use crate::spec::error::{SpecError, SpecResult};

/// A new, empty database, which is dropped with this value.
pub struct ScratchDatabase {
    /// A connection to the URL's own database. It only creates, configures and drops this one.
    admin: RemoteConnection,
    admin_url: ServerUrl,
    url: ServerUrl,
    interrupt: Arc<AtomicBool>,
    is_dropped: bool,
}

impl ScratchDatabase {
    /// Creates a database on the server at `url`. Once `interrupt` is set, all work in it fails.
    pub fn create(url: &ServerUrl, interrupt: Arc<AtomicBool>) -> SpecResult<ScratchDatabase> {
        let mut admin =
            RemoteConnection::open(url, &[("application_name", "seedfall")]).map_err(|error| {
                SpecError::without_line(format!("cannot connect to {url}: {error}"))
            })?;
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let name = format!("seedfall_{}_{}", admin.process_id, time.as_micros());
        let created = admin.query(&format!("CREATE DATABASE {name} TEMPLATE template0"));
        created.map_err(|error| {
            SpecError::without_line(format!(
                "cannot create the database {name} at {url}: {error}"
            ))
        })?;
        Ok(ScratchDatabase {
            admin,
            admin_url: url.clone(),
            url: ServerUrl {
                database: name,
                ..url.clone()
            },
            interrupt,
            is_dropped: false,
        })
    }

    /// Drops the database. Unlike dropping the value, this reports a failure.
    pub fn remove(mut self) -> SpecResult<()> {
        self.drop_database().map_err(|error| {
            let name = &self.url.database;
            SpecError::without_line(format!("cannot drop the database {name}: {error}"))
        })
    }

    fn drop_database(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.is_dropped, true) {
            return Ok(());
        }
        let statement = format!("DROP DATABASE IF EXISTS {} WITH (FORCE)", self.url.database);
        if self.admin.query(&statement).is_ok() {
            return Ok(());
        }
        // A prepared transaction prevents the drop, and the spec may have ended `admin`'s backend.
        let mut connection = self.connect("cleanup")?;
        let rollbacks = connection.query(
            "SELECT format('ROLLBACK PREPARED %L', gid) FROM pg_prepared_xacts \
             WHERE database = current_database()",
        )?;
        for rollback in rollbacks.concat() {
            connection.query(&rollback.to_string())?;
        }
        RemoteConnection::open(&self.admin_url, &[])?
            .query(&statement)
            .map(drop)
    }

    pub(super) fn connect(&self, name: &str) -> io::Result<RemoteConnection> {
        RemoteConnection::open(
            &self.url,
            &[("application_name", &format!("seedfall/{name}"))],
        )
    }

    /// Lowers `deadlock_timeout` for later connections, if the user has the privilege.
    pub(in crate::spec) fn shorten_deadlock_timeout(&mut self) {
        let name = &self.url.database;
        _ = (self.admin).query(&format!(
            "ALTER DATABASE {name} SET deadlock_timeout = '50ms'"
        ));
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }
}

impl Drop for ScratchDatabase {
    fn drop(&mut self) {
        _ = self.drop_database();
    }
}
