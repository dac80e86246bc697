//! Configuring a cluster, and running a program on it.

use std::time::Duration;

use super::launcher::Launcher;
use super::settings::Settings;
use super::transport::{Shuffled, Transport};
use super::{Error, Mode, Rank, Routing, launch};
use crate::Policy;

/// Configures a set of ranks and runs a program on them. No setting changes what a program computes, so all of them
/// can be chosen at run time.
///
/// ```
/// use serrano::dist::{Cluster, Routing};
///
/// let cluster = Cluster::new().ranks(3).routing(Routing::Grid);
/// assert_eq!(cluster.run(async |rank| Ok(rank.id()))?, [0, 1, 2]);
/// # Ok::<(), serrano::dist::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "a cluster does nothing until `run` is called"]
pub struct Cluster(Settings);

impl Cluster {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether an MPI launcher or `srun` started this process. `SERRANO_LAUNCHER=mpi` or `none` overrides the answer.
    pub fn is_launched() -> bool {
        Launcher::detect().is_ok_and(|launcher| launcher.is_some())
    }

    /// How many ranks to start in this process (default 1). Under a launcher that starts several processes, it must
    /// match their count.
    pub fn ranks(mut self, ranks: usize) -> Self {
        self.0.ranks = Some(ranks);
        self
    }

    /// Treats in-process ranks as if each run of this many had a host to itself, to try [`Routing::Host`].
    pub fn ranks_per_host(mut self, ranks: usize) -> Self {
        self.0.ranks_per_host = Some(ranks);
        self
    }

    /// Worker threads for each rank. The default is `SERRANO_WORKERS`, or else the rank's share of the CPUs that
    /// the launcher gave it, less its helpers and its communication thread, and at least 1.
    pub fn workers(mut self, workers: usize) -> Self {
        self.0.workers = Some(workers);
        self
    }

    /// Extra threads for each rank (default 0) that forward messages and run synchronous handlers and array
    /// operations, so that a rank answers even while its workers are busy. Tasks that such a handler spawns run
    /// there too. Async handlers, procedures and loops always run on the workers.
    pub fn helpers(mut self, helpers: usize) -> Self {
        self.0.helpers = helpers;
        self
    }

    /// Pins workers, helpers and the communication thread, in that order, to the cores of the rank's share
    /// (default off; Linux only). Under a launcher or [`run_on`](Self::run_on), the calling thread is the
    /// communication thread, and it stays pinned afterwards.
    pub fn pin_threads(mut self, pin: bool) -> Self {
        self.0.pin = pin;
        self
    }

