//! Random message cascades over a transport that delays and reorders.
//!
//! A message's id fixes its kind, its destination and its children, so each rank can work out alone exactly what it
//! must have handled when an epoch ends. One that ends early shows as a missing id, one that ends late as a hang,
//! and a message that is repeated or strays into the next epoch as an id too many.
//!
//! To soak: `SOAK_SECONDS=60 cargo test --release --features dist --test dist soak -- --ignored --nocapture`.
//! `SOAK_SEED` sets the first seed, and with `SOAK_SECONDS=0` only that one runs. The soak has more threads to a rank.

use crate::kit::{Log, Outcome, assert_error, panic_quietly, watched};
use fastrand::Rng;
use serrano::Policy;
use serrano::dist::{Cluster, Epoch, ErrorKind, Handler, Mode, Procedure, Rank, Routing};
use std::time::{Duration, Instant, SystemTime};

/// An id, how many generations may follow it, and the id at which this cascade panics.
type Message = [u64; 3];

/// A larger job runs fewer cascades, so that all seeds cost about the same.
fn cascades_on(ranks: usize) -> usize {
    if cfg!(miri) { 2 } else { (100 / ranks).clamp(3, 40) }
}

#[derive(Clone, Copy)]
struct Kinds {
    plain: Handler<Message>,
    spawning: Handler<Message>,
    awaiting: Handler<Message>,
    called: Procedure<Message, u64>,
    /// A key and a weight, which are combined on their way.
    weigh: Handler<[u64; 2]>,
}

fn destination(id: u64, ranks: usize) -> usize {
    (id >> 8) as usize % ranks
}

fn children([id, depth, poison]: Message) -> Vec<Message> {
    let mut random = Rng::with_seed(id);
    let count = if depth == 0 { 0 } else { [0, 1, 1, 1, 2, 3][random.usize(..6)] };
    (0..count).map(|_| [random.u64(1..), depth - 1, poison]).collect()
}

fn weight_of(id: u64, ranks: usize) -> (usize, [u64; 2]) {
    ((id % 3) as usize % ranks, [id % 5, id % 1000])
}

impl Kinds {
    fn register(rank: &Rank, log: &Log<u64>, weights: &Log<u64>) -> Self {
        let kinds = Self {
            plain: rank.plain_handler("plain"),
            spawning: rank.handler("spawning"),
            awaiting: rank.plain_handler("awaiting"),
            called: rank.procedure("called"),
            weigh: rank.plain_handler("weigh"),
        };
        let ([plain, spawning, awaiting, called], weights) = ([(); 4].map(|()| log.clone()), weights.clone());
        rank.dedup(kinds.plain);
        rank.on(kinds.plain, move |epoch, message| kinds.handle(epoch, &plain, message));
        rank.on(kinds.spawning, move |epoch, message| {
            serrano::spawn(kinds.later(epoch.clone(), spawning.clone(), message))
        });
        rank.on_async(kinds.awaiting, move |epoch, message| kinds.later(epoch, awaiting.clone(), message));
        rank.on_request(kinds.called, move |epoch, message| {
            kinds.handle(&epoch, &called, message);
            async move { !message[0] }
        });
        rank.combine(kinds.weigh, |[key, _]| key, |a, b| [a[0], a[1] + b[1]]);
        rank.on(kinds.weigh, move |_, [_, weight]| weights.push(weight));
        kinds
    }

    fn handle(self, epoch: &Epoch, log: &Log<u64>, message @ [id, _, poison]: Message) {
        if id == poison {
            panic_quietly("poisoned");
        }
        log.push(id);
        let (to, weight) = weight_of(id, epoch.rank().ranks());
        epoch.post(self.weigh, to, weight);
        children(message).into_iter().for_each(|child| self.send(epoch, child));
    }

    async fn later(self, epoch: Epoch, log: Log<u64>, message @ [id, ..]: Message) {
        match (id >> 40) % 32 {
            0 => {
                let (wake, woken) = futures::channel::oneshot::channel();
                std::thread::spawn(|| wake.send(()));
                woken.await.unwrap();
            }
            1 => epoch.fence(0).await,
            _ => serrano::yield_now().await,
        }
        self.handle(&epoch, &log, message);
    }

    fn send(self, epoch: &Epoch, message @ [id, ..]: Message) {
        let to = destination(id, epoch.rank().ranks());
        match id % 8 {
            0 => drop(epoch.request(self.called, to, message)),
            1 => {
                let epoch = epoch.clone();
                serrano::spawn(async move { assert_eq!(epoch.request(self.called, to, message).await, !id) });
            }
            2 => epoch.post(self.spawning, to, message),
            3 => epoch.post(self.awaiting, to, message),
            _ => epoch.post(self.plain, to, message),
        }
    }
}

