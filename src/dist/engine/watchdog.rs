//! Notices that an epoch or a collective call has stalled, and finds out on which rank.
//!
//! It runs on the communication thread, which no task can hold up. When nothing has moved for a while, it pings the
//! ranks that this one has links with. Each answers whether it is itself waiting in a collective call. A rank is named
//! if it does not answer, or if this one waits for it and it waits for nobody. So a stall is reported by the
//! neighbours of its cause, and not by every rank.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use super::node::Node;
use super::wire::{Header, Kind};
use crate::dist::{Error, ErrorKind};

/// How long tasks have to stop after a failure, before they are reported.
pub(super) const GRACE: Duration = Duration::from_secs(3);
/// How long after that report the run is ended, so that other ranks can make theirs.
const LAST_REPORTS: Duration = Duration::from_secs(1);
/// A longer gap between ticks means that this process was paused, which says nothing about the others.
const LONGEST_TICK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Watchdog {
    /// The sum of the ticks, on which all times here are measured.
    clock: Duration,
    /// Calls begun, messages moved, and whether the epoch has failed.
    progress: (u64, u64, bool),
    stall: Stall,
    /// When each unanswered ping was sent.
    pinged: BTreeMap<usize, Duration>,
}

#[derive(Default)]
struct Stall {
    since: Duration,
    last_ping: Option<Duration>,
    reports: u32,
    /// The neighbour that this rank waits for, if it has answered that it waits for nobody.
    busy: Option<usize>,
    end_at: Option<Duration>,
}

/// Writes one line to standard error, in one piece so that the lines of several ranks do not mix.
pub(super) fn say(line: &str) {
    let _ = io::stderr().write_all(format!("serrano: {line}\n").as_bytes());
}

fn signal(node: &Node, to: usize, kind: Kind, value: bool) {
    node.send(to, Header { kind, epoch: 0, step: 0, value: value.into() }.frame(&[]));
}

impl Watchdog {
    /// Sees the header of every frame that arrives.
    #[inline]
    pub fn hear(&mut self, node: &Node, from: usize, header: Header) {
        self.pinged.remove(&from);
        match header.kind {
            Kind::Ping => signal(node, from, Kind::Pong, node.collectives.awaited().is_some()),
            Kind::Pong if node.collectives.awaited() == Some(from) => {
                self.stall.busy = (header.value == 0).then_some(from);
            }
            _ => {}
        }
    }

    /// Lets time pass. Gives the error of a failed epoch that will not stop, for which the transport should end the run.
    pub fn tick(
        &mut self,
        node: &Node,
        passed: Duration,
        links: impl Iterator<Item = usize>,
    ) -> Option<Error> {
        self.clock += passed.min(LONGEST_TICK);
        let (now, epoch, max_silence) = (self.clock, node.current_epoch(), node.settings.max_silence());
        let failure = epoch.as_ref().and_then(|epoch| epoch.stop.cause());
        let (stats, awaited) = (node.gauges.read(), node.collectives.awaited());
        let moved = if failure.is_some() { 0 } else { stats.messages + stats.handled };
        let progress = (node.collectives.calls(), moved, failure.is_some());
        let activity = node.collectives.activity();
        if progress != std::mem::replace(&mut self.progress, progress) || activity.is_none() {
            self.stall = Stall { since: now, ..Stall::default() };
        }
        let activity = activity?;
        if let Some((&rank, _)) = self.pinged.iter().find(|&(_, &sent)| now - sent >= max_silence) {
            let cause = format!(
                "rank {rank} has not answered for {max_silence:?} in {activity}; it has stopped, or the link to it is cut"
            );
            node.abort(node.error(ErrorKind::Transport, cause));
            return None;
        }

        let patience = if failure.is_some() { GRACE } else { node.settings.watchdog() };
        let (stall, pause) = (&mut self.stall, patience.min(max_silence) / 2);
        if now - stall.last_ping.unwrap_or(stall.since) >= pause {
            stall.last_ping = Some(now);
            for rank in links.chain(node.collectives.neighbours()) {
                self.pinged.entry(rank).or_insert_with(|| (signal(node, rank, Kind::Ping, false), now).1);
            }
        }
        if let Some(cause) = failure.filter(|_| stall.end_at.take_if(|end| now >= *end).is_some()) {
            return Some(cause.clone());
        }
        // Each report doubles the wait for the next.
        if now - stall.since < patience.saturating_mul(2_u32.saturating_pow(stall.reports)) {
            return None;
        }

        let silent = self.pinged.iter().filter(|&(_, &sent)| now - sent > pause / 2);
        let mut culprits: Vec<_> =
            silent.map(|(rank, _)| format!("rank {rank}, which does not answer")).collect();
        let running = epoch.as_ref().is_some_and(|epoch| epoch.stopped.get().is_none()) && awaited.is_none();
        // If every rank is at work then none waits for another, and rank 0 speaks for them.
        let names_itself = running && (failure.is_some() || node.id == 0 && culprits.is_empty());
        let busy = stall.busy.filter(|&rank| awaited == Some(rank)).or(names_itself.then_some(node.id));
        let state = if failure.is_some() { "has not stopped" } else { "is still at work" };
        culprits.extend(busy.map(|rank| format!("rank {rank}, which {state}")));
        if !culprits.is_empty() {
            stall.reports += 1;
            let (culprits, seconds) = (culprits.join(", and "), (now - stall.since).as_secs());
            let waiting = format!("has waited {seconds} s on rank {} for {culprits}", node.id);
            match failure {
                Some(cause) => say(&format!("an epoch has failed ({cause}), and {waiting}")),
                None => say(&format!("{activity} {waiting}")),
            }
            stall.end_at = failure.map(|_| now + LAST_REPORTS);
        }
        None
    }
}
