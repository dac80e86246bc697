//! A join whose `seq` clause holds: two bodies in one heap frame, which their parent polls one after the other.

use super::seq::{drop_body, poll_body};
use crate::raw::alloc;
use crate::raw::hooks::HookSet;
use crate::raw::scope::contain;
use std::marker::PhantomData;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{self, Poll, ready};

pub(crate) struct InOrder<A: Future, B: Future> {
    frame: NonNull<Bodies<A, B>>,
    phase: Phase,
    _invariant: PhantomData<*mut (A, B)>,
}

/// Never used whole: the phase says which fields hold values.
struct Bodies<A: Future, B> {
    a: A,
    first: A::Output,
    b: B,
    hook_sets: [Option<HookSet>; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The frame has everything but `first`.
    InFirst,
    /// It has everything but `a`.
    InSecond,
    /// It has been freed.
    Over,
}

// SAFETY: `new` demands that both bodies are `Send`, and the first output, which is kept between polls.
unsafe impl<A: Future, B: Future> Send for InOrder<A, B> {}
// SAFETY: a shared reference reaches nothing.
unsafe impl<A: Future, B: Future> Sync for InOrder<A, B> {}
impl<A: Future, B: Future> Unpin for InOrder<A, B> {}

impl<A: Future, B: Future> InOrder<A, B> {
    #[inline(always)]
    pub(crate) fn new(a: A, b: B) -> Self
    where
        A: Future<Output: Send> + Send,
        B: Send,
    {
        let frame = alloc::allocate::<Bodies<A, B>>();
        // SAFETY: just allocated.
        unsafe {
            (&raw mut (*frame.as_ptr()).a).write(a);
            (&raw mut (*frame.as_ptr()).b).write(b);
            (&raw mut (*frame.as_ptr()).hook_sets).write([None, None]);
        }
        InOrder { frame, phase: Phase::InFirst, _invariant: PhantomData }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll(&mut self, cx: &mut task::Context<'_>) -> Poll<(A::Output, B::Output)> {
        assert!(
            self.phase != Phase::Over,
            "a `join_seq` was polled again after it gave its result; await it once"
        );
        let (frame, bodies) = (self.frame, self.frame.as_ptr());
        // SAFETY: the frame is ours, and no body moves. Each phase is set before anything can unwind in it.
        unsafe {
            if self.phase == Phase::InFirst {
                let first =
                    ready!(poll_body(Pin::new_unchecked(&mut (*bodies).a), &mut (*bodies).hook_sets[0], cx));
                (&raw mut (*bodies).first).write(first);
                self.phase = Phase::InSecond;
                drop_body(&raw mut (*bodies).a, &(*bodies).hook_sets[0]);
            }
            let second =
                ready!(poll_body(Pin::new_unchecked(&mut (*bodies).b), &mut (*bodies).hook_sets[1], cx));
            self.phase = Phase::Over;
            let _free = alloc::FreeOnDrop::new(frame);
            let (first, [of_a, of_b]) =
                ((&raw const (*bodies).first).read(), (&raw const (*bodies).hook_sets).read());
            drop_body(&raw mut (*bodies).b, &of_b);
            of_a.into_iter().for_each(HookSet::joined);
            of_b.into_iter().for_each(HookSet::joined);
            Poll::Ready((first, second))
        }
    }

    #[cold]
    #[inline(never)]
    fn abandon(&mut self) {
        let bodies = self.frame.as_ptr();
        // SAFETY: the phase says what the frame holds, and it is not used again.
        unsafe {
            let [of_a, of_b] = (&raw const (*bodies).hook_sets).read();
            contain(|| match self.phase {
                Phase::InFirst => drop_body(&raw mut (*bodies).a, &of_a),
                _ => (&raw mut (*bodies).first).drop_in_place(),
            });
            contain(|| drop_body(&raw mut (*bodies).b, &of_b));
            alloc::free(self.frame);
        }
    }
}

impl<A: Future, B: Future> Drop for InOrder<A, B> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.phase != Phase::Over {
            self.abandon();
        }
    }
}
