//! Single statements: code that one participant runs between the last signal and the end of the phase.

use super::state::{Single, Stage};
use super::steps::step;
use super::{Mode, Phaser};
use crate::primitives::explorer::{self, Step};
use std::future::poll_fn;
use std::panic::Location;
use std::task::{Poll, Waker, ready};

impl Phaser {
    /// Like [`next`](Phaser::next), and one of the tasks that call it runs `statement` after every signal and
    /// before any wait ends. The others drop theirs.
    ///
    /// All must name the same statement, which means that they call this from the same place in the source.
    /// A task that calls plain `next` in that phase waits for the statement too.
    ///
    /// ```
    /// use serrano::Mode;
    /// use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    ///
    /// let rounds = &AtomicU32::new(0);
    /// serrano::run(|cx| {
    ///     serrano::finish_phased(async move |ph| {
    ///         for _ in 0..4 {
    ///             let mut ph = ph.register(Mode::SignalWaitSingle);
    ///             cx.spawn(async move {
    ///                 for round in 1..=3 {
    ///                     ph.next_single(|| _ = rounds.fetch_add(1, Relaxed)).await;
    ///                     assert_eq!(rounds.load(Relaxed), round);
    ///                 }
    ///             });
    ///         }
    ///     })
    /// });
    /// ```
    ///
    /// # Cancel safety
    /// A signal that it gave stands, and `wait` or `next` ends the phase. Another caller runs the statement; if
    /// every one is dropped, the phase ends without it.
    ///
    /// # Panics
    /// If the mode is not [`Mode::SignalWaitSingle`], if this phase has been signalled already, or if another
    /// task named a different statement. If `statement` panics, the phase still ends.
    #[track_caller]
    pub fn next_single(&mut self, statement: impl FnOnce()) -> impl Future<Output = ()> {
        assert!(
            self.mode == Mode::SignalWaitSingle,
            "a {:?} registration may not run a single statement; register with `Mode::SignalWaitSingle`",
            self.mode
        );
        assert!(
            self.owes_signal(),
            "a single statement must be named with the signal, and this phase has been signalled already; \
             call `next_single` without `signal`"
        );
        let site = Location::caller();
        async move {
            step(|waker| self.poll_offer(site, waker)).await;
            let mut offer = Offer { phaser: self, is_chosen: false };
            poll_fn(|cx| offer.poll_choice(cx.waker())).await;
            if offer.is_chosen {
                offer.phaser.run_single(statement);
            }
            drop(offer);
            poll_fn(|cx| self.poll_wait(cx.waker())).await;
        }
    }

    /// Signals, and holds the phase back for the statement at `site`.
    fn poll_offer(&mut self, site: &'static Location<'static>, waker: &Waker) -> Poll<()> {
        ready!(self.note_arrival(waker));
        explorer::tell(Step::Contend);
        let mut state = ready!(self.progress.poll_room(&self.hub, waker));
        let single = state.single.get_or_insert(Single { site, offers: 0, stage: Stage::AwaitsSignals });
        if single.site != site {
            let other = single.site;
            drop(state);
            panic!(
                "all tasks must name the same single statement in a phase, but one is at {other} and one at \
                 {site}; call `next_single` from one function that they share"
            );
        }
        single.offers += 1;
        self.progress.signal(&mut state);
        self.hub.settle(state, self.progress.standing());
        Poll::Ready(())
    }
}

/// One participant's readiness to run the statement. The phase ends when the chosen one, or the last, is dropped.
struct Offer<'a> {
    phaser: &'a mut Phaser,
    is_chosen: bool,
}

impl Offer<'_> {
    /// Ready once this participant is to run the statement, or another has.
    fn poll_choice(&mut self, waker: &Waker) -> Poll<()> {
        let Phaser { hub, progress, .. } = self.phaser;
        explorer::tell(Step::Contend);
        let kept = waker.clone();
        let mut state = hub.lock();
        if state.completed > progress.waited {
            return Poll::Ready(());
        }
        if let Some(single) = state.single.as_mut().filter(|single| single.stage == Stage::Due) {
            single.stage = Stage::Running;
            self.is_chosen = true;
            return Poll::Ready(());
        }
        let _earlier = progress.await_phase(&mut state, kept);
        drop(state);
        self.phaser.note_wait(waker);
        Poll::Pending
    }
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        let hub = &self.phaser.hub;
        let mut state = hub.lock();
        // Once the phase is complete, any statement there is belongs to the next.
        if state.completed == self.phaser.progress.waited {
            state.single.take_if(|single| {
                single.offers -= 1;
                self.is_chosen || single.offers == 0
            });
            hub.settle(state, self.phaser.progress.standing());
        }
    }
}
