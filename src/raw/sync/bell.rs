//! A bell lets code that borrows nothing, such as a waker, add a closure to a call that is still going on.
//!
//! While a bell is armed it has a count in its call, so the owner goes on waiting, and serves the rings, until
//! somebody closes the bell. One that is never closed is a hang, and never a dangling pointer.
//!
//! Model: `wake_against_the_end_of_a_poll`.

use super::call::{AfterPanic, Call};
use super::join::on_worker;
use super::scope::{Scope, scope};
use crate::primitives::Mutex;
use crate::raw::DefaultPool;
use crate::raw::hooks::{HookSet, tracing};
use crate::raw::scope::Failure;
use crate::raw::worker::Current;
use std::convert::identity;
use std::ptr::NonNull;

type OnRing<'a> = dyn Fn(usize) + Sync + 'a;

#[derive(Default)]
pub(crate) struct Bell(Mutex<Option<Target>>);

/// A call, and a closure that outlives it.
#[derive(Clone, Copy)]
struct Target {
    call: NonNull<Call>,
    on_ring: NonNull<OnRing<'static>>,
}

// SAFETY: a call is made to be shared, and the closure is `Sync`.
unsafe impl Send for Target {}

/// The right to arm a bell, for code that is keeping the call from ending.
pub(crate) struct Arming<'a> {
    call: &'a Call,
    on_ring: &'a OnRing<'a>,
}

impl Bell {
    /// Has rings served by that call from now on. The bell must not be armed already.
    pub(crate) fn arm(&self, Arming { call, on_ring }: Arming<'_>) {
        call.add_pending();
        // SAFETY: only the lifetime changes. The closure outlives the call, which the count keeps from ending.
        let on_ring = unsafe { std::mem::transmute::<&OnRing<'_>, &OnRing<'static>>(on_ring) }.into();
        *self.0.lock() = Some(Target { call: call.into(), on_ring });
    }

    /// Posts a call of the closure with `argument`. A bell that is not armed does nothing.
    pub(crate) fn ring(&self, argument: usize) {
        // SAFETY: the bell's count keeps the call alive while we hold the lock, and ours does from then on (C1).
        // The closure lasts as long, and so until the posted closure, which has a count too, has run.
        unsafe {
            let Some(target) = self.0.lock().inspect(|target| target.call.as_ref().add_pending()) else {
                return;
            };
            let on_ring = target.on_ring.as_ref();
            target.call.cast::<Scope<'_>>().as_ref().post_unobserved(move |_| on_ring(argument));
            Call::release(target.call);
        }
    }

    /// Lets the call end, once the rings so far have been served.
    pub(crate) fn close(&self) {
        let target = self.0.lock().take();
        // SAFETY: this is the count that `arm` took.
        target.into_iter().for_each(|target| unsafe { Call::release(target.call) });
    }
}

/// Whether [`join_with_bell`] may be called here: on a worker, with no hook that wants to hear of each child.
#[inline(always)]
pub(crate) fn can_join_with_bell() -> bool {
    Current::get().local_for_closures().is_some_and(|local| !tracing::has_moved_for_join(local))
}

/// A `join` in which `b`, if it is stolen, may arm a bell for `on_ring`. `before_waiting` is then called
/// with the result of `a`, before the owner waits. `a` catches its own panics: one that it lets out aborts the process.
#[inline(always)]
pub(crate) fn join_with_bell<RA>(
    on_ring: &(impl Fn(usize) + Sync),
    a: impl FnOnce() -> RA,
    before_waiting: impl FnOnce(&RA),
    b: impl FnOnce(Option<Arming<'_>>) + Send,
) {
    let current = Current::get();
    let local = current.local_for_closures().expect("the caller has asked `can_join_with_bell`");
    let b = identity(
        #[inline(always)]
        move |is_stolen: bool| {
            let local = Current::get().local().filter(|_| is_stolen);
            // SAFETY: a thief runs `b` in a segment of the join's call, and is counted in that until `b` has returned.
            b(local.map(|local| Arming { call: unsafe { &*local.helped_call() }, on_ring }));
        },
    );
    on_worker::<false, _, _, _>(
        local,
        current.hook_set.get(),
        AfterPanic::DropTheRest,
        #[inline(always)]
        |_| a(),
        before_waiting,
        b,
    );
}

/// A `scope` whose body may arm a bell for `on_ring`.
#[track_caller]
pub(crate) fn scope_with_bell<'scope, P: DefaultPool>(
    on_ring: &'scope (dyn Fn(usize) + Sync),
    body: impl FnOnce(&Scope<'scope>, Arming<'_>),
) -> Result<(), Failure> {
    // A closure inherits only a passive hook set, and a ring comes from a waker, which cannot derive it another.
    let hook_set = if HookSet::current_is_passive() { None } else { HookSet::current() };
    let on_ring = &|argument| match &hook_set {
        None => on_ring(argument),
        Some(hook_set) => super::call_as_child(Some(&hook_set.stand_ins()), || on_ring(argument))
            .unwrap_or_else(|failure| failure.raise()),
    };
    scope::<P, _>(AfterPanic::RunTheRest, |scope| body(scope, Arming { call: scope.call(), on_ring }))
}
