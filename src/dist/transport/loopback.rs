//! Ranks that are threads of one process.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::{fmt, io};

use super::{Idle, Transport};
use crate::dist::{Error, ErrorKind};
use crate::primitives::Mutex;

/// The transport between the threads of one process, which [`Cluster::run`](crate::dist::Cluster::run) uses
/// outside a launcher. [`Transport`] has an example.
pub struct Loopback {
    rank: usize,
    ranks_per_host: usize,
    closed: bool,
    group: Arc<Group>,
}

struct Group {
    mailboxes: Vec<Mutex<Mailbox>>,
    failure: OnceLock<Error>,
}

#[derive(Default)]
struct Mailbox {
    buffers: VecDeque<(usize, Vec<u8>)>,
    sleeper: Option<Waker>,
}

impl Loopback {
    /// The connected ends of `ranks` ranks, in rank order.
    pub fn group(ranks: usize) -> Vec<Self> {
        let mailboxes = (0..ranks).map(|_| Mutex::new(Mailbox::default())).collect();
        let group = Arc::new(Group { mailboxes, failure: OnceLock::new() });
        (0..ranks)
            .map(|rank| Self { rank, ranks_per_host: ranks, closed: false, group: group.clone() })
            .collect()
    }

    pub(in crate::dist) fn with_ranks_per_host(mut self, ranks: usize) -> Self {
        self.ranks_per_host = ranks;
        self
    }

    fn fail(&self, cause: Error) {
        if self.group.failure.set(cause).is_ok() {
            for mailbox in &self.group.mailboxes {
                let sleeper = mailbox.lock().sleeper.take();
                sleeper.into_iter().for_each(Waker::wake);
            }
        }
    }
}

impl Transport for Loopback {
    fn rank(&self) -> usize {
        self.rank
    }

    fn ranks(&self) -> usize {
        self.group.mailboxes.len()
    }

    fn send(&mut self, to: usize, buffer: Vec<u8>) -> io::Result<()> {
        let mailbox = self.group.mailboxes.get(to);
        let mut mailbox = mailbox.ok_or_else(|| io::Error::other(format!("there is no rank {to}")))?.lock();
        mailbox.buffers.push_back((self.rank, buffer));
        let sleeper = mailbox.sleeper.take();
        drop(mailbox);
        sleeper.into_iter().for_each(Waker::wake);
        Ok(())
    }

    fn receive(&mut self) -> io::Result<Option<(usize, Vec<u8>)>> {
        match self.group.failure.get() {
            Some(cause) => Err(io::Error::other(cause.clone())),
            None => Ok(self.group.mailboxes[self.rank].lock().buffers.pop_front()),
        }
    }

    fn close(&mut self, failure: Option<&Error>) -> io::Result<()> {
        self.closed = true;
        if let Some(cause) = failure {
            self.fail(cause.clone());
        }
        Ok(())
    }

    fn idle(&mut self, waker: &Waker) -> Idle {
        let sleeper = waker.clone();
        let mut mailbox = self.group.mailboxes[self.rank].lock();
        let _replaced = mailbox.sleeper.replace(sleeper);
        let empty = mailbox.buffers.is_empty();
        drop(mailbox);
        if !empty || self.group.failure.get().is_some() {
            waker.wake_by_ref();
        }
        Idle::Sleep
    }

    fn host(&self, rank: usize) -> usize {
        rank / self.ranks_per_host
    }

    fn shares_cpus_with(&self, _: usize) -> bool {
        true
    }
}

impl Drop for Loopback {
    fn drop(&mut self) {
        if !self.closed {
            self.fail(Error::new(ErrorKind::RankLeft, self.rank, "its transport was dropped during the run"));
        }
    }
}

impl fmt::Debug for Loopback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loopback").field("rank", &self.rank).field("ranks", &self.ranks()).finish()
    }
}
