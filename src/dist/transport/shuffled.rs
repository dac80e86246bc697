//! A transport that misbehaves as far as the contract allows.

use std::collections::BTreeMap;
use std::io;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::{Idle, Transport};
use crate::dist::Error;
use crate::dist::distribution::mix;

/// Delays and reorders what another transport receives, for [`Cluster::shuffle`](crate::dist::Cluster::shuffle).
pub(crate) struct Shuffled<T> {
    inner: T,
    seed: u64,
    arrivals: u64,
    /// By when each is due, and its number to tell equal times apart.
    delayed: BTreeMap<(Instant, u64), (usize, Vec<u8>)>,
}

impl<T: Transport> Shuffled<T> {
    pub fn new(inner: T, seed: u64) -> Self {
        Self { seed: mix(mix(seed) ^ inner.rank() as u64), inner, arrivals: 0, delayed: BTreeMap::new() }
    }
}

impl<T: Transport> Transport for Shuffled<T> {
    fn rank(&self) -> usize {
        self.inner.rank()
    }

    fn ranks(&self) -> usize {
        self.inner.ranks()
    }

    fn send(&mut self, to: usize, buffer: Vec<u8>) -> io::Result<()> {
        self.inner.send(to, buffer)
    }

    fn receive(&mut self) -> io::Result<Option<(usize, Vec<u8>)>> {
        let now = Instant::now();
        while let Some(arrival) = self.inner.receive()? {
            self.arrivals += 1;
            let random = mix(self.seed.wrapping_add(self.arrivals));
            let micros = if random & 1 == 0 { 0 } else { (random >> 53) >> (random >> 1 & 7) };
            self.delayed.insert((now + Duration::from_micros(micros), self.arrivals), arrival);
        }
        Ok(self.delayed.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove()))
    }

    fn close(&mut self, failure: Option<&Error>) -> io::Result<()> {
        self.inner.close(failure)
    }

    fn idle(&mut self, waker: &Waker) -> Idle {
        match (self.inner.idle(waker), self.delayed.first_key_value()) {
            (Idle::Sleep, Some((&(due, _), _))) => Idle::SleepUntil(due),
            (Idle::SleepUntil(other), Some((&(due, _), _))) => Idle::SleepUntil(due.min(other)),
            (idle, _) => idle,
        }
    }

    fn host(&self, rank: usize) -> usize {
        self.inner.host(rank)
    }

    fn shares_cpus_with(&self, rank: usize) -> bool {
        self.inner.shares_cpus_with(rank)
    }

    fn abort(&mut self, cause: &Error) {
        self.inner.abort(cause);
    }
}
