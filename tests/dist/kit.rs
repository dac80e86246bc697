//! What the tests share.

#[path = "../common/watchdog.rs"]
#[allow(dead_code, reason = "other tests use the rest")]
mod watchdog;

pub use watchdog::watched;

use serrano::dist::transport::Loopback;
use serrano::dist::{Cluster, Error, ErrorKind, Mode, Rank, Routing};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex};

pub type Outcome = Result<(), Error>;

/// A program that must pass on any number of ranks, with any settings.
pub type Scenario = fn(Rank) -> Pin<Box<dyn Future<Output = Outcome> + Send>>;

/// Makes a test of each scenario, and lists them all in `SCENARIOS` for the MPI tests.
macro_rules! scenarios {
    ($(async fn $name:ident($rank:ident) $body:block)*) => {
        #[allow(dead_code, reason = "only the MPI tests read the list")]
        pub const SCENARIOS: &[(&str, crate::kit::Scenario)] = &[$((stringify!($name), |rank| Box::pin($name(rank)))),*];

        $(async fn $name($rank: serrano::dist::Rank) -> crate::kit::Outcome $body)*

        mod everywhere {
            $(#[test]
            fn $name() {
                let counts: &[usize] = if cfg!(miri) { &[2] } else { &[1, 2, 3, 5, 8, 4, 7, 6] };
                // Side by side, because a shuffled job mostly waits.
                std::thread::scope(|threads| {
                    for (cluster, &ranks) in crate::kit::variety().into_iter().zip(counts) {
                        let job = move || crate::kit::run(cluster.ranks(ranks).ranks_per_host(2), super::$name);
                        std::thread::Builder::new().name(stringify!($name).into()).spawn_scoped(threads, job).unwrap();
                    }
                });
            })*
        }
    };
}

/// Every mode with every routing, and among them helpers, several workers, tiny buffers and shuffling.
pub fn variety() -> Vec<Cluster> {
    let pairs = Routing::ALL.iter().flat_map(|&routing| Mode::ALL.iter().map(move |&mode| (routing, mode)));
    let vary = |(index, (routing, mode)): (usize, _)| {
        let cluster = Cluster::new()
            .routing(routing)
            .mode(mode)
            .workers(1 + index % 3)
            .helpers(usize::from(index % 4 == 3));
        let cluster = if index % 3 == 1 {
            cluster.block_bytes(64).buffer_bytes(512).window_bytes(4096)
        } else {
            cluster
        };
        if index >= 3 { cluster.shuffle(index as u64) } else { cluster }
    };
    pairs.enumerate().map(vary).collect()
}

pub fn try_run<T: Send, Fut>(cluster: Cluster, program: impl Fn(Rank) -> Fut + Sync) -> Result<Vec<T>, Error>
where
    Fut: Future<Output = Result<T, Error>> + Send,
{
    watched(&format!("{cluster:?}"), || cluster.run(program))
}

#[track_caller]
pub fn run<T: Send, Fut>(cluster: Cluster, program: impl Fn(Rank) -> Fut + Sync) -> Vec<T>
where
    Fut: Future<Output = Result<T, Error>> + Send,
{
    match try_run(cluster.clone(), program) {
        Ok(results) => results,
        Err(error) => panic!("{error}, with {cluster:?}"),
    }
}

/// Gives each end of a loopback group a thread.
pub fn on_each<T: Send>(count: usize, run: impl Fn(Loopback) -> T + Sync) -> Vec<T> {
    watched("ranks on their own threads", || {
        std::thread::scope(|threads| {
            let ranks: Vec<_> =
                Loopback::group(count).into_iter().map(|end| threads.spawn(|| run(end))).collect();
            ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
        })
    })
}

pub fn ranks(count: usize) -> Cluster {
    Cluster::new().ranks(count).workers(1)
}

#[track_caller]
pub fn assert_error<T>(outcome: Result<T, Error>, kind: ErrorKind, words: &[&str]) -> Error {
    let Err(error) = outcome else { panic!("there was no {kind:?} error") };
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
    }
    error
}

#[track_caller]
pub fn assert_panics(words: &str, misuse: impl FnOnce()) {
    let panic = catch_unwind(AssertUnwindSafe(misuse)).unwrap_err();
    let text =
        panic.downcast_ref::<String>().map_or_else(|| *panic.downcast_ref::<&str>().unwrap(), String::as_str);
    assert!(text.contains(words), "{words:?} is not in: {text}");
}

/// Panics without the noise of the panic hook.
pub fn panic_quietly(cause: &'static str) {
    std::panic::resume_unwind(Box::new(cause));
}

/// A count that shrinks under Miri.
pub const fn many(count: u64) -> u64 {
    if cfg!(miri) && count > 20 { 20 } else { count }
}

/// What handlers have seen.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Ord> Log<T> {
    /// One for the test, and one to move into a handler.
    pub fn pair() -> (Self, Self) {
        let log = Self(Arc::default());
        (log.clone(), log)
    }

    pub fn push(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub fn take_sorted(&self) -> Vec<T> {
        let mut items = self.take();
        items.sort();
        items
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A file that is removed when this is dropped.
pub struct Scratch(std::path::PathBuf);

impl Scratch {
    pub fn new(contents: impl AsRef<[u8]>) -> Self {
        let name = format!("dist-{}-{:x}", std::process::id(), fastrand::u64(..));
        let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        std::fs::write(&path, contents).unwrap();
        Self(path)
    }
}

impl AsRef<std::path::Path> for Scratch {
    fn as_ref(&self) -> &std::path::Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}
