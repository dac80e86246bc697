//! Failures: how they are caught, ranked, raised again and reported.
//!
//! Unwinding takes time, and its destructors can make other tasks fail first. So failures are ranked by when
//! their panic *began*, and one that only follows from another, such as a broken promise, ranks last.

use super::consequence::may_unwind_quietly;
use super::count::{ScopePtr, ScopeRef};
use crate::error::{Error, ErrorKind, panic_text};
use crate::primitives::{CORE_LOOM, explorer};
use crate::raw::worker::Current;
use std::any::Any;
use std::cell::Cell;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

type Payload = Box<dyn Any + Send>;

/// How a task or a finish ended.
pub(crate) type Outcome<T> = Result<T, Stop>;

/// Why there is no value.
pub(crate) enum Stop {
    Cancelled,
    Failed(Failure),
}

/// The lowest is the one that a finish raises.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// `began` is a reading of a process-wide counter.
    Panic { began: u64 },
    /// The pool ended the job.
    Halt,
    /// A panic of ours that another failure or a cancellation caused.
    Consequence,
}

/// A caught panic, or the pool's reason for ending a job. Dropping it may run a user's destructor.
pub(crate) struct Failure(Box<Details>);

struct Details {
    cause: Cause,
    rank: Rank,
    /// Where to report it if nobody looks at it.
    home: Option<ScopeRef>,
}

enum Cause {
    /// Empty once raised again.
    Panic(Option<Payload>),
    /// The pool ended the job.
    Halt(Error),
}

thread_local! {
    /// The rank of the panic that this thread is unwinding from.
    static UNWINDING: Cell<Option<Rank>> = const { Cell::new(None) };
    /// The text of the last consequence raised here. User code may have caught it, so the payload must match too.
    static CONSEQUENCE: Cell<Option<String>> = const { Cell::new(None) };
}

fn rank_now() -> Rank {
    static CLOCK: AtomicU64 = AtomicU64::new(0);
    Rank::Panic { began: CLOCK.fetch_add(1, Relaxed) }
}

/// Chains a panic hook that notes when each panic begins. It prints nothing and calls the hook before it.
pub(crate) fn track_panic_order() {
    static INSTALL: Once = Once::new();
    // Changing the hook during a panic would abort.
    if !CORE_LOOM && !std::thread::panicking() {
        INSTALL.call_once(|| {
            let earlier = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                UNWINDING.set(Some(rank_now()));
                earlier(info);
            }));
        });
    }
}

/// Ranks a panic that the hook missed, before its destructors wake a task that may fail because of it.
#[inline]
pub(in crate::raw) fn note_unwinding() {
    if std::thread::panicking() && UNWINDING.get().is_none() {
        UNWINDING.set(Some(rank_now()));
    }
}

/// Runs user code, and turns its panic into a value.
#[inline(always)]
pub(in crate::raw) fn catch<T>(user_code: impl FnOnce() -> T) -> Result<T, Failure> {
    panic::catch_unwind(AssertUnwindSafe(user_code)).map_err(Failure::caught)
}

/// Runs user code whose panic has no caller to go to. It fails the current scope, if there is one.
#[inline(always)]
pub(crate) fn contain(user_code: impl FnOnce()) {
    if let Err(failure) = catch(user_code) {
        failure.report();
    }
}

/// Drops values of the user's that one of our futures holds, perhaps because a panic is unwinding through it. A second
/// panic would then abort the process, so a destructor's is contained, and ranks after the first.
pub(crate) fn drop_each<T>(values: impl IntoIterator<Item = T>) {
    if !std::thread::panicking() && Current::get().scope.get().is_none() {
        return drop(values);
    }
    note_unwinding();
    let (rank, consequence) = (UNWINDING.take(), CONSEQUENCE.try_with(Cell::take).ok().flatten());
    values.into_iter().for_each(|value| contain(|| drop(value)));
    UNWINDING.set(rank);
    _ = CONSEQUENCE.try_with(|text| text.set(consequence));
}

impl Failure {
    #[cold]
    #[inline(never)]
    fn caught(payload: Payload) -> Failure {
        explorer::tell(explorer::Step::Panic(&*payload));
        // Loom reports its findings by panicking with text, so a model's own panics use another payload.
        if explorer::has_broken_down() || CORE_LOOM && (payload.is::<String>() || payload.is::<&str>()) {
            panic::resume_unwind(payload);
        }
        let began = UNWINDING.take().unwrap_or_else(rank_now);
        let consequence = CONSEQUENCE.try_with(Cell::take).ok().flatten();
        let is_consequence = consequence.is_some_and(|text| payload.downcast_ref() == Some(&text));
        let rank = if is_consequence { Rank::Consequence } else { began };
        Failure(Box::new(Details { cause: Cause::Panic(Some(payload)), rank, home: None }))
    }

    pub(crate) fn halt(error: Error) -> Failure {
        Failure(Box::new(Details { cause: Cause::Halt(error), rank: Rank::Halt, home: None }))
    }

    /// A panic with this text that is yet to be raised, and ranks after whatever caused it.
    pub(crate) fn consequence(text: String) -> Failure {
        let cause = Cause::Panic(Some(Box::new(text)));
        Failure(Box::new(Details { cause, rank: Rank::Consequence, home: None }))
    }