/// Runs the cascades of `seed`, an epoch for each.
pub async fn cascades(rank: Rank, seed: u64) -> Outcome {
    let ((log, _), (weights, _)) = (Log::pair(), Log::pair());
    let kinds = Kinds::register(&rank, &log, &weights);
    let (mut random, ranks) = (Rng::with_seed(!seed), rank.ranks());
    for cascade in 0..cascades_on(ranks) {
        let depth = random.u64(
            ..if cfg!(miri) {
                3
            } else if seed.is_multiple_of(5) {
                9
            } else {
                6
            },
        );
        let mut all: Vec<Message> = (0..random.usize(..4)).map(|_| [random.u64(1..), depth, 0]).collect();
        let roots: Vec<_> = all.iter().map(|&[id, ..]| (random.usize(..ranks), id)).collect();
        let mut next = 0;
        while let Some(&message) = all.get(next) {
            all.extend(children(message));
            next += 1;
        }
        let poison =
            if random.u8(..12) == 0 { random.choice(&all).map_or(0, |message| message[0]) } else { 0 };
        let outcome = rank.epoch(async |epoch| {
            for &(_, id) in roots.iter().filter(|&&(sender, _)| sender == rank.id()) {
                kinds.send(&epoch, [id, depth, poison]);
            }
            Ok(())
        });
        let (outcome, handled, weight) =
            (outcome.await, log.take_sorted(), weights.take().iter().sum::<u64>());
        if poison != 0 {
            let error = assert_error(outcome, ErrorKind::Panicked, &["poisoned"]);
            assert_eq!(error.rank(), Some(destination(poison, ranks)), "seed {seed}, cascade {cascade}");
            continue;
        }
        outcome?;
        let ids = || all.iter().map(|message| message[0]);
        let mut due: Vec<_> = ids().filter(|&id| destination(id, ranks) == rank.id()).collect();
        due.sort();
        assert_eq!(handled, due, "seed {seed}, cascade {cascade}, rank {}", rank.id());
        let own_weights = ids().map(|id| weight_of(id, ranks)).filter(|&(to, _)| to == rank.id());
        assert_eq!(
            weight,
            own_weights.map(|(_, [_, weight])| weight).sum::<u64>(),
            "seed {seed}, cascade {cascade}"
        );
    }
    Ok(())
}

/// Random settings, apart from the number of ranks.
pub fn settings(seed: u64, most_workers: usize) -> Cluster {
    let mut random = Rng::with_seed(seed);
    let mut pick = |choices: &[usize]| choices[random.usize(..choices.len())];
    Cluster::new()
        .shuffle(seed)
        .workers(pick(&[1, 1, 2, 3, 4, 16]).min(most_workers))
        .helpers(pick(&[0, 0, 0, 1, 2]).min(most_workers - 1))
        .policy(Policy::ALL[seed as usize % Policy::ALL.len()])
        .mode(Mode::ALL[pick(&[0, 0, 1])])
        .routing(Routing::ALL[pick(&[0, 1, 2, 3])])
        .ranks_per_host(pick(&[1, 3, 8]))
        .reductions(pick(&[0, 1, 1]) == 1)
        .block_bytes(pick(&[0, 64, 8192]))
        .buffer_bytes(pick(&[0, 256, 65536]))
        .window_bytes(pick(&[1, 512, 1 << 20]))
        .flush_after(Duration::from_micros(pick(&[0, 100, 1000, 1 << 30]) as u64))
}

/// `threads` is about the most workers that all ranks may have together. Gives the number of cascades.
fn check(seed: u64, threads: usize) -> usize {
    let ranks = match seed % 40 {
        _ if cfg!(miri) => 2,
        0 => 64,
        1 => Rng::with_seed(seed).usize(17..64),
        2..5 => Rng::with_seed(seed).usize(9..17),
        _ => Rng::with_seed(!seed).usize(1..9),
    };
    let cluster = settings(seed, (threads / ranks).max(1)).ranks(ranks);
    let run = || std::panic::catch_unwind(|| cluster.run(|rank| cascades(rank, seed)));
    let outcome = watched(&format!("cascade seed {seed}, {cluster:?}"), run);
    assert!(matches!(outcome, Ok(Ok(_))), "cascade seed {seed} failed: {outcome:?}, {cluster:?}");
    cascades_on(ranks)
}

#[test]
fn in_two_thousand_cascades_no_epoch_ends_early_or_late_and_no_message_repeats() {
    // Side by side, because a shuffled job mostly waits.
    const THREADS: usize = 4;
    let seeds = |first| (first..if cfg!(miri) { 1 } else { 100 }).step_by(THREADS);
    let total: usize = std::thread::scope(|threads| {
        let share =
            |first| threads.spawn(move || seeds(first as u64).map(|seed| check(seed, 6)).sum::<usize>());
        std::array::from_fn::<_, THREADS, _>(share).into_iter().map(|share| share.join().unwrap()).sum()
    });
    assert!(cfg!(miri) || total >= 2000, "only {total} cascades ran");
}

#[test]
#[ignore = "runs for SOAK_SECONDS"]
fn soak() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a whole number"));
    let first =
        number("SOAK_SEED").unwrap_or_else(|| SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64);
    let end = Instant::now() + Duration::from_secs(number("SOAK_SECONDS").unwrap_or(60));
    let cascades: usize =
        (first..).take_while(|&seed| seed == first || Instant::now() < end).map(|seed| check(seed, 48)).sum();
    println!("{cascades} cascades passed, from seed {first}");
}
