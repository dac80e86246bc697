//! Parallelism that you `.await`: iterators and joins that borrow anything, on any executor.
//!
//! ```
//! use serrano::prelude::*;
//!
//! async fn longest(words: &[&str]) -> Option<usize> {
//!     words.par().map(|word| word.len()).max().await
//! }
//!
//! assert_eq!(futures::executor::block_on(longest(&["async", "finish"])), Some(6));
//! ```
//!
//! The same pool runs async/finish, in which every task and every finish scope is a future. A wait of any kind suspends
//! a task, never a thread, so a fixed pool of workers runs any program to its end, on one worker if need be.
//!
//! ```
//! #[serrano::task]
//! async fn fib(n: u32) -> u64 {
//!     if n < 2 {
//!         return n.into();
//!     }
//!     let (a, b) = serrano::join(fib(n - 1), fib(n - 2)).await;
//!     a + b
//! }
//!
//! assert_eq!(serrano::run(|_| fib(20)), 6765);
//! ```
//!
//! The [manual] explains each topic, and starts with the [guide](manual::guide).
//!
//! | To | Use |
//! |---|---|
//! | run an iterator in parallel | [`par`], through the [`prelude`] |
//! | run futures that borrow in parallel | [`par::join`], [`par::join_all`] |
//! | enter from plain code, and lend it borrows | [`run`], [`Runtime::run`] |
//! | enter from another executor | [`finish`], [`Runtime::submit`] |
//! | start a task | [`Cx::spawn`], [`Cx::fork`], [`Cx::future`] |
//! | split work in two | [`Cx::join`] |
//! | wait for tasks | [`finish`], [`Cx::lend`], [`cancellable`] |
//! | pass a value to many tasks | [`promise`], [`Handle::shared`] |
//! | run a loop in parallel | [`Cx::forall`], [`Cx::map`], [`Cx::map_reduce`], over a [`space`] |
//! | combine what many tasks find | [`finish_reduce`], [`finish_search`] |
//! | start a task once its inputs are there | [`Cx::spawn_after`] |
//! | keep tasks in step | [`finish_phased`], [`Phaser`] |
//! | change shared data | [`Isolated`], [`isolated`], [`Actor`] |
//! | return errors from tasks | [`try_finish`], [`try_finish_all`] |
//! | bound the work in flight | [`Cx::spawn_limited`], [`Cx::map_stream`] |
//! | make a blocking call | [`unblock`] |
//! | use plain closures that borrow anything | [`sync`] |
//!
//! Each of these is documented in the module of its topic. Apart from those of `par` and `sync`, it can also be named
//! from the root: `serrano::spawn` is [`tasks::spawn`].
//!
//! Dropping a finish, a join or a loop cancels its tasks. Dropping a [`Handle`] does not.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `macros`, on by default | `#[serrano::task]`, `#[serrano::main]` and `#[serrano::test]` |
//! | `tokio` | `Builder::tokio`, which lets tasks use tokio's timers and sockets |
//! | `tracing` | spans that follow tasks |
//! | `analysis` | the module `analysis`: work, span, races and deadlocks |
//! | `dist`, `mpi` | the module `dist`: ranks and messages, in one process or over MPI |
//! | `testing` | the module `testing`: seeded schedules and a virtual clock |
//! | `loom` | `serrano::model` and the module `modelled`, under `--cfg loom` or `--cfg serrano_loom` |
//!
//! # Stability
//!
//! A program that uses the documented items keeps working in later releases, whichever feature adds them. That
//! does not cover hidden items, the text of messages, or any order of tasks that no page promises.
#![cfg_attr(docsrs, feature(doc_cfg))]
#![deny(unsafe_code)]
// The unit tests need real threads, so `loom-tests`, which compiles this source too, has none. A plain
// `cfg` here would label every page of the documentation.
#![cfg_attr(serrano_core_model, cfg(not(test)))]

/// Implements `Debug` with the type's name alone, for types whose contents are the runtime's business.
macro_rules! opaque_debug {
    ($name:ident $(<$($parameter:ident),+>)?) => {
        impl$(<$($parameter),+>)? std::fmt::Debug for $name$(<$($parameter),+>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

pub mod actor;
#[cfg(feature = "analysis")]
pub mod analysis;
#[cfg(doctest)]
mod compile_fail;
pub mod dataflow;
#[cfg(feature = "dist")]
pub mod dist;
mod error;
pub mod isolation;
pub mod loops;
#[cfg(all(doc, feature = "macros"))]
pub mod manual;
#[cfg(all(feature = "loom", any(loom, serrano_loom)))]
mod model;
#[cfg(all(feature = "loom", any(loom, serrano_loom)))]
pub mod modelled;
pub mod par;
pub mod phaser;
pub mod prelude;
mod primitives;
#[allow(unsafe_code)]
mod raw;
#[doc(hidden)]
pub mod rayon_support;
pub mod runtime;
mod scheduler;
#[cfg(any(feature = "testing", all(feature = "loom", any(loom, serrano_loom))))]
mod story;
pub mod sync;
pub mod tasks;
#[cfg(feature = "testing")]
pub mod testing;
mod topics;
mod unblock;
mod wait;

#[cfg(feature = "macros")]
pub use serrano_macros::{main, task, test};
pub use topics::{blocking, errors, reduce};
// An item is documented in its topic's module, and can also be named from the root.
#[doc(no_inline)]
pub use {actor::*, blocking::*, dataflow::*, errors::*, isolation::*};
#[cfg(all(feature = "loom", any(loom, serrano_loom)))]
pub use {loom, model::model};
#[doc(no_inline)]
pub use {loops::*, phaser::*, reduce::*, runtime::*, tasks::*};
