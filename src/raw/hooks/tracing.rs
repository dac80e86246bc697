//! Feature `tracing`: a task runs under the subscriber and in the span that were current where it was started.
//!
//! Any crate may turn the feature on, so it must cost little and change nothing where no span is in use. A task gets a
//! [`Spans`] hook only if it has a span or a scoped subscriber, and shares its parent's until either *moves*. The
//! global subscriber is never installed as a scoped one, which would put every thread on tracing's slow path.
//!
//! Only the subscriber knows the current span, and asking it costs more than a join does. So a worker that joins very
//! often asks only for the joins that thieves take first. The others share what the nearest of those found.

use super::set::{Hook, HookSet};
use crate::raw::scope::contain;
use crate::raw::worker::Local;
use std::any::Any;
use std::cell::Cell;
use std::fmt::{self, Write};
use std::hash::{DefaultHasher, Hasher};
use std::ptr;
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use tracing::dispatcher::{self, DefaultGuard};
use tracing::level_filters::LevelFilter;
use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Span};

/// Ends the search for a task's span under a subscriber whose `exit` does not change its current span.
const MAX_SET_ASIDE: usize = 256;

/// After this many moves down a line of tasks, children keep their parent's hook. A span keeps its parent open, so a
/// chain of tasks that each make one would otherwise hold them all, and in the end close them by recursion.
const MAX_MOVES: usize = 128;

/// A join at the front of its worker's offers always asks for the span. This many others may in one period, and each
/// move that a join finds renews the allowance.
const ALLOWANCE: usize = 1024;
const PERIOD: Duration = Duration::from_millis(64);

thread_local! {
    static ALLOWANCE_LEFT: Cell<usize> = const { Cell::new(0) };
    static PERIOD_BEGAN: Cell<Option<Instant>> = const { Cell::new(None) };
    /// How many subscribers this module has installed on the thread.
    static INSTALLED: Cell<usize> = const { Cell::new(0) };
}

/// The global subscriber once it has been seen, and the address at which tracing lends it to every thread.
static GLOBAL: OnceLock<(usize, Dispatch)> = OnceLock::new();

/// False if no subscriber in the process wants any span or event. It costs one load.
#[inline(always)]
pub(in crate::raw) fn is_on() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

/// Whether the thread's span or subscriber is not the one in its hook set.
#[inline(always)]
pub(in crate::raw) fn has_moved() -> bool {
    is_on() && ask_if_moved()
}

/// Like `has_moved` for a join, which may not ask.
#[inline(always)]
pub(in crate::raw) fn has_moved_for_join(local: Local<'_>) -> bool {
    local.offered.pushes_to_front() && is_on() && ask_within_allowance(local)
}

/// Whether the thread has a span or a subscriber that a task with no hook set must not see.
#[inline(always)]
pub(in crate::raw) fn is_in_the_way() -> bool {
    is_on() && differs_from(None)
}

#[cold]
#[inline(never)]
fn ask_within_allowance(local: Local<'_>) -> bool {
    let has_moved = ask_if_moved();
    let mut left = if has_moved { ALLOWANCE } else { ALLOWANCE_LEFT.get().saturating_sub(1) };
    if left == 0 && PERIOD_BEGAN.get().is_none_or(|began| began.elapsed() >= PERIOD) {
        PERIOD_BEGAN.set(Some(Instant::now()));
        left = ALLOWANCE;
    }
    ALLOWANCE_LEFT.set(left);
    local.offered.widen_front(left > 0);
    has_moved
}

#[cold]
#[inline(never)]
fn ask_if_moved() -> bool {
    HookSet::with_current_hook(|own: Option<&Spans>| {
        own.is_none_or(|own| own.moves < MAX_MOVES) && differs_from(own)
    })
}

#[cold]
#[inline(never)]
fn differs_from(own: Option<&Spans>) -> bool {
    let mut differs = false;
    contain(|| {
        differs = dispatcher::get_default(|subscriber| {
            let own_subscriber = own.and_then(|own| Some(own.scoped.as_ref()?.identity));
            is_scoped(subscriber).then(|| identity(subscriber)) != own_subscriber
                || subscriber.current_span().id() != own.and_then(|own| own.span.id()).as_ref()
        });
    });
    differs
}

