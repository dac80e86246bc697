//! What a pool's workers share: the queues of each place, the live jobs, and the way to shut down.

use super::blocking::Blocking;
use super::idle::Idle;
use super::job_queue::JobQueue;
use super::spawns::Spawns;
use super::stats::BusyTime;
use super::threads::Threads;
use super::{Policy, Stats, Waiting};
use crate::error::Error;
use crate::primitives::atomic::{AtomicBool, Ordering::*, fence};
use crate::primitives::{CORE_LOOM, HAS_THREADS, Mutex, Padded, system};
use crate::raw::observe::Observer;
use crate::raw::sync::Posted;
use crate::raw::{Arrival, Failure, Remote, Runnable, Runner, Scheduler, ScopeRef, Worker};
use slab::Slab;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// A builder's settings, checked.
pub(crate) struct Config {
    pub(crate) workers: usize,
    pub(crate) places: usize,
    pub(crate) policy: Policy,
    pub(crate) waiting: Waiting,
    pub(crate) thread_name: String,
    pub(crate) stack_size: usize,
    pub(crate) pin_workers: bool,
    pub(crate) wrappers: super::Wrappers,
    pub(crate) observer: Option<Arc<dyn Observer>>,
}

pub(crate) struct Pool {
    pub(crate) config: Config,
    pub(super) places: Box<[Place]>,
    jobs: Mutex<Jobs>,
    /// How many there are, to be read without the lock.
    live_jobs: AtomicUsize,
    /// Shut down, with no job left: the threads may end.
    pub(super) stopped: AtomicBool,
    pub(super) blocking: Option<Blocking>,
    pub(super) threads: Threads,
    pub(super) spawns: Spawns,
    pub(super) busy_time: BusyTime,
    /// Counts for threads that have no worker.
    outside_tasks: Padded<AtomicU64>,
    pub(super) workerless_suspensions: AtomicU64,
}

/// A group of workers that steal only from each other.
pub(super) struct Place {
    pub(super) remotes: Vec<Arc<Remote>>,
    /// Tasks that a worker should start within a tick, even if it has work of its own.
    pub(super) urgent: JobQueue,
    /// Tasks that wait their turn behind a worker's own.
    pub(super) deferred: JobQueue,
    /// Closures of `sync` calls that are in no worker's own deque.
    pub(super) posted: Posted,
    pub(super) idle: Padded<Idle>,
    next_to_give_way: AtomicUsize,
}

#[derive(Default)]
struct Jobs {
    roots: Slab<ScopeRef>,
    closed: bool,
    /// It closes when it next has no job.
    closes_when_idle: bool,
}

impl Place {
    pub(super) fn has_work(&self) -> bool {
        !self.urgent.is_empty()
            || !self.posted.is_empty()
            || !self.deferred.is_empty()
            || self.remotes.iter().any(|remote| remote.has_work())
    }

    fn queued(&self) -> usize {
        let own: usize = self.remotes.iter().map(|remote| remote.queued()).sum();
        own + self.urgent.len() + self.deferred.len() + self.posted.closures()
    }

    /// The last searcher's half of the handshake in `idle`: it asks each worker for word of its next push.
    pub(super) fn want_work(&self) {
        // A worker that takes a request off and then finds the caller still searching wakes nobody. After this fence
        // the caller sees that the request is gone.
        fence(SeqCst);
        if self.remotes.len() == 1 {
            return;
        }
        let unasked = self.remotes.iter().filter(|remote| !remote.is_work_wanted());
        if unasked.inspect(|remote| remote.want_work()).count() > 0 {
            fence(SeqCst);
            if !CORE_LOOM {
                // A push that is under way has no fence. This is ample for it to show, so the ticker is seldom needed.
                (0..16).for_each(|_| std::hint::spin_loop());
            }
        }
    }

    /// A closure of a `sync` call from outside the workers' deques. It cannot be queued, and must run at once.
    pub(super) fn take_closure(&self, pool: &Pool, runner: &Runner) -> Option<Runnable> {
        // rayon promises that a broadcast comes after what the worker has spawned.
        let is_due = runner.has_pinned() && !pool.has_spawned();
        is_due.then(|| runner.take_pinned()).flatten().or_else(|| self.posted.take_as_task())
    }

