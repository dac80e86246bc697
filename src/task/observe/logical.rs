//! Logical tasks: code that its parent runs as a plain call, but that might have run in parallel.

use super::{SLOTS, Site, may_be_observed};
use crate::task::context::{Context, Start};

/// A child of the enclosing finish in the eyes of observers, and nothing if there are none. Dropping it ends it.
pub(crate) struct Logical([Option<Context>; SLOTS]);

impl Logical {
    /// Whether `start` would make anything. A hot loop asks once, before it begins.
    #[inline(always)]
    pub(crate) fn is_wanted() -> bool {
        may_be_observed() && Context::is_observed()
    }

    #[inline(always)]
    pub(crate) fn start(how: Start, site: Site) -> Logical {
        Logical(std::array::from_fn(|_| Logical::is_wanted().then(|| Context::derive(how, site)).flatten()))
    }

    /// Runs a part of the child.
    #[inline(always)]
    pub(crate) fn around<R>(&self, code: impl FnOnce() -> R) -> R {
        let _switch = self.0.first().and_then(Option::as_ref).map(Context::switch);
        code()
    }

    /// Runs the whole child, and ends it. It can still be joined.
    #[inline(always)]
    pub(crate) fn run<R>(how: Start, site: Site, code: impl FnOnce() -> R) -> (R, Option<Context>) {
        let mut child = Logical::start(how, site);
        let ended = child.0.first().cloned().flatten();
        let _switch = ended.as_ref().map(Context::switch);
        let value = code();
        if let Some(context) = child.0.first_mut().and_then(Option::take) {
            context.end();
        }
        drop(_switch);
        (value, ended)
    }
}

impl Drop for Logical {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(Some(context)) = self.0.first() {
            context.around(|| context.end());
        }
    }
}
