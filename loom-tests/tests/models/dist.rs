//! The counts by which a rank learns that an epoch has nothing left there, and the flushes that they cover.

#![allow(dead_code, reason = "the rest of these files has no part in the counts")]

#[path = "../../../src/dist/engine/coalesce.rs"]
mod coalesce;
#[path = "../../../src/dist/engine/ledger.rs"]
mod ledger;
#[path = "../../../src/dist/engine/waiters.rs"]
mod waiters;
#[path = "../../../src/dist/engine/wire.rs"]
mod wire;

use crate::support::*;
use coalesce::{Buffer, Coalescer, Duties, Outlet, Sizes, Target};
use ledger::{Buffers, Ledger, Lull};
use loom::thread::{self, JoinHandle};
use std::sync::Arc;

/// An epoch's sending side, whose body is still running.
struct Rank {
    ledger: Ledger,
    coalescer: Coalescer,
    buffers_out: Tally,
}

impl Outlet for Rank {
    fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    fn next_hop(&self, destination: usize) -> usize {
        destination
    }

    fn spare(&self) -> Vec<u8> {
        Vec::new()
    }

    fn accept(&self, _: usize, _: Buffer) {
        self.ledger.depart();
        self.buffers_out.bump();
    }
}

impl Rank {
    fn new() -> Arc<Self> {
        let sizes = Sizes { ranks: 2, lanes: 1, first_helper_lane: 1, block_bytes: 64, buffer_bytes: 256 };
        Arc::new(Self {
            ledger: Ledger::new(),
            coalescer: Coalescer::new(sizes),
            buffers_out: Tally::default(),
        })
    }

    fn send(&self, destination: usize) -> Duties {
        self.coalescer.write(self, 0, Target { channel: 0, destination, urgent: false }, 1, [&[0]])
    }

    fn flush(&self) {
        let _ = self.coalescer.flush(self);
    }

    fn settle(&self) -> Buffers {
        loop {
            match block_on(self.ledger.lull()).0 {
                Lull::Settled(buffers) => return buffers,
                _ => self.flush(),
            }
            thread::yield_now();
        }
    }

    fn beside<T: 'static>(self: &Arc<Self>, race: fn(&Self) -> T) -> JoinHandle<T> {
        let rank = self.clone();
        thread::spawn(move || race(&rank))
    }
}

#[test]
fn a_rank_does_not_settle_in_the_middle_of_the_timers_flush() {
    check(3, &["the timer sent it", "settling sent it"], || {
        let rank = Rank::new();
        let _ = rank.send(1);
        rank.ledger.check_out();
        loom::explore();
        let timer = rank.beside(|rank| rank.coalescer.flush(rank).has(Duties::ANNOUNCE));
        assert_eq!(rank.settle(), Buffers { sent: 1, received: 0 });
        saw(if timer.join().unwrap() { "the timer sent it" } else { "settling sent it" });
    });
}

#[test]
fn a_report_that_counts_an_arrival_counts_all_that_it_led_to() {
    check(3, &["before the arrival", "after the arrival"], || {
        let rank = Rank::new();
        rank.ledger.check_out();
        loom::explore();
        let handler = rank.beside(|rank| {
            rank.ledger.arrive();
            assert!(rank.ledger.check_in(), "an async handler starts");
            rank.ledger.check_out();
            assert!(!rank.send(1).has(Duties::REFUSED));
            rank.ledger.check_out();
        });
        let Buffers { sent, received } = rank.settle();
        assert_eq!(sent, received);
        saw(if received == 0 { "before the arrival" } else { "after the arrival" });
        handler.join().unwrap();
    });
}

#[test]
fn a_message_from_outside_the_epoch_is_counted_or_refused() {
    check(3, &["counted", "refused"], || {
        let rank = Rank::new();
        loom::explore();
        let outsider = rank.beside(|rank| rank.send(1).has(Duties::REFUSED));
        rank.ledger.check_out();
        let (sent, refused) = (rank.settle().sent, outsider.join().unwrap());
        assert_eq!(sent, u64::from(!refused));
        saw(if refused { "refused" } else { "counted" });
    });
}

#[test]
fn when_a_flush_returns_earlier_messages_have_left_whoever_took_them() {
    check(3, &["the other flush sent it", "this flush sent it"], || {
        let rank = Rank::new();
        let _ = rank.send(1);
        loom::explore();
        let other = rank.beside(|rank| rank.coalescer.flush(rank).has(Duties::ANNOUNCE));
        rank.flush();
        assert_eq!(rank.buffers_out.get(), 1);
        saw(if other.join().unwrap() { "the other flush sent it" } else { "this flush sent it" });
    });
}

#[test]
fn a_message_that_the_timer_misses_starts_it_again() {
    check(3, &["flushed", "started again"], || {
        let rank = Rank::new();
        assert!(rank.send(0).has(Duties::START_TIMER));
        loom::explore();
        let sender = rank.beside(|rank| rank.send(1).has(Duties::START_TIMER));
        rank.ledger.timer_fired();
        rank.flush();
        let started = sender.join().unwrap();
        assert!(started || rank.buffers_out.get() == 2);
        saw(if started { "started again" } else { "flushed" });
    });
}
