//! Hook sets: the one seam through which task-locals, tracing and analysis follow tasks.
//!
//! Each task and join branch has an optional `HookSet`, and `Current::hook_set` points to that of the running code.
//! The pointer is swapped wherever a task starts or stops running, inline or not, so a hook cannot tell how its
//! task was scheduled. It counts no reference: a `Switch` or an `overlay` further up the stack borrows the set.

use super::tracing;
use crate::raw::observe::{self, Event, Introduction};
use crate::raw::scope::contain;
use crate::raw::worker::Current;
use std::any::Any;
use std::marker::PhantomData;
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::Arc;

/// How a child was started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Start {
    /// By `run` or `submit`.
    Root,
    Spawn,
    Fork,
    Future,
    /// As either branch of a join.
    Branch,
    /// As the body of a `seq` clause that held, which its parent runs.
    Seq,
    /// As one iteration of a loop, which its parent runs.
    Iteration,
    /// As an actor's handling of one message.
    Handler,
}

/// One layer's view of a task. A panic in a hook fails the enclosing finish.
pub(crate) trait Hook: Any + Send + Sync {
    /// The task starts a child at `site`. Returns the child's hook, or `None` to share this one.
    fn spawn(&self, _how: Start, _site: &'static Location<'static>) -> Option<Arc<dyn Hook>> {
        None
    }

    /// The hook, if any, for a part of the task that this thread takes up while the task waits for it elsewhere, and
    /// that is in no known order with the rest. It then gets an `end`. A passive hook is shared without being asked.
    fn stand_in(&self) -> Option<Arc<dyn Hook>> {
        None
    }

    /// A turn of the task begins. What this returns is dropped when the turn ends, and turns nest: unlike `exit`,
    /// running another task inline does not interrupt one.
    fn begin_turn(&self) -> Option<Box<dyn Any>> {
        None
    }

    /// The task's code is about to run on this thread.
    fn enter(&self) {}

    /// The task's code has stopped running on this thread, if only to run another task inline.
    fn exit(&self) {}

    /// The task's future has been dropped. It comes before the last `exit`.
    fn end(&self) {}

    /// The task has taken the outcome of the one whose hook set is `ended`.
    fn join(&self, _ended: &HookSet) {}

    /// This task and the one whose hook set is `ended` have both ended, and one task will join them both. Says whether
    /// joining this one will do for both.
    fn absorb(&self, _ended: &HookSet) -> bool {
        false
    }

    /// The task makes a blocking call at `site`. Returns a hook for that, which the task joins if it takes the result.
    /// The task calls its `end`, on its own thread, once it no longer waits.
    fn follow_blocking_call(&self, _site: &'static Location<'static>) -> Option<Arc<dyn Hook>> {
        None
    }

    /// The task is or was the root of a job, and somebody is about to wait for that. Any thread may call it.
    fn job_is_awaited(&self) {}

    /// Whether it wants finishes and logical tasks reported, which makes them dearer.
    fn observes(&self) -> bool {
        false
    }

    /// Whether a whole run of a loop's iterations may be one logical task to it, which costs a short body far less.
    fn takes_runs(&self) -> bool {
        false
    }

    /// The task has done something that [`observe`](crate::raw::observe) reports.
    fn notice(&self, _event: Event<'_>) {}

    /// Whether it only carries a value, and overrides no other method but `begin_turn`. A join whose hooks are all
    /// passive keeps its fast path, since its branches can share them, and its turn too unless they are stolen.
    fn is_passive(&self) -> bool {
        false
    }
}

pub(in crate::raw) struct Hooks {
    list: List,
    observes: bool,
    is_passive: bool,
}

/// An observed task has a hook set of its own, which as a rule holds one hook.
enum List {
    One(Arc<dyn Hook>),
    Several(Box<[Arc<dyn Hook>]>),
}

impl Hooks {
    #[inline]
    fn all(&self) -> &[Arc<dyn Hook>] {
        match &self.list {
            List::One(hook) => std::slice::from_ref(hook),
            List::Several(hooks) => hooks,
        }
    }

