//! Diagnostics: a register of the live tasks and their waits, and a thread that looks through it for deadlocks.

mod dump;
mod register;
mod report;
mod search;
mod watch;

pub use report::{Deadlock, Waiter};
pub(super) use watch::label;

use crate::Promise;
use crate::error::{Error, ErrorKind};
use crate::primitives::Mutex;
use crate::raw::Hook;
use crate::raw::observe::{self, Event, Site};
use register::Register;
use search::Search;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, PoisonError};
use std::time::{Duration, Instant};
use watch::Watch;

pub(super) type Handler = Arc<dyn Fn(&Deadlock) + Send + Sync>;

/// The pause between two looks at the register, while it has any tasks.
const PAUSE: Duration = Duration::from_millis(100);

/// A look keeps the workers from the register, so the pause is also at least this many times as long.
const PAUSES_PER_LOOK: u32 = 10;

/// Dropping it ends its thread.
pub(super) struct Diagnostics {
    office: Arc<Office>,
    #[cfg(unix)]
    _listener: super::signals::Listener,
}

#[derive(Default)]
struct Office {
    register: Mutex<Register>,
    /// Tells the thread of the first task, and of the end.
    news: Condvar,
}

impl Diagnostics {
    pub(super) fn start(thread_name: &str, handler: Handler) -> Result<Diagnostics, Error> {
        let (office, name) = (Arc::<Office>::default(), format!("{thread_name}-watch"));
        let diagnostics = Diagnostics {
            office: office.clone(),
            #[cfg(unix)]
            _listener: {
                let office = office.clone();
                let dump = move |_| super::observer::complain(office.register.lock().tree());
                super::signals::listen(&format!("{thread_name}-dump"), &[signal_hook::consts::SIGUSR1], dump)?
            },
        };
        let thread = std::thread::Builder::new().name(name.clone());
        match crate::primitives::affinity::unpinned(|| thread.spawn(move || office.keep_watch(&handler))) {
            Ok(_) => Ok(diagnostics),
            Err(cause) => Err(Error::new(
                ErrorKind::ThreadStart,
                format!("could not start the thread {name:?}: {cause}"),
            )),
        }
    }

    pub(super) fn adopt(&self, site: Site) -> Arc<dyn Hook> {
        Watch::caller(&self.office, site)
    }
}

impl Drop for Diagnostics {
    fn drop(&mut self) {
        self.office.register.lock().is_closed = true;
        self.office.news.notify_all();
    }
}

impl Office {
    fn keep_watch(&self, handler: &Handler) {
        let (mut search, mut pause) = (Search::default(), PAUSE);
        loop {
            let register =
                self.news.wait_while(self.register.lock(), |it| it.tasks.is_empty() && !it.is_closed);
            let register = register.unwrap_or_else(PoisonError::into_inner);
            let rested = self.news.wait_timeout_while(register, pause, |it| !it.is_closed);
            let (register, _) = rested.unwrap_or_else(PoisonError::into_inner);
            if register.is_closed {
                return;
            }
            let began = Instant::now();
            let found = search.look(&register);
            drop(register);
            pause = PAUSE.max(began.elapsed() * PAUSES_PER_LOOK);
            // A handler that panics costs no later deadlock its report.
            found.iter().for_each(|deadlock| _ = catch_unwind(AssertUnwindSafe(|| handler(deadlock))));
        }
    }
}

impl<T> Promise<T> {
    /// Tells [diagnostics](crate::Builder::diagnostics) that the running task is the one that will put the value,
    /// so that a deadlock through it is found even while other tasks run.
    ///
    /// A move is invisible, so claim a promise where it is to stay. A later claim replaces an earlier one.
    /// [`Builder::on_deadlock`](crate::Builder::on_deadlock) has an example.
    pub fn claim(&self) {
        if let Some(hook_slot) = self.hook_slot() {
            observe::notice(|| Event::Claim { hook_slot, party: 0, is_owed: true });
        }
    }
}
