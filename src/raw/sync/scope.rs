//! Any number of closures that borrow from one thread's stack, which waits for them all.
//!
//! They wait in one list. Its owner takes from the new end. At most one *runner* task is queued for it at a time,
//! which takes one closure from the old end, and queues the next runner if more are left.

use super::{call_as_child, in_some_scope, within};
use crate::primitives::{Mutex, MutexGuard, Parker};
use crate::raw::Arrival;
use crate::raw::DefaultPool;
use crate::raw::hooks::{HookSet, Start};
use crate::raw::observe::{self, FinishWatch};
use crate::raw::ops::AbortOnUnwind;
use crate::raw::scope::{EnteredScope, Failure, ScopePtr, catch, contain};
use crate::raw::task::{Detached, Poller, Task, Unstarted};
use crate::raw::worker::Current;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;

/// Takes the closures of a [`sync::scope`](crate::sync::scope), which may borrow for `'scope`.
pub struct Scope<'scope> {
    shared: Arc<Shared>,
    _invariant: PhantomData<fn(&'scope ()) -> &'scope ()>,
}

struct Shared {
    list: Mutex<List>,
    owner: Parker,
    /// The owner's current scope and place. It keeps the scope open while any closure is waiting or running.
    scope: ScopePtr,
    place: usize,
}

// SAFETY: the scope is used only as its comment says, and a task in the list is only compared.
unsafe impl Send for Shared {}
// SAFETY: as for `Send`.
unsafe impl Sync for Shared {}

#[derive(Default)]
struct List {
    waiting: VecDeque<Spawned>,
    running: usize,
    has_runner: bool,
    /// That runner, if it went to a worker's own queue.
    runner: Option<Task>,
    /// The hook sets of closures that have run.
    ended: Vec<HookSet>,
    failure: Option<Failure>,
}

type Closure<'scope> = Box<dyn FnOnce(&Arc<Shared>) + Send + 'scope>;

struct Spawned {
    closure: Closure<'static>,
    hook_set: Option<HookSet>,
}

/// The queued runner. One that is cancelled leaves the closures to their owner.
struct Runner(Arc<Shared>);

impl Drop for Runner {
    fn drop(&mut self) {
        let mut list = self.0.list.lock();
        (list.has_runner, list.runner) = (false, None);
    }
}

impl std::fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

impl<'scope> Scope<'scope> {
    /// Queues `closure` and goes on. It gets the scope too, to spawn more.
    #[track_caller]
    pub fn spawn(&self, closure: impl FnOnce(&Scope<'scope>) + Send + 'scope) {
        let closure: Closure<'scope> =
            Box::new(|shared| closure(&Scope { shared: shared.clone(), _invariant: PhantomData }));
        // SAFETY: only the lifetime changes. `scope` returns only once the list is empty and nothing is running,
        // and by then every `&Scope` through which this could be called has ended.
        let closure = unsafe { std::mem::transmute::<Closure<'scope>, Closure<'static>>(closure) };
        let hook_set = HookSet::for_child(Current::get(), Start::Spawn);
        let mut list = self.shared.list.lock();
        list.waiting.push_back(Spawned { closure, hook_set });
        self.shared.queue_runner(list);
        self.shared.owner.unpark();
    }
}

impl Shared {
    /// For a caller that knows the owner to be still waiting.
    fn queue_runner(self: &Arc<Self>, mut list: MutexGuard<'_, List>) {
        if list.waiting.is_empty() || std::mem::replace(&mut list.has_runner, true) {
            return;
        }
        drop(list);
        let (current, runner) = (Current::get(), Runner(self.clone()));
        let frame = Unstarted::new(async move {
            let shared = runner.0.clone();
            drop(runner);
            shared.run_oldest();
        });
        if current.local().is_some() && current.scope.get() == Some(self.scope) {
            // SAFETY: the future is `Send` and borrows nothing.
            let runner = unsafe { Detached::start(frame, current, self.scope, None) };
            self.list.lock().runner = Some(runner.task());
            return current.push_new(runner);
        }
        // In a job of its own, so that nobody has to wait for a runner that has nothing left to do.
        let entered = EnteredScope::open_root(current, self.scope.region_data().share_scheduler());
        if !entered.scope.is_cancelled() {
            // SAFETY: as above.
            let runner = unsafe { Detached::start(frame, current, entered.scope, None) };
            entered.scope.scheduler().schedule(runner, self.place, Arrival::Outside);
        }
        let mut carrier = None;
        entered.leave(&mut carrier);
        if let Some(carrier) = carrier {
            carrier.let_run();
        }
    }

    fn run_oldest(self: Arc<Self>) {
        let mut list = self.list.lock();
        if let Some(spawned) = list.waiting.pop_front() {
            list.running += 1;
            drop(list);
            within(self.scope, || {
                self.queue_runner(self.list.lock());
                self.run(spawned);
            });
            self.list.lock().running -= 1;
            self.owner.unpark();
        }
    }

    /// Runs a closure, or after a failure drops it.
    fn run(self: &Arc<Self>, Spawned { closure, hook_set }: Spawned) {
        let has_failed = self.list.lock().failure.is_some();
        let result =
            call_as_child(hook_set.as_ref(), || if has_failed { drop(closure) } else { closure(self) });
        self.list.lock().ended.extend(hook_set);
        if let Err(failure) = result {
            self.fail(failure);
        }
    }

    fn fail(&self, failure: Failure) {
        let _lesser = failure.compete(&mut self.list.lock().failure);
    }

    /// For the owner: runs closures until none is waiting or running.
    fn drain(self: &Arc<Self>) -> List {
        loop {
            let mut list = self.list.lock();
            if let Some(spawned) = list.waiting.pop_back() {
                drop(list);
                self.run(spawned);
            } else if list.running == 0 {
                return std::mem::take(&mut *list);
            } else {
                drop(list);
                self.owner.park();
            }
        }
    }
}

/// Calls `body`, and returns once every closure that was spawned has run or been dropped.
#[track_caller]
pub(crate) fn scope<'scope, P: DefaultPool, R>(body: impl FnOnce(&Scope<'scope>) -> R) -> Result<R, Failure> {
    let _observed = FinishWatch::if_outside(P::scheduler);
    in_some_scope::<P, _>(|scope| {
        let current = Current::get();
        let shared = Arc::new(Shared {
            list: Mutex::default(),
            owner: Parker::default(),
            scope,
            place: current.place.get(),
        });
        let guard = AbortOnUnwind;
        let value = catch(|| body(&Scope { shared: shared.clone(), _invariant: PhantomData }));
        let value = value.map_err(|failure| shared.fail(failure)).ok();
        let aside = observe::stand_aside();
        let list = shared.drain();
        drop(aside);
        guard.disarm();

        // A runner with nothing left to do would otherwise stay queued for as long as this thread is held.
        if let Some(runner) = list.runner.and_then(|runner| current.local()?.pop_exactly(runner)) {
            // SAFETY: it was started in this scope, the current one. It ends in one poll.
            _ = unsafe { runner.run(current, Poller::Anybody) };
        }
        list.ended.into_iter().for_each(HookSet::joined);
        match (value, list.failure) {
            (Some(value), None) => Ok(value),
            (value, failure) => {
                contain(|| drop(value));
                Err(failure.expect("a body that gave no value has failed the scope"))
            }
        }
    })
}
