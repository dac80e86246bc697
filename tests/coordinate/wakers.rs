//! The constructs under other executors' wakers.

use crate::common::watched;
use serrano::Mode::{SignalWait, WaitOnly};
use serrano::{Inbox, Phaser};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};

struct Calls<F>(F);

impl<F: Fn()> Wake for Calls<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

/// Polls `future`, which must suspend, with a waker that calls `on_wake`.
fn suspend(future: Pin<&mut impl Future>, on_wake: impl Fn() + Send + Sync + 'static) {
    let waker = Waker::from(Arc::new(Calls(on_wake)));
    assert!(future.poll(&mut Context::from_waker(&waker)).is_pending());
}

#[test]
fn only_the_newest_waker_is_woken_and_one_that_panics_costs_no_other_its_wake() {
    static WOKEN: AtomicUsize = AtomicUsize::new(0);
    let mut ph = Phaser::new();
    let (mut first, mut second) = (ph.register(SignalWait), ph.register(WaitOnly));
    suspend(pin!(first.next()), || crate::common::fail("on purpose"));
    let mut wait = pin!(second.wait());
    suspend(wait.as_mut(), || _ = WOKEN.fetch_add(10, SeqCst));
    suspend(wait, || _ = WOKEN.fetch_add(1, SeqCst));
    ph.signal();
    assert_eq!(WOKEN.load(SeqCst), 1);
}

#[test]
fn a_member_of_a_barrier_may_change_its_waker_between_phases_and_drops_it_when_it_leaves() {
    let mut last = Phaser::new();
    let mut members = [last.register(SignalWait), last.register(SignalWait)];
    let wakes = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let wakers =
        wakes.clone().map(|count| Waker::from(Arc::new(Calls(move || _ = count.fetch_add(1, SeqCst)))));
    for (chosen, expected) in [(0, [2, 0]), (0, [4, 0]), (1, [4, 2]), (1, [4, 4])] {
        let mut context = Context::from_waker(&wakers[chosen]);
        assert!(members.iter_mut().all(|member| pin!(member.next()).poll(&mut context).is_pending()));
        assert!(crate::passes(last.next()));
        assert_eq!(wakes.each_ref().map(|count| count.load(SeqCst)), expected);
        assert!(members.iter_mut().all(|member| pin!(member.next()).poll(&mut context).is_ready()));
    }
    drop((members, wakers));
    assert!(wakes.iter().all(|count| Arc::strong_count(count) == 1));
}

#[test]
fn a_waker_may_use_what_woke_it() {
    static WOKEN: AtomicUsize = AtomicUsize::new(0);
    watched("wakers that come back", || {
        let mut ph = Phaser::new();
        let (mut waiter, spare) = (ph.register(WaitOnly), ph.register(WaitOnly));
        suspend(pin!(waiter.wait()), move || {
            drop(spare.register(WaitOnly));
            WOKEN.fetch_add(1, SeqCst);
        });
        ph.signal();

        let inbox = Inbox::bounded(1);
        let (address, spare) = (inbox.address(), inbox.address());
        address.try_send(0).unwrap();
        let mut send = pin!(address.send(1));
        suspend(send.as_mut(), || _ = WOKEN.fetch_add(10, SeqCst));
        suspend(send, move || _ = WOKEN.fetch_add(usize::from(spare.has_exited()), SeqCst));
        drop(inbox);
    });
    assert_eq!(WOKEN.load(SeqCst), 2);
}

#[test]
fn tasks_of_tokio_can_meet_at_a_phaser() {
    watched("tokio", || {
        let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let mut ph = Phaser::new();
        let mut theirs = ph.register(SignalWait);
        let task = tokio.spawn(async move {
            theirs.next().await;
            theirs.phase()
        });
        tokio.block_on(ph.next());
        assert_eq!(tokio.block_on(task).unwrap(), 1);
    });
}
