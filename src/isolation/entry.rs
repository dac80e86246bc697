//! Entering and leaving a section.
//!
//! A section takes its locks in one order, the world's first and then its objects' by address, so no cycle of
//! waits can form. The global form conflicts with every other through the world's locks: it writes all of them,
//! and an object form reads one. Each worker has its own, so sections on unrelated objects share no memory.

use super::lock::{Access, Lock};
use super::{Claim, Section};
use crate::primitives::explorer::{self, Step};
use crate::primitives::{CORE_LOOM, Padded, thread_state};
use crate::raw::observe::{self, Awaited, Event, HookSlot, Site, SyncKind};
use crate::raw::{Checkpoint, Hook, HookSet, Start};
use crate::wait::queue::Ticket;
use std::cell::Cell;
use std::future::poll_fn;
use std::panic::Location;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

#[cfg(not(serrano_core_model))]
static WORLD: std::sync::LazyLock<Vec<Padded<Lock>>> = std::sync::LazyLock::new(|| {
    let cores = crate::primitives::affinity::core_count();
    (0..cores.min(64)).map(|_| Padded::default()).collect()
});

#[cfg(serrano_core_model)]
loom::lazy_static! {
    static ref WORLD: [Padded<Lock>; 1] = Default::default();
}

/// An explorer's sections must not wait for those of other tests in its process.
fn world() -> &'static [Padded<Lock>] {
    std::thread_local!(static OWN: &'static [Padded<Lock>; 1] = Box::leak(Box::default()));
    if explorer::is_exploring() { OWN.with(|own| &own[..]) } else { &WORLD[..] }
}

thread_state! {
    /// Whether this thread is running a section's body.
    static IS_INSIDE: Cell<bool> = Cell::new(false);
}

/// Runs `body` isolated on `claims`, which are in the locks' order, or for `None` from every other section.
pub(super) async fn run<R>(
    claims: Option<&[Claim<'_>]>,
    site: &'static Location<'static>,
    body: impl FnOnce(&Section<'_>) -> R,
) -> R {
    explorer::tell(Step::At(site));
    Checkpoint::default().await;
    explorer::tell(Step::At(site));
    explorer::tell(Step::Contend);
    let mut entry = Entry::new(claims);
    poll_fn(|cx| {
        assert!(
            !IS_INSIDE.with(Cell::get),
            "the isolated section at {site} was polled inside another, whose body may not suspend; name every \
             object in the outer section, and reach them through its `Section`"
        );
        entry.poll_locks(cx.waker(), site)
    })
    .await;
    let _observed = observe::may_be_observed().then(|| Observed::enter(claims, site));
    let _inside = Inside::enter();
    forbidding_tasks(|| body(&Section { claims }))
}

/// The locks of one section. Dropping it frees those that it has, and passes on its turn at the next.
struct Entry<'a> {
    world: &'a [Padded<Lock>],
    world_access: Access,
    claims: &'a [Claim<'a>],
    held: usize,
    ticket: Option<Ticket>,
}

impl<'a> Entry<'a> {
    fn new(claims: Option<&'a [Claim<'a>]>) -> Self {
        let (world, world_access) = match claims {
            None => (world(), Access::Write),
            Some(_) => {
                let own = crate::raw::worker_index().unwrap_or(0) % world().len();
                (&world()[own..=own], Access::Read)
            }
        };
        Entry { world, world_access, claims: claims.unwrap_or_default(), held: 0, ticket: None }
    }

    fn nth(&self, index: usize) -> Claim<'a> {
        match self.world.get(index) {
            Some(lock) => Claim { lock, access: self.world_access },
            None => self.claims[index - self.world.len()],
        }
    }

    /// Every section suspends here.
    fn poll_locks(&mut self, waker: &Waker, site: Site) -> Poll<()> {
        while self.held < self.world.len() + self.claims.len() {
            let Claim { lock, access } = self.nth(self.held);
            self.note_end_of_wait();
            if lock.poll_acquire(access, &mut self.ticket, waker).is_pending() {
                let on = Awaited::Section(if self.held < self.world.len() { &EVERYTHING } else { &lock.1 });
                let (key, made_at) = (observe::key_of(self), lock.2.site());
                observe::notice(|| Event::Wait { key, on, waker, site, made_at });
                explorer::tell(Step::Wait("an isolated section"));
                return Poll::Pending;
            }
            self.held += 1;
        }
        Poll::Ready(())
    }

    #[inline(always)]
    fn note_end_of_wait(&self) {
        if self.ticket.is_some() {
            observe::notice(|| Event::StopWaiting { key: observe::key_of(self) });
        }
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.note_end_of_wait();
        if let Some(ticket) = self.ticket {
            let Claim { lock, access } = self.nth(self.held);
            lock.give_up(access, ticket);
        }
        (0..self.held).rev().map(|index| self.nth(index)).for_each(|claim| claim.lock.release(claim.access));
    }
}

/// Spans a body: every section is entered and left here, with all its locks held.
struct Inside;

impl Inside {
    fn enter() -> Inside {
        IS_INSIDE.with(|inside| inside.set(true));
        Inside
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        IS_INSIDE.with(|inside| inside.set(false));
    }
}

/// Fails the enclosing finish when a task is started, which also keeps that task from running.
enum NoTasks {
    InBody,
    /// In a closure of a `sync::join` that the body waits for, on whichever thread.
    InClosure,
}

impl Hook for NoTasks {
    fn spawn(&self, how: Start, site: &'static Location<'static>) -> Option<Arc<dyn Hook>> {
        // A job that was submitted from the body inherits the hook, and is no part of the section.
        if matches!(self, NoTasks::InBody) && !IS_INSIDE.with(Cell::get) {
            return None;
        }
        assert!(
            matches!(how, Start::Branch | Start::Iteration),
            "a task may not be started inside an isolated section, as one was at {site}; \
             return what it needs from the section, and start it afterwards"
        );
        matches!(self, NoTasks::InBody).then(|| Arc::new(NoTasks::InClosure) as _)
    }
}

fn forbidding_tasks<R>(body: impl FnOnce() -> R) -> R {
    /// Serves every task that has no context of its own, with no allocation.
    static PLAIN: OnceLock<HookSet> = OnceLock::new();
    let extended = || HookSet::current_with(Arc::new(NoTasks::InBody), |_| false);
    match HookSet::current() {
        // A model would count it as a leak.
        None if !CORE_LOOM => PLAIN.get_or_init(extended).overlay(body),
        _ => extended().overlay(body),
    }
}

/// To observers the world has one lock, whichever worker reads it.
static EVERYTHING: HookSlot = HookSlot::new();

/// Tells observers which locks a section holds.
struct Observed<'a>(Option<&'a [Claim<'a>]>);

impl<'a> Observed<'a> {
    #[cold]
    fn enter(claims: Option<&'a [Claim<'a>]>, site: Site) -> Self {
        let section = Observed(claims);
        section.tell(|lock, exclusive| Event::Lock {
            lock,
            exclusive,
            sync_kind: SyncKind::Isolation,
            section: Some(site),
        });
        section
    }

    fn tell(&self, event: impl Fn(&'a HookSlot, bool) -> Event<'a>) {
        observe::notice(|| event(&EVERYTHING, self.0.is_none()));
        for claim in self.0.unwrap_or_default() {
            observe::notice(|| event(&claim.lock.1, claim.access == Access::Write));
        }
    }
}

impl Drop for Observed<'_> {
    #[cold]
    fn drop(&mut self) {
        self.tell(|lock, exclusive| Event::Unlock { lock, exclusive });
    }
}
