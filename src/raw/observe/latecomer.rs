//! Observers that begin to watch a pool whose tasks have already started, and so have no hook of theirs.

use crate::raw::Scheduler;
use crate::raw::hooks::{Hook, HookSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Only a hint: a worker that reads it late lets one more turn go unobserved.
static LATECOMERS: AtomicUsize = AtomicUsize::new(0);

/// While any exists, each turn of every task is offered to [`Observer::adopt_turn`](super::Observer::adopt_turn).
pub(crate) struct Latecomer(());

impl Latecomer {
    pub(crate) fn arrive() -> Latecomer {
        LATECOMERS.fetch_add(1, Relaxed);
        Latecomer(())
    }

    #[inline(always)]
    pub(crate) fn exists() -> bool {
        cfg!(feature = "analysis") && LATECOMERS.load(Relaxed) > 0
    }

    /// The hook set for one turn of a task that has `own`, and the hook in it that ends with that turn.
    #[cold]
    pub(in crate::raw) fn adopt(
        pool: &dyn Scheduler,
        own: Option<&HookSet>,
    ) -> Option<(HookSet, Arc<dyn Hook>)> {
        let hook = pool.observer()?.adopt_turn(own)?;
        Some((HookSet::with(own, std::slice::from_ref(&hook)), hook))
    }
}

impl Drop for Latecomer {
    fn drop(&mut self) {
        LATECOMERS.fetch_sub(1, Relaxed);
    }
}
