//! A limit on tasks in flight.

use super::TaskLocal;
use crate::primitives::Mutex;
use crate::primitives::explorer::{self, Step};
use crate::raw::observe::{self, Awaited, Event, HookSlot, Name, Origin};
use crate::tasks::{Cx, Handle};
use crate::wait::queue::{Ticket, WaitQueue};
use crate::wait::{heed_cancellation, wake_all};
use std::fmt;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

/// The limits under which the running task, or any of its ancestors, was started.
static INSIDE: TaskLocal<Vec<Limit>> = TaskLocal::new();

/// A number of slots for tasks in flight, to be taken by [`Cx::spawn_limited`]. Clones share the slots.
///
/// # Recursion
/// A semaphore deadlocks once every holder waits for a child that needs a slot. A limit knows its own tasks and
/// all their descendants, and never makes one wait for a slot. If none is free, the child runs in its caller's
/// stead, and the caller waits for it to end. So the limit bounds the tasks that are at work, apart from those
/// that they start by other calls.
///
/// It knows them by a [`TaskLocal`], so `join` costs more in them. Two limits are like two locks: tasks of each
/// must not both start tasks under the other.
#[doc(alias = "Semaphore")]
#[derive(Clone)]
pub struct Limit(Arc<Slots>);

struct Slots {
    total: usize,
    queue: Mutex<Queue>,
    holders: HookSlot,
    origin: Origin,
}

#[derive(Default)]
struct Queue {
    taken: usize,
    /// Empty unless every slot is taken. A ticket that has left it owns a slot.
    waiting: WaitQueue<()>,
}

impl Limit {
    /// A limit of `slots` tasks.
    ///
    /// # Panics
    /// If `slots` is 0.
    #[track_caller]
    pub fn new(slots: usize) -> Limit {
        assert!(slots > 0, "a `Limit` of 0 would let no task start; give it at least 1 slot");
        let (holders, origin) = (HookSlot::new(), Origin::of_caller());
        Limit(Arc::new(Slots { total: slots, queue: Mutex::default(), holders, origin }))
    }

    /// How many slots are taken at this moment.
    pub fn in_flight(&self) -> usize {
        explorer::tell(Step::Contend);
        self.0.queue.lock().taken
    }

    fn encloses_caller(&self) -> bool {
        INSIDE.try_with(|limits| limits.iter().any(|limit| Arc::ptr_eq(&limit.0, &self.0))) == Some(true)
    }

    /// Runs `start` so that the task which it starts is known to be inside this limit.
    fn enclose(&self, start: impl FnOnce()) {
        if self.encloses_caller() {
            return start();
        }
        let mut limits = INSIDE.try_with(Vec::clone).unwrap_or_default();
        limits.push(self.clone());
        INSIDE.sync_scope(limits, start);
    }

    fn try_take(&self) -> Option<Slot> {
        explorer::tell(Step::Contend);
        let mut queue = self.0.queue.lock();
        (queue.taken < self.0.total).then(|| {
            queue.taken += 1;
            Slot(self.clone())
        })
    }

    /// Takes a slot, or else a place in the queue, which `ticket` then names.
    #[track_caller]
    fn take_or_queue(&self, ticket: &mut Option<Ticket>, waker: &Waker) -> Option<Slot> {
        explorer::tell(Step::Contend);
        let key = observe::key_of(ticket);
        ticket.inspect(|_| observe::notice(|| Event::StopWaiting { key }));
        let mut kept = waker.clone();
        let mut queue = self.0.queue.lock();
        *ticket = match *ticket {
            Some(ticket) => queue.waiting.renew(ticket, &mut kept).then_some(ticket),
            None if queue.taken < self.0.total => {
                queue.taken += 1;
                None
            }
            None => Some(queue.waiting.join((), kept)),
        };
        drop(queue);
        if ticket.is_none() {
            return Some(Slot(self.clone()));
        }
        let (on, site) =
            (Awaited::Slot { holders: &self.0.holders, slots: self.0.total }, Location::caller());
        observe::notice(|| Event::Wait { key, on, waker, site, made_at: self.0.origin.site() });
        None
    }

    fn withdraw(&self, ticket: Ticket) {
        let waiter = self.0.queue.lock().waiting.leave(ticket);
        if waiter.is_none() {
            self.release();
        }
    }

    /// Passes a slot to the oldest waiter, or frees it.
    fn release(&self) {
        explorer::tell(Step::Contend);
        let mut queue = self.0.queue.lock();
        let next = queue.waiting.serve_if(|()| true);
        queue.taken -= usize::from(next.is_none());
        drop(queue);
        wake_all(next.map(|((), waker)| waker));
    }
}

impl fmt::Debug for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limit").field("slots", &self.0.total).field("in_flight", &self.in_flight()).finish()
    }
}

