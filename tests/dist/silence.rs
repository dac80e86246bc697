//! Nothing arrives changed, and nothing waits without a word.

use crate::kit::{Outcome, assert_error, on_each, ranks, run, try_run, watched};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serrano::dist::transport::{Loopback, Transport};
use serrano::dist::{Cluster, Distribution, Error, ErrorKind, Map, Rank};
use std::collections::HashMap;
use std::fmt::Debug;
use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

/// Sends `value` as a message, an argument, a result and the value of a collective call.
fn in_every_way<T>(value: T) -> [Outcome; 4]
where
    T: Serialize + DeserializeOwned + Clone + PartialEq + Debug + Send + Sync + 'static,
{
    [0, 1, 2, 3].map(|way| {
        let outcome = try_run(ranks(2), async |rank| {
            let (tell, ask, fetch) = (rank.handler("tell"), rank.procedure("ask"), rank.procedure("fetch"));
            let [told, asked, fetched] = [(); 3].map(|()| value.clone());
            rank.on(tell, move |_, arrived: T| assert_eq!(arrived, told));
            rank.on_request(ask, move |_, arrived: T| std::future::ready(arrived == asked));
            rank.on_request(fetch, move |_, ()| std::future::ready(fetched.clone()));
            rank.epoch(async |epoch| {
                Ok(match way {
                    0 => epoch.send(tell, 1, value.clone()).await,
                    1 => assert!(epoch.request(ask, 1, value.clone()).await),
                    2 => assert_eq!(epoch.request(fetch, 1, ()).await, value),
                    _ => assert_eq!(rank.broadcast(0, value.clone()).await, value),
                })
            })
            .await
        });
        outcome.map(drop)
    })
}

