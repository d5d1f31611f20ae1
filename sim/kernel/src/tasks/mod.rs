//! `async` code on a node. To the event loop, the executor is an ordinary [`Node`](crate::Node).

mod executor;
mod handle;
mod io;
mod join_handle;
mod oneshot_table;
mod run_queue;
mod small_map;

pub use futures_util::future::{Aborted, join, join_all};
pub use handle::Tasks;
pub use io::{AsyncNode, Io};
pub use join_handle::JoinHandle;
