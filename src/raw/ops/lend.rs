//! A finish that owns data and lends it to its tasks.
//!
//! The scope and the future own the data together. The scope lets go only when it drains, so the loan outlasts
//! every task whether the future is awaited, dropped or leaked.

use crate::raw::DefaultPool;
use crate::raw::observe::{FinishWatch, Origin};
use crate::raw::scope::{EnteredScope, Outcome, Region, ScopeOwner, Stop, contain, is_still_raising};
use crate::raw::worker::Current;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

/// The region of a loan. The type implies that `'env` outlives `'s`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lent<'s, 'env: 's> {
    pub(crate) region: Region<'s>,
    _outer: PhantomData<&'s Region<'env>>,
}

struct Loan<D>(UnsafeCell<D>);

// SAFETY: the owners of a loan only drop it or move it out, and never share the `D`.
unsafe impl<D: Send> Sync for Loan<D> {}

pub(crate) struct RawLend<'env, D> {
    outer: Region<'env>,
    // Dropped before `loan`, so that the tasks are cancelled first.
    owner: Option<ScopeOwner>,
    loan: Option<Arc<Loan<D>>>,
    started: bool,
    /// The scope was cancelled and has drained.
    cancelled: bool,
    watch: FinishWatch,
}

impl<'env, D: Send + 'env> RawLend<'env, D> {
    #[track_caller]
    pub(crate) fn new(outer: Region<'env>, data: D) -> Self {
        RawLend {
            outer,
            owner: None,
            loan: Some(Arc::new(Loan(UnsafeCell::new(data)))),
            started: false,
            cancelled: false,
            watch: FinishWatch::new(Origin::of_caller()),
        }
    }

    /// Calls `body` with the loan, once. It returns nothing: a type of the caller's choice could imply bounds
    /// that let a borrow escape.
    #[track_caller]
    pub(crate) fn start<P: DefaultPool, F>(&mut self, body: F)
    where
        F: for<'s> FnOnce(Lent<'s, 'env>, &'s mut D),
    {
        let current = Current::get();
        // The data may borrow for `'env`, so the new scope must lie in that region.
        if !self.outer.id.is_everywhere() {
            self.outer.check("lend");
        }
        let Some(loan) = self.loan.clone().filter(|_| !self.started) else { return };
        let _poll_guard = self.watch.enter(Some(P::scheduler));
        let entered = EnteredScope::open_region(current, P::scheduler);
        self.started = true;
        let data = loan.0.get();
        let share: Box<dyn Send + 'env> = Box::new(loan);
        // SAFETY: only the lifetime changes. The scope drops this before it lets go of its parent, which lies
        // in the region of `'env`.
        let share = unsafe { std::mem::transmute::<Box<dyn Send + 'env>, Box<dyn Send>>(share) };
        entered.scope.synced().loan = Some(share);
        // SAFETY: `body` works for every `'s`, so it can hand what borrows for `'s` only to tasks of this region.
        // The data lasts until the scope has closed (R1), and this is the only reference to it until then.
        let (region, data) = unsafe { (Region::of(entered.scope), &mut *data) };
        contain(|| body(Lent { region, _outer: PhantomData }, data));
        entered.help();
        entered.leave_to_drain(&mut self.owner);
    }

    pub(crate) fn cancel(&self) {
        if let Some(owner) = &self.owner {
            owner.cancel();
        }
    }

    /// Waits until no task is left, and gives the data back. After a cancellation it keeps the data, and every
    /// poll gives that outcome again.
    #[track_caller]
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<Outcome<D>> {
        if self.loan.is_none() && is_still_raising(cx.waker()) {
            return Poll::Pending;
        }
        let ended = if self.cancelled { Err(Stop::Cancelled) } else { ready!(self.poll_drained(cx)) };
        match ended {
            Ok(()) => return Poll::Ready(Ok(self.take_data())),
            Err(Stop::Cancelled) => self.cancelled = true,
            Err(Stop::Failed(_)) => contain(|| self.loan = None),
        }
        Poll::Ready(ended.and(Err(Stop::Cancelled)))
    }

    #[track_caller]
    fn poll_drained(&mut self, cx: &Context<'_>) -> Poll<Outcome<()>> {
        let poll_guard = self.watch.enter(None);
        let polled = ScopeOwner::poll_drained(&mut self.owner, cx.waker());
        match poll_guard {
            Some(poll_guard) if polled.is_ready() => self.watch.end(poll_guard),
            Some(poll_guard) => poll_guard.suspend(self.owner.as_ref(), false, cx.waker()),
            None => {}
        }
        polled
    }

    /// For after the scope has drained, which leaves the future as the loan's only owner.
    #[track_caller]
    pub(crate) fn take_data(&mut self) -> D {
        let loan = self.loan.take().and_then(Arc::into_inner);
        loan.expect("a `lend` was polled again after it gave its result; await it only once").0.into_inner()
    }
}