#[test]
fn a_value_arrives_equal_or_its_type_is_refused_with_the_reason() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Order {
        Read {
            keys: HashMap<u8, Option<Option<()>>>,
        },
        #[serde(skip)]
        Local,
        Keep(u32),
        Delete(u32),
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Sparse(u8, Note, u8);
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Note {
        #[serde(skip_serializing_if = "Option::is_none")]
        text: Option<u8>,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Unread {
        #[serde(skip_deserializing)]
        first: u8,
        second: u8,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Loose {
        Number(u8),
    }
    let refused = |outcomes: [Outcome; 4], words: &[&str]| {
        for error in outcomes.map(Result::unwrap_err) {
            assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
        }
    };
    let read = Order::Read { keys: (0..50).map(|key| (key, (key % 3 > 0).then_some(None))).collect() };
    assert_eq!(in_every_way((read.clone(), Note { text: Some(1) })), [const { Ok(()) }; 4]);
    refused(in_every_way(vec![Some(read), Some(Order::Keep(7))]), &["`Keep` of", "Order", "as `Delete`"]);
    refused(in_every_way(Order::Delete(7)), &["Order", "skipped variants"]);
    refused(in_every_way(Order::Local), &["Order"]);
    refused(in_every_way(Sparse(0, Note { text: None }, 0)), &["`text` of", "Note", "skip_serializing_if"]);
    refused(in_every_way(Unread { first: 1, second: 2 }), &["Unread", "skip_deserializing"]);
    refused(in_every_way(Loose::Number(1)), &["Loose", "`untagged`"]);
}

#[test]
fn a_field_that_is_read_in_place_of_another_is_refused_even_after_values_that_hid_it() {
    #[derive(Serialize, Deserialize)]
    struct Crossed {
        #[serde(skip_serializing)]
        _read: u8,
        #[serde(skip_deserializing)]
        written: u8,
    }
    let outcome = try_run(ranks(2).workers(1), async |rank| {
        let tell = rank.handler::<Crossed>("tell");
        rank.on(tell, |_, _| {});
        rank.epoch(async |epoch| {
            Ok((0..2).for_each(|written| epoch.post(tell, 0, Crossed { _read: 0, written })))
        })
        .await
    });
    assert_error(outcome.map(drop), ErrorKind::Message, &["Crossed", "would arrive changed"]);
}

/// Sends values whose structs have every field, and then one in which a struct does not.
async fn skipped_field(rank: Rank) -> Outcome {
    #[derive(Default, Serialize, Deserialize)]
    #[repr(C, align(64))]
    struct Padded(u8, u64, u8, Duration);
    #[derive(Default, Serialize, Deserialize)]
    struct Marked {
        small: u8,
        #[serde(rename = "other")]
        boxed: Box<Padded>,
        #[serde(skip)]
        marker: std::marker::PhantomData<u64>,
    }
    #[derive(Default, Serialize, Deserialize)]
    struct Cached {
        key: u32,
        #[serde(skip)]
        _cache: Option<String>,
    }
    rank.broadcast(0, Marked::default()).await;
    let inside = HashMap::from([(1, vec![Ok::<_, ()>(Some(Box::new(Cached::default())))])]);
    Ok(drop(rank.broadcast(0, inside).await))
}

#[test]
#[cfg_attr(miri, ignore = "starts processes")]
fn a_struct_with_a_skipped_field_is_named_and_no_other_is() {
    let says = |choice, words: &[&str]| child_says("skip", &[("SERRANO_SKIPPED_FIELDS", choice)], words);
    assert_eq!(says("", &["serrano: `", "::Cached` has a field that serde skips"]).len(), 1);
    assert_eq!(says("warn", &["outcome: Ok"]).len(), 2);
    assert_eq!(says("allow", &["outcome: Ok"]).len(), 1);
    says("refuse", &["outcome: Err", "::Cached` has a field that serde skips"]);
    says("no", &["outcome: Err", "must be warn, allow or refuse"]);
}

#[test]
fn collective_calls_must_be_the_same_and_on_the_same_object() {
    let differ = |case: usize, words: &[&str]| {
        let outcome = try_run(ranks(3), async |rank| {
            let odd = usize::from(rank.id() == 2);
            let first = rank.allocate::<u8>("first", 3, Distribution::cyclic()).await?;
            let array = [first, rank.allocate("second", 3, Distribution::cyclic()).await?][odd];
            let maps = [(); 2].map(|()| Map::<u8, u64>::counting(&rank, "twin"));
            match (case, odd) {
                (0, _) => rank.free(array).await?,
                (1, _) => array.fill(&rank, 1).await?,
                (2, _) => _ = maps[odd].len().await,
                (3, _) => rank.broadcast(odd, ()).await,
                (_, 0) => rank.barrier().await,
                (4, _) => rank.all_reduce((), |(), ()| ()).await,
                _ => rank.free(array).await?,
            }
            Ok(())
        });
        assert_error(outcome, ErrorKind::Mismatch, words);
    };
    differ(0, &["`free` of array `first`", "`free` of array `second`"]);
    differ(1, &["`fill` of array `first`", "`fill` of array `second`"]);
    differ(2, &["`len` of map `twin`"]);
    differ(3, &["a broadcast from rank 0", "a broadcast from rank 1"]);
    differ(4, &["a barrier", "an all-reduce"]);
    differ(5, &["a barrier", "`free`"]);
}

/// A network that, like a real one, does not tell one rank of another's end. It loses what the two ranks send
/// each other.
struct Cut(Loopback, [usize; 2]);

impl Transport for Cut {
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn ranks(&self) -> usize {
        self.0.ranks()
    }

    fn send(&mut self, to: usize, buffer: Vec<u8>) -> io::Result<()> {
        if self.1.contains(&to) && self.1.contains(&self.rank()) { Ok(()) } else { self.0.send(to, buffer) }
    }

    fn receive(&mut self) -> io::Result<Option<(usize, Vec<u8>)>> {
        self.0.receive()
    }

    fn close(&mut self, _: Option<&Error>) -> io::Result<()> {
        self.0.close(None)
    }
}

#[test]
fn a_rank_that_cannot_start_tells_the_others() {
    let cluster = |rank| Cluster::new().workers(usize::from(rank != 3));
    let program = async |rank: Rank| Ok(rank.barrier().await);
    for outcome in on_each(5, |end| cluster(end.rank()).run_on(Cut(end, [9, 9]), program)) {
        assert_error(outcome, ErrorKind::Config, &["rank 3", "`workers` is 0"]);
    }
}

#[test]
fn a_cut_link_fails_the_run_even_if_no_collective_call_uses_it() {
    let program = async |rank: Rank| {
        let hello = rank.handler::<()>("hello");
        rank.on(hello, |_, ()| {});
        rank.epoch(async |epoch| {
            Ok(if rank.id() == 1 {
                epoch.send(hello, 3, ()).await
            })
        })
        .await
    };
    // Only rank 1 is impatient, so that a slow machine cannot get another rank named.
    let cluster = |rank| Cluster::new().max_silence(Duration::from_secs(if rank == 1 { 3 } else { 600 }));
    for outcome in on_each(4, |end| cluster(end.rank()).run_on(Cut(end, [1, 3]), program)) {
        assert_error(outcome, ErrorKind::Transport, &["rank 1: rank 3 has not answered", "an epoch"]);
    }
}

const CASE: &str = "SERRANO_TEST_CASE";

/// What [`child_says`] runs. With no case named, it checks only that two ranks start.
#[test]
fn child() {
    let case = std::env::var(CASE).unwrap_or_default();
    let outcome = ranks(2).run(async |rank| match (&*case, rank.id()) {
        ("skip", _) => skipped_field(rank).await,
        ("late", 0) => Ok(rank.barrier().await),
        ("late", _) => std::future::pending().await,
        ("stuck", id) => {
            let body = async |_| {
                rank.barrier().await;
                if id == 1 {
                    // Rank 0 is in its body by now, and a barrier that is done has nothing left to wait for.
                    STUCK.wait();
                    return Err::<(), _>(Error::program("no shard"));
                }
                STUCK.set(()).unwrap();
                loop {
                    std::thread::park();
                }
            };
            rank.epoch(body).await
        }
        _ => Ok(()),
    });
    static STUCK: std::sync::OnceLock<()> = std::sync::OnceLock::new();
    eprintln!("outcome: {outcome:?}");
    assert!(!case.is_empty() || outcome.is_ok());
}

/// Runs `case` in a process of its own, until a line of its standard error has all the `words`. Gives the lines
/// up to that one.
#[track_caller]
fn child_says(case: &str, variables: &[(&str, &str)], words: &[&str]) -> Vec<String> {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", "silence::child", "--nocapture"])
        .env(CASE, case)
        .envs(variables.iter().copied());
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let (lines, mut seen) = (BufReader::new(child.stderr.take().unwrap()).lines(), Vec::new());
    let is_wanted = |line: String| (words.iter().all(|word| line.contains(word)), seen.push(line)).0;
    let found = watched(case, || lines.map(Result::unwrap).any(is_wanted));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(found, "{variables:?} did not give {words:?}, but {seen:?}");
    seen
}

#[test]
#[cfg_attr(miri, ignore = "starts processes")]
fn a_long_wait_and_a_failed_epoch_that_does_not_stop_are_reported() {
    child_says(
        "late",
        &[("SERRANO_WATCHDOG", "0.5")],
        &["a barrier", "on rank 0 for rank 1, which is still at work"],
    );
    child_says("stuck", &[], &["rank 1: no shard", "rank 0, which has not stopped"]);
    child_says("plain", &[("SERRANO_WATCHDOG", "soon")], &["`SERRANO_WATCHDOG` is \"soon\""]);
}

#[test]
#[cfg_attr(miri, ignore = "starts processes")]
fn one_process_of_many_never_runs_the_job_alone() {
    let alone = ["outcome: Ok([(), ()])"];
    child_says("plain", &[("PMI_SIZE", "1")], &alone);
    child_says("plain", &[("SLURM_NTASKS", "4"), ("SLURM_PROCID", "0")], &alone);
    child_says("plain", &[("PMIX_RANK", "1"), ("SERRANO_LAUNCHER", "none")], &alone);
    child_says("plain", &[("SERRANO_LAUNCHER", "srun")], &["outcome: Err(`SERRANO_LAUNCHER` is \"srun\""]);
    // With MPI these would start it, which `.ci/mpi` does on a network of its own.
    if !cfg!(feature = "mpi") {
        child_says(
            "plain",
            &[("PMI_PORT", "host:1"), ("PMI_ID", "0")],
            &["Err(", "PMI_PORT=", "SERRANO_LAUNCHER=none"],
        );
        child_says("plain", &[("PMIX_RANK", "0")], &["Err(", "PMIX_RANK=0"]);
        child_says("plain", &[("SLURM_STEP_NUM_TASKS", "2")], &["Err(", "SLURM_STEP_NUM_TASKS=2"]);
        child_says("plain", &[("SLURM_NTASKS", "2"), ("SLURM_PROCID", "1")], &["Err(", "SLURM_NTASKS=2"]);
    }
}

#[test]
fn a_released_handlers_place_is_used_again() {
    run(ranks(2), async |rank| {
        let mut places = std::collections::HashSet::new();
        for _ in 0..6 {
            let (handler, each) = (rank.handler::<u8>("round"), rank.parallel_loop::<()>("each"));
            rank.on(handler, |_, n| assert_eq!(n, 7));
            rank.on_iteration(each, async |_, _, ()| Ok(()));
            handler.release(&rank);
            each.release(&rank);
            rank.epoch(async |epoch| Ok(epoch.broadcast(handler, 7).await)).await?;
            places.insert(format!("{handler:?}"));
        }
        Ok(assert!(places.len() <= 2, "{places:?}"))
    });
}
