//! The scheduling policies, and the two ways of waiting.

use crate::error::{Error, ErrorKind};
use crate::raw::{ForkRule, Routing};
use std::fmt;
use std::str::FromStr;

/// Who goes first at a [`fork`](crate::Cx::fork), and where tasks are queued.
///
/// Every program runs under every policy; only order, speed and memory differ.
///
/// ```
/// use serrano::Policy;
///
/// assert_eq!("work-first".parse::<Policy>()?, Policy::WorkFirst);
/// assert_eq!(Policy::default().to_string(), "adaptive");
/// # Ok::<(), serrano::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Policy {
    /// Chooses at each fork, from the stack depth, the queued tasks and recent steals.
    /// A loop of forks runs in bounded memory.
    #[default]
    Adaptive,
    /// The child is queued, and the parent goes on.
    HelpFirst,
    /// The child runs at once, and an idle worker can take the parent's continuation.
    WorkFirst,
    /// The child goes to one first-in, first-out queue that all workers share.
    WorkSharing,
}

/// Adaptive: this many fresh tasks are plenty for any thief, so further children go first.
const PLENTY_QUEUED: usize = 4096;

/// Adaptive: a parent that forks this many in a row, with no thief taking any, lets its worker catch up while
/// their frames are still in the cache.
const UNSTOLEN_STREAK: usize = 256;

impl Policy {
    /// Every policy.
    pub const ALL: &[Policy] = &[Policy::Adaptive, Policy::HelpFirst, Policy::WorkFirst, Policy::WorkSharing];

    fn name(self) -> &'static str {
        match self {
            Policy::Adaptive => "adaptive",
            Policy::HelpFirst => "help-first",
            Policy::WorkFirst => "work-first",
            Policy::WorkSharing => "work-sharing",
        }
    }

    /// `alone` says that the worker's place has no other that could steal.
    pub(crate) fn fork_rule(self, alone: bool) -> ForkRule {
        match self {
            Policy::Adaptive => {
                ForkRule { in_place: alone, queue_limit: PLENTY_QUEUED, streak_limit: UNSTOLEN_STREAK }
            }
            Policy::WorkFirst => ForkRule { in_place: alone, queue_limit: 0, streak_limit: usize::MAX },
            Policy::HelpFirst | Policy::WorkSharing => {
                ForkRule { in_place: false, queue_limit: usize::MAX, streak_limit: usize::MAX }
            }
        }
    }

    pub(super) fn routing(self, waiting: Waiting) -> Routing {
        let keeps_new = self != Policy::WorkSharing;
        Routing { keeps_new, keeps_woken: keeps_new && waiting == Waiting::Cooperative }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Policy {
    type Err = Error;

    fn from_str(name: &str) -> Result<Policy, Error> {
        Policy::ALL.iter().copied().find(|policy| policy.name() == name).ok_or_else(|| {
            let names: Vec<&str> = Policy::ALL.iter().map(|policy| policy.name()).collect();
            Error::new(ErrorKind::Config, format!("unknown policy {name:?}; use one of {}", names.join(", ")))
        })
    }
}

/// What becomes of a thread when its task waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Waiting {
    /// The task is suspended and the thread takes other work. The number of threads never changes.
    #[default]
    Cooperative,
    /// The task keeps its thread, which runs nothing else, and a spare thread starts.
    ///
    /// This is the classic runtime, for comparison and for migration. When work is queued and every permitted
    /// thread is waiting, the pool's jobs end with [`ErrorKind::MaxThreads`].
    Blocking {
        /// The most threads, waiting or not. It also caps the number of workers.
        max_threads: usize,
    },
}
