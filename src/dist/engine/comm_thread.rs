//! The communication thread: it serves the `port`, and keeps time.

use std::mem;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::node::Node;
use super::port::{BURST, EXPECTANT, Turn, are_small};
use super::watchdog::{GRACE, say};
use super::wire::{Header, Kind};
use crate::dist::transport::{Idle, Transport};

/// How long after the last traffic a polled transport is still polled between yields, with no naps.
const ALERT: Duration = Duration::from_micros(500);
/// Naps grow with the time since the last traffic, within these bounds.
const NAPS: (Duration, Duration) = (Duration::from_micros(20), Duration::from_millis(1));
/// How often an open epoch is checked for stalled links, and the watchdog ticks.
const STALL_CHECK: Duration = Duration::from_millis(250);

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// What follows a turn, once the port is free.
enum Next {
    Poll,
    Yield,
    SleepUntil(Instant),
    End,
}

struct CommThread<'a> {
    node: &'a Node,
    waker: Waker,
    last_traffic: Instant,
    expectant: bool,
    stall_check: Instant,
}

/// Serves `node` until its program has ended.
pub(crate) fn serve(node: &Node, transport: &mut dyn Transport) {
    let (waker, now) = (Waker::from(Arc::new(Unparker(thread::current()))), Instant::now());
    let mut comm_thread =
        CommThread { node, waker, last_traffic: now, expectant: false, stall_check: now + STALL_CHECK };
    while node.stop.cause().is_none() {
        match node.take_turn(transport, |turn| comm_thread.step(turn)) {
            Next::Poll => {}
            Next::Yield => thread::yield_now(),
            Next::SleepUntil(time) => thread::park_timeout(time.saturating_duration_since(Instant::now())),
            Next::End => return,
        }
    }
    wind_down(node, transport);
}

impl CommThread<'_> {
    fn step(&mut self, turn: &mut Turn<'_>) -> Next {
        let (node, now) = (self.node, Instant::now());
        let post = node.take_post(now);
        let sent = !post.frames.is_empty();
        let only_small = are_small(&post.frames);
        let received = turn.send(post.frames).and_then(|()| turn.receive(BURST)).unwrap_or_else(|cause| {
            node.abort(cause);
            BURST
        });
        if post.program_ended && node.stop.cause().is_none() {
            return Next::End;
        }
        if mem::take(turn.has_stood_in) {
            (self.last_traffic, self.expectant) = (now, false);
        }
        if sent || received > 0 {
            (self.last_traffic, self.expectant) = (now, received == 0 && only_small);
        }
        if post.flush_at.is_some_and(|due| due <= now) {
            node.current_epoch().inspect(|epoch| epoch.flush_on_timer());
            return Next::Poll;
        }
        if now >= self.stall_check {
            turn.watch(now - self.stall_check + STALL_CHECK);
            self.stall_check = now + STALL_CHECK;
            node.current_epoch().inspect(|epoch| epoch.lend_to_stalled_links(now));
        }
        if received == BURST || node.has_frames_to_send() {
            return Next::Poll;
        }
        let quiet_for = now - self.last_traffic;
        let wake_by = match turn.transport.idle(&self.waker) {
            Idle::Poll if self.expectant && quiet_for < EXPECTANT => return Next::Poll,
            Idle::Poll if quiet_for < ALERT => return Next::Yield,
            Idle::Poll => now + (quiet_for / 256).clamp(NAPS.0, NAPS.1),
            Idle::Sleep => self.stall_check,
            Idle::SleepUntil(time) => time.min(self.stall_check),
        };
        Next::SleepUntil(post.flush_at.map_or(wake_by, |due| due.min(wake_by)))
    }
}

/// After the run has failed: passes the news on, and waits for the program to stop.
fn wind_down(node: &Node, transport: &mut dyn Transport) {
    let deadline = Instant::now() + GRACE;
    let mut aborted = false;
    loop {
        let post = node.take_post(deadline);
        for (to, frame) in post.frames {
            if Header::read(&frame).is_ok_and(|(header, _)| header.kind == Kind::Abort) {
                // The first failure is the one to report, and the transport may be what failed.
                let _ = node.take_turn(transport, |turn| turn.send(vec![(to, frame)]));
            }
        }
        if post.program_ended {
            return;
        }
        if !aborted && Instant::now() >= deadline {
            aborted = true;
            if let Some(cause) = node.stop.cause() {
                say(&format!("the run has failed ({cause}), and rank {} has not stopped", node.id));
                node.take_turn(transport, |turn| turn.transport.abort(cause));
            }
        }
        thread::park_timeout(STALL_CHECK);
    }
}
