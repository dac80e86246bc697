//! Phasers: barriers and point-to-point signals whose set of tasks may change.
//!
//! [`finish_phased`] makes a [`Phaser`]. Each task that takes part holds a registration, whose [`Mode`] says whether
//! it signals, waits or does both. A [`PhaserAccumulator`] combines the values that the tasks give in one phase.

mod accumulator;
mod observed;
mod single;
mod standing;
mod state;
mod steps;
mod tally;

pub use accumulator::PhaserAccumulator;

use crate::raw::observe::Origin;
use state::Hub;
use std::fmt;
use std::sync::Arc;
use std::task::Poll;
use steps::{Next, Progress, step};

/// What a registration does in each phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// Like `SignalWait`, and it may run [single statements](Phaser::next_single). A creator has this mode.
    SignalWaitSingle,
    /// Signals each phase and then waits for it: a barrier.
    SignalWait,
    /// Never waits for a phase, and so may run any distance ahead.
    SignalOnly,
    /// Delays nobody, and passes the phases one by one.
    WaitOnly,
}

impl Mode {
    fn signals(self) -> bool {
        self != Mode::WaitOnly
    }

    fn waits(self) -> bool {
        self != Mode::SignalOnly
    }

    fn may_give(self, child: Mode) -> bool {
        match self {
            Mode::SignalWaitSingle => true,
            Mode::SignalWait => child != Mode::SignalWaitSingle,
            Mode::SignalOnly | Mode::WaitOnly => child == self,
        }
    }
}

/// A [`finish`](crate::finish) with a new phaser. `body` gets the creator's registration.
///
/// The registration is dropped with the body, so the creator leaves before the finish waits. The body may also
/// move it into a task. It must not return it, or keep it elsewhere: the tasks would wait for its signal.
///
/// ```
/// use serrano::Mode;
/// use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
///
/// let arrived = &AtomicU32::new(0);
/// serrano::run(|cx| {
///     serrano::finish_phased(async move |ph| {
///         for _ in 0..100 {
///             let mut ph = ph.register(Mode::SignalWait);
///             cx.spawn(async move {
///                 arrived.fetch_add(1, Relaxed);
///                 ph.next().await;
///                 assert_eq!(arrived.load(Relaxed), 100);
///             });
///         }
///     })
/// });
/// ```
///
/// # Cancel safety
/// As for [`finish`](crate::finish()): dropping it cancels its tasks and returns at once.
///
/// # Panics
/// As for [`finish`](crate::finish()).
#[track_caller]
pub fn finish_phased<F: Future>(body: impl FnOnce(Phaser) -> F) -> impl Future<Output = F::Output> {
    let (body, origin) = (crate::tasks::off_stack::off_stack(body), Origin::of_caller());
    crate::tasks::finish(async move { body(Phaser::create(None, origin)).await })
}

/// One task's registration on a phaser.
///
/// Phase `k` is complete once every registration that signals has signalled `k` or left. With none of those
/// left, every wait passes at once. Dropping a registration leaves the phaser, so a task that ends, panics or is
/// cancelled holds nobody up. A cancelled task is destroyed at its next wait, even if that would pass at once.
///
/// A registration has one owner. Another task needs its own, from [`register`](Phaser::register):
///
/// ```compile_fail,E0382
/// serrano::run(|cx| {
///     serrano::finish_phased(async move |mut ph| {
///         cx.spawn(async move { ph.next().await });
///         ph.next().await;
///     })
/// });
/// ```
#[doc(alias = "Barrier")]
#[must_use = "dropping a registration leaves its phaser"]
pub struct Phaser {
    hub: Arc<Hub>,
    mode: Mode,
    progress: Progress,
}

impl Phaser {
    /// Makes a phaser that belongs to the enclosing finish, and gives the creator's registration.
    /// [`finish_phased`] is the short form for a finish with one phaser.
    ///
    /// ```
    /// use serrano::{Mode, Phaser};
    ///
    /// serrano::run(async |cx| {
    ///     let ready = Phaser::new();
    ///     let (mut producer, mut consumer) = (ready.register(Mode::SignalOnly), ready.register(Mode::WaitOnly));
    ///     cx.spawn(async move { producer.signal() });
    ///     cx.spawn(async move { consumer.wait().await });
    /// });
    /// ```
    #[expect(clippy::new_without_default, reason = "it depends on the enclosing finish")]
    #[track_caller]
    pub fn new() -> Phaser {
        Phaser::create(None, Origin::of_caller())
    }

    /// Like [`new`](Phaser::new), but [`next`](Phaser::next) suspends before a signal that would put its task
    /// more than `bound` phases ahead of the slowest waiter.
    ///
    /// ```
    /// use serrano::{Mode, Phaser};
    /// use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
    ///
    /// let signalled = &AtomicU64::new(0);
    /// serrano::run(async |cx| {
    ///     let items = Phaser::bounded(2);
    ///     let (mut producer, mut consumer) = (items.register(Mode::SignalOnly), items.register(Mode::WaitOnly));
    ///     drop(items);
    ///     cx.spawn(async move {
    ///         for _ in 0..100 {
    ///             producer.next().await;
    ///             signalled.fetch_add(1, SeqCst);
    ///         }
    ///     });
    ///     for _ in 0..100 {
    ///         consumer.next().await;
    ///         assert!(signalled.load(SeqCst) <= consumer.phase() + 2);
    ///     }
    /// });
    /// ```
    ///
    /// # Panics
    /// If `bound` is 0.
    #[track_caller]
    pub fn bounded(bound: usize) -> Phaser {
        assert!(bound > 0, "a phaser's bound must be at least 1, or nobody could ever signal");
        Phaser::create(Some(bound as u64), Origin::of_caller())
    }