    /// Lets the jobs that have tasks in the shared queues take turns there.
    pub(super) fn sort_by_job(&self) {
        // One urgent task holds up no other, and is the usual case: an outside job that has just arrived.
        let has_moved = (self.urgent.len() > 1 && self.urgent.sort()) | self.deferred.sort();
        if has_moved {
            self.idle.wake_one();
        }
    }

    fn push_urgent(&self, task: Runnable) {
        self.urgent.push(task);
        if !self.idle.wake_one() {
            // If that worker is stuck in a long leaf, the next tick reaches the others.
            let next = self.next_to_give_way.fetch_add(1, Relaxed);
            self.remotes[next % self.remotes.len()].ask_to_give_way();
        }
    }
}

impl Pool {
    /// A pool with no thread yet, and the workers that its threads are to take.
    pub(super) fn new(config: Config) -> (Pool, Vec<Worker>) {
        let place_of = |worker: usize| worker * config.places / config.workers;
        let mut sizes = vec![0; config.places];
        (0..config.workers).for_each(|worker| sizes[place_of(worker)] += 1);
        let has_thieves = config.workers > config.places;
        let fences_others = has_thieves && system::can_fence_every_thread();

        let new_worker = |index: usize| {
            let alone = sizes[place_of(index)] == 1;
            let routing = config.policy.routing(config.waiting);
            let mut worker = Worker::new(
                index,
                place_of(index),
                routing,
                config.policy.fork_rule(alone),
                !alone && !fences_others,
            );
            worker.thieves = sizes[place_of(index)] - 1;
            worker
        };
        let workers: Vec<Worker> = (0..config.workers).map(new_worker).collect();
        let place = |workers: &[Worker]| Place {
            remotes: workers.iter().map(|worker| worker.remote().clone()).collect(),
            urgent: JobQueue::new(),
            deferred: JobQueue::new(),
            posted: Posted::default(),
            idle: Padded::new(Idle::new(workers.len())),
            next_to_give_way: AtomicUsize::new(0),
        };
        let pool = Pool {
            places: workers.chunk_by(|a, b| a.place() == b.place()).map(place).collect(),
            jobs: Mutex::default(),
            live_jobs: AtomicUsize::new(0),
            stopped: AtomicBool::new(false),
            blocking: match config.waiting {
                Waiting::Cooperative => None,
                Waiting::Blocking { max_threads } => Some(Blocking::new(config.workers, max_threads)),
            },
            threads: Threads::default(),
            spawns: Spawns::default(),
            busy_time: BusyTime::new(config.workers),
            outside_tasks: Padded::default(),
            workerless_suspensions: AtomicU64::new(0),
            config,
        };
        (pool, workers)
    }

    pub(super) fn remotes(&self) -> impl Iterator<Item = &Arc<Remote>> {
        self.places.iter().flat_map(|place| &place.remotes)
    }

    /// Ends every live job with `error`.
    pub(super) fn halt_jobs(&self, error: &Error) {
        let roots: Vec<ScopeRef> = self.jobs.lock().roots.iter().map(|(_, root)| root.clone()).collect();
        ScopeRef::fail_together(&roots, || Failure::halt(error.clone()));
    }

    /// Refuses new jobs and cancels the live ones. The threads end once those have been destroyed.
    pub(crate) fn shut_down(&self) {
        let mut jobs = self.jobs.lock();
        jobs.closed = true;
        let is_empty = jobs.roots.is_empty();
        drop(jobs);
        if is_empty { self.stop() } else { self.halt_jobs(&Error::shutdown()) }
    }

    /// Shuts down as soon as no job is left. Until then it cancels none, and admits new ones.
    pub(crate) fn stop_when_idle(&self) {
        let mut jobs = self.jobs.lock();
        let is_idle = jobs.roots.is_empty();
        jobs.closes_when_idle = true;
        jobs.closed |= is_idle;
        drop(jobs);
        if is_idle {
            self.stop();
        }
    }

    pub(super) fn has_several_jobs(&self) -> bool {
        self.live_jobs.load(Relaxed) > 1
    }

    pub(crate) fn is_shut_down(&self) -> bool {
        self.jobs.lock().closed
    }

