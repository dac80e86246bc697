//! What all the joins under one poll of the outermost share, on whichever thread they run: when to give way, the
//! poller's tokio context, and a limit on each thread's stack.

use crate::loops::pace::now;
use crate::loops::time_slice::{Slices, TokioContext};
use crate::primitives::{CORE_LOOM, stack_pointer, thread_state};
use crate::raw::sync::{Lent, lend_downwards, on_new_stack, spare_stack};
use crate::raw::{is_cancelled, is_worker_wanted, ticks, worker_index};
use crate::scheduler::Pool;
use std::any::Any;
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, Waker, ready};
use std::time::{Duration, Instant};

const SHORTEST: Duration = Duration::from_millis(1);

/// On a worker that nothing is seen to want, a turn lasts this many times as long. It must still end: the other arm of
/// a `select` may not have been polled yet.
const UNDISTURBED: u32 = 16;

/// The end of a turn waits for the slowest leaf. Beyond `FREE_WAIT`, the next turn runs this many times as long.
const RUNNING_PER_WAIT: u32 = 10;
const FREE_WAIT: Duration = Duration::from_millis(3);

/// The stack of a thread that takes over a deep recursion. It is only address space until it is used.
const NEW_STACK: usize = 64 << 20;

/// One poll of the outermost join.
pub(super) struct Turn {
    waker: Waker,
    is_on_worker: bool,
    length: Duration,
    /// When the first new join was reached, so that the way back down to it does not use the turn up.
    began: OnceLock<Instant>,
    ended: OnceLock<Instant>,
    /// A hint: a thread that misses it goes on until its next look.
    is_over: AtomicBool,
    tokio: TokioContext,
}

/// What the outermost join keeps from one turn to the next.
#[derive(Default)]
pub(super) struct Turns {
    slices: Slices,
    last_wait: Duration,
}

struct ThisThread {
    /// The tick at which this thread last found its turn not to be over, or `NEVER`.
    checked_at: Cell<u64>,
    /// Joins go on here only above this address. It is `usize::MAX` outside any.
    stack_limit: Cell<usize>,
}

const NEVER: u64 = u64::MAX;

thread_state! {
    static THREAD: ThisThread =
        ThisThread { checked_at: Cell::new(NEVER), stack_limit: Cell::new(usize::MAX) };
}

/// Whether this thread is in a turn, and a join may go ahead with no further look at the clock or the stack.
#[inline(always)]
pub(super) fn is_clear() -> bool {
    let (checked_at, stack_limit) = THREAD.with(|thread| (thread.checked_at.get(), thread.stack_limit.get()));
    checked_at == u64::from(ticks()) && stack_pointer() > stack_limit
}

impl Turns {
    /// Polls the outermost join in a new turn.
    pub(super) fn take(&mut self, waker: &Waker, poll: &mut dyn FnMut(&Turn) -> Poll<()>) -> Poll<()> {
        let slice = ready!(self.slices.begin(waker));
        let turn = Turn {
            waker: waker.clone(),
            is_on_worker: worker_index().is_some(),
            length: SHORTEST.max(self.last_wait.saturating_sub(FREE_WAIT) * RUNNING_PER_WAIT),
            began: OnceLock::new(),
            ended: OnceLock::new(),
            is_over: AtomicBool::new(false),
            tokio: TokioContext::current(),
        };
        let polled = turn.lend(|| poll(&turn));
        if let Some(ended) = turn.ended.get().filter(|_| polled.is_pending()) {
            self.last_wait = ended.elapsed();
            slice.give_way();
        }
        polled
    }
}

impl Turn {
    /// The turn that `with_lent` has found.
    pub(super) fn of(lent: Lent<'_>) -> &Turn {
        (lent as &dyn Any).downcast_ref().expect("only a turn is ever lent")
    }

    /// Runs `code` as a part of this turn, on a thread that has come to help.
    pub(super) fn enter(&self, code: impl FnOnce()) {
        self.tokio.around(|| self.lend(code));
    }

    fn lend<R>(&self, code: impl FnOnce() -> R) -> R {
        THREAD.with(|thread| {
            let _recheck = Recheck::now_and_after(thread);
            lend_downwards(self, code)
        })
    }

    #[inline]
    pub(super) fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }

    /// Has every join under the outermost give way, so that a branch that is no longer wanted soon returns.
    pub(super) fn end(&self) {
        self.is_over.store(true, Relaxed);
    }

    /// Reads the clock, and says whether the turn is over.
    pub(super) fn check(&self) -> bool {
        if let Some(now) = now().filter(|_| !self.is_over()) {
            let age = now.saturating_duration_since(*self.began.get_or_init(|| now));
            let is_wanted =
                || !self.is_on_worker || age >= self.length * UNDISTURBED || is_worker_wanted(&self.waker);
            if age >= self.length && is_wanted() || age >= SHORTEST && is_cancelled() {
                _ = self.ended.set(now);
                self.end();
            }
        }
        let is_over = self.is_over();
        THREAD.with(|thread| thread.checked_at.set(if is_over { NEVER } else { ticks().into() }));
        is_over
    }

    /// Runs `code`, on another thread if this one has no stack to spare.
    pub(super) fn with_stack(&self, code: &mut (dyn FnMut() + Send)) {
        with_stack(code, |code| self.enter(code));
    }
}

/// Makes the next join on this thread look at its turn, and the next one after this guard too.
struct Recheck<'a>(&'a ThisThread);

impl<'a> Recheck<'a> {
    fn now_and_after(thread: &'a ThisThread) -> Self {
        thread.checked_at.set(NEVER);
        Recheck(thread)
    }
}

impl Drop for Recheck<'_> {
    fn drop(&mut self) {
        self.0.checked_at.set(NEVER);
    }
}

/// Runs one level of a recursion. If the stack is used up, a new thread runs it inside `on_arrival`.
pub(super) fn with_stack(code: &mut (dyn FnMut() + Send), on_arrival: impl Fn(&mut dyn FnMut()) + Sync) {
    match THREAD.with(|thread| thread.stack_limit.get()) {
        usize::MAX => with_budget(spare_stack(), code),
        limit if CORE_LOOM || stack_pointer() > limit => code(),
        _ => carry_on(&mut || with_budget(NEW_STACK / 8 * 7, &mut || on_arrival(code))),
    }
}

/// Runs `code` on a new thread, which has the pool in force that this one has.
#[cold]
fn carry_on(code: &mut (dyn FnMut() + Send)) {
    let pool = Pool::in_force();
    let mut in_force = || match &pool {
        Some(pool) => pool.in_force_during(&mut *code),
        None => code(),
    };
    match on_new_stack(NEW_STACK, &mut in_force) {
        Ok(ended) => ended.unwrap_or_else(|failure| failure.raise()),
        Err(cause) => panic!(
            "a recursion of `par::join` has used up its stack, and no thread could start to carry it on: {cause}; \
             make the tree shallower, or raise `Builder::stack_size`"
        ),
    }
}

fn with_budget(bytes: usize, code: &mut dyn FnMut()) {
    struct Unset;
    impl Drop for Unset {
        fn drop(&mut self) {
            THREAD.with(|thread| thread.stack_limit.set(usize::MAX));
        }
    }
    let _unset = Unset;
    THREAD.with(|thread| thread.stack_limit.set(stack_pointer().saturating_sub(bytes)));
    code();
}
