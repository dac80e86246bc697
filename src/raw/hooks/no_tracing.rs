//! The questions of `tracing.rs`, answered for a build without that feature.

use crate::raw::worker::Local;

#[inline(always)]
pub(in crate::raw) fn has_moved() -> bool {
    false
}

#[inline(always)]
pub(in crate::raw) fn has_moved_for_join(_: Local<'_>) -> bool {
    false
}

#[inline(always)]
pub(in crate::raw) fn is_in_the_way() -> bool {
    false
}
