//! The two-way join of plain closures.
//!
//! On a worker, the second closure stays in the join's own stack frame, and only a pointer to it goes on offer. A
//! thief makes the [`Call`] through which it reports back, so a join that nobody steals from allocates nothing.
//!
//! Model: `thief_against_owner_of_a_join`.

use super::call::{AfterPanic, Call, Closure, ClosurePtr, Surroundings};
use super::scope::{Scope, hand_over, scope_in};
use super::wait::{Posts, wait_for};
use super::{call_as_child, in_some_scope};
use crate::primitives::explorer;
use crate::raw::hooks::{HookSet, Hooks, Start, tracing};
use crate::raw::observe::{self, Construct, FinishWatch, Manner};
use crate::raw::ops::AbortOnUnwind;
use crate::raw::scope::{Failure, ScopePtr, catch, contain};
use crate::raw::worker::{Current, Local, Remote};
use crate::raw::{DefaultPool, Scheduler};
use std::mem::{ManuallyDrop, MaybeUninit, needs_drop};
use std::ptr::{self, NonNull};
use std::sync::Arc;

/// The start of a join's record. The owner writes only `consume` of the header, and a thief the rest of it.
#[repr(C)]
struct Offer {
    header: MaybeUninit<Closure>,
    scope: Option<ScopePtr>,
    hooks: Option<NonNull<Hooks>>,
}

/// The second closure, on its owner's stack.
#[repr(C)]
struct Record<B, R> {
    offer: Offer,
    closure: ManuallyDrop<B>,
    /// Written if a thief ran the closure and it returned.
    result: MaybeUninit<R>,
}

/// Runs `a` here, and `b` here or on a thief. Each is told whether it runs on another thread than the caller's.
#[inline(always)]
#[track_caller]
pub(crate) fn join<P, A, B, RA, RB>(after_panic: AfterPanic, a: A, b: B) -> (RA, RB)
where
    P: Elsewhere,
    A: FnOnce(bool) -> RA + Send,
    B: FnOnce(bool) -> RB + Send,
    RA: Send,
    RB: Send,
{
    let current = Current::get();
    match current.local_for_closures() {
        Some(local) if !tracing::has_moved_for_join(local) => on_worker::<true, _, _, _>(
            local,
            current.hook_set.get(),
            after_panic,
            a,
            |_| (),
            |is_stolen| b(is_stolen && has_migrated()),
        ),
        _ => erased::<P, _, _>(after_panic, a, b),
    }
}

/// For a closure that was stolen: whether by another worker. One can steal from itself, in `run_queued_closure`.
fn has_migrated() -> bool {
    // SAFETY: this thread is counted in the call that it is helping with (C1).
    let owner = |local: Local<'_>| unsafe { local.helped_call().as_ref() }.map(|call| call.remote);
    Current::get().local().and_then(owner) != Some(Current::get().remote.get())
}

/// `hooks` is the current hook set if that is passive, and else `None`. `b` is told whether it was stolen. If it was,
/// `before_waiting` gets the result of `a`. Unless `A_MAY_PANIC`, a panic in `a` aborts the process.
#[inline(always)]
pub(super) fn on_worker<const A_MAY_PANIC: bool, B: FnOnce(bool) -> RB + Send, RA, RB: Send>(
    local: Local<'_>,
    hooks: Option<NonNull<Hooks>>,
    after_panic: AfterPanic,
    a: impl FnOnce(bool) -> RA,
    before_waiting: impl FnOnce(&RA),
    b: B,
) -> (RA, RB) {
    let offer = Offer { header: MaybeUninit::uninit(), scope: Current::get().scope.get(), hooks };
    let mut record = Record::<B, RB> { offer, closure: ManuallyDrop::new(b), result: MaybeUninit::uninit() };
    let record = &raw mut record;
    local.counters.tasks.bump();
    // SAFETY: the record is in this frame, which we do not leave before the offer is withdrawn or the thief is done:
    // `a` cannot unwind past it, and both cold paths settle the offer before they unwind.
    let (first, b) = unsafe {
        // Put `b` on offer. Unless a thief has asked for work, that is a few plain stores.
        (&raw mut (*record.cast::<Closure>()).consume).write(Record::<B, RB>::consume);
        let index = local.push_offer(ClosurePtr(NonNull::new_unchecked(record).cast()).into_entry());
        local.announce();

        let first = if A_MAY_PANIC {
            match catch(|| a(false)) {
                Ok(first) => first,
                Err(failure) => Record::after_first_panicked(record, index, after_panic, failure),
            }
        } else {
            let (guard, first) = (AbortOnUnwind, a(false));
            guard.disarm();
            first
        };
        // The joins inside `a` have withdrawn their offers, so ours is the newest, unless it was stolen.
        if !local.withdraw(index) {
            contain(|| before_waiting(&first));
            return with_second(first, || {
                Record::wait_for_thief(record).unwrap_or_else(|failure| failure.raise())
            });
        }
        (first, ManuallyDrop::take(&mut (*record).closure))
    };
    with_second(
        first,
        #[inline(always)]
        || b(false),
    )
}