    pub(in crate::raw) fn outranks(&self, other: &Failure) -> bool {
        self.0.rank < other.0.rank
    }

    /// The one of two failures to raise. A tie goes to `a`, and the other is dropped.
    pub(crate) fn first_of(a: Failure, b: Failure) -> Failure {
        if b.outranks(&a) { b } else { a }
    }

    /// Takes `first`'s place if it outranks what is there. Returns the loser, to be dropped outside any lock.
    pub(in crate::raw) fn compete(self, first: &mut Option<Failure>) -> Option<Failure> {
        if first.as_ref().is_some_and(|first| !self.outranks(first)) {
            Some(self)
        } else {
            first.replace(self)
        }
    }

    /// Whether it merely follows from a cancellation or from another failure.
    pub(crate) fn is_consequence(&self) -> bool {
        self.0.rank == Rank::Consequence
    }

    /// Says where to report the failure if nobody looks at it. The caller holds a unit of `home`.
    pub(in crate::raw) fn set_home(&mut self, home: Option<ScopePtr>) {
        self.0.home = home.map(ScopePtr::retain_with_ancestors);
    }

    /// Passes a failure that nobody looked at to the first of these that is open:
    /// 1. its home;
    /// 2. the current scope if that is of the same job, since the home's finish may have gone on in it;
    /// 3. the nearest ancestor of its home;
    /// 4. the current scope of any job.
    ///
    /// With none of them it is dropped, and the panic hook has printed it.
    #[cold]
    pub(crate) fn report(mut self) {
        let (home, current_scope) = (self.0.home.take(), Current::get().scope.get());
        let heir = home.as_ref().map(ScopeRef::scope).and_then(|home| {
            let is_same_job =
                || current_scope.is_some_and(|scope| scope.upwards().last() == home.upwards().last());
            home.try_hold()
                .or_else(|| if is_same_job() { None } else { home.upwards().find_map(ScopePtr::try_hold) })
        });
        if let Some(scope) = heir.as_ref().map(|open| open.scope()).or(current_scope) {
            scope.fail(self);
        }
    }

    /// The pool's error, if that is what this is.
    pub(crate) fn as_halt(&self) -> Option<&Error> {
        match &self.0.cause {
            Cause::Halt(error) => Some(error),
            Cause::Panic(_) => None,
        }
    }

    pub(crate) fn to_error(&self) -> Error {
        match &self.0.cause {
            Cause::Halt(error) => error.clone(),
            Cause::Panic(payload) => {
                let text = payload.as_deref().map_or("", |payload| panic_text(payload));
                Error::new(ErrorKind::Panicked, format!("a task panicked: {text}"))
            }
        }
    }

    pub(crate) fn into_payload(mut self) -> Payload {
        match &mut self.0.cause {
            Cause::Panic(payload) => payload.take(),
            Cause::Halt(_) => None,
        }
        .unwrap_or_else(|| Box::new(self.to_error().to_string()))
    }

    /// Goes on unwinding, with the original payload and rank. A consequence is printed if no finish is left to hear it.
    #[cold]
    #[track_caller]
    pub(crate) fn raise(mut self) -> ! {
        if let Cause::Panic(payload) = &mut self.0.cause
            && let Some(payload) = payload.take()
        {
            match self.0.rank {
                Rank::Consequence => {
                    _ = CONSEQUENCE.try_with(|text| text.set(payload.downcast_ref().cloned()));
                    assert!(may_unwind_quietly(), "{}", panic_text(&*payload));
                }
                rank => UNWINDING.set(Some(rank)),
            }
            drop(self);
            panic::resume_unwind(payload)
        }
        panic!("{}", self.to_error())
    }

    /// Ends a failure that nobody will hear of. The panic hook gets a consequence now, as it got any other panic.
    pub(crate) fn print_if_quiet(self) {
        if self.is_consequence() {
            let payload = self.into_payload();
            drop(catch(|| panic!("{}", panic_text(&*payload))));
        }
    }
}

impl Drop for Details {
    fn drop(&mut self) {
        if let Cause::Panic(payload) = &mut self.cause {
            let payload = payload.take();
            // A payload's destructor may panic with another such payload, without end.
            panic::catch_unwind(AssertUnwindSafe(|| drop(payload))).unwrap_or_else(mem::forget);
        }
    }
}

impl Stop {
    /// Why a join has no result, given that at least one of its branches has no value. Any value is dropped.
    #[cold]
    pub(crate) fn of_either<A, B>(a: Outcome<A>, b: Outcome<B>) -> Stop {
        let (a, b) = (a.map(|value| contain(|| drop(value))), b.map(|value| contain(|| drop(value))));
        match (a, b) {
            (Err(Stop::Failed(a)), Err(Stop::Failed(b))) => Stop::Failed(Failure::first_of(a, b)),
            (Err(stop @ Stop::Failed(_)), _) | (_, Err(stop @ Stop::Failed(_))) => stop,
            _ => Stop::Cancelled,
        }
    }

    /// Reports a failure. A cancellation needs no report.
    pub(crate) fn report(self) {
        if let Stop::Failed(failure) = self {
            failure.report();
        }
    }

    /// Reports the end of work that its owner gave up on, where a consequence is to be expected.
    pub(in crate::raw) fn report_abandoned(self) {
        if !matches!(&self, Stop::Failed(failure) if failure.is_consequence()) {
            self.report();
        }
    }
}