    /// Looks at the running code's hooks without counting a reference, which other workers may be counting too.
    #[inline(always)]
    fn with_current<R>(look: impl FnOnce(&Hooks) -> R) -> Option<R> {
        // SAFETY: a `Switch` or an `overlay` further up this thread's stack borrows them until after `look`.
        Current::get().hook_set.get().map(|hooks| look(unsafe { hooks.as_ref() }))
    }
}

impl FromIterator<Arc<dyn Hook>> for HookSet {
    fn from_iter<I: IntoIterator<Item = Arc<dyn Hook>>>(hooks: I) -> HookSet {
        let mut hooks = hooks.into_iter().fuse();
        HookSet::of(match (hooks.next(), hooks.next()) {
            (Some(only), None) => List::One(only),
            (first, second) => List::Several(first.into_iter().chain(second).chain(hooks).collect()),
        })
    }
}

/// The hooks of one task, outermost first.
#[derive(Clone)]
pub(crate) struct HookSet(Arc<Hooks>);

impl HookSet {
    #[inline]
    fn of(list: List) -> HookSet {
        let mut hooks = Hooks { list, observes: false, is_passive: false };
        hooks.observes = hooks.all().iter().any(|hook| hook.observes());
        hooks.is_passive = !hooks.observes && hooks.all().iter().all(|hook| hook.is_passive());
        HookSet(Arc::new(hooks))
    }

    /// The running code's hook set.
    #[inline(always)]
    pub(crate) fn current() -> Option<HookSet> {
        // SAFETY: `Switch` or `overlay` installed this from a `HookSet`, which it borrows until it removes it again.
        Current::get().hook_set.get().map(|hooks| unsafe { HookSet::share(hooks) })
    }

    /// A counted reference to a hook set that is installed on some thread.
    ///
    /// # Safety
    /// `hooks` was read from `Current`, and stays installed there until this returns.
    #[inline(always)]
    pub(in crate::raw) unsafe fn share(hooks: NonNull<Hooks>) -> HookSet {
        // SAFETY: so it points into a live `Arc`.
        unsafe {
            Arc::increment_strong_count(hooks.as_ptr());
            HookSet(Arc::from_raw(hooks.as_ptr()))
        }
    }

    /// The current hook set with `hook` added, in place of those for which `replaces` holds.
    pub(crate) fn current_with(hook: Arc<dyn Hook>, replaces: impl Fn(&dyn Any) -> bool) -> HookSet {
        let current = HookSet::current();
        let kept = current.iter().flat_map(|hook_set| hook_set.0.all()).filter(|old| !replaces(&***old));
        kept.cloned().chain([hook]).collect()
    }

    /// The current hook set with `added`, each in place of any hook of its type.
    pub(in crate::raw) fn current_and(added: &[Arc<dyn Hook>]) -> HookSet {
        HookSet::with(HookSet::current().as_ref(), added)
    }

    /// The same for any hook set.
    pub(in crate::raw) fn with(hook_set: Option<&HookSet>, added: &[Arc<dyn Hook>]) -> HookSet {
        let kind = |hook: &Arc<dyn Hook>| (&**hook as &dyn Any).type_id();
        let inherited = hook_set.into_iter().flat_map(|hook_set| hook_set.0.all());
        let kept = inherited.filter(|old| added.iter().all(|new| kind(new) != kind(old)));
        kept.chain(added).cloned().collect()
    }

    #[inline]
    pub(in crate::raw) fn is_observed() -> bool {
        Hooks::with_current(|hooks| hooks.observes) == Some(true)
    }

    pub(in crate::raw) fn observers_take_runs() -> bool {
        Hooks::with_current(|hooks| hooks.all().iter().all(|hook| hook.takes_runs() || !hook.observes()))
            == Some(true)
    }

    /// The hooks that follow a blocking call of the running code, if any does.
    pub(crate) fn for_blocking_call(site: &'static Location<'static>) -> Option<HookSet> {
        Hooks::with_current(|caller| {
            let mut hooks = caller.all().iter().filter_map(|hook| hook.follow_blocking_call(site)).peekable();
            hooks.peek().is_some().then(|| hooks.collect())
        })?
    }

    /// Whether joining this will do for joining `ended` too. See [`Hook::absorb`].
    pub(in crate::raw) fn absorb(&self, ended: &HookSet) -> bool {
        ended.0.all().len() == self.0.all().len()
            && self.0.all().iter().all(|hook| hook.is_passive() || hook.absorb(ended))
    }

    /// Whether the running code has a hook set, which its children would simply share.
    #[inline]
    pub(in crate::raw) fn current_is_passive() -> bool {
        Hooks::with_current(|hooks| hooks.is_passive) == Some(true)
    }

    /// If the current hook set is passive, writes an uncounted copy of it to `slot`.
    ///
    /// # Safety
    /// `slot` is writable. The copy is never dropped, and is used only while that hook set stays installed.
    pub(in crate::raw) unsafe fn copy_if_passive(slot: *mut Option<HookSet>) -> bool {
        let passive = Current::get().hook_set.get().filter(|_| HookSet::current_is_passive());
        // SAFETY: the pointer is from `as_pointer`. The caller never drops the copy, and uses it only while the
        // original is borrowed.
        passive.inspect(|hooks| unsafe { slot.write(Some(HookSet(Arc::from_raw(hooks.as_ptr())))) }).is_some()
    }

