//! Diagnostics: a register of the live tasks and their waits, and a thread that looks through it for hangs.
//!
//! | File | Job |
//! |---|---|
//! | `watch.rs` | the hook that writes `register.rs`, and in `seat.rs` what each thread is running |
//! | `search.rs`, `deadlock.rs` | finding and reporting tasks that can never go on |
//! | `stall.rs` | finding and reporting tasks that have not gone on for a while |
//! | `dump.rs` | every live task, on request |
//! | `words.rs` | how tasks and waits are described |

mod deadlock;
mod dump;
mod register;
mod search;
mod seat;
mod settings;
mod stall;
mod watch;
mod words;

pub use deadlock::{Deadlock, Waiter};
pub use dump::{Activity, Dump, LiveTask};
pub(super) use settings::Settings;
pub use stall::Stall;
pub(super) use watch::label;

use super::observer::complain;
use crate::Promise;
use crate::error::{Error, ErrorKind};
use crate::primitives::signals::{Signal, on_signal};
use crate::primitives::{Mutex, fork};
use crate::raw::Hook;
use crate::raw::observe::{self, Event, Site};
use register::Register;
use search::Search;
use stall::Stalls;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, PoisonError, Weak};
use std::time::{Duration, Instant};
use watch::Watch;

/// The pause between two looks at the register, while it has any tasks.
const PAUSE: Duration = Duration::from_millis(100);

/// A look keeps the workers from the register, so the pause is also at least this many times as long.
const PAUSES_PER_LOOK: u32 = 10;

/// If a pause overruns by more than this, the process was stopped, as by a debugger. No task is charged for that.
const MOST_OVERRUN: Duration = Duration::from_millis(500);

/// Those of every runtime, for the signal that asks for their dumps.
static OFFICES: std::sync::Mutex<Vec<Weak<Office>>> = std::sync::Mutex::new(Vec::new());

/// Dropping it ends its thread.
pub(super) struct Diagnostics(Arc<Office>);

#[derive(Default)]
struct Office {
    /// What the runtime's threads are called.
    name: String,
    process: fork::Process,
    register: Mutex<Register>,
    /// Tells the thread of the first task, and of the end.
    news: Condvar,
}

impl Diagnostics {
    fn start(thread_name: &str, settings: Settings, patience: Duration) -> Result<Diagnostics, Error> {
        let office = Arc::new(Office { name: thread_name.into(), ..Office::default() });
        let diagnostics = Diagnostics(office.clone());
        let mut offices = OFFICES.lock().unwrap_or_else(PoisonError::into_inner);
        offices.retain(|office| office.strong_count() > 0);
        offices.push(Arc::downgrade(&office));
        drop(offices);

        let name = format!("{thread_name}-watch");
        let thread = std::thread::Builder::new().name(name.clone());
        let watch = move || office.keep_watch(&settings, patience);
        crate::primitives::affinity::unpinned(|| thread.spawn(watch))
            .map_err(|cause| format!("could not start the thread {name:?}: {cause}"))
            .and_then(|_| {
                on_signal(Signal::User1, dump_all)
                    .map_err(|cause| format!("could not listen for SIGUSR1: {cause}"))
            })
            .map_err(|message| Error::new(ErrorKind::ThreadStart, message))?;
        Ok(diagnostics)
    }

    pub(super) fn adopt(&self, site: Site) -> Arc<dyn Hook> {
        Watch::caller(&self.0, site)
    }
}

impl Drop for Diagnostics {
    fn drop(&mut self) {
        self.0.register.lock().is_closed = true;
        self.0.news.notify_all();
    }
}

fn dump_all() {
    let offices = OFFICES.lock().unwrap_or_else(PoisonError::into_inner).clone();
    for office in offices.iter().filter_map(Weak::upgrade).filter(|office| office.process.is_current()) {
        let dump = office.register.lock().dump();
        office.print(&dump.to_string().trim_end());
    }
}

impl Office {
    /// A process may have several runtimes, as a cluster does, so one that has been given a name says it.
    fn print(&self, report: &dyn Display) {
        match self.name.as_str() {
            "serrano" => complain(report),
            name => complain(format_args!("{name}: {report}")),
        }
    }

    /// A handler that panics costs no later hang its report.
    fn deliver<T: Display>(&self, report: &T, handler: &Option<settings::Handler<T>>) {
        match handler {
            Some(handler) => _ = catch_unwind(AssertUnwindSafe(|| handler(report))),
            None => self.print(report),
        }
    }

    fn keep_watch(&self, settings: &Settings, patience: Duration) {
        let (mut search, mut stalls, mut pause) = (Search::default(), Stalls::new(patience), PAUSE);
        loop {
            let register =
                self.news.wait_while(self.register.lock(), |it| it.tasks.is_empty() && !it.is_closed);
            let (register, paused) = (register.unwrap_or_else(PoisonError::into_inner), Instant::now());
            let rested = self.news.wait_timeout_while(register, pause, |it| !it.is_closed);
            let (mut register, _) = rested.unwrap_or_else(PoisonError::into_inner);
            if register.is_closed {
                return;
            }
            let began = Instant::now();
            register.advance((began - paused).min(pause + MOST_OVERRUN));
            let deadlocks = search.look(&mut register);
            let stall = stalls.look(&mut register);
            drop(register);
            pause = PAUSE.max(began.elapsed() * PAUSES_PER_LOOK);
            deadlocks.iter().for_each(|deadlock| self.deliver(deadlock, &settings.on_deadlock));
            stall.inspect(|stall| self.deliver(stall, &settings.on_stall));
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
