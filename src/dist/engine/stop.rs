//! How a run or an epoch stops at its first failure.

use std::mem;
use std::sync::OnceLock;

use crate::Canceller;
use crate::dist::Error;
use crate::primitives::Mutex;

/// The first failure of a run or an epoch, and the means to cancel its scopes.
#[derive(Default)]
pub(crate) struct Stop {
    cause: OnceLock<Error>,
    cancellers: Mutex<Vec<Canceller>>,
}

impl Stop {
    #[inline]
    pub fn cause(&self) -> Option<&Error> {
        self.cause.get()
    }

    /// Records `cause` if it is the first, and the caller must then [`cancel`](Self::cancel). No thread sees a cause,
    /// or returns from here, before `announce` has run.
    pub fn raise(&self, cause: Error, announce: impl FnOnce(&Error)) -> bool {
        let mut first = false;
        self.cause.get_or_init(|| {
            announce(&cause);
            first = true;
            cause
        });
        first
    }

    pub fn cancel(&self) {
        let cancellers = mem::take(&mut *self.cancellers.lock());
        cancellers.iter().for_each(Canceller::cancel);
    }

    /// Runs `work` as a finish, and gives `None` if a failure cancelled it.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let outcome = crate::cancellable(|canceller| async {
            self.cancellers.lock().push(canceller);
            if self.cause().is_some() {
                self.cancel();
                std::future::pending::<()>().await;
            }
            work.await
        });
        outcome.await
    }
}
