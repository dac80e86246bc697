//! One task: its frame, its state word, its wakers and its handle. Rules T1 to T4 are kept here.
//!
//! The rest of the crate gets safe, owning types: a future that is not a task yet (`Unstarted`), the right to run a
//! task (`Runnable`) and the claim to its outcome (`RawHandle`). The rest of the core also gets the raw `Task`
//! pointer with its header, so that `ops` can build frames, `scope` can list and wake them, and `worker` can queue
//! them.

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