/// Whether `subscriber`, which `get_default` is lending to the caller, is this thread's own and not the global one.
#[inline]
fn is_scoped(subscriber: &Dispatch) -> bool {
    let address = ptr::from_ref(subscriber).addr();
    if GLOBAL.get().is_some_and(|(global, _)| *global == address) {
        return false;
    }
    // While any thread has a scoped subscriber, a nested call gets none. Otherwise it gets the global one again.
    let is_scoped = dispatcher::get_default(|nested| !ptr::eq(nested, subscriber));
    if !is_scoped && !subscriber.is::<NoSubscriber>() {
        GLOBAL.get_or_init(|| (address, subscriber.clone()));
    }
    is_scoped
}

/// Tells live subscribers apart. Only its `Debug` output gives a subscriber's address.
#[cold]
fn identity(subscriber: &Dispatch) -> u64 {
    struct Digest(DefaultHasher);

    impl Write for Digest {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.write(text.as_bytes());
            Ok(())
        }
    }

    let mut digest = Digest(DefaultHasher::new());
    _ = write!(digest, "{subscriber:?}");
    digest.0.finish()
}

pub(crate) struct Spans {
    /// `None` stands for the global subscriber.
    scoped: Option<Scoped>,
    span: Span,
    moves: usize,
}

struct Scoped {
    subscriber: Dispatch,
    identity: u64,
}

impl Spans {
    /// What a task without this hook runs under.
    pub(super) const NONE: Spans = Spans { scoped: None, span: Span::none(), moves: 0 };

    /// The thread's subscriber and span, or `None` if it has neither of its own.
    pub(crate) fn if_subscribed() -> Option<Spans> {
        let scoped = dispatcher::get_default(|subscriber| {
            is_scoped(subscriber)
                .then(|| Scoped { subscriber: subscriber.clone(), identity: identity(subscriber) })
        });
        let moves = HookSet::with_current_hook(|own: Option<&Spans>| own.map_or(0, |own| own.moves)) + 1;
        Some(Spans { scoped, span: Span::current(), moves })
            .filter(|spans| spans.scoped.is_some() || !spans.span.is_none())
    }

    /// Makes this the thread's subscriber, unless it is that already.
    fn install_subscriber(&self) -> Option<Installed> {
        let thread_has_own = dispatcher::get_default(is_scoped);
        let subscriber = match &self.scoped {
            // Ours is hidden, so it is in the middle of a call, and cannot be replaced.
            _ if !thread_has_own && INSTALLED.get() > 0 => return None,
            Some(scoped) => &scoped.subscriber,
            None => &GLOBAL.get().filter(|_| thread_has_own)?.1,
        };
        let installed = Installed { _guard: dispatcher::set_default(subscriber) };
        INSTALLED.set(INSTALLED.get() + 1);
        Some(installed)
    }

    /// Makes these the thread's subscriber and span.
    ///
    /// A task that runs inline finds its host's spans entered. Entering its own on top would not do: it may have
    /// none, and subscribers ignore a span that is entered twice. So the host's are left for the time being.
    pub(crate) fn enter(&self) -> Entered {
        let mut entered = Entered { own: None, set_aside: Vec::new(), subscriber: self.install_subscriber() };
        let own = self.span.id();
        while entered.set_aside.len() < MAX_SET_ASIDE {
            match dispatcher::get_default(|subscriber| subscriber.current_span().id().cloned()) {
                current if current == own => return entered,
                Some(_) => {
                    let host = Span::current();
                    host.with_subscriber(|(id, subscriber)| subscriber.exit(id));
                    entered.set_aside.push(host);
                }
                None => break,
            }
        }
        entered.own = Some(self.span.clone().entered());
        entered
    }
}

impl Hook for Spans {
    fn begin_turn(&self) -> Option<Box<dyn Any>> {
        let entered = self.enter();
        let is_idle = entered.own.is_none() && entered.set_aside.is_empty() && entered.subscriber.is_none();
        (!is_idle).then(|| Box::new(entered) as _)
    }

    fn is_passive(&self) -> bool {
        true
    }
}

impl Drop for Spans {
    fn drop(&mut self) {
        // A closing span lets go of its parent through the thread's subscriber, not through its own.
        if !self.span.is_none() {
            let _subscriber = self.install_subscriber();
            self.span = Span::none();
        }
    }
}

struct Installed {
    _guard: DefaultGuard,
}

impl Drop for Installed {
    fn drop(&mut self) {
        INSTALLED.set(INSTALLED.get() - 1);
    }
}

/// Gives the thread its subscriber and its spans back.
pub(crate) struct Entered {
    own: Option<tracing::span::EnteredSpan>,
    /// Innermost first.
    set_aside: Vec<Span>,
    subscriber: Option<Installed>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        self.own = None;
        for span in self.set_aside.iter().rev() {
            span.with_subscriber(|(id, subscriber)| subscriber.enter(id));
        }
    }
}