/// If `second` panics, `first` is dropped where a panic of its destructor cannot abort the process.
#[inline(always)]
fn with_second<RA, RB>(first: RA, second: impl FnOnce() -> RB) -> (RA, RB) {
    if !needs_drop::<RA>() {
        return (first, second());
    }
    match catch(second) {
        Ok(second) => (first, second),
        Err(failure) => {
            contain(|| drop(first));
            failure.raise()
        }
    }
}

impl<B: FnOnce(bool) -> R, R> Record<B, R> {
    /// # Safety
    /// `closure` is a `Self` that the caller has stolen and adopted.
    unsafe fn consume(closure: ClosurePtr, _is_wanted: bool) {
        let record = closure.0.cast::<Self>().as_ptr();
        // SAFETY: the owner leaves the record alone until its call is done.
        unsafe { (*record).result.write(ManuallyDrop::take(&mut (*record).closure)(true)) };
    }

    /// # Safety
    /// The caller offered `record`, and failed to withdraw it.
    #[inline(always)]
    unsafe fn wait_for_thief(record: *mut Self) -> Result<R, Failure> {
        // SAFETY: so a thief has adopted it. Without a failure, that thief wrote the result.
        unsafe { settle(record.cast()).map(|()| (*record).result.assume_init_read()) }
    }

    /// # Safety
    /// The caller offered `record` at `index`, and has not tried to withdraw it.
    #[cold]
    #[inline(never)]
    unsafe fn after_first_panicked(
        record: *mut Self,
        index: usize,
        after_panic: AfterPanic,
        first: Failure,
    ) -> ! {
        // SAFETY: the offer is the newest of this thread's worker. Withdrawing it makes the closure ours again.
        let second = unsafe {
            if Current::get().local().is_some_and(|local| local.withdraw(index)) {
                let b = ManuallyDrop::take(&mut (*record).closure);
                match after_panic {
                    AfterPanic::RunTheRest => catch(|| b(false)).map(Some),
                    AfterPanic::DropTheRest => {
                        contain(|| drop(b));
                        Ok(None)
                    }
                }
            } else {
                Record::wait_for_thief(record).map(Some)
            }
        };
        let second = second.map(|value| contain(|| drop(value)));
        first_of(first, second.err(), after_panic).raise()
    }
}

/// The failure to raise when the first closure has panicked. rayon promises that it is that one.
#[cold]
fn first_of(first: Failure, second: Option<Failure>, after_panic: AfterPanic) -> Failure {
    match second.filter(|_| after_panic == AfterPanic::DropTheRest) {
        Some(second) => Failure::first_of(first, second),
        None => first,
    }
}

/// Makes the call for a join that is being stolen from `victim`, and counts the thief in it. False if the join is in
/// no finish, as in a waker that a worker calls between two tasks: its closure then stays with its owner.
///
/// # Safety
/// `closure` is a public offer of `victim`, whose lock the caller holds, and was made in a segment of `outer`.
pub(super) unsafe fn adopt(closure: ClosurePtr, victim: &Remote, outer: *const Call) -> bool {
    let offer = closure.0.cast::<Offer>().as_ptr();
    // SAFETY: the owner cannot get past its offer without that lock, and then waits for the call (C1). Its worker,
    // its finish, its hook set and the outer call all last until then.
    unsafe {
        let Some(scope) = (*offer).scope else { return false };
        let (surroundings, parker) = (Surroundings { scope, hooks: (*offer).hooks }, &victim.helping.parker);
        let place = Current::get().place.get();
        let call = Call::new(surroundings, Some((victim, outer)), parker, place, AfterPanic::RunTheRest);
        call.add_pending();
        (&raw mut (*closure.0.as_ptr()).call).write(Box::leak(Box::new(call)).into());
        (&raw mut (*closure.0.as_ptr()).hook_set).write(None);
    }
    true
}

/// Waits for the thief of a join, and frees the call that it made.
///
/// # Safety
/// The caller offered `closure`, and failed to withdraw it.
#[cold]
#[inline(never)]
unsafe fn settle(closure: *mut Closure) -> Result<(), Failure> {
    // SAFETY: `adopt` wrote this box before the thief let go of the lock that our withdrawal then took. Once the call
    // is done, nobody else uses it.
    let call = unsafe {
        wait_for((*closure).call.as_ref(), Posts::TakeBack);
        Box::from_raw((*closure).call.as_ptr())
    };
    call.take_ends().and_then(|ends| ends.failure).map_or(Ok(()), Err)
}

/// A closure whose type has been erased. It is called at most once.
pub(crate) type Erased<'a> = &'a mut (dyn FnMut(bool) + Send);

