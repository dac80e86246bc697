//! Iterative averaging along a rod, with one barrier for all strips, and with a phaser between neighbours.

mod common;

use common::{Args, Failure};
use serrano::{Cx, Mode, Phaser, next_all};
use std::io::Write;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

const HELP: &str = "\
Usage: stencil [CELLS] [--steps N] [--strips N] [--workers N] [--policy NAME]

Lets heat spread along a rod of CELLS cells (default: 100000), in strips that meet at a barrier after each
step, and again in strips that wait only for their neighbours. Both must match serial code bit for bit.

  --steps N        how often each cell becomes the mean of its neighbours (default: 500)
  --strips N       one task for each (default: 64)";

/// The temperature beyond both ends of the rod.
const OUTSIDE: f64 = 0.0;

/// A strip's end cell, for its neighbour to read. Steps alternate between two slots, since the owner may be one
/// step ahead. The phasers order every access.
#[derive(Default)]
struct Edge([AtomicU64; 2]);

impl Edge {
    fn publish(&self, step: usize, heat: f64) {
        self.0[step % 2].store(heat.to_bits(), Relaxed);
    }

    fn at(&self, step: usize) -> f64 {
        f64::from_bits(self.0[step % 2].load(Relaxed))
    }
}

/// One step for `cells`, which lie between `left` and `right`.
fn average(cells: &mut [f64], mut left: f64, right: f64) {
    for index in 0..cells.len() {
        let mean = (left + cells.get(index + 1).unwrap_or(&right)) / 2.0;
        left = std::mem::replace(&mut cells[index], mean);
    }
}

/// For each strip, the registrations on which it calls `next_all` in each step.
type Wiring = fn(usize) -> Vec<Vec<Phaser>>;

fn barrier(strips: usize) -> Vec<Vec<Phaser>> {
    let all = Phaser::new();
    (0..strips).map(|_| vec![all.register(Mode::SignalWait)]).collect()
}

/// Each strip signals a phaser of its own, on which its neighbours wait.
fn neighbours(strips: usize) -> Vec<Vec<Phaser>> {
    let published: Vec<Phaser> = (0..strips).map(|_| Phaser::new()).collect();
    let registrations = |strip: usize| {
        let beside = [strip.wrapping_sub(1), strip + 1].into_iter().filter_map(|other| published.get(other));
        let waits = beside.map(|other| other.register(Mode::WaitOnly));
        waits.chain([published[strip].register(Mode::SignalOnly)]).collect()
    };
    (0..strips).map(registrations).collect()
}

fn start_strips<'env>(
    cx: Cx<'env>,
    strips: Vec<&'env mut [f64]>,
    edges: &'env [[Edge; 2]],
    steps: usize,
    wiring: Wiring,
) {
    for (index, (cells, mut phasers)) in strips.into_iter().zip(wiring(edges.len())).enumerate() {
        cx.spawn(async move {
            for step in 0..steps {
                edges[index][0].publish(step, cells[0]);
                edges[index][1].publish(step, cells[cells.len() - 1]);
                next_all(&mut phasers).await;
                let left = edges.get(index.wrapping_sub(1)).map_or(OUTSIDE, |strip| strip[1].at(step));
                let right = edges.get(index + 1).map_or(OUTSIDE, |strip| strip[0].at(step));
                average(cells, left, right);
            }
        });
    }
}

fn main() -> ExitCode {
    common::main(&[HELP, common::POOL_OPTIONS], stencil)
}

fn stencil(mut args: Args, out: &mut dyn Write) -> common::Result {
    let steps = args.option("--steps")?.unwrap_or(500);
    let strips = args.option("--strips")?.map_or(64, NonZeroUsize::get);
    let runtime = args.runtime()?;
    let cells = args.parsed_operand("CELLS")?.map_or(100_000, NonZeroUsize::get);
    let new_rod = || common::try_collect(cells, (0..).map(|cell: u64| (cell * cell % 101) as f64));

    let mut expected = new_rod()?;
    (0..steps).for_each(|_| average(&mut expected, OUTSIDE, OUTSIDE));

    for (name, wiring) in [("barrier", barrier as Wiring), ("neighbours", neighbours)] {
        let mut rod = new_rod()?;
        let strips: Vec<&mut [f64]> = rod.chunks_mut(cells.div_ceil(strips)).collect();
        let edges: Vec<[Edge; 2]> = strips.iter().map(|_| Default::default()).collect();
        let start = Instant::now();
        runtime.run(async |cx| start_strips(cx, strips, &edges, steps, wiring));
        common::note(format_args!("time with {name}: {:.3} s", start.elapsed().as_secs_f64()));
        if rod != expected {
            return Err(Failure::Run(format!("the rod with {name} differs from the serial one").into()));
        }
        writeln!(out, "heat with {name}: {:.3}", rod.iter().sum::<f64>())?;
    }
    Ok(())
}
