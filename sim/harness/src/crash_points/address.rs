//! The name of one case of a crash-point sweep.

use std::fmt;
use std::str::FromStr;

use seedfall_contract::NodeId;
use seedfall_kernel::fs::DiskState;

/// One power loss of a [`CrashPoint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Crash {
    /// Which point of the run or of the recovery it follows, counted from 1.
    pub number: u32,
    pub state: DiskState,
}

/// Selects the power losses of a seed's run, in place of its generated faults.
///
/// `server-0:12:lost` is a power loss at the twelfth point that keeps no unsynced change.
/// `server-0:12:lost:3:kept` adds one at the third point of the recovery. `server-0` has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CrashPoint {
    pub(crate) server: NodeId,
    crashes: [Option<Crash>; 2],
}

impl CrashPoint {
    /// Returns the name of the run in which `server` never loses power.
    pub(crate) fn new(server: NodeId) -> CrashPoint {
        CrashPoint {
            server,
            crashes: [None; 2],
        }
    }

    /// Adds a power loss after the existing ones. Returns `None` if there are two already.
    pub(crate) fn add_crash(mut self, crash: Crash) -> Option<CrashPoint> {
        *self.crashes.iter_mut().find(|slot| slot.is_none())? = Some(crash);
        Some(self)
    }

    pub(super) fn iter_crashes(self) -> impl Iterator<Item = Crash> {
        self.crashes.into_iter().flatten()
    }
}

impl fmt::Display for CrashPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.server)?;
        (self.iter_crashes()).try_for_each(|Crash { number, state }| write!(f, ":{number}:{state}"))
    }
}

impl FromStr for CrashPoint {
    type Err = String;

    fn from_str(text: &str) -> Result<CrashPoint, String> {
        let parse_fields = || {
            let mut fields = text.split(':').map(str::trim);
            let mut point = CrashPoint::new(fields.next()?.parse().ok()?);
            while let Some(number) = fields.next() {
                point = point.add_crash(Crash {
                    number: number.parse().ok().filter(|number| *number > 0)?,
                    state: fields.next()?.parse().ok()?,
                })?;
            }
            Some(point)
        };
        parse_fields().ok_or_else(|| format!("`{text}` is not a crash point like server-0:12:lost"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_round_trips() {
        for text in [
            "server-1",
            "server-0:12:lost",
            "server-0:1:partial-2:3:kept",
        ] {
            assert_eq!(text.parse::<CrashPoint>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn malformed_text_is_rejected() {
        for text in [
            "",
            "12:lost",
            "server-0:12",
            "server-0:0:lost",
            "server-0:1:torn",
            "server-0:1:lost:1:lost:1:lost",
        ] {
            assert!(text.parse::<CrashPoint>().is_err(), "{text}");
        }
    }
}
