//! What a global tracing subscriber adds to a fine-grained recursion on one worker.

use serrano::{Runtime, future, join, sync};
use std::hint::black_box;
use std::time::Instant;
use tracing::{Instrument, info_span};
use tracing_subscriber::{filter::LevelFilter, prelude::*, reload};

const N: u32 = 30;
const FIB_OF_N: u64 = 832_040;
const ROUNDS: usize = 9;

fn by_sync_join(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = sync::join(|| by_sync_join(n - 1), || by_sync_join(n - 2));
    a + b
}

#[serrano::task]
async fn by_join(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = join(by_join(n - 1), by_join(n - 2)).await;
    a + b
}

#[serrano::task]
async fn by_future(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let second = future(by_future(n - 2));
    by_future(n - 1).await + second.await
}

fn seconds(runtime: &Runtime, way: &'static str, is_in_a_span: bool) -> f64 {
    let span = if is_in_a_span { info_span!("request") } else { tracing::Span::none() };
    let fib = async move {
        match way {
            "sync::join" => by_sync_join(black_box(N)),
            "join" => by_join(black_box(N)).await,
            _ => by_future(black_box(N)).await,
        }
    };
    let start = Instant::now();
    assert_eq!(runtime.run(async |_| future(fib.instrument(span)).await), FIB_OF_N);
    start.elapsed().as_secs_f64()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (filter, level) = reload::Layer::new(LevelFilter::OFF);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(filter))?;
    let runtime = Runtime::builder().workers(1).build()?;
    let cases = [(LevelFilter::OFF, false), (LevelFilter::INFO, false), (LevelFilter::INFO, true)];
    println!("time over that with the subscriber off\n{:12}{:>10}{:>10}", "", "no span", "in a span");
    for way in ["sync::join", "join", "future"] {
        let mut times = cases.map(|_| Vec::new());
        for _ in 0..ROUNDS {
            for (times, (filter, is_in_a_span)) in times.iter_mut().zip(cases) {
                level.reload(filter)?;
                times.push(seconds(&runtime, way, is_in_a_span));
            }
        }
        let [off, no_span, in_a_span] = times.map(|mut times| {
            times.sort_by(f64::total_cmp);
            times[ROUNDS / 2]
        });
        println!("{way:12}{:10.2}{:10.2}", no_span / off, in_a_span / off);
    }
    Ok(())
}
