//! Where the ends of tasks gather: a finish, a whole job, or a batch of one task's children.

use super::gather::Gather;
use super::session::Session;
use crate::raw::observe::Site;
use std::sync::Arc;

/// Its tasks keep it until they end. What nobody has taken when the last lets go passes to its parent.
pub(in crate::analysis) struct Scope {
    pub(super) session: Arc<Session>,
    /// The line of the finish, or the nearest one that is the user's.
    pub(super) site: Site,
    /// `None` if nothing comes after it.
    pub(super) ends: Option<Gather>,
    parent: Option<Arc<Scope>>,
    is_batch: bool,
}

impl Scope {
    pub(in crate::analysis) fn new(
        session: &Arc<Session>,
        site: Site,
        parent: Option<&Arc<Scope>>,
    ) -> Arc<Scope> {
        // A finish may be leaked, and must not keep a batch from its parent for ever.
        let parent = parent.map(|parent| parent.whole().clone());
        Arc::new(Scope {
            session: session.clone(),
            site,
            ends: Some(Gather::default()),
            parent,
            is_batch: false,
        })
    }

    pub(super) fn outermost(session: &Arc<Session>, site: Site) -> Arc<Scope> {
        Arc::new(Scope { session: session.clone(), site, ends: None, parent: None, is_batch: false })
    }

    /// A stand-in for some of its tasks, so that the worker that starts tasks and those that end them do not all
    /// count on one cache line.
    pub(super) fn batch(self: &Arc<Scope>) -> Arc<Scope> {
        let (whole, ends) = (self.whole().clone(), self.ends.as_ref().map(|_| Gather::default()));
        Arc::new(Scope {
            session: self.session.clone(),
            site: self.site,
            ends,
            parent: Some(whole),
            is_batch: true,
        })
    }

    fn whole(self: &Arc<Scope>) -> &Arc<Scope> {
        self.parent.as_ref().filter(|_| self.is_batch).unwrap_or(self)
    }

    fn bequeath(&mut self) -> Option<Arc<Scope>> {
        let parent = self.parent.take()?;
        if let (Some(own), Some(theirs)) = (&mut self.ends, &parent.ends) {
            own.move_to(theirs);
        }
        Some(parent)
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        // A loop, since finishes nest to any depth.
        let mut parent = self.bequeath();
        while let Some(mut last) = parent.and_then(Arc::into_inner) {
            parent = last.bequeath();
        }
    }
}
