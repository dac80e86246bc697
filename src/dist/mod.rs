//! Async/finish across processes: active messages in epochs, and a global address space on top of them.
//!
//! Every *rank* runs the same program. It registers typed *handlers*, and then opens *epochs*, in which tasks send
//! many tiny one-way messages. The runtime batches, reduces and routes them. An epoch is a distributed
//! [`finish`](crate::finish): it ends on all ranks once every message, and all that it led to, is done.
//!
//! With feature `dist` the ranks are threads of one process. With feature `mpi` the same program also runs under
//! `mpirun`. The [manual](crate::manual::distributed) has the rest.
//!
//! ```
//! use std::sync::Arc;
//! use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
//! use serrano::dist::{Cluster, Distribution};
//!
//! let steps = Cluster::new().ranks(4).run(async |rank| {
//!     let owners = Distribution::hashed();
//!     let seen = Arc::new(AtomicU64::new(0));
//!     let collatz = rank.plain_handler::<u64>("collatz");
//!     let count = seen.clone();
//!     rank.on(collatz, move |epoch, n| {
//!         count.fetch_add(1, Relaxed);
//!         let next = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
//!         if next > 1 {
//!             epoch.post(collatz, owners.at(next), next);
//!         }
//!     });
//!     rank.lead(async |epoch| Ok(epoch.send(collatz, owners.at(27), 27).await)).await?;
//!     Ok(rank.all_reduce(seen.load(Relaxed), |a, b| a + b).await)
//! })?;
//! assert_eq!(steps, [111; 4]);
//! # Ok::<(), serrano::dist::Error>(())
//! ```

mod cluster;
mod collectives;
mod containers;
mod distribution;
mod engine;
mod epoch;
mod error;
mod global;
mod handler;
mod launch;
mod launcher;
mod lines;
mod procedure;
mod rank;
mod routing;
mod send_all;
mod settings;
mod stats;
pub mod transport;

pub use cluster::Cluster;
pub use containers::{Bag, CountingSet, DisjointSet, Map, Visitor};
pub use distribution::{Distribution, To};
pub use epoch::Epoch;
pub use error::{Error, ErrorKind};
pub use global::{Array, Counter, Loop, Number, Op, OpFuture, Placement, Update};
pub use handler::Handler;
pub use lines::Lines;
pub use procedure::Procedure;
pub use rank::Rank;
pub use routing::Routing;
pub use settings::Mode;
pub use stats::Stats;

/// Implements `Clone`, `Copy` and `Debug` for a handle, without the bounds that a derive would put on its types.
macro_rules! handle_traits {
    ($name:ident<$($param:ident),*>, $($field:tt).+) => {
        impl<$($param),*> Clone for $name<$($param),*> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($param),*> Copy for $name<$($param),*> {}

        impl<$($param),*> std::fmt::Debug for $name<$($param),*> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.$($field).+).finish()
            }
        }
    };
}
use handle_traits;
