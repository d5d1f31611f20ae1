//! The releases that clients run, and their rolling upgrade from each to the next.
//!
//! A release is a set of statements and an isolation level. No client moves on until all have come
//! as far as it has, and none of its own SQL can still run. So only neighbours ever overlap.

use std::cell::RefCell;

use seedfall_contract::client::{ClientError, Reply};
use seedfall_contract::{NodeId, SettingError, Settings, Value};
use seedfall_kernel::Random;
use seedfall_sql::{Client, Prepared, prepare_setting};

/// A client that may upgrade does so about once in this many requests.
const UPGRADE_ODDS: u64 = 16;

#[derive(Clone, Copy)]
enum Design {
    Old,
    New,
}

/// A release with no level runs at the server's.
type Release = (Design, Option<&'static str>);

const RELEASES: [(&str, Release); 8] = [
    ("new", (Design::New, None)),
    ("new-read-committed", (Design::New, Some("READ COMMITTED"))),
    (
        "new-repeatable-read",
        (Design::New, Some("REPEATABLE READ")),
    ),
    ("new-serializable", (Design::New, Some("SERIALIZABLE"))),
    ("old", (Design::Old, None)),
    ("old-read-committed", (Design::Old, Some("READ COMMITTED"))),
    (
        "old-repeatable-read",
        (Design::Old, Some("REPEATABLE READ")),
    ),
    ("old-serializable", (Design::Old, Some("SERIALIZABLE"))),
];

pub struct Statements {
    pub head: Prepared,
    pub scan: Prepared,
    pub compare_and_set: Prepared,
    pub first_write: Prepared,
    pub truncate: Prepared,
}

impl Statements {
    fn read(settings: &Settings, (design, level): Release) -> Result<Statements, SettingError> {
        let prepare = |key: &str| {
            let text = settings.text(key, "")?;
            if text.trim().is_empty() {
                return Err(settings.error(key, "needs SQL, as in the scenario `log-statements`"));
            }
            // Checked as it was written first, so that an error's position is the user's own.
            let written = prepare_setting(settings, key, &text)?;
            let at = |level| format!("SET TRANSACTION ISOLATION LEVEL {level}; {text}");
            level.map_or(Ok(written), |it| prepare_setting(settings, key, &at(it)))
        };
        let either = |key: &str| {
            let old = format!("old.{key}");
            settings.text(key, "")?;
            settings.text(&old, "")?;
            match design {
                Design::Old => prepare(&old),
                Design::New => prepare(key),
            }
        };
        Ok(Statements {
            head: prepare("head")?,
            scan: prepare("scan")?,
            compare_and_set: either("compare_and_set")?,
            first_write: either("first_write")?,
            truncate: either("truncate")?,
        })
    }
}

pub struct Rollout {
    releases: Vec<Statements>,
    /// The place of each client's release. A client keeps it through a crash.
    places: RefCell<Vec<usize>>,
}

impl Rollout {
    pub fn read(settings: &Settings, clients: u16) -> Result<Rollout, SettingError> {
        let mut releases = settings.choices("releases", &RELEASES)?;
        if releases.is_empty() {
            releases.push((Design::New, None));
        }
        let releases = releases
            .into_iter()
            .map(|it| Statements::read(settings, it));
        Ok(Rollout {
            releases: releases.collect::<Result<_, _>>()?,
            places: RefCell::new(vec![0; clients.into()]),
        })
    }

    fn place(&self, client: NodeId) -> usize {
        self.places.borrow()[usize::from(client.number())]
    }

    pub fn statements(&self, client: NodeId) -> &Statements {
        &self.releases[self.place(client)]
    }

    /// How many releases any client has run.
    pub fn reached(&self) -> i64 {
        1 + self.places.borrow().iter().copied().max().unwrap_or(0) as i64
    }

    fn may_upgrade(&self, client: NodeId) -> bool {
        let own = self.place(client);
        own + 1 < self.releases.len() && self.places.borrow().iter().all(|it| *it >= own)
    }

    pub fn draws_upgrade(&self, client: NodeId, random: &mut Random) -> bool {
        random.one_in(UPGRADE_ODDS) && self.may_upgrade(client)
    }

    /// Moves a client on by one release, and says which it now runs.
    pub async fn upgrade(&self, id: NodeId, client: &Client) -> Reply<Value> {
        if !self.may_upgrade(id) {
            return Err(ClientError::Failed("no release is due"));
        }
        if !client.drain().await {
            return Err(ClientError::Failed("its earlier SQL may still run"));
        }
        self.places.borrow_mut()[usize::from(id.number())] += 1;
        let (now, all) = (self.place(id) + 1, self.releases.len());
        Ok(format!("release {now} of {all}").into())
    }
}
