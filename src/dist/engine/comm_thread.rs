//! The communication thread: the only one that touches the transport, and the one that keeps time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::node::Node;
use super::watchdog::{GRACE, Watchdog, say};
use super::wire::{self, Header, Kind};
use crate::dist::Error;
use crate::dist::transport::{Idle, Transport};

/// How long after the last traffic a polled transport is still polled between yields, with no naps.
const ALERT: Duration = Duration::from_micros(500);
/// After sending only a small frame, the thread keeps its core this long, because the answer is often that close.
const EXPECTANT: Duration = Duration::from_micros(12);
const SMALL_FRAMES: std::ops::Range<usize> = wire::HEADER_BYTES + 1..256;
/// Naps grow with the time since the last traffic, within these bounds.
const NAPS: (Duration, Duration) = (Duration::from_micros(20), Duration::from_millis(1));
/// How often an open epoch is checked for stalled links, and the watchdog ticks.
const STALL_CHECK: Duration = Duration::from_millis(250);
/// Frames taken in before the outgoing ones get another turn.
const BURST: usize = 64;

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Numbers the frames between this rank and one other, and puts those that arrive back in order.
#[derive(Default)]
struct Link {
    sent: u64,
    delivered: u64,
    overtaking: BTreeMap<u64, (Header, Vec<u8>)>,
}

struct CommThread<'a> {
    node: &'a Node,
    transport: &'a mut dyn Transport,
    links: BTreeMap<usize, Link>,
    watchdog: Watchdog,
}

/// Serves `node` until its program has ended.
pub(crate) fn serve(node: &Node, transport: &mut dyn Transport) {
    let waker = Waker::from(Arc::new(Unparker(thread::current())));
    let mut comm_thread =
        CommThread { node, transport, links: BTreeMap::new(), watchdog: Watchdog::default() };
    let mut last_traffic = Instant::now();
    let mut expectant = false;
    let mut stall_check = last_traffic + STALL_CHECK;
    while node.stop.cause().is_none() {
        let now = Instant::now();
        let post = node.take_post(now);
        let sent = !post.frames.is_empty();
        let only_small = post.frames.iter().all(|(_, frame)| SMALL_FRAMES.contains(&frame.len()));
        let received =
            comm_thread.send(post.frames).and_then(|()| comm_thread.receive()).unwrap_or_else(|cause| {
                node.abort(cause);
                BURST
            });
        if post.program_ended && node.stop.cause().is_none() {
            return;
        }
        if sent || received > 0 {
            (last_traffic, expectant) = (now, received == 0 && only_small);
        }
        if post.flush_at.is_some_and(|due| due <= now) {
            node.current_epoch().inspect(|epoch| epoch.flush_on_timer());
            continue;
        }
        if now >= stall_check {
            comm_thread.watch(now - stall_check + STALL_CHECK);
            stall_check = now + STALL_CHECK;
            node.current_epoch().inspect(|epoch| epoch.lend_to_stalled_links(now));
        }
        if received == BURST || node.has_frames_to_send() {
            continue;
        }
        let quiet_for = now - last_traffic;
        let wake_by = match comm_thread.transport.idle(&waker) {
            Idle::Poll if expectant && quiet_for < EXPECTANT => continue,
            Idle::Poll if quiet_for < ALERT => {
                thread::yield_now();
                continue;
            }
            Idle::Poll => now + (quiet_for / 256).clamp(NAPS.0, NAPS.1),
            Idle::Sleep => stall_check,
            Idle::SleepUntil(time) => time.min(stall_check),
        };
        let wake_by = post.flush_at.map_or(wake_by, |due| due.min(wake_by));
        thread::park_timeout(wake_by.saturating_duration_since(Instant::now()));
    }
    comm_thread.wind_down();
}

impl CommThread<'_> {
    fn watch(&mut self, passed: Duration) {
        if let Some(cause) = self.watchdog.tick(self.node, passed, self.links.keys().copied()) {
            self.transport.abort(&cause);
        }
    }

    fn send(&mut self, frames: Vec<(usize, Vec<u8>)>) -> Result<(), Error> {
        for (to, mut frame) in frames {
            let link = self.links.entry(to).or_default();
            wire::number(&mut frame, link.sent);
            link.sent += 1;
            self.transport.send(to, frame).map_err(|cause| Error::transport(self.node.id, cause))?;
        }
        Ok(())
    }

    /// Takes in up to a burst of frames, and says how many.
    fn receive(&mut self) -> Result<usize, Error> {
        let node = self.node;
        for taken in 0..BURST {
            let arrival = self.transport.receive().map_err(|cause| Error::transport(node.id, cause))?;
            let Some((from, frame)) = arrival else { return Ok(taken) };
            let corrupt = |cause: &str| Error::corrupt(node.id, from, cause);
            let (header, sequence) = Header::read(&frame).map_err(|cause| corrupt(&cause))?;
            if from >= node.ranks || from == node.id {
                return Err(corrupt("no other rank has that number"));
            }
            self.watchdog.hear(node, from, header);
            let link = self.links.entry(from).or_default();
            // The frames before an abort may never come.
            if sequence == link.delivered || header.kind == Kind::Abort {
                link.delivered += 1;
                node.receive(from, header, frame);
            } else if sequence < link.delivered || link.overtaking.insert(sequence, (header, frame)).is_some()
            {
                return Err(corrupt("it was delivered twice"));
            }
            while let Some((header, frame)) = link.overtaking.remove(&link.delivered) {
                link.delivered += 1;
                node.receive(from, header, frame);
            }
        }
        Ok(BURST)
    }

    /// After the run has failed: passes the news on, and waits for the program to stop.
    fn wind_down(&mut self) {
        let deadline = Instant::now() + GRACE;
        let mut aborted = false;
        loop {
            let post = self.node.take_post(deadline);
            for (to, frame) in post.frames {
                if Header::read(&frame).is_ok_and(|(header, _)| header.kind == Kind::Abort) {
                    // The first failure is the one to report, and the transport may be what failed.
                    let _ = self.send(vec![(to, frame)]);
                }
            }
            if post.program_ended {
                return;
            }
            if !aborted && Instant::now() >= deadline {
                aborted = true;
                if let Some(cause) = self.node.stop.cause() {
                    say(&format!("the run has failed ({cause}), and rank {} has not stopped", self.node.id));
                    self.transport.abort(cause);
                }
            }
            thread::park_timeout(STALL_CHECK);
        }
    }
}
