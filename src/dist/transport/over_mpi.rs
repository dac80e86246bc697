//! Ranks that are MPI processes.
//!
//! The `mpi` crate's requests borrow their buffers, and ours must own them, so transfers use its `ffi` layer.
//!
//! - M1: a buffer is neither touched nor freed while its request is active. It waits in `transfers`, where moving
//!   the `Vec` does not move its bytes, and it is leaked if the transport goes first.
//! - M2: `Mpi` is not `Send`, and is made only on a thread that the library's threading level allows to call it.
//!   Only a run lends it to others, as a `Serialized`, and that thread then calls MPI through nothing else.
//!   The user's code, in wakers too, has the same duty, which `from_communicator` states.
//! - M3: the communicator is our own duplicate, so only `close` frees it, and nothing is called after that.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::mem::{self, MaybeUninit};
use std::os::raw::c_int;
use std::time::{Duration, Instant};
use std::{fmt, fs, io, thread};

#[cfg(feature = "mpi")]
use mpi::{
    environment::{self, Threading, Universe},
    ffi,
    raw::AsRaw,
    topology::SimpleCommunicator,
    traits::{Communicator, CommunicatorCollectives},
};
#[cfg(not(feature = "mpi"))]
use outline::*;
use rustc_hash::FxBuildHasher;

use super::{Private, Transport};
use crate::dist::launcher::Launcher;
use crate::dist::{Error, ErrorKind};

/// Lets docs.rs show `Mpi` with no MPI library. Rustdoc checks no bodies, so it needs only the names in signatures.
#[cfg(not(feature = "mpi"))]
mod outline {
    pub trait Communicator {}
    pub struct SimpleCommunicator;
    pub struct Universe;
    pub mod ffi {
        #[allow(non_camel_case_types)]
        pub struct MPI_Request;
        #[allow(non_camel_case_types)]
        pub struct MPI_Comm;
    }
}

/// Sent buffers of at least this size are kept to receive into, up to this many.
const SPARES: (usize, usize) = (16 << 10, 32);
/// How long a failed rank keeps trying to deliver the news.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// The transport over MPI, which [`Cluster::run`](crate::dist::Cluster::run) uses under a launcher.
///
/// An application that has started MPI itself hands over a communicator, and keeps its own:
///
/// ```no_run
/// use serrano::dist::Cluster;
/// use serrano::dist::transport::{Mpi, mpi};
/// use mpi::traits::CommunicatorCollectives;
///
/// let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Serialized).unwrap();
/// let world = universe.world();
/// let ranks = Cluster::new().run_on(Mpi::from_communicator(&world)?, async |rank| Ok(rank.ranks()))?;
/// world.barrier();
/// # Ok::<(), serrano::dist::Error>(())
/// ```
pub struct Mpi {
    /// `None` once closed.
    communicator: Option<SimpleCommunicator>,
    /// Present if we started MPI, and so must end it.
    universe: Option<Universe>,
    rank: usize,
    /// For each rank, hashes of its host's name and of the CPUs that it may use there.
    places: Vec<[u64; 2]>,
    requests: Vec<ffi::MPI_Request>,
    /// What each of `requests` moves.
    transfers: Vec<Transfer>,
    finished: Vec<c_int>,
    arrived: VecDeque<(usize, Vec<u8>)>,
    spares: Vec<Vec<u8>>,
    /// Buffers sent to each rank, and received from all, so that `close` can take in the last of them.
    sent: Vec<u64>,
    received: u64,
    _this_thread: PhantomData<*const ()>,
}

struct Transfer {
    buffer: Vec<u8>,
    /// The sender and the length, if this is a receive.
    incoming: Option<(usize, usize)>,
}

fn check(call: &str, code: c_int) -> io::Result<()> {
    if code == ffi::MPI_SUCCESS as c_int {
        Ok(())
    } else {
        Err(io::Error::other(format!("{call} gave error {code}")))
    }
}

