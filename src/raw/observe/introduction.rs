//! Telling observers more of a child than the call that starts it can: its name, and the user's line.

use super::{Logical, Site};
use crate::raw::hooks::{Hook, HookSet};
use std::fmt::Display;
use std::sync::Arc;

/// In the hook set of code that is starting children. [`HookSet::derive`] leaves it out of theirs.
pub(in crate::raw) struct Introduction {
    name: Name,
    pub(in crate::raw) site: Option<Site>,
}

impl Hook for Introduction {}

/// The name for a child, if it has one. It has no size without the feature `analysis`.
#[derive(Clone, Default)]
pub(crate) struct Name([Option<Arc<str>>; cfg!(feature = "analysis") as usize]);

impl Name {
    #[inline(always)]
    pub(crate) fn new(text: &dyn Display) -> Name {
        Name(std::array::from_fn(|_| Some(text.to_string().into())))
    }

    /// What a child that the running code started now would be called. A hook may ask in its `spawn`.
    #[inline(always)]
    pub(crate) fn of_child() -> Name {
        #[inline(never)]
        fn find() -> Option<Arc<str>> {
            HookSet::with_current_hook(|it: Option<&Introduction>| it?.name.0.first()?.clone())
        }
        Name(std::array::from_fn(|_| super::may_be_observed().then(find)?))
    }

    #[inline(always)]
    pub(crate) fn text(&self) -> Option<&str> {
        self.0.first()?.as_deref()
    }

    /// Runs `start`, whose children get this name. With `site`, they count as started there.
    #[inline(always)]
    pub(crate) fn introduce<R>(&self, site: Option<Site>, start: impl FnOnce() -> R) -> R {
        if self.text().is_none() && !Logical::is_wanted() {
            return start();
        }
        let introduction = Arc::new(Introduction { name: self.clone(), site });
        HookSet::current_with(introduction, |hook| hook.is::<Introduction>()).overlay(start)
    }
}