    /// Passes `event` to the running code's hooks.
    #[cold]
    #[inline(never)]
    pub(in crate::raw) fn tell(event: Event<'_>) {
        Hooks::with_current(|hooks| hooks.all().iter().for_each(|hook| contain(|| hook.notice(event))));
    }

    /// The hooks of one type, innermost first.
    pub(crate) fn hooks<H: Hook>(&self) -> impl Iterator<Item = &H> {
        self.0.all().iter().rev().filter_map(|hook| (&**hook as &dyn Any).downcast_ref())
    }

    /// Looks at the running code's hook of one type, without counting a reference.
    #[inline]
    pub(in crate::raw) fn with_current_hook<H: Hook, R>(look: impl Fn(Option<&H>) -> R) -> R {
        let find =
            |hooks: &Hooks| look(hooks.all().iter().find_map(|hook| (&**hook as &dyn Any).downcast_ref()));
        Hooks::with_current(find).unwrap_or_else(|| look(None))
    }

    /// Whether no hook here listens for joins.
    pub(in crate::raw) fn is_passive(&self) -> bool {
        self.0.is_passive
    }

    /// Runs `code` as part of the task that has this hook set.
    pub(crate) fn around<R>(&self, code: impl FnOnce() -> R) -> R {
        let _switch = Switch::to(Some(self));
        code()
    }

    /// The [stand-ins](Hook::stand_in) of these hooks.
    #[cold]
    pub(in crate::raw) fn stand_ins(&self) -> HookSet {
        let stand_in =
            |hook: &Arc<dyn Hook>| if hook.is_passive() { Some(hook.clone()) } else { hook.stand_in() };
        self.0.all().iter().filter_map(stand_in).collect()
    }

    #[cold]
    #[inline(never)]
    pub(in crate::raw) fn switch(&self) -> Switch<'_> {
        Switch::to(Some(self))
    }

    /// Runs `code` with this amended copy of the current hook set. It is the same task, so no hook hears of it.
    pub(crate) fn overlay<R>(&self, code: impl FnOnce() -> R) -> R {
        HookSet::overlay_with(Some(self), code)
    }

    pub(in crate::raw) fn overlay_with<R>(hook_set: Option<&HookSet>, code: impl FnOnce() -> R) -> R {
        struct Restore(Option<NonNull<Hooks>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                Current::get().set_hook_set(self.0);
            }
        }
        let _restore = Restore(Current::get().set_hook_set(hook_set.and_then(HookSet::as_pointer)));
        code()
    }

    fn as_pointer(&self) -> Option<NonNull<Hooks>> {
        NonNull::new(Arc::as_ptr(&self.0).cast_mut())
    }

    /// The hook set for a child of the running code.
    #[inline(always)]
    #[track_caller]
    pub(in crate::raw) fn for_child(current: &Current, how: Start) -> Option<HookSet> {
        if tracing::has_moved() {
            return HookSet::with_thread_span(HookSet::derive(how, Location::caller()));
        }
        current.hook_set.get()?;
        HookSet::derive(how, Location::caller())
    }

    /// Runs `code` with the thread's span in the hook set, so that its children can share that.
    pub(in crate::raw) fn overlay_thread_span<R>(code: impl FnOnce() -> R) -> R {
        let hook_set = HookSet::with_thread_span(HookSet::current());
        let value = HookSet::overlay_with(hook_set.as_ref(), code);
        hook_set.into_iter().for_each(HookSet::discard);
        value
    }

    /// `hook_set`, with the thread's subscriber and span in place of any that it has.
    #[cold]
    #[inline(never)]
    fn with_thread_span(hook_set: Option<HookSet>) -> Option<HookSet> {
        #[cfg(feature = "tracing")]
        let hook_set = {
            let mut spans = None;
            contain(|| spans = tracing::Spans::if_subscribed().map(|spans| Arc::new(spans) as Arc<dyn Hook>));
            let others = hook_set.iter().flat_map(|hook_set| hook_set.0.all());
            let others = others.filter(|&hook| !(&**hook as &dyn Any).is::<tracing::Spans>());
            let mut hooks = others.cloned().chain(spans).peekable();
            hooks.peek().is_some().then(|| hooks.collect())
        };
        hook_set
    }

    /// Asks each of the running code's hooks for its child's. If none wants one of its own, the child shares the
    /// set.
    #[cold]
    #[inline(never)]
    pub(in crate::raw) fn derive(how: Start, site: &'static Location<'static>) -> Option<HookSet> {
        let introduced = observe::ENABLED
            .then(|| HookSet::with_current_hook(|it: Option<&Introduction>| it.map(|it| it.site)))
            .flatten();
        let site = introduced.flatten().unwrap_or(site);
        let child_of = |hook: &Arc<dyn Hook>| {
            let mut child = None;
            contain(|| child = hook.spawn(how, site));
            child
        };
        if introduced.is_some() {
            return Hooks::with_current(|parent| {
                let others = parent.all().iter().filter(|&hook| !(&**hook as &dyn Any).is::<Introduction>());
                let mut hooks = others.map(|hook| child_of(hook).unwrap_or_else(|| hook.clone())).peekable();
                hooks.peek().is_some().then(|| hooks.collect())
            })?;
        }
        let derived = Hooks::with_current(|parent| match &parent.list {
            _ if parent.is_passive => None,
            List::One(hook) => child_of(hook).map(List::One),
            List::Several(hooks) => {
                let mut changed = None;
                for (index, child) in
                    hooks.iter().enumerate().filter_map(|(at, it)| Some((at, child_of(it)?)))
                {
                    changed.get_or_insert_with(|| hooks.clone())[index] = child;
                }
                changed.map(List::Several)
            }
        })?;
        derived.map(HookSet::of).or_else(HookSet::current)
    }

    pub(crate) fn end(&self) {
        self.0.all().iter().for_each(|hook| contain(|| hook.end()));
    }

    pub(in crate::raw) fn job_is_awaited(&self) {
        self.0.all().iter().for_each(|hook| contain(|| hook.job_is_awaited()));
    }

    /// Tells the running code's hooks that it has joined this hook set's task.
    #[cold]
    #[inline(never)]
    pub(crate) fn joined(self) {
        Hooks::with_current(|joiner| joiner.all().iter().for_each(|hook| contain(|| hook.join(&self))));
        self.discard();
    }

    /// Drops it, and with it perhaps the user's task-local values.
    #[cold]
    #[inline(never)]
    pub(in crate::raw) fn discard(self) {
        contain(|| drop(self));
    }
}

