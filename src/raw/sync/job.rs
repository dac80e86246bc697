//! A *held job*: one that a pool's thread waits for in `run`, so that it cannot count on any other worker.
//!
//! The wait is a call like any other here. Whenever a task of the job would go to a queue that it shares with other
//! jobs, it is posted as a closure of that call instead. So the owner can run it, runs nothing unrelated, and gets
//! help from idle workers. Such a closure also runs the tasks that it leaves on its worker's deque, at full speed, and
//! posts those that remain when it ends: there they could be buried under a task that waits for the owner's lock.
//!
//! The job keeps its call alive until it has drained (C3).
//!
//! Models: `wake_against_the_owner_of_a_held_job`, `helper_against_the_owner_of_a_held_job`.

use super::call::Call;
use super::scope::Scope;
use super::wait::{Posts, wait_for};
use super::within;
use crate::error::Error;
use crate::primitives::Parker;
use crate::raw::scope::{EnteredScope, Failure, ScopeOwner, ScopePtr, ScopeRef, UnitGuard};
use crate::raw::task::{AfterPoll, Poller, Runnable, Task};
use crate::raw::worker::{Current, EnclosingJoins, Local, Remote, adopt};
use crate::raw::{Arrival, PoolId, Scheduler, observe};
use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::task::{Wake, Waker};

/// A closure ends at a tick, so that the job's woken tasks and other jobs get their turn. Posting what is left takes
/// time, so it lasts one more tick for each this many tasks that it began with.
const TASKS_PER_TICK: usize = 4096;

/// Each time that leftovers have been posted this often, the oldest runs first, so that newer ones cannot starve it.
const OLDEST_EVERY: usize = 16;

/// The owner's side of a held job.
pub(in crate::raw) struct HeldJob<'a> {
    job: Scope<'static>,
    posts: Posts,
    /// The caller's finish, if that is of another pool, and the job's key among the roots there.
    outer: Option<ScopePtr>,
    outer_key: Cell<Option<usize>>,
    /// The closures' own finish. That of the job must be free to close before they end.
    _finish: (UnitGuard, Option<ScopeOwner>),
    _parker: PhantomData<&'a ()>,
}

impl<'a> HeldJob<'a> {
    /// `None` if the pool has shut down, and so will refuse the job.
    pub(in crate::raw) fn new(
        pool: &Arc<dyn Scheduler>,
        own_parker: &'a mut Option<Arc<Parker>>,
    ) -> Option<HeldJob<'a>> {
        let (current, id) = (Current::get(), PoolId::of(&**pool));
        let (finish, mut owner) = (EnteredScope::open_root(current, pool.clone()), None);
        let open = finish.scope.try_hold().filter(|open| !open.scope().is_cancelled());
        finish.leave(&mut owner);
        let (open, is_home) = (open?, current.home.get() == Some(id));
        let place = if is_home { current.place.get() } else { 0 };
        let job = Scope::for_job(open.scope(), place, own_parker, !is_home);
        job.call.add_pending();
        Some(HeldJob {
            job,
            posts: if is_home { Posts::TakeBack } else { Posts::LeaveToThePool },
            outer: current.scope.get().filter(|outer| PoolId::of(outer.scheduler()) != id),
            outer_key: Cell::new(None),
            _finish: (open, owner),
            _parker: PhantomData,
        })
    }

    /// Makes the current job a held one.
    ///
    /// # Safety
    /// The caller has just opened the job's root, on the pool given to `new`. It calls `wait` before it moves `self`.
    pub(in crate::raw) unsafe fn enlist(&self) {
        let current = Current::get();
        let root = current.scope.get().expect("the job's root is the current scope");
        root.region_data().holder.set(Some(NonNull::from(&self.job)));
        // The job starts where its owner can run it. Leaving the root puts the place back.
        current.place.set(self.job.call.place);
        // The caller's own pool cannot stop before this job has, so its shutdown must end the job too.
        if let Some((outer, reference)) = self.outer.zip(ScopeRef::current()) {
            self.outer_key.set(outer.scheduler().admit(reference));
            if self.outer_key.get().is_none() {
                root.fail(Failure::halt(Error::shutdown()));
            }
        }
    }

    /// Helps with the job until it has drained.
    ///
    /// # Safety
    /// It is called once. Unless the job has drained, `watch` leaves a clone of the waker that lasts until it has.
    pub(in crate::raw) unsafe fn wait(&self, watch: &mut dyn FnMut(&Waker)) {
        let call = &self.job.call;
        watch(&Arc::new(JobCount(call.into())).into());
        let aside = observe::stand_aside();
        wait_for(call, self.posts);
        drop((aside, call.take_ends()));
        if let Some((outer, key)) = self.outer.zip(self.outer_key.get()) {
            outer.scheduler().retire(key);
        }
    }
}

