//! A worker's queues, and what a thread knows of the code that it is running. Rule W1 is kept here.
//!
//! The scheduler makes each `Worker`, shares its `Remote` with thieves, and drives it through a `Runner`, all in
//! safe code. The rest of the crate gets questions about the calling thread, such as `worker_index`. The rest of
//! the core also gets `Current`, and through it `Local`, to push tasks and offer branches.

mod counters;
mod current;
mod deque;
mod explored;
mod fork_rule;
mod local;
mod queues;
mod remote;
mod runner;

// For the rest of the crate.
pub(crate) use current::{
    current_job, current_place, current_scheduler, demand, finish_depth, is_inside, is_worker, note_yield,
    place_count, worker_index,
};
#[cfg(feature = "analysis")]
pub(crate) use fork_rule::ForkHistory;
pub(crate) use fork_rule::{First, ForkRule};
pub(crate) use queues::{Routing, Worker};
pub(crate) use remote::{ATTEMPTS_PER_FORCE, Remote};
pub(crate) use runner::{Runner, Turn};

// For the rest of the core.
pub(super) use current::{BATCH, Current, EnclosingJoins};
pub(super) use explored::as_thread_of;
pub(super) use local::{Local, adopt, answer_requests, share_hook_set};
