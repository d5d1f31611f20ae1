//! The log's operations as requests.
//!
//! An input is a call's arguments, such as `[0, 5, 17]`, which are also the parameters of its SQL.
//! With a stall it is `[[0, 5, 17], ["stall", 2, "8ms"]]`: two parts, so the shrinker can drop one.

use seedfall_contract::text::duration;
use seedfall_contract::{Request, Value};
use seedfall_sql::Stall;

/// The largest shard, entry or limit that a request may name. It fits an `int`.
pub const LARGEST: i64 = i32::MAX as i64;

#[derive(Clone, Copy)]
pub enum Call {
    Head { shard: i64 },
    Scan { shard: i64, from: i64, limit: i64 },
    CompareAndSet { shard: i64, number: i64, value: i64 },
    Truncate { shard: i64, cut: i64 },
}

fn stall_of(part: &Value) -> Option<Stall> {
    match part.as_list()? {
        [word, steps, lasts] if word.as_text() == Some("stall") => Some(Stall {
            after_steps: steps.as_int()?.try_into().ok()?,
            lasts: duration::parse(lasts.as_text()?).ok()?,
        }),
        _ => None,
    }
}

impl Call {
    pub fn of(request: &Request) -> Option<(Call, Option<Stall>)> {
        let (arguments, stall) = match request.input.as_list()? {
            [arguments @ Value::List(_)] => (arguments, None),
            [arguments @ Value::List(_), stall] => (arguments, Some(stall_of(stall)?)),
            _ => (&request.input, None),
        };
        let call = match &*request.function {
            "head" => arguments.as_ints().map(|[shard]| Call::Head { shard }),
            "scan" => {
                (arguments.as_ints()).map(|[shard, from, limit]| Call::Scan { shard, from, limit })
            }
            "compare_and_set" => {
                (arguments.as_ints()).map(|[shard, number, value]| Call::CompareAndSet {
                    shard,
                    number,
                    value,
                })
            }
            "truncate" => (arguments.as_ints()).map(|[shard, cut]| Call::Truncate { shard, cut }),
            _ => None,
        }?;
        // Only a value may be anything.
        let bounded = 3 - usize::from(matches!(call, Call::CompareAndSet { .. }));
        let fits = (call.arguments().take(bounded)).all(|it| (0..=LARGEST).contains(&it));
        fits.then_some((call, stall))
    }

    pub fn request(self, stall: Option<Stall>) -> Request {
        let function = match self {
            Call::Head { .. } => "head",
            Call::Scan { .. } => "scan",
            Call::CompareAndSet { .. } => "compare_and_set",
            Call::Truncate { .. } => "truncate",
        };
        let arguments = Value::list(self.arguments());
        let Some(Stall { after_steps, lasts }) = stall else {
            return Request::new(function, arguments);
        };
        let steps = Value::Int(after_steps.into());
        let stall = Value::list(["stall".into(), steps, duration::format(lasts).into()]);
        Request::new(function, Value::list([arguments, stall]))
    }

    pub fn arguments(self) -> impl Iterator<Item = i64> {
        let (all, count) = match self {
            Call::Head { shard } => ([shard, 0, 0], 1),
            Call::Scan { shard, from, limit } => ([shard, from, limit], 3),
            Call::CompareAndSet {
                shard,
                number,
                value,
            } => ([shard, number, value], 3),
            Call::Truncate { shard, cut } => ([shard, cut, 0], 2),
        };
        all.into_iter().take(count)
    }

    pub fn shard(self) -> i64 {
        self.arguments().next().expect("every call has a shard")
    }
}
