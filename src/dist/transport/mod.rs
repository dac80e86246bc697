//! What carries buffers between ranks. Implement [`Transport`] to run on another network.

use std::io;
use std::task::Waker;
use std::time::Instant;

use super::Error;

mod loopback;
#[cfg(any(feature = "mpi", all(doc, docsrs)))]
#[cfg_attr(docsrs, doc(cfg(feature = "mpi")))]
#[allow(unsafe_code)]
mod over_mpi;
mod shuffled;

pub use loopback::Loopback;
/// The `mpi` crate, in the version that [`Mpi::from_communicator`] takes.
#[cfg(feature = "mpi")]
pub use mpi;
#[cfg(any(feature = "mpi", all(doc, docsrs)))]
#[cfg_attr(docsrs, doc(cfg(feature = "mpi")))]
pub use over_mpi::Mpi;
pub(super) use shuffled::Shuffled;

/// One rank's end of a network that moves owned byte buffers.
///
/// Every buffer must arrive exactly once. Order does not matter, and no flow control is needed: the layer
/// above restores the one and provides the other. All calls come from the thread that called
/// [`Cluster::run_on`](super::Cluster::run_on), and only [`close`](Self::close) may block. An error from any of
/// them ends the run.
///
/// ```
/// use std::io;
/// use serrano::dist::Cluster;
/// use serrano::dist::transport::{Loopback, Transport};
///
/// /// Counts what passes through another transport.
/// struct Metered<'a>(Loopback, &'a mut usize);
///
/// impl Transport for Metered<'_> {
///     fn rank(&self) -> usize { self.0.rank() }
///     fn ranks(&self) -> usize { self.0.ranks() }
///     fn send(&mut self, to: usize, buffer: Vec<u8>) -> io::Result<()> {
///         *self.1 += buffer.len();
///         self.0.send(to, buffer)
///     }
///     fn receive(&mut self) -> io::Result<Option<(usize, Vec<u8>)>> { self.0.receive() }
///     fn close(&mut self, failure: Option<&serrano::dist::Error>) -> io::Result<()> { self.0.close(failure) }
/// }
///
/// std::thread::scope(|threads| {
///     for end in Loopback::group(2) {
///         threads.spawn(|| {
///             let mut bytes = 0;
///             let sum = Cluster::new().run_on(Metered(end, &mut bytes), async |rank| {
///                 Ok(rank.all_reduce(rank.id() + 1, |a, b| a + b).await)
///             });
///             assert_eq!(sum, Ok(3));
///             assert!(bytes > 0);
///         });
///     }
/// });
/// ```
pub trait Transport {
    /// This end's number, in `0..ranks()`.
    fn rank(&self) -> usize;

    /// How many ranks the run has.
    fn ranks(&self) -> usize;

    /// Starts to send `buffer` to another rank.
    fn send(&mut self, to: usize, buffer: Vec<u8>) -> io::Result<()>;

    /// Makes progress on transfers, and gives a buffer that has arrived together with its sender.
    fn receive(&mut self) -> io::Result<Option<(usize, Vec<u8>)>>;

    /// The last call. With no `failure`, every rank is closing too, and this must see its own sends delivered.
    /// With one, other ranks may be gone, so it must not wait for them.
    fn close(&mut self, failure: Option<&Error>) -> io::Result<()>;

    /// Says how to wait, after [`receive`](Self::receive) gave nothing. A transport that answers with a kind of
    /// sleep must wake `waker` when a buffer arrives, or if one has since that call.
    fn idle(&mut self, waker: &Waker) -> Idle {
        let _ = waker;
        Idle::Poll
    }

    /// A number that is equal for the ranks of one machine, for [`Routing::Host`](super::Routing::Host). Every
    /// rank must give the same answers.
    fn host(&self, rank: usize) -> usize {
        let _ = rank;
        0
    }

    /// Whether `rank` may run on the same CPUs as this one. Such ranks divide those CPUs between them.
    fn shares_cpus_with(&self, rank: usize) -> bool {
        self.host(rank) == self.host(self.rank())
    }

    /// The run or an epoch has failed, and seconds later some rank has still not stopped. A transport that can
    /// kill the run should do so.
    fn abort(&mut self, cause: &Error) {
        let _ = cause;
    }

    /// Moves the transport into a form that the rank's workers may call too, one at a time. It is closed and dropped
    /// on this thread, and the run makes no further use of `self`.
    #[doc(hidden)]
    fn hand_over(&mut self, _: Private) -> Option<Box<dyn Transport + Send>> {
        None
    }
}

mod sealed {
    /// Keeps other crates from calling or overriding a method.
    #[derive(Debug)]
    pub struct Private;
}
pub(super) use sealed::Private;

/// How the communication thread waits for a [`Transport`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Idle {
    /// Keep calling [`Transport::receive`]: with yields at first, and later with short naps.
    Poll,
    /// Sleep until woken.
    Sleep,
    /// Sleep until woken or until this time.
    SleepUntil(Instant),
}