    fn create(bound: Option<u64>, origin: Origin) -> Phaser {
        Phaser::join(Arc::new(Hub::new(bound, crate::raw::finish_depth(), origin)), Mode::SignalWaitSingle, 0)
    }

    /// Makes a registration for a child, in this one's phase. Call it before starting the child, and move the
    /// result in.
    ///
    /// # Panics
    /// - If `mode` is stronger than this one's. `SignalWaitSingle` may give any mode, `SignalWait` any but that,
    ///   and the other two only their own.
    /// - Between a [`signal`](Phaser::signal) and its wait.
    /// - In a finish nested inside the phaser's own, which would wait for the child as the child waits for its
    ///   parent.
    #[track_caller]
    pub fn register(&self, mode: Mode) -> Phaser {
        assert!(
            self.mode.may_give(mode),
            "a child's mode may not be stronger than its parent's, and a {:?} registration was asked for \
             {mode:?}; register the child from one that has that mode",
            self.mode
        );
        assert!(
            !self.is_between_signal_and_wait(),
            "a phaser may not be passed on between `signal` and `wait`; register the child before or after them"
        );
        assert!(
            crate::raw::finish_depth() <= self.hub.depth,
            "a phaser may not be passed on inside a finish nested deeper than the one that created it; \
             create the phaser in the inner finish, or start the child outside it"
        );
        Phaser::join(self.hub.clone(), mode, self.phase())
    }

    /// Ends this task's part in the current phase: signals, if its mode does and it has not yet, and then waits,
    /// if its mode does.
    ///
    /// # Cancel safety
    /// It signals at its first poll, or on a bounded phaser once there is room. That signal stands if the future
    /// is dropped, and the next call only waits.
    ///
    /// # Panics
    /// Never.
    #[expect(clippy::should_implement_trait, reason = "Habanero's name, and it returns a future")]
    #[inline]
    pub fn next(&mut self) -> impl Future<Output = ()> + Send + Unpin {
        Next { phaser: self, is_unpolled: true }
    }

    /// Signals the current phase and goes on, so that work which the others do not need overlaps their arrival.
    ///
    /// In a mode that waits, a second signal before the wait does nothing. A signal-only registration signals
    /// one more phase with each call.
    ///
    /// ```
    /// serrano::run(|cx| {
    ///     serrano::finish_phased(async move |mut ph| {
    ///         let mut child = ph.register(serrano::Mode::SignalWait);
    ///         let child = cx.future(async move { child.next().await });
    ///         ph.signal();
    ///         child.await; // it passes the barrier before this task waits there
    ///         ph.wait().await;
    ///     })
    /// });
    /// ```
    ///
    /// # Panics
    /// If the registration is wait-only, or the phaser is bounded: there a signal may have to suspend.
    #[track_caller]
    pub fn signal(&mut self) {
        assert!(self.mode.signals(), "a WaitOnly registration may not signal; call `wait` or `next`");
        assert!(
            self.hub.bound.is_none(),
            "`signal` cannot suspend, and so cannot keep a bounded phaser's bound; use `next().await`"
        );
        if self.owes_signal() {
            self.note_signal();
            let mut state = self.hub.lock();
            self.progress.signal(&mut state);
            self.hub.settle(state, self.progress.standing());
        }
    }

    /// Waits until the current phase is complete, and enters the next.
    ///
    /// # Cancel safety
    /// Dropping it loses nothing: the registration stays in its phase.
    ///
    /// # Panics
    /// If the registration is signal-only, or should have signalled this phase and has not.
    #[track_caller]
    pub fn wait(&mut self) -> impl Future<Output = ()> + Send + Unpin {
        assert!(self.mode.waits(), "a SignalOnly registration may not wait; call `signal` or `next`");
        assert!(
            !self.owes_signal(),
            "a registration that signals must do so before it waits, or it would wait for itself; \
             call `signal` first, or use `next`"
        );
        step(|waker| self.poll_wait(waker))
    }

    /// The phase that this registration is in, from 0.
    pub fn phase(&self) -> u64 {
        if self.mode.waits() { self.progress.waited } else { self.progress.signalled }
    }

    /// The mode that it was registered with.
    pub fn mode(&self) -> Mode {
        self.mode
    }
}

impl fmt::Debug for Phaser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Phaser")
            .field("mode", &self.mode)
            .field("phase", &self.phase())
            .finish_non_exhaustive()
    }
}

/// [`Phaser::next`] on several phasers: signals all, and then waits on all. So, unlike one `next` after another,
/// it cannot deadlock on the order in which tasks name them.
///
/// ```
/// use serrano::{Mode, Phaser, next_all};
///
/// serrano::run(async |cx| {
///     let (mut a, mut b) = (Phaser::new(), Phaser::new());
///     let mut theirs = [b.register(Mode::SignalWait), a.register(Mode::SignalWait)];
///     cx.spawn(async move { next_all(&mut theirs).await });
///     next_all([&mut a, &mut b]).await;
/// });
/// ```
///
/// # Cancel safety
/// Signals that it gave and waits that ended stand if it is dropped, so the registrations may then be in
/// different phases. [`Phaser::phase`] tells which have moved on.
///
/// # Panics
/// Never.
pub fn next_all<'a>(
    registrations: impl IntoIterator<Item = &'a mut Phaser>,
) -> impl Future<Output = ()> + Send + Unpin {
    let mut unfinished: Vec<&mut Phaser> = registrations.into_iter().collect();
    step(move |waker| {
        unfinished.retain_mut(|each| each.poll_signal(waker).is_pending() || each.mode.waits());
        unfinished.retain_mut(|each| each.owes_signal() || each.poll_wait(waker).is_pending());
        if unfinished.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    })
}
