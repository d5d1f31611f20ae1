//! The settings and requests that the `set` and `counter` workloads share.

use seedfall_contract::{Request, SettingError, Settings, Value};
use seedfall_kernel::{Load, Random};

use crate::{MAX_CLIENTS, MAX_KEYS};

/// A weighted mix of `add INTEGER` and `read` requests.
#[derive(Clone, Copy, Debug)]
pub struct AddReadMix {
    pub load: Load,
    read_weight: u64,
    add_weight: u64,
}

impl AddReadMix {
    pub fn configure(settings: &Settings) -> Result<AddReadMix, SettingError> {
        Ok(AddReadMix {
            load: Load {
                clients: settings.integer("clients", 5, 1..=MAX_CLIENTS)?,
                keys: settings.integer("keys", 3, 1..=MAX_KEYS)?,
            },
            read_weight: settings.integer("reads", 1, 0..=1000)?,
            add_weight: settings.integer("adds", 2, 1..=1000)?,
        })
    }

    pub fn sample_is_read(&self, random: &mut Random) -> bool {
        random.below(self.read_weight + self.add_weight) < self.read_weight
    }

    /// Returns request number `index` of the final phase: an add of `argument`, then a read.
    pub fn create_final_request(index: u64, argument: i64) -> Option<Request> {
        match index {
            0 => Some(Request::new("add", argument)),
            1 => Some(Request::new("read", Value::Nil)),
            _ => None,
        }
    }

    pub fn is_valid_request(request: &Request) -> bool {
        matches!(
            (&*request.function, &request.input),
            ("add", Value::Int(_)) | ("read", Value::Nil)
        )
    }
}
