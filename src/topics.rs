//! The public modules that have no folder of their own name.

pub mod blocking {
    //! Blocking calls, on threads that are no runtime's workers.
    //!
    //! A call that blocks inside a task holds a worker. [`unblock`] moves it to another thread, and suspends the task
    //! meanwhile. An [`UnblockPool`] bounds how many such calls run at once.

    pub use crate::unblock::{UnblockPool, unblock};
}

pub mod errors {
    //! Errors and panics, of your tasks and of the runtime.
    //!
    //! | Item | Is |
    //! |---|---|
    //! | [`try_finish`] | a finish that stops at the first error of your own type, and returns it |
    //! | [`try_finish_all`] | a finish that runs every task, and returns all that went wrong |
    //! | [`Errors`] | where the tasks of those two report an error |
    //! | [`Failures`] | what `try_finish_all` returns: your errors, and a [`Panic`] for each task that panicked |
    //! | [`Error`] | the runtime's own error: a pool could not start, or a task or promise has no value |

    pub use crate::error::{Error, ErrorKind};
    pub use crate::tasks::failures::{Failures, Panic};
    pub use crate::tasks::try_finish::{Errors, try_finish, try_finish_all};
}

pub mod reduce {
    //! Finishes that combine what their tasks find.
    //!
    //! The tasks of [`finish_reduce`] and its kin put values into an [`Accumulator`]. [`finish_search`] ends as soon
    //! as one task gives its [`Search`] a result. To reduce over a range or a slice, use
    //! [`map_reduce`](crate::map_reduce).

    pub use crate::tasks::accumulator::{
        Accumulator, finish_max, finish_min, finish_product, finish_reduce, finish_sum,
    };
    pub use crate::tasks::search::{Search, finish_search};
}