impl Mpi {
    /// Starts MPI, on all the ranks that the launcher gave. MPI ends when the run does.
    ///
    /// # Errors
    /// If MPI has been started before in this process, or the launcher belongs to another MPI library.
    pub fn init() -> Result<Self, Error> {
        let Some((universe, _)) = mpi::initialize_with_threading(Threading::Serialized) else {
            let cause = "MPI has been started before, and starts only once; use `Mpi::from_communicator`";
            return Err(Error::new(ErrorKind::Config, None, cause));
        };
        let mut transport = Self::from_communicator(&universe.world())?;
        transport.universe = Some(universe);
        Ok(transport)
    }

    /// Works on a duplicate of `communicator`, so the application's own traffic never meets ours. Collective over
    /// that communicator. Unless MPI runs at `Threading::Multiple`, make no MPI calls until the run has ended.
    ///
    /// From `Threading::Serialized` up, a worker that waits for an answer may call MPI itself. On a rank with no spare
    /// core for communication, that about halves the time of a round trip.
    ///
    /// # Errors
    /// If MPI's threading level is below `Funneled`, or below `Multiple` and this is not the thread that started
    /// MPI. Also for an intercommunicator, and if the launcher belongs to another MPI library.
    pub fn from_communicator(communicator: &impl Communicator) -> Result<Self, Error> {
        check_environment()?;
        // Its collectives are sized by the remote group, so the gather below would overrun its buffer.
        if communicator.test_inter() {
            let cause = "an intercommunicator cannot carry a run; merge its two groups first";
            return Err(Error::new(ErrorKind::Config, None, cause));
        }
        let communicator = communicator.duplicate();
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let cpus = status.lines().find(|line| line.starts_with("Cpus_allowed_list"));
        let place =
            [FxBuildHasher.hash_one(environment::processor_name().ok()), FxBuildHasher.hash_one(cpus)];
        let mut places = vec![[0; 2]; communicator.size() as usize];
        communicator.all_gather_into(&place[..], places.as_flattened_mut());
        let rank = communicator.rank() as usize;
        Ok(Self::on(Some(communicator), rank, places))
    }

    fn on(communicator: Option<SimpleCommunicator>, rank: usize, places: Vec<[u64; 2]>) -> Self {
        Self {
            rank,
            communicator,
            universe: None,
            sent: vec![0; places.len()],
            received: 0,
            places,
            requests: Vec::new(),
            transfers: Vec::new(),
            finished: Vec::new(),
            arrived: VecDeque::new(),
            spares: Vec::new(),
            _this_thread: PhantomData,
        }
    }

    fn open(&self) -> io::Result<&SimpleCommunicator> {
        let running = self.communicator.as_ref().filter(|_| !environment::is_finalized());
        running.ok_or_else(|| io::Error::other("MPI or this transport has been closed"))
    }

    /// Starts to receive the next message that is waiting, and says whether there was one.
    fn probe(&mut self, communicator: ffi::MPI_Comm) -> io::Result<bool> {
        let (mut found, mut status) = (0, MaybeUninit::zeroed());
        // SAFETY: M2 and M3 hold, and each pointer is to a live local of the type that MPI writes there.
        check("MPI_Iprobe", unsafe {
            ffi::MPI_Iprobe(ffi::RSMPI_ANY_SOURCE, 0, communicator, &mut found, status.as_mut_ptr())
        })?;
        if found == 0 {
            return Ok(false);
        }
        // SAFETY: a status is plain integers, so zeroes and what the probe wrote over them are a valid one.
        let status = unsafe { status.assume_init() };
        let mut count = 0;
        // SAFETY: M2 holds, and `status` comes from a probe that found a message.
        check("MPI_Get_count", unsafe { ffi::MPI_Get_count(&status, ffi::RSMPI_UINT8_T, &mut count) })?;
        let length = usize::try_from(count).map_err(io::Error::other)?;
        let mut buffer = if length >= SPARES.0 { self.spares.pop().unwrap_or_default() } else { Vec::new() };
        buffer.clear();
        buffer.reserve(length);
        let start = buffer.as_mut_ptr().cast();
        let incoming = Some((status.MPI_SOURCE as usize, length));
        // Nobody else receives on this communicator, and one sender's messages match in order, so this is the one
        // probed.
        // SAFETY: M2 and M3 hold, `start` has room for `count` bytes, and `track` upholds M1.
        self.track("MPI_Irecv", Transfer { buffer, incoming }, |request| unsafe {
            ffi::MPI_Irecv(start, count, ffi::RSMPI_UINT8_T, status.MPI_SOURCE, 0, communicator, request)
        })?;
        Ok(true)
    }

