//! The future of a finish. Its body is polled in place; its scope lives on the heap.
//!
//! A finish has a scope only while it is being polled or has live tasks. If they all end while the body is
//! suspended, the scope closes, and the next poll opens another under whatever is ambient then.

use super::DefaultPool;
use super::ambient::Ambient;
use super::failure::{Outcome, Stop, catch, contain};
use super::link::Link;
use super::observe::FinishWatch;
use super::visit::Visit;
use super::waker::is_already_woken;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

pin_project_lite::pin_project! {
    pub(crate) struct RawFinish<F: Future> {
        #[pin]
        body: Option<F>,
        output: Option<F::Output>,
        link: Option<Link>,
        // Set once the body has been polled, since its destructors may then expect a finish around them.
        default_pool: Option<DefaultPool>,
        watch: FinishWatch,
    }

    impl<F: Future> PinnedDrop for RawFinish<F> {
        #[inline(always)]
        fn drop(this: Pin<&mut Self>) {
            if let (Some(_), Some(default_pool)) = (&this.body, this.default_pool) {
                this.abandon(default_pool);
            }
        }
    }
}

impl<F: Future> RawFinish<F> {
    #[inline(always)]
    pub(crate) fn new(body: F) -> Self {
        RawFinish {
            body: Some(body),
            output: None,
            link: None,
            default_pool: None,
            watch: FinishWatch::new(),
        }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        default_pool: DefaultPool,
    ) -> Poll<Outcome<F::Output>> {
        let stay = self.as_mut().project().watch.enter(Some(default_pool));
        let polled = self.as_mut().poll_scope(cx, default_pool);
        if let Some(stay) = stay {
            let this = self.project();
            match polled {
                Poll::Ready(_) => this.watch.end(stay),
                Poll::Pending => stay.suspend(this.link.as_ref(), this.body.is_some(), cx.waker()),
            }
        }
        polled
    }

    #[inline(always)]
    #[track_caller]
    fn poll_scope(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        default_pool: DefaultPool,
    ) -> Poll<Outcome<F::Output>> {
        let mut this = self.project();
        if let Some(body) = this.body.as_mut().as_pin_mut() {
            let here = Ambient::get();
            let visit = match here.scope.get() {
                Some(parent) if this.link.is_none() => Visit::open(here, parent),
                _ => Visit::resume(here, this.link, default_pool),
            };
            let scope = visit.scope;
            let mut output = None;
            if !scope.is_cancelled() {
                match catch(|| body.poll(cx)) {
                    Ok(Poll::Ready(value)) => output = Some(value),
                    Ok(Poll::Pending) if scope.is_cancelled() => {}
                    Ok(Poll::Pending) => {
                        *this.default_pool = Some(default_pool);
                        suspend(visit, this.link, cx);
                        return Poll::Pending;
                    }
                    Err(failure) => scope.fail(failure),
                }
            }
            contain(|| this.body.set(None));

            let visit = if visit.help() && this.link.is_none() {
                // SAFETY: without a link this visit opened the scope, and `help` found it alone.
                match unsafe { visit.try_close() } {
                    Ok(()) => return Poll::Ready(output.ok_or(Stop::Cancelled)),
                    Err(visit) => visit,
                }
            } else {
                visit
            };
            *this.output = output;
            leave_to_drain(visit, this.link);
        }
        assert!(
            this.link.is_some(),
            "a finish was polled again after it gave its result; await it only once"
        );
        let ended = ready!(Link::poll_drained(this.link, cx.waker()));
        Poll::Ready(match ended {
            Ok(()) => this.output.take().ok_or(Stop::Cancelled),
            Err(stop) => {
                contain(|| *this.output = None);
                Err(stop)
            }
        })
    }

    /// Drops an unfinished body inside its own scope, cancelled first.
    #[cold]
    #[inline(never)]
    fn abandon(self: Pin<&mut Self>, default_pool: DefaultPool) {
        let mut this = self.project();
        let visit = Visit::resume(Ambient::get(), this.link, default_pool);
        visit.scope.cancel();
        contain(|| this.body.set(None));
        visit.leave(this.link);
    }
}

/// Leaves the scope of a body that returned `Pending`.
#[inline(never)]
fn suspend(mut visit: Visit, link: &mut Option<Link>, cx: &Context<'_>) {
    if link.is_none() && visit.is_alone() {
        // SAFETY: without a link this visit opened the scope, and it is alone.
        match unsafe { visit.try_close() } {
            Ok(()) => return,
            Err(again) => visit = again,
        }
    }
    // After a fork or a yield the next poll is near, and finds any cancellation by itself.
    if !is_already_woken(cx.waker()) {
        Link::watch_for_cancellation(visit.scope, cx.waker());
    }
    visit.leave(link);
}

#[inline(never)]
fn leave_to_drain(visit: Visit, link: &mut Option<Link>) {
    visit.scope.ensure_annex();
    visit.leave(link);
}
