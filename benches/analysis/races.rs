//! Race detection, from the start of the run to the verdict, with every element of every array tracked.

use crate::common::row::{Row, target};
use crate::common::settings::Settings;
use crate::common::{serrano_pool, time};
use serrano::analysis::{Recorder, TrackedSlice};
use serrano::{Cx, Policy, Runtime, Shared};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const SIDE: usize = 500;
const LENGTH: usize = 4096;
const TILE: usize = 128;

/// The same programs run on tracked arrays and on bare ones.
pub trait Array: Sync {
    fn of(values: impl Iterator<Item = u32>) -> Self;
    fn get(&self, at: usize) -> u32;
    fn set(&self, at: usize, value: u32);
}

impl Array for TrackedSlice<u32> {
    fn of(values: impl Iterator<Item = u32>) -> Self {
        TrackedSlice::new(values)
    }

    #[inline(always)]
    #[track_caller]
    fn get(&self, at: usize) -> u32 {
        self.get(at)
    }

    #[inline(always)]
    #[track_caller]
    fn set(&self, at: usize, value: u32) {
        self.set(at, value);
    }
}

pub type Bare = Vec<AtomicU32>;

impl Array for Bare {
    fn of(values: impl Iterator<Item = u32>) -> Self {
        values.map(AtomicU32::new).collect()
    }

    #[inline(always)]
    fn get(&self, at: usize) -> u32 {
        self[at].load(Relaxed)
    }

    #[inline(always)]
    fn set(&self, at: usize, value: u32) {
        self[at].store(value, Relaxed);
    }
}

#[derive(Clone, Copy)]
pub enum Kernel {
    ProductByRow,
    ProductByElement,
    /// With tiles of this side.
    SmithWaterman(usize),
}

/// Two inputs and the output.
pub struct Arrays<A>([A; 3]);

impl<A: Array> Arrays<A> {
    pub fn new(kernel: Kernel) -> Self {
        let (input, output) = match kernel {
            Kernel::SmithWaterman(_) => (LENGTH, (LENGTH + 1) * (LENGTH + 1)),
            _ => (SIDE * SIDE, SIDE * SIDE),
        };
        let mut random = fastrand::Rng::with_seed(1);
        let mut letters = || A::of((0..input).map(|_| random.u32(..4)));
        Arrays([letters(), letters(), A::of((0..output).map(|_| std::hint::black_box(0)))])
    }

    fn multiply(&self, row: usize, column: usize) {
        let ([a, b, product], mut sum) = (&self.0, 0);
        for k in 0..SIDE {
            sum += a.get(row * SIDE + k) * b.get(k * SIDE + column);
        }
        product.set(row * SIDE + column, sum);
    }

    fn align(&self, top: usize, left: usize, tile: usize) {
        let ([a, b, scores], width) = (&self.0, LENGTH + 1);
        for i in top..top + tile {
            let letter = a.get(i);
            for j in left..left + tile {
                let at = (i + 1) * width + j + 1;
                let diagonal = scores.get(at - width - 1);
                let paired = if letter == b.get(j) { diagonal + 2 } else { diagonal.saturating_sub(1) };
                let gapped = scores.get(at - width).max(scores.get(at - 1)).saturating_sub(1);
                scores.set(at, paired.max(gapped));
            }
        }
    }

    pub async fn compute<'env>(&'env self, cx: Cx<'env>, kernel: Kernel) {
        match kernel {
            Kernel::ProductByRow => cx.forall(0..SIDE, |i| (0..SIDE).for_each(|j| self.multiply(i, j))).await,
            Kernel::ProductByElement => cx.forall((0..SIDE, 0..SIDE), |(i, j)| self.multiply(i, j)).await,
            Kernel::SmithWaterman(tile) => {
                let mut above: Vec<Option<Shared<()>>> = vec![None; LENGTH / tile];
                for top in (0..LENGTH).step_by(tile) {
                    let mut before = None;
                    for (left, above) in (0..LENGTH).step_by(tile).zip(&mut above) {
                        let task = async move { self.align(top, left, tile) };
                        before = Some(cx.future_after((before, above.take()), task).shared());
                        above.clone_from(&before);
                    }
                }
            }
        }
    }

    pub fn checksum(&self, kernel: Kernel) -> u64 {
        let cells =
            if let Kernel::SmithWaterman(_) = kernel { (LENGTH + 1) * (LENGTH + 1) } else { SIDE * SIDE };
        (0..cells).fold(0, |sum: u64, at| sum.rotate_left(1) ^ u64::from(self.0[2].get(at)))
    }
}

pub fn unrecorded<A: Array>(runtime: &Runtime, kernel: Kernel) -> (f64, u64) {
    let arrays = Arrays::<A>::new(kernel);
    (time(|| runtime.run(|cx| arrays.compute(cx, kernel))).0, arrays.checksum(kernel))
}

fn checked(runtime: &Runtime, kernel: Kernel) -> (f64, u64) {
    let arrays = Arrays::<TrackedSlice<u32>>::new(kernel);
    let (nanoseconds, races) =
        time(|| Recorder::new().runtime(runtime).record(|cx| arrays.compute(cx, kernel)).1.races().len());
    assert_eq!(races, 0);
    (nanoseconds, arrays.checksum(kernel))
}

pub fn measure(settings: &Settings) {
    for (name, kernel, count, unit) in [
        ("races, matrix product by row", Kernel::ProductByRow, SIDE.pow(3), "multiply"),
        ("races, matrix product by element", Kernel::ProductByElement, SIDE.pow(3), "multiply"),
        ("races, Smith-Waterman", Kernel::SmithWaterman(TILE), LENGTH.pow(2), "cell"),
    ] {
        for &workers in settings.worker_counts.iter().filter(|_| settings.wants_row(name)) {
            let runtime = &serrano_pool(workers, Policy::Adaptive);
            let expected = unrecorded::<Bare>(&serrano_pool(1, Policy::WorkFirst), kernel).1;
            Row::new(settings, name, workers, expected)
                .per(count as u64, unit)
                .self_timed("detection", || checked(runtime, kernel))
                .self_timed("unrecorded", || unrecorded::<TrackedSlice<u32>>(runtime, kernel))
                .self_timed("untracked arrays", || unrecorded::<Bare>(runtime, kernel))
                .report(&[target("unrecorded", [3.0, 3.0]), target("untracked arrays", [3.0, 3.0])]);
        }
    }
}
