//! One task: its frame, its state word, its wakers and its handle.

mod frame;
mod handle;
mod header;
mod run;
mod state;
mod waker;

// For the rest of the crate.
pub(crate) use frame::{Joinable, Unstarted};
pub(crate) use handle::RawHandle;
pub(crate) use run::{Runnable, TaskId};
pub(crate) use waker::{is_a_tasks_own, wakers_if_suspended};

// For the rest of the core.
pub(super) use frame::{Detached, drive};
pub(super) use header::{Header, ListKey, Polled, Task, VTable};
pub(super) use run::{AfterPoll, Poller};
pub(super) use state::Snapshot;
pub(super) use waker::is_already_woken;
