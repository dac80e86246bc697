//! The API of rayon-core 1.13, on serrano's workers.
//!
//! rayon's iterators reach their threads only through a crate of this name. An application that selects this one
//! moves them to serrano, in its own code and in every dependency:
//!
//! ```toml
//! [patch.crates-io]
//! rayon-core = { git = "URL_OF_THE_REPOSITORY" }
//! ```
//!
//! A call that names no [`ThreadPool`] uses the *current pool*: the one whose task or closure made the call, and
//! anywhere else serrano's default pool, which is also rayon's global one.
//!
//! A closure that has been handed over always runs. Neither a panic in another closure nor a cancellation skips it,
//! because rayon's unsafe code counts on that. A worker that waits runs only what its own call started, and
//! broadcasts, so it may hold a lock meanwhile.
//!
//! `docs/rayon.md` in the repository lists what differs from the original.

// serrano's locks and parkers block, which a browser's main thread may not do.
#[cfg(all(feature = "web_spin_lock", target_family = "wasm", target_feature = "atomics"))]
compile_error!("serrano's rayon-core cannot run on a browser's threads; build this target without the patch");

mod broadcast;
mod builder;
mod deprecated;
mod error;
mod fifo;
mod join;
mod pool;
mod scope;
mod spawn;
mod thread;
mod worker;

pub use broadcast::{BroadcastContext, broadcast, spawn_broadcast};
pub use builder::ThreadPoolBuilder;
#[expect(deprecated)]
pub use deprecated::{Configuration, initialize};
pub use error::ThreadPoolBuildError;
pub use join::{FnContext, join, join_context};
pub use pool::ThreadPool;
pub use scope::{Scope, ScopeFifo, in_place_scope, in_place_scope_fifo, scope, scope_fifo};
pub use spawn::{spawn, spawn_fifo};
pub use thread::ThreadBuilder;
pub use worker::{
    Yield, current_num_threads, current_thread_has_pending_tasks, current_thread_index, max_num_threads,
    yield_local, yield_now,
};

use serrano::rayon_support as support;

/// A field that makes its type neither `UnwindSafe` nor `RefUnwindSafe`, as the original's is.
type NotUnwindSafe = std::marker::PhantomData<Box<dyn Send + Sync>>;