struct Slot(Limit);

impl Slot {
    /// Tells observers that the running task has this slot, until the guard is dropped.
    fn hold(&self) -> Holding<'_> {
        let holding = Holding(self);
        holding.tell(true);
        holding
    }
}

struct Holding<'a>(&'a Slot);

impl Holding<'_> {
    fn tell(&self, is_owed: bool) {
        let Holding(slot @ Slot(limit)) = self;
        let party = observe::key_of::<Slot>(slot) as u64;
        observe::notice(|| Event::Claim { hook_slot: &limit.0.holders, party, is_owed });
    }
}

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        self.tell(false);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.release();
    }
}

impl<'env> Cx<'env> {
    /// Waits for a slot of `limit`, and then [spawns](Cx::spawn) `task`, which keeps the slot until it is gone.
    /// Callers get their slots in the order in which they asked.
    ///
    /// A caller that is itself under the limit never waits for a slot: see [`Limit`].
    ///
    /// ```
    /// let limit = serrano::Limit::new(8);
    /// serrano::run(async |cx| {
    ///     for round in 0..100 {
    ///         let buffer = vec![round; 1 << 16]; // at most 9 of these exist
    ///         cx.spawn_limited(&limit, async move { assert_eq!(buffer[0], round) }).await;
    ///         assert!(limit.in_flight() <= 8);
    ///     }
    /// });
    /// ```
    ///
    /// # Cancel safety
    /// Dropped while it waits for a slot, it drops `task` unstarted and loses no slot. A task that has started
    /// belongs to the finish. A cancelled caller is destroyed here, even if a slot is free.
    ///
    /// # Panics
    /// A panic in the task frees its slot and cancels the finish, which raises it. If the task ran in its
    /// caller's stead, the `.await` raises it.
    pub fn spawn_limited<F>(self, limit: &Limit, task: F) -> impl Future<Output = ()> + Send + use<'env, F>
    where
        F: Future<Output = ()> + Send + 'env,
    {
        SpawnLimited {
            cx: self,
            limit: limit.clone(),
            task: Some(Box::pin(task)),
            is_unpolled: true,
            ticket: None,
            stand_in: None,
            name: Name::of_child(),
        }
    }
}

/// [`Cx::spawn_limited`] for a task that borrows nothing.
///
/// # Cancel safety
/// As for [`Cx::spawn_limited`].
///
/// # Panics
/// As for [`Cx::spawn_limited`], and if it is awaited outside any finish.
pub fn spawn_limited<F>(limit: &Limit, task: F) -> impl Future<Output = ()> + Send + use<F>
where
    F: Future<Output = ()> + Send + 'static,
{
    Cx::EVERYWHERE.spawn_limited(limit, task)
}

struct SpawnLimited<'env> {
    cx: Cx<'env>,
    limit: Limit,
    /// Boxed and without its type, so that a function can recurse through this future.
    task: Option<Pin<Box<dyn Future<Output = ()> + Send + 'env>>>,
    is_unpolled: bool,
    ticket: Option<Ticket>,
    /// The task, if it runs in the caller's stead. A nested poll would overflow the stack in a deep recursion.
    stand_in: Option<Handle<()>>,
    name: Name,
}

impl Future for SpawnLimited<'_> {
    type Output = ();

    #[track_caller]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let SpawnLimited { cx, limit, task, is_unpolled, ticket, stand_in, name } = self.get_mut();
        if task.is_some() {
            cx.region.check("spawn_limited");
            explorer::tell(Step::At(Location::caller()));
            if std::mem::take(is_unpolled) {
                ready!(heed_cancellation(context.waker()));
            }
            let must_not_wait = ticket.is_none() && limit.encloses_caller();
            let slot =
                if must_not_wait { limit.try_take() } else { limit.take_or_queue(ticket, context.waker()) };
            let site = Some(Location::caller());
            match (task.take_if(|_| slot.is_some() || must_not_wait), slot) {
                (None, _) => {
                    explorer::tell(Step::Wait("a slot of a `Limit`"));
                    return Poll::Pending;
                }
                (Some(task), None) => *stand_in = Some(name.introduce(site, || cx.future(task))),
                (Some(task), Some(slot)) => limit.enclose(|| {
                    name.introduce(site, || {
                        cx.spawn(async move {
                            let holding = slot.hold();
                            task.await;
                            drop(holding);
                            drop(slot);
                        })
                    });
                }),
            }
        }
        match stand_in {
            Some(task) => Pin::new(task).poll(context),
            None => Poll::Ready(()),
        }
    }
}

impl Drop for SpawnLimited<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            observe::notice(|| Event::StopWaiting { key: observe::key_of(&self.ticket) });
            self.limit.withdraw(ticket);
        }
    }
}
