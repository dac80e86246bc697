//! The pool that a thread's calls go to when they name none.

use super::Pool;
use crate::primitives::thread_state;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

thread_state! {
    /// Empty whenever no call of `Pool::in_force_during` is on the stack, so it needs no destructor.
    static IN_FORCE: RefCell<ManuallyDrop<Option<Arc<Pool>>>> = RefCell::new(ManuallyDrop::new(None));
}

fn replace(pool: Option<Arc<Pool>>) -> Option<Arc<Pool>> {
    IN_FORCE.with(|slot| ManuallyDrop::into_inner(slot.replace(ManuallyDrop::new(pool))))
}

impl Pool {
    /// The pool in force on this thread, or `None` for the default pool.
    pub(crate) fn in_force() -> Option<Arc<Pool>> {
        IN_FORCE.with(|slot| Option::clone(&slot.borrow())).filter(|pool| !pool.is_inherited())
    }

    /// How many workers that pool has. It leaves the count of references alone, which every worker shares.
    #[inline]
    pub(crate) fn workers_in_force() -> Option<usize> {
        IN_FORCE.with(|slot| slot.borrow().as_ref().map(|pool| pool.config.workers))
    }

    /// Calls `code` with this pool in force. The thread need not be one of its workers.
    pub(crate) fn in_force_during<R>(self: &Arc<Self>, code: impl FnOnce() -> R) -> R {
        struct Restore(Option<Arc<Pool>>);

        impl Drop for Restore {
            fn drop(&mut self) {
                replace(self.0.take());
            }
        }

        let _outer = Restore(replace(Some(self.clone())));
        code()
    }
}