    /// Keeps `transfer` until the request that `start` makes has finished.
    fn track(
        &mut self,
        call: &str,
        transfer: Transfer,
        start: impl FnOnce(*mut ffi::MPI_Request) -> c_int,
    ) -> io::Result<()> {
        // SAFETY: a constant that the `mpi` crate's shim defines.
        let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
        let code = start(&mut request);
        self.requests.push(request);
        self.transfers.push(transfer);
        check(call, code)
    }

    /// Collects the transfers that have finished.
    fn collect(&mut self) -> io::Result<()> {
        if self.requests.is_empty() {
            return Ok(());
        }
        let mut count = 0;
        self.finished.resize(self.requests.len(), 0);
        // SAFETY: M2 holds, every request is active or null, and `finished` has room for an index of each.
        check("MPI_Testsome", unsafe {
            let (requests, finished) = (self.requests.as_mut_ptr(), self.finished.as_mut_ptr());
            ffi::MPI_Testsome(
                self.requests.len() as c_int,
                requests,
                &mut count,
                finished,
                ffi::RSMPI_STATUSES_IGNORE,
            )
        })?;
        self.finished.truncate(count.try_into().unwrap_or(0));
        self.finished.sort_unstable();
        // From the back, so that each removal leaves the remaining indices as they are.
        for &index in self.finished.iter().rev() {
            self.requests.swap_remove(index as usize);
            let Transfer { mut buffer, incoming } = self.transfers.swap_remove(index as usize);
            if let Some((from, length)) = incoming {
                // SAFETY: the receive has finished, so it has written the `length` bytes that were probed.
                unsafe { buffer.set_len(length) };
                self.received += 1;
                self.arrived.push_back((from, buffer));
            } else if (SPARES.0..1 << 20).contains(&buffer.capacity()) && self.spares.len() < SPARES.1 {
                self.spares.push(buffer);
            }
        }
        Ok(())
    }

    /// Makes progress, and discards what arrives, while `go_on` says so.
    fn drain(&mut self, go_on: impl Fn(&Self) -> bool) -> io::Result<()> {
        while go_on(self) {
            if self.receive()?.is_none() {
                thread::yield_now();
            }
        }
        Ok(())
    }
}

fn check_environment() -> Result<(), Error> {
    let misuse = |cause: &str| Err(Error::new(ErrorKind::Config, None, cause));
    if !environment::is_initialized() || environment::is_finalized() {
        return misuse("MPI is not running; keep its `Universe` alive, or use `Mpi::init`");
    }
    let mut is_main = 0;
    // SAFETY: MPI is running, any thread may ask this, and it writes one integer.
    unsafe { ffi::MPI_Is_thread_main(&mut is_main) };
    match environment::threading_support() {
        Threading::Single => {
            return misuse("MPI was started without threads; ask for `Threading::Funneled` or more");
        }
        // `Serialized` would allow any one thread, but nothing could stop a second from making another `Mpi`.
        Threading::Funneled | Threading::Serialized if is_main == 0 => {
            return misuse("run the cluster on the thread that started MPI");
        }
        _ => {}
    }
    // Another library's launcher starts its processes as so many worlds of one rank.
    match Launcher::detect()? {
        Some(launcher) if launcher.expects_company() && SimpleCommunicator::world().size() == 1 => {
            let library = environment::library_version().unwrap_or_default();
            let library = library.split([',', '\n', '\0']).next().unwrap_or_default();
            let cause =
                format!("wrong launcher: one started this process ({launcher}), but MPI sees no other");
            Err(launcher.refusal(format!("{cause}; use the launcher of {library}")))
        }
        _ => Ok(()),
    }
}