/// The count of C3, as the waker that the job's root scope consumes when it drains.
struct JobCount(NonNull<Call>);

// SAFETY: a call is made to be shared.
unsafe impl Send for JobCount {}
// SAFETY: a shared reference reaches nothing.
unsafe impl Sync for JobCount {}

impl Wake for JobCount {
    fn wake(self: Arc<Self>) {}
}

impl Drop for JobCount {
    fn drop(&mut self) {
        // SAFETY: `HeldJob::new` added this count, and nothing else gives it back.
        unsafe { Call::release(self.0) }
    }
}

/// The scope through which the owner of a held job waits for it.
pub(in crate::raw) type Holder = NonNull<Scope<'static>>;

/// `scope` is open.
#[inline(always)]
fn holder_of(scope: ScopePtr) -> Option<Holder> {
    scope.region_data().holder.get()
}

impl Runnable {
    /// Whether the task is of a held job.
    #[inline(always)]
    pub(crate) fn is_held(&self) -> bool {
        holder_of(self.task().scope).is_some()
    }

    /// Posts a task of a held job, which is about to be queued at `place`, and gives any other back. A task that has
    /// been sent to another place than the owner's needs a worker there, like any other.
    #[inline(always)]
    pub(crate) fn unless_held(self, place: usize) -> Option<Runnable> {
        // SAFETY: C3.
        match holder_of(self.task().scope).filter(|holder| unsafe { holder.as_ref() }.call.place == place) {
            Some(holder) => post_tasks(holder, vec![self], 0),
            None => return Some(self),
        }
        None
    }
}

/// `tasks` are of the job of `holder`, oldest first. `round` says how often they have been left over.
#[cold]
#[inline(never)]
fn post_tasks(holder: Holder, tasks: Vec<Runnable>, round: usize) {
    if tasks.is_empty() {
        return;
    }
    // SAFETY: the tasks keep the call alive (C3) until they are posted. They may then end at once, so we take a count
    // of our own for the rest of the posting.
    unsafe {
        let job = holder.as_ref();
        job.call.add_pending();
        job.post(move |job| run_tasks(job, tasks, round));
        Call::release(holder.cast());
    }
}

fn run_tasks(job: &Scope<'static>, mut tasks: Vec<Runnable>, round: usize) {
    let Some(worker) = Current::get().worker() else { return tasks.into_iter().for_each(run_task) };
    let (local, mut ticks_left) = (worker.local(), tasks.len() / TASKS_PER_TICK);
    let mark = TaskMark::new(local, job.into());
    if round % OLDEST_EVERY == OLDEST_EVERY - 1 {
        tasks.rotate_left(1);
    }
    let mut next = tasks.pop();
    tasks.into_iter().for_each(|task| worker.push(task));
    while let Some(task) = next {
        run_task(task);
        if local.must_give_way() {
            let Some(fewer) = ticks_left.checked_sub(1) else { break };
            ticks_left = fewer;
            Current::get().take_give_way();
        }
        next = mark.pop();
    }
    mark.post_the_rest(round + 1);
    // Unless this worker goes back to its loop, nothing else would answer the tick, and no task could run inline.
    if !job.should_leave() {
        Current::get().take_give_way();
    }
}

