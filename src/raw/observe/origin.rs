//! The user's line that made an object for which tasks wait.

use super::{SLOTS, Site};
use std::panic::Location;

/// It has no size unless `ENABLED`. The default names no line.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin([Option<Site>; SLOTS]);

impl Origin {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn of_caller() -> Origin {
        Origin([Some(Location::caller()); SLOTS])
    }

    #[inline(always)]
    pub(crate) fn site(self) -> Option<Site> {
        *self.0.first()?
    }
}