/// Makes a hook set the current one until it is dropped. Switches nest, and are never leaked.
pub(in crate::raw) struct Switch<'a> {
    outer: Option<NonNull<Hooks>>,
    turns: Vec<Box<dyn Any>>,
    _borrowed: PhantomData<&'a HookSet>,
}

impl<'a> Switch<'a> {
    pub(in crate::raw) fn to(hook_set: Option<&'a HookSet>) -> Switch<'a> {
        Switch::unbound(hook_set)
    }

    /// The caller keeps `hook_set` until the switch has been dropped.
    fn unbound(hook_set: Option<&HookSet>) -> Switch<'a> {
        let outer = Switch::replace(hook_set.and_then(HookSet::as_pointer));
        let mut turns = Vec::new();
        for hook in hook_set.iter().flat_map(|hook_set| hook_set.0.all()) {
            contain(|| hook.begin_turn().into_iter().for_each(|turn| turns.push(turn)));
        }
        #[cfg(feature = "tracing")]
        if hook_set.is_none_or(|set| set.hooks::<tracing::Spans>().next().is_none())
            && tracing::is_in_the_way()
        {
            contain(|| turns.push(Box::new(tracing::Spans::NONE.enter())));
        }
        Switch { outer, turns, _borrowed: PhantomData }
    }

    fn replace(new: Option<NonNull<Hooks>>) -> Option<NonNull<Hooks>> {
        // SAFETY: each pointer is borrowed by a `Switch` or an `overlay` on this thread's stack.
        let list =
            |hooks: Option<NonNull<Hooks>>| hooks.map_or(&[][..], |hooks| unsafe { hooks.as_ref().all() });
        let current = Current::get();
        list(current.hook_set.get()).iter().rev().for_each(|hook| contain(|| hook.exit()));
        let old = current.set_hook_set(new);
        list(new).iter().for_each(|hook| contain(|| hook.enter()));
        old
    }
}

impl Drop for Switch<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        while let Some(turn) = self.turns.pop() {
            contain(|| drop(turn));
        }
        Switch::replace(self.outer);
    }
}

/// A switch that owns its hook set.
pub(in crate::raw) struct OwnedSwitch {
    // Dropped before the hook set.
    _switch: Switch<'static>,
    _hook_set: HookSet,
}

impl OwnedSwitch {
    pub(in crate::raw) fn to(hook_set: HookSet) -> OwnedSwitch {
        OwnedSwitch { _switch: Switch::unbound(Some(&hook_set)), _hook_set: hook_set }
    }
}
