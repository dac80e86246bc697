//! Lets [`catch_unwind`](std::panic::catch_unwind) surround a runtime, as it must to catch a task's panic.
//!
//! A panic fails one job and leaves its pool whole. The compiler cannot tell, because these types hold closures,
//! and which ones depends on the features.

use crate::runtime::{Builder, RuntimeHandle, Submission};
use std::panic::{RefUnwindSafe, UnwindSafe};

impl UnwindSafe for Builder {}
impl RefUnwindSafe for Builder {}

impl UnwindSafe for RuntimeHandle {}
impl RefUnwindSafe for RuntimeHandle {}

impl<T> UnwindSafe for Submission<T> {}
impl<T> RefUnwindSafe for Submission<T> {}