    /// The scheduling policy of each rank's workers.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.0.policy = Some(policy);
        self
    }

    /// When handlers run (default: on arrival). It must be the same on all ranks.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.0.mode = mode;
        self
    }

    /// The path of messages (default: direct). It must be the same on all ranks.
    pub fn routing(mut self, routing: Routing) -> Self {
        self.0.routing = routing;
        self
    }

    /// Whether [`Rank::dedup`] and [`Rank::combine`] take effect (default on).
    pub fn reductions(mut self, on: bool) -> Self {
        self.0.reductions = on;
        self
    }

    /// The size at which a worker's block moves into a buffer (default 8 KiB). Zero turns this level off.
    pub fn block_bytes(mut self, bytes: usize) -> Self {
        self.0.block_bytes = bytes;
        self
    }

    /// The size at which a buffer is sent (default 64 KiB). Zero turns this level off.
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.0.buffer_bytes = bytes;
        self
    }

    /// How long a message may wait for company on a busy rank (default 1 ms). Requests, replies and what
    /// handlers send leave sooner, as soon as a worker has nothing else to run.
    pub fn flush_after(mut self, delay: Duration) -> Self {
        self.0.flush_after = delay;
        self
    }

    /// How many bytes may be on their way over one link, or waiting at its far end, before tasks that send over
    /// it are suspended (default 4 MiB). It must be the same on all ranks.
    pub fn window_bytes(mut self, bytes: usize) -> Self {
        self.0.window_bytes = bytes;
        self
    }

    /// The largest encoded message, request or reply (default 64 MiB, from 256 bytes to 1 GiB). A larger one
    /// fails its epoch. Array operations are split, and have no such limit.
    pub fn max_message_bytes(mut self, bytes: usize) -> Self {
        self.0.max_message_bytes = bytes;
        self
    }

    /// Limits what no credit covers on one rank (default 1 GiB): bytes sent beyond a link's window, which handlers
    /// do because they never wait, and bytes held for the next superstep. Passing it fails the epoch. Leave room
    /// for a buffer and a message on each link, because a task learns that it must wait only after it has sent.
    pub fn max_backlog_bytes(mut self, bytes: usize) -> Self {
        self.0.max_backlog_bytes = bytes;
        self
    }

    /// Limits the memory of global arrays on each rank (default: no limit), so that a system that overcommits
    /// still gives an error and not a kill.
    pub fn max_array_bytes(mut self, bytes: usize) -> Self {
        self.0.max_array_bytes = bytes;
        self
    }

    /// How many tasks all [`forall`](super::Epoch::forall) loops together may add on one rank (default 4096),
    /// beyond the one that each loop always has there.
    pub fn max_loop_tasks(mut self, tasks: usize) -> Self {
        self.0.max_loop_tasks = tasks;
        self
    }

    /// How long an epoch or a collective call may stand still before a line on standard error names the rank that it
    /// is waiting for. The line comes again each time that the wait has doubled. The default is `SERRANO_WATCHDOG`
    /// seconds, or else a minute. `Duration::MAX` turns it off.
    pub fn watchdog(mut self, patience: Duration) -> Self {
        self.0.watchdog = Some(patience);
        self
    }

    /// How long a rank that others are waiting for may give no sign of life, before the run fails with an error that
    /// names it. A busy rank still answers; a stopped process, or one behind a cut link, does not. The default is
    /// `SERRANO_MAX_SILENCE` seconds, or else ten minutes. `Duration::MAX` turns it off, as for a debugger.
    pub fn max_silence(mut self, silence: Duration) -> Self {
        self.0.max_silence = Some(silence);
        self
    }

    /// For tests: delays and reorders the buffers of any transport. Half of them pass at once, and the rest wait for
    /// up to 2 ms, short waits being the most likely. The seed fixes the delays, though not the scheduling of threads.
    pub fn shuffle(mut self, seed: u64) -> Self {
        self.0.shuffle = Some(seed);
        self
    }

    /// Runs `program` on every rank, and blocks until all have ended. Gives the results of this process's ranks:
    /// all of them in order, or under `mpirun` just one.
    ///
    /// # Errors
    /// If a program returns an error, a rank leaves early or the transport fails, every rank's program is
    /// cancelled and the first cause is returned. Under `mpirun` the run then ends non-zero. MPI starts once in a
    /// process, so a second call there is an error; `transport::Mpi::from_communicator` has no such limit.
    ///
    /// # Panics
    /// A panic in a program, outside any epoch, ends the run in the same way and is then raised here.
    pub fn run<T, Fut>(&self, program: impl Fn(Rank) -> Fut + Sync) -> Result<Vec<T>, Error>
    where
        T: Send,
        Fut: Future<Output = Result<T, Error>> + Send,
    {
        // A launcher that has started one process has left the ranks to it.
        let Some(launcher) = Launcher::detect()?.filter(|launcher| launcher.ranks != Some(1)) else {
            self.0.check()?;
            return launch::in_process(&self.0, |end| self.run_on(end, &program));
        };
        #[cfg(feature = "mpi")]
        {
            let _ = launcher;
            self.run_on(super::transport::Mpi::init()?, &program).map(|result| vec![result])
        }
        #[cfg(not(feature = "mpi"))]
        {
            let cause = format!("started by an MPI launcher ({launcher}), but built without MPI");
            Err(launcher.refusal(format!("{cause}; turn on serrano's feature `mpi`")))
        }
    }

    /// Runs one rank over a [`Transport`] of your choice, and otherwise does what [`run`](Self::run) does. The
    /// calling thread becomes the rank's communication thread. [`Transport`] has an example.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    ///
    /// # Panics
    /// As for [`run`](Self::run), and with any panic of the transport's.
    pub fn run_on<T, Fut>(
        &self,
        mut transport: impl Transport,
        program: impl FnOnce(Rank) -> Fut + Send,
    ) -> Result<T, Error>
    where
        T: Send,
        Fut: Future<Output = Result<T, Error>> + Send,
    {
        match self.0.shuffle {
            Some(seed) => launch::run_rank(&self.0, &mut Shuffled::new(transport, seed), program),
            None => launch::run_rank(&self.0, &mut transport, program),
        }
    }
}