    fn stop(&self) {
        self.stopped.store(true, Release);
        self.places.iter().for_each(|place| place.idle.wake_all());
        self.threads.wake_ticker();
        if let Some(blocking) = &self.blocking {
            blocking.dismiss_spares();
        }
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut stats = Stats {
            tasks: self.outside_tasks.load(Relaxed),
            suspensions: self.workerless_suspensions.load(Relaxed),
            peak_threads: self.blocking.as_ref().map_or(self.config.workers, Blocking::threads),
            queued: self.spawns.len() + self.places.iter().map(Place::queued).sum::<usize>(),
            busy: self.busy_time.total(),
            ..Stats::default()
        };
        for counts in self.remotes().map(|remote| &remote.counters) {
            let (help_first, work_first) = (counts.help_first.get(), counts.work_first.get());
            stats.tasks += counts.tasks.get() + help_first + work_first;
            stats.steals += counts.steals.get();
            stats.suspensions += counts.suspensions.get();
            stats.help_first += help_first;
            stats.work_first += work_first;
        }
        stats
    }
}

impl Scheduler for Pool {
    fn schedule(&self, task: Runnable, place: usize, why: Arrival) {
        if !HAS_THREADS {
            panic!("serrano's tasks need threads, and this target has none; use `serrano::sync` here");
        }
        let Some(task) = task.unless_held(place) else { return };
        let place = &self.places[place];
        match (why, &self.blocking) {
            (Arrival::Woken { .. }, Some(blocking)) => return blocking.hand_back(task),
            (Arrival::Outside, _) => {
                self.outside_tasks.fetch_add(1, Relaxed);
                place.push_urgent(task);
            }
            (Arrival::Urgent | Arrival::Woken { urgent: true }, _) => place.push_urgent(task),
            (Arrival::Deferred | Arrival::Woken { urgent: false }, _) => {
                place.deferred.push(task);
                place.idle.wake_one();
            }
        }
        if let Some(blocking) = &self.blocking {
            blocking.halt_if_stuck(self);
        }
    }

    fn wake_idle(&self, place: usize) -> bool {
        let has_idle = self.places[place].idle.wake_one();
        if let Some(blocking) = self.blocking.as_ref().filter(|_| !has_idle) {
            blocking.halt_if_stuck(self);
        }
        has_idle
    }

    fn wake_all(&self, place: usize) {
        self.places[place].idle.wake_all();
    }

    fn posted(&self, place: usize) -> &Posted {
        &self.places[place].posted
    }

    fn remotes(&self, place: usize) -> &[Arc<Remote>] {
        &self.places[place].remotes
    }

    fn admit(&self, root: ScopeRef) -> Option<usize> {
        let mut jobs = self.jobs.lock();
        let key = (!jobs.closed).then(|| jobs.roots.insert(root));
        self.live_jobs.store(jobs.roots.len(), Relaxed);
        key
    }

    fn retire(&self, key: usize) {
        let mut jobs = self.jobs.lock();
        let _root = jobs.roots.remove(key);
        self.live_jobs.store(jobs.roots.len(), Relaxed);
        jobs.closed |= jobs.closes_when_idle && jobs.roots.is_empty();
        let was_last = jobs.closed && jobs.roots.is_empty();
        drop(jobs);
        if was_last {
            self.stop();
        }
    }

    fn has_shared_tasks(&self, place: usize) -> bool {
        let place = &self.places[place];
        !(place.urgent.is_empty() && place.deferred.is_empty())
    }

    fn observer(&self) -> Option<&dyn Observer> {
        self.config.observer.as_deref()
    }

    fn stack_size(&self) -> Option<usize> {
        Some(self.config.stack_size)
    }

    fn places(&self) -> usize {
        self.places.len()
    }
}

/// The model's door to the one step of the timer that races with a worker.
#[cfg(serrano_core_model)]
impl Pool {
    pub(crate) fn rescue_forks(&self, on_rescue: impl Fn()) {
        for child in self.places[0].remotes.iter().filter_map(|remote| remote.take_forked()) {
            on_rescue();
            self.schedule(child, 0, Arrival::Urgent);
        }
    }
}
