//! Feature `tracing`: a task runs under the subscriber and in the span that were current where it was started.

use super::set::{Hook, Start};
use std::any::Any;
use std::panic::Location;
use std::sync::Arc;
use tracing::dispatcher::{self, DefaultGuard};
use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Span};

/// Ends the search for a task's span under a subscriber whose `exit` does not change its current span.
const MAX_SET_ASIDE: usize = 256;

pub(crate) struct Spans {
    subscriber: Dispatch,
    span: Span,
}

impl Spans {
    fn current() -> Spans {
        Spans { subscriber: dispatcher::get_default(Dispatch::clone), span: Span::current() }
    }

    pub(crate) fn if_subscribed() -> Option<Spans> {
        dispatcher::get_default(|subscriber| !subscriber.is::<NoSubscriber>()).then(Spans::current)
    }

    /// Makes these the thread's subscriber and span.
    ///
    /// A task that runs inline finds the spans of the task below it on the stack, its host, still entered. Entering
    /// its own on top would not do: it may have none, and subscribers ignore a span that is entered twice. So the
    /// host's are exited, and are entered again when the guard is dropped.
    pub(crate) fn enter(&self) -> Entered {
        let mut entered = Entered {
            own: None,
            set_aside: Vec::new(),
            _subscriber: dispatcher::set_default(&self.subscriber),
        };
        let own = self.span.id();
        while entered.set_aside.len() < MAX_SET_ASIDE {
            match self.subscriber.current_span().id() {
                current if current == own.as_ref() => return entered,
                Some(host) => {
                    entered.set_aside.push(Span::current());
                    self.subscriber.exit(host);
                }
                None => break,
            }
        }
        entered.own = Some(self.span.clone().entered());
        entered
    }
}

impl Hook for Spans {
    fn spawn(&self, _how: Start, _site: &'static Location<'static>) -> Option<Arc<dyn Hook>> {
        Some(Arc::new(Spans::current()))
    }

    fn begin_turn(&self) -> Option<Box<dyn Any>> {
        Some(Box::new(self.enter()))
    }
}

impl Drop for Spans {
    fn drop(&mut self) {
        // A closing span lets go of its parent through the thread's subscriber, not through its own.
        if !self.span.is_none() {
            dispatcher::with_default(&self.subscriber, || self.span = Span::none());
        }
    }
}

/// Gives the thread its subscriber and its spans back.
pub(crate) struct Entered {
    own: Option<tracing::span::EnteredSpan>,
    /// Innermost first.
    set_aside: Vec<Span>,
    _subscriber: DefaultGuard,
}

impl Drop for Entered {
    fn drop(&mut self) {
        self.own = None;
        for span in self.set_aside.iter().rev() {
            span.with_subscriber(|(id, subscriber)| subscriber.enter(id));
        }
    }
}