impl Transport for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn ranks(&self) -> usize {
        self.places.len()
    }

    fn send(&mut self, to: usize, buffer: Vec<u8>) -> io::Result<()> {
        let communicator = self.open()?.as_raw();
        let too_large =
            |_| io::Error::other(format!("{} bytes are more than MPI can send at once", buffer.len()));
        let count = c_int::try_from(buffer.len()).map_err(too_large)?;
        *self.sent.get_mut(to).ok_or_else(|| io::Error::other(format!("there is no rank {to}")))? += 1;
        let start = buffer.as_ptr().cast();
        // SAFETY: M2 and M3 hold, `start` points to `count` bytes, and `track` upholds M1.
        self.track("MPI_Isend", Transfer { buffer, incoming: None }, |request| unsafe {
            ffi::MPI_Isend(start, count, ffi::RSMPI_UINT8_T, to as c_int, 0, communicator, request)
        })
    }

    fn receive(&mut self) -> io::Result<Option<(usize, Vec<u8>)>> {
        if self.arrived.is_empty() {
            // A probe that finds nothing makes progress afterwards, so a second may find what that brought in.
            let communicator = self.open()?.as_raw();
            let _ = self.probe(communicator)? || self.probe(communicator)?;
            self.collect()?;
        }
        Ok(self.arrived.pop_front())
    }

    fn close(&mut self, failure: Option<&Error>) -> io::Result<()> {
        if failure.is_some() {
            // Finalising would wait for ranks that may never come. Without it, the launcher ends the run non-zero.
            let deadline = Instant::now() + LAST_WORDS;
            return self.drain(|mpi| !mpi.requests.is_empty() && Instant::now() < deadline);
        }
        let mut due = vec![0_u64; self.sent.len()];
        self.open()?.all_to_all_into(&self.sent[..], &mut due[..]);
        let due: u64 = due.iter().sum();
        self.drain(|mpi| mpi.received < due || !mpi.requests.is_empty())?;
        self.communicator = None;
        self.universe = None;
        Ok(())
    }

    fn host(&self, rank: usize) -> usize {
        self.places[rank][0] as usize
    }

    fn shares_cpus_with(&self, rank: usize) -> bool {
        self.places[rank] == self.places[self.rank]
    }

    fn abort(&mut self, cause: &Error) {
        if let Ok(communicator) = self.open() {
            eprintln!("serrano: ending the run: {cause}");
            communicator.abort(1);
        }
    }

    fn hand_over(&mut self, _: Private) -> Option<Box<dyn Transport + Send>> {
        self.open().ok().filter(|_| environment::threading_support() >= Threading::Serialized)?;
        let closed = Self::on(None, self.rank, self.places.clone());
        Some(Box::new(Serialized(mem::replace(self, closed))))
    }
}

/// An `Mpi` whose library lets any thread call it, one at a time.
struct Serialized(Mpi);

// SAFETY: the threading level allows calls from any thread if they do not overlap, and each takes `&mut self`. Only a
// run can call `hand_over`, and it closes and drops this on the thread that made it, which is where MPI must end.
unsafe impl Send for Serialized {}

impl Transport for Serialized {
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn ranks(&self) -> usize {
        self.0.ranks()
    }

    fn send(&mut self, to: usize, buffer: Vec<u8>) -> io::Result<()> {
        self.0.send(to, buffer)
    }

    fn receive(&mut self) -> io::Result<Option<(usize, Vec<u8>)>> {
        self.0.receive()
    }

    fn close(&mut self, failure: Option<&Error>) -> io::Result<()> {
        self.0.close(failure)
    }

    fn abort(&mut self, cause: &Error) {
        self.0.abort(cause);
    }
}

impl Drop for Mpi {
    /// All three are empty after a clean close. Otherwise MPI may still use the buffers (M1), and freeing the
    /// other two is collective.
    fn drop(&mut self) {
        if !self.transfers.is_empty() {
            mem::forget(mem::take(&mut self.transfers));
        }
        mem::forget((self.communicator.take(), self.universe.take()));
    }
}

impl fmt::Debug for Mpi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mpi").field("rank", &self.rank).field("ranks", &self.ranks()).finish()
    }
}
