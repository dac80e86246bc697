//! The latency of light requests beside heavy ones, over HTTP on loopback, with four ways to compute.
//!
//! Every request goes to the contender's pool. Heavy clients ask again as soon as they have an answer, which
//! keeps it full. Light ones keep to a schedule, so a slow reply cannot hide the requests behind it.
//! `BENCH_WORKERS`, `BENCH_REPS`, `BENCH_ONLY` and `BENCH_SKIP` work as in the other benchmarks.

#[path = "../../../benches/common/mod.rs"]
mod common;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use common::settings::Settings;
use common::{median, percentile, rayon_pool, verdict};
use rayon::prelude::*;
use serrano::RuntimeHandle;
use serrano_service::client::Client;
use serrano_service::{primes, router};
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

/// A limit, and the number of primes below it.
type Request = (u32, usize);

const LIGHT: Request = (2_000, 303);
const HEAVY: Request = (1_000_000, 78_498);

const LIGHT_CLIENTS: u64 = 16;
/// Between one light client's requests, in microseconds.
const LIGHT_PAUSE: Range<u64> = 20_000..60_000;
const HEAVY_CLIENTS_PER_WORKER: usize = 2;

/// Short and many, so that a change in the machine's speed touches all contenders alike.
const ROUND: Duration = Duration::from_millis(400);
const ROUNDS: usize = 21;
const TIME_LIMIT: Duration = Duration::from_secs(60);

struct Contender {
    name: &'static str,
    address: SocketAddr,
    light_milliseconds: Vec<f64>,
    heavy_per_second: Vec<f64>,
}

fn main() {
    let settings = Settings::from_env();
    // A pool smaller than the machine leaves a core free, which only `spawn_blocking` would use.
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let chosen = std::env::var_os("BENCH_WORKERS").is_some_and(|counts| !counts.is_empty());
    // The service uses the default pool, of which a process has one.
    assert!(
        !chosen || settings.worker_counts.len() == 1,
        "BENCH_WORKERS must have one count for this benchmark"
    );
    compare(&settings, if chosen { settings.worker_counts[0] } else { cores });
}

fn compare(settings: &Settings, workers: usize) {
    serrano::Runtime::builder().workers(workers).build_global().expect("our pool starts");
    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let tokio = tokio.expect("tokio starts");
    let routers = [
        ("serrano", router(TIME_LIMIT)),
        ("submit", with_submit()),
        ("spawn_blocking", with_spawn_blocking()),
        ("rayon", with_rayon(workers)),
    ];
    let serve = |(name, router): (&'static str, Router)| {
        let listener = tokio.block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let listener = listener.expect("a free port on loopback");
        let address = listener.local_addr().expect("a bound port");
        tokio.spawn(axum::serve(listener, router).into_future());
        Contender { name, address, light_milliseconds: Vec::new(), heavy_per_second: Vec::new() }
    };
    let mut contenders: Vec<_> =
        routers.into_iter().filter(|(name, _)| settings.wants_contender(name)).map(serve).collect();
    for round in 0..settings.repetitions.unwrap_or(ROUNDS) {
        for turn in 0..contenders.len() {
            let next = (round + turn) % contenders.len();
            contenders[next].load(workers, round as u64);
        }
    }
    report(workers, &mut contenders);
}

/// The same iterator, polled by one of our workers instead of tokio's thread.
fn with_submit() -> Router {
    peer(async |below| {
        RuntimeHandle::current().submit(primes::count(below)).await.expect("the pool is running")
    })
}

/// One call for each request, with no limit on threads, so that the system's scheduler lets a light one in.
/// The semaphore that tokio suggests for CPU work would queue it behind the heavy ones.
fn with_spawn_blocking() -> Router {
    peer(async |below| {
        let call = tokio::task::spawn_blocking(move || {
            let divisors = primes::divisors(below);
            (0..below).filter(|&n| primes::is_prime(n, &divisors)).count()
        });
        call.await.expect("the count does not panic")
    })
}

/// `spawn` and a oneshot channel, as tokio's documentation advises.
fn with_rayon(workers: usize) -> Router {
    fn count(below: u32) -> usize {
        let divisors = primes::divisors(below);
        (0..below).into_par_iter().filter(|&n| primes::is_prime(n, &divisors)).count()
    }
    let pool = Arc::new(rayon_pool(workers));
    peer(move |below| {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        pool.spawn(move || _ = sender.send(count(below)));
        async { receiver.await.expect("the count does not panic") }
    })
}

