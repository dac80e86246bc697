//! What a finish, promise, phase or lock remembers of the steps that led to it.
//!
//! The construct itself puts each release before the acquire that needs it, so no ordering is needed here.

use super::journal::Pen;
use super::session::{Session, raise};
use crate::analysis::EdgeKind;
use crate::analysis::log::{Link, NONE};
use crate::primitives::Mutex;
use crate::raw::observe::HookSlot;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// The end of a step, with the length of the longest path to it. Without a log the step is `NONE`.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub(super) step: u32,
    pub(super) path: u64,
}

#[derive(Default)]
pub(super) struct Gather {
    path: AtomicU64,
    steps: Mutex<Vec<u32>>,
}

impl Gather {
    #[inline]
    pub(super) fn add(&self, mark: Mark) {
        raise(&self.path, mark.path);
        if mark.step != NONE {
            self.steps.lock().push(mark.step);
        }
    }

    /// Hands everything to `heir`.
    pub(super) fn move_to(&mut self, heir: &Gather) {
        raise(&heir.path, self.path.load(Relaxed));
        let mut steps = self.steps.lock();
        if !steps.is_empty() {
            heir.steps.lock().append(&mut steps);
        }
    }

    /// For the only task that will ask: the longest path, and every step.
    pub(super) fn take(&self) -> (u64, Vec<u32>) {
        (self.path.load(Relaxed), std::mem::take(&mut self.steps.lock()))
    }

    /// For one of many tasks that may ask: a single step that follows all of those here.
    pub(super) fn share(&self, pen: &mut Pen<'_>, kind: EdgeKind) -> Mark {
        let mut steps = self.steps.lock();
        if steps.len() > 1 {
            let to = pen.begin_step(|_| NONE, NONE, NONE);
            pen.write(|log| log.links.extend(steps.iter().map(|&from| Link { from, to, kind })));
            *steps = vec![to];
        }
        Mark { step: steps.first().copied().unwrap_or(NONE), path: self.path.load(Relaxed) }
    }
}

pub(super) struct LockHistory {
    pub(super) number: u32,
    /// The last exclusive holder.
    pub(super) writer: Gather,
    /// The other holders since then.
    pub(super) readers: Gather,
}

/// An object may outlive a recording, or take part in several at once.
struct PerSession<T>(Mutex<Vec<(Weak<Session>, Arc<T>)>>);

/// What `session` knows of `hook_slot`. `make` must not ask for another note of it.
pub(super) fn note<T: Send + Sync + 'static>(
    hook_slot: &HookSlot,
    session: &Arc<Session>,
    make: impl FnOnce() -> T,
) -> Arc<T> {
    let mut notes = hook_slot.note(|| PerSession::<T>(Mutex::default())).0.lock();
    if let Some((_, note)) = notes.iter().find(|(owner, _)| owner.as_ptr() == Arc::as_ptr(session)) {
        return note.clone();
    }
    notes.retain(|(owner, _)| owner.strong_count() > 0);
    let note = Arc::new(make());
    notes.reserve_exact(1);
    notes.push((Arc::downgrade(session), note.clone()));
    note
}