/// How a join is run when it cannot take the fast path.
pub(crate) trait Elsewhere {
    /// Whether observers are to know the join by its closure's type, since its caller may be a library.
    const NAMES_CLOSURES: bool = false;

    #[track_caller]
    fn join(after_panic: AfterPanic, a: Erased<'_>, b: Erased<'_>) -> Result<(), Failure>;
}

impl<P: DefaultPool> Elsewhere for P {
    fn join(after_panic: AfterPanic, a: Erased<'_>, b: Erased<'_>) -> Result<(), Failure> {
        in_general(P::scheduler, after_panic, a, b)
    }
}

/// The way for callers that are no workers, or whose closures need hook sets of their own.
#[cold]
#[inline(never)]
#[track_caller]
fn erased<P: Elsewhere, RA: Send, RB: Send>(
    after_panic: AfterPanic,
    a: impl FnOnce(bool) -> RA + Send,
    b: impl FnOnce(bool) -> RB + Send,
) -> (RA, RB) {
    let construct = Construct::of_caller(Manner::Forks);
    let _entered = P::NAMES_CLOSURES.then(|| construct.running(&b).enter());
    let (mut a, mut b, mut first, mut second) = (Some(a), Some(b), None, None);
    let ended = P::join(
        after_panic,
        &mut |has_migrated| first = a.take().map(|a| a(has_migrated)),
        &mut |has_migrated| second = b.take().map(|b| b(has_migrated)),
    );
    match (ended, first, second) {
        (Ok(()), Some(first), Some(second)) => (first, second),
        (ended, first, second) => {
            contain(|| drop(b));
            contain(|| drop(first));
            contain(|| drop(second));
            ended.expect_err("a join that has not failed has run both closures").raise()
        }
    }
}

#[track_caller]
fn in_general(
    default_pool: fn() -> Arc<dyn Scheduler>,
    after_panic: AfterPanic,
    a: Erased<'_>,
    b: Erased<'_>,
) -> Result<(), Failure> {
    let current = Current::get();
    if let Some(local) = current.local_for_closures() {
        // Only the span has moved.
        let both = || {
            catch(|| {
                _ = on_worker::<true, _, _, _>(
                    local,
                    current.hook_set.get(),
                    after_panic,
                    a,
                    |_| (),
                    |is_stolen| b(is_stolen && has_migrated()),
                )
            })
        };
        return HookSet::overlay_thread_span(both);
    }
    if let Some(scope) = current.scope.get().filter(|_| explorer::is_exploring()) {
        // Either may come first. A spawn in the closure would not have the caller's line, so the hooks are made here.
        let hook_sets =
            [HookSet::for_child(current, Start::Branch), HookSet::for_child(current, Start::Branch)];
        return scope_in(scope, AfterPanic::RunTheRest, |call: &Scope<'_>| {
            let [first, second] = hook_sets;
            call.spawn_as(first, |_| a(false));
            call.spawn_as(second, |_| b(true));
        });
    }
    let _observed = FinishWatch::if_outside(default_pool);
    let hook_sets = [HookSet::for_child(current, Start::Branch), HookSet::for_child(current, Start::Branch)];
    let caller = ptr::from_ref(current).addr();
    let as_child = |hook_set: &Option<HookSet>, closure: Erased<'_>| {
        let has_migrated = ptr::from_ref(Current::get()).addr() != caller;
        call_as_child(hook_set.as_ref(), || closure(has_migrated)).unwrap_or_else(|failure| failure.raise());
    };
    let mut split = || {
        let (a, b) = (|_| as_child(&hook_sets[0], a), |_| as_child(&hook_sets[1], b));
        match Current::get().local() {
            Some(local) => _ = on_worker::<true, _, _, _>(local, None, after_panic, a, |_| (), b),
            None => beside_the_pool(after_panic, a, b),
        }
    };
    let ended = in_some_scope(default_pool, |scope| {
        let _aside = observe::stand_aside();
        // Joins are cheap only on a worker, so an idle one gets the whole call.
        if current.local().is_none() && scope.scheduler().wake_idle(current.place.get()) {
            hand_over(scope, &mut split)
        } else {
            catch(split)
        }
    });
    hook_sets.into_iter().flatten().for_each(HookSet::joined);
    ended
}

/// On a thread that is no worker: posts `b`, runs `a`, and takes `b` back unless a worker has started it.
fn beside_the_pool(after_panic: AfterPanic, a: impl FnOnce(bool), b: impl FnOnce(bool) + Send) {
    let scope = Current::get().scope.get().expect("a held call runs in some finish");
    let mut first = Ok(());
    let second = scope_in(scope, after_panic, |call: &Scope<'_>| {
        call.spawn_unobserved(|_| b(false));
        first = catch(|| a(false)).inspect_err(|_| call.abandon());
    });
    match (first, second) {
        (Ok(()), Ok(())) => {}
        (Ok(()), Err(failure)) => failure.raise(),
        (Err(first), second) => first_of(first, second.err(), after_panic).raise(),
    }
}