fn peer<F>(count: impl Fn(u32) -> F + Clone + Send + Sync + 'static) -> Router
where
    F: Future<Output = usize> + Send + 'static,
{
    let handler = move |Path(below): Path<u32>| {
        let counted = tokio::time::timeout(TIME_LIMIT, count(below));
        async { format!("{}\n", counted.await.expect("an answer in time")) }
    };
    Router::new().route("/primes/{below}", get(handler))
}

impl Contender {
    fn load(&mut self, workers: usize, round: u64) {
        let connect = || Client::connect(self.address).expect("the server listens");
        let start = Instant::now();
        thread::scope(|scope| {
            let heavy = (0..workers * HEAVY_CLIENTS_PER_WORKER).map(|_| {
                let client = connect();
                scope.spawn(move || ask_heavy(client, start))
            });
            let heavy: Vec<_> = heavy.collect();
            let light = (0..LIGHT_CLIENTS).map(|index| {
                let client = connect();
                scope.spawn(move || ask_light(client, start, round * LIGHT_CLIENTS + index))
            });
            for client in light.collect::<Vec<_>>() {
                self.light_milliseconds.extend(client.join().expect("every answer is right"));
            }
            let ends = heavy.into_iter().flat_map(|client| client.join().expect("every answer is right"));
            let (count, last) =
                ends.fold((0, Duration::ZERO), |(count, last), end| (count + 1, last.max(end)));
            self.heavy_per_second.push(f64::from(count) / last.as_secs_f64());
        });
    }
}

fn ask(client: &mut Client, (below, primes): Request) {
    assert_eq!(client.get(&format!("/primes/{below}")).expect("a reply"), (200, primes.to_string()));
}

/// When each answer came.
fn ask_heavy(mut client: Client, start: Instant) -> Vec<Duration> {
    let mut answers = Vec::new();
    while start.elapsed() < ROUND {
        ask(&mut client, HEAVY);
        answers.push(start.elapsed());
    }
    answers
}

/// The latency of each request, in milliseconds.
fn ask_light(mut client: Client, start: Instant, seed: u64) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    let schedule =
        std::iter::successors(Some(start), |&due| Some(due + Duration::from_micros(random.u64(LIGHT_PAUSE))));
    let measure = |due: Instant| {
        // Oversleeping is the client's own delay. Being held past `due` by the last reply is the server's.
        let asked = due.checked_duration_since(Instant::now()).map_or(due, |pause| {
            thread::sleep(pause);
            Instant::now()
        });
        ask(&mut client, LIGHT);
        asked.elapsed().as_secs_f64() * 1e3
    };
    schedule.skip(1).take_while(|&due| due < start + ROUND).map(measure).collect()
}

fn report(workers: usize, contenders: &mut [Contender]) {
    println!("\nservice, workers: {workers} (ms for a light request, and heavy requests a second)");
    println!("  {:16} {:>8} {:>9} {:>9} {:>9} {:>9}", "", "samples", "median", "99th", "longest", "heavy/s");
    for Contender { name, light_milliseconds: light, heavy_per_second, .. } in &mut *contenders {
        let [middle, tail, longest] = [0.5, 0.99, 1.0].map(|fraction| percentile(light, fraction));
        let heavy = median(&mut heavy_per_second.clone());
        println!("  {name:16} {:8} {middle:9.3} {tail:9.3} {longest:9.3} {heavy:9.2}", light.len());
    }
    let [ours @ Contender { name: "serrano", .. }, peers @ ..] = contenders else { return };
    for peer in peers.iter_mut().filter(|peer| peer.name != "submit") {
        let tail =
            percentile(&mut ours.light_milliseconds, 0.99) / percentile(&mut peer.light_milliseconds, 0.99);
        let rounds = peer.heavy_per_second.iter().zip(&ours.heavy_per_second);
        let mut ratios: Vec<f64> = rounds.map(|(theirs, ours)| theirs / ours).collect();
        let [low, time, high] = [0.25, 0.5, 0.75].map(|fraction| percentile(&mut ratios, fraction));
        println!("\n  serrano over {}", peer.name);
        println!("    99th percentile        {tail:6.3}   target {}", verdict(tail, 1.0));
        print!("    time per heavy request {time:6.3}   target {}", verdict(time, 1.0));
        println!("   (quartiles of the rounds: {low:.3} to {high:.3})");
    }
}
