//! The settings of a run, their defaults and their bounds.

use std::str::FromStr;
use std::time::Duration;
use std::{env, fmt};

use super::routing::choose;
use super::{Error, ErrorKind, Routing};
use crate::Policy;

/// When handlers run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// As soon as their messages arrive. Its name is `async`.
    #[default]
    Asynchronous,
    /// In supersteps: one-way messages are held until all ranks have run out of work, and then handled together.
    /// The epoch's body is the first superstep, so it must not wait for what such a handler does, except through
    /// [`Epoch::fence`](super::Epoch::fence), which releases them. Requests are never held. Its name is `bsp`.
    BulkSynchronous,
}

impl Mode {
    /// Every mode.
    pub const ALL: &[Self] = &[Self::Asynchronous, Self::BulkSynchronous];
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Asynchronous => "async",
            Self::BulkSynchronous => "bsp",
        })
    }
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        choose("mode", Self::ALL, name)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub ranks: Option<usize>,
    pub ranks_per_host: Option<usize>,
    pub workers: Option<usize>,
    pub helpers: usize,
    pub pin: bool,
    pub policy: Option<Policy>,
    pub mode: Mode,
    pub routing: Routing,
    pub reductions: bool,
    pub block_bytes: usize,
    pub buffer_bytes: usize,
    pub flush_after: Duration,
    pub window_bytes: usize,
    pub max_message_bytes: usize,
    pub max_backlog_bytes: usize,
    pub max_array_bytes: usize,
    pub max_loop_tasks: usize,
    pub shuffle: Option<u64>,
    pub watchdog: Option<Duration>,
    pub max_silence: Option<Duration>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            ranks: None,
            ranks_per_host: None,
            workers: None,
            helpers: 0,
            pin: false,
            policy: None,
            mode: Mode::default(),
            routing: Routing::default(),
            reductions: true,
            block_bytes: 8 << 10,
            buffer_bytes: 64 << 10,
            flush_after: Duration::from_millis(1),
            window_bytes: 4 << 20,
            max_message_bytes: 64 << 20,
            max_backlog_bytes: 1 << 30,
            max_array_bytes: usize::MAX,
            max_loop_tasks: 4096,
            shuffle: None,
            watchdog: None,
            max_silence: None,
        }
    }
}

/// The seconds in a variable. `off` is for ever.
fn seconds_in(variable: &str) -> Result<Option<Duration>, Error> {
    let Some(text) = env::var_os(variable).filter(|text| !text.is_empty()) else { return Ok(None) };
    let seconds = text.to_str().and_then(|text| text.trim().parse().ok()).filter(|&seconds| seconds > 0.0);
    let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.or((text == "off").then_some(Duration::MAX)).map(Some).ok_or_else(|| {
        let cause = format!("`{variable}` is {text:?}; it must be a number of seconds above 0, or `off`");
        Error::new(ErrorKind::Config, None, cause)
    })
}

impl Settings {
    /// Fills in from the environment what the program has not set.
    pub fn with_variables(mut self) -> Result<Self, Error> {
        self.watchdog = self.watchdog.or(seconds_in("SERRANO_WATCHDOG")?);
        self.max_silence = self.max_silence.or(seconds_in("SERRANO_MAX_SILENCE")?);
        Ok(self)
    }

    pub fn watchdog(&self) -> Duration {
        self.watchdog.unwrap_or(Duration::from_secs(60))
    }

    pub fn max_silence(&self) -> Duration {
        self.max_silence.unwrap_or(Duration::from_secs(600))
    }

    /// The settings that must be equal on all ranks.
    pub fn shared_part(&self) -> String {
        format!("mode {}, routing {} and a window of {} bytes", self.mode, self.routing, self.window_bytes)
    }

    pub fn check(&self) -> Result<(), Error> {
        // Sizes travel as 32 bits and MPI counts in 31, so a buffer, a block and a message together stay below that.
        // A reply's token has 24 bits for its rank.
        let bounds = [
            ("ranks", self.ranks.unwrap_or(1), 1..=1 << 24),
            ("ranks_per_host", self.ranks_per_host.unwrap_or(1), 1..=1 << 24),
            ("block_bytes", self.block_bytes, 0..=1 << 28),
            ("buffer_bytes", self.buffer_bytes, 0..=1 << 28),
            ("window_bytes", self.window_bytes, 1..=usize::MAX),
            ("max_message_bytes", self.max_message_bytes, 256..=1 << 30),
        ];
        match bounds.into_iter().find(|(_, value, allowed)| !allowed.contains(value)) {
            None => Ok(()),
            Some((name, value, allowed)) => {
                let cause =
                    format!("`{name}` is {value}; it must be from {} to {}", allowed.start(), allowed.end());
                Err(Error::new(ErrorKind::Config, None, cause))
            }
        }
    }
}