/// Gives a task a turn as a worker's loop would, from inside other code.
fn run_task(task: Runnable) {
    let (current, scope) = (Current::get(), task.task().scope);
    // The task's unit keeps its scope open, and then passes to the entry.
    within(scope, || {
        scope.list_upwards();
        let worker = current.worker();
        let may_inline = worker.filter(|_| !task.task().state.load().is_root());
        let floor = current.floor.replace(may_inline.map_or(usize::MAX, |worker| worker.floor));
        let from_depth = worker.map_or(0, |worker| worker.local().depth());
        let joins = current.enclosing_joins.replace(EnclosingJoins { task: Some(task.task()), from_depth });
        // SAFETY: its scope is the current one.
        let ran = unsafe { task.run(current, Poller::Anybody) };
        current.enclosing_joins.set(joins);
        current.floor.set(floor);
        match (ran, worker) {
            (AfterPoll::Again(task), Some(_)) => current.requeue_inline(task),
            (AfterPoll::Again(task), None) => current.send_to_pool(task, Arrival::Deferred),
            (_, Some(worker)) => worker.finish_fork().into_iter().for_each(|child| worker.push(child)),
            (_, None) => {}
        }
    });
}

/// Where a worker's deque of tasks stood before it ran code of a held job.
pub(super) struct TaskMark<'a> {
    local: Local<'a>,
    holder: Holder,
    /// The newest task then. It is only compared, since a thief may have taken it.
    newest: Option<Task>,
    /// That task is of the job too, so code further up the stack will see to the deque.
    is_enclosed: bool,
}

impl<'a> TaskMark<'a> {
    fn new(local: Local<'a>, holder: Holder) -> TaskMark<'a> {
        let newest = local.pop();
        let is_enclosed = newest.as_ref().is_some_and(|task| holder_of(task.task().scope) == Some(holder));
        let mark = TaskMark { local, holder, newest: newest.as_ref().map(Runnable::task), is_enclosed };
        newest.into_iter().for_each(|task| local.push(task));
        mark
    }

    /// For a closure of any call in `scope`, which may start tasks there.
    #[inline]
    pub(super) fn if_held(local: Local<'a>, scope: ScopePtr) -> Option<TaskMark<'a>> {
        // SAFETY: C3, for a scope that is open.
        let is_here = |holder: &Holder| unsafe { holder.as_ref() }.call.place == Current::get().place.get();
        Some(TaskMark::new(local, holder_of(scope).filter(is_here)?)).filter(|mark| !mark.is_enclosed)
    }

    /// Takes the newest task of the job. Another job's can lie above it, such as the branch of a join further up the
    /// stack that was made a task meanwhile. Those go to the pool.
    fn pop(&self) -> Option<Runnable> {
        loop {
            let task = self.local.pop()?;
            if holder_of(task.task().scope) == Some(self.holder) {
                return Some(task);
            }
            if self.is_enclosed || Some(task.task()) == self.newest {
                self.local.push(task);
                return None;
            }
            let worker = Current::get().worker()?;
            worker.scheduler().schedule(task, worker.place(), Arrival::Deferred);
        }
    }

    /// Posts the job's tasks that were queued since the mark. `round` says how often they have been left over.
    pub(super) fn post_the_rest(self, round: usize) {
        let mut rest: Vec<Runnable> = std::iter::from_fn(|| self.pop()).collect();
        rest.reverse();
        post_tasks(self.holder, rest, round);
    }
}

impl Remote {
    /// For the owner of a held job, which takes only closures: posts this worker's oldest task or branch, if that is
    /// of the job or of one that is held inside it.
    pub(super) fn post_oldest_of(&self, job: &Call, force: bool) -> Option<()> {
        let place = Current::get().place.get();
        let is_wanted = |scope: ScopePtr| {
            // SAFETY: C3. A public entry keeps its scope open while we hold the lock of its deque.
            let call = holder_of(scope).map(|holder| &unsafe { holder.as_ref() }.call);
            call.is_some_and(|call| call.place == place && call.descends_from(job))
        };
        let steal = |deque, take: unsafe fn(Task) -> Runnable| {
            let guard = self.lock_for_steal(deque, force)?;
            let entry = guard.peek().filter(|&entry| !super::is_closure(entry))?;
            // SAFETY: a task and an offered branch both have their scope written. `take` is the right way to make
            // an entry of this deque ours, and is called under its lock.
            unsafe {
                is_wanted(ptr::read(&raw const (*entry.0.as_ptr()).scope))
                    .then(|| guard.take(|entry| take(entry)))?
            }
        };
        let task = steal(&self.fresh, Runnable::new).or_else(|| steal(&self.offered, adopt))?;
        post_tasks(holder_of(task.task().scope)?, vec![task], 0);
        Some(())
    }
}
