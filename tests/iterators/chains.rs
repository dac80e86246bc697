//! Random chains against std's iterators, with polls that end at random.

use crate::common::*;
use crate::{end_the_slice, on_any_thread, poll_to_end};
use fastrand::Rng;
use serrano::par;
use serrano::prelude::*;

/// The arguments of every adaptor of a chain. Each is often one that changes nothing.
#[derive(Clone, Debug)]
struct Plan {
    numbers: Vec<u64>,
    more: u64,
    skips: [usize; 2],
    takes: [usize; 2],
    steps: [usize; 2],
    keep_one_in: u64,
    most_copies: u64,
    slow_one_in: u64,
    grain: usize,
    waits: bool,
}

impl Plan {
    fn new(rng: &mut Rng) -> Plan {
        let length = [0, 3, 40, 700, sized(12_000, 50)][rng.usize(..5)];
        let length = rng.usize(length / 2..=length);
        let mut or = |neutral: usize, most: usize| if rng.bool() { neutral } else { rng.usize(1..=most + 1) };
        let (skips, steps) = ([or(0, length / 4), or(0, 5)], [or(1, 3), or(1, 2)]);
        let takes = [or(usize::MAX, 2 * length), or(usize::MAX, 2 * length)];
        let (more, keep_one_in, most_copies, grain) = (or(0, 300), or(1, 4), or(1, 4), or(1, 100));
        Plan {
            numbers: (0..length).map(|_| rng.u64(..1 << 40)).collect(),
            more: more as u64,
            skips,
            takes,
            steps,
            keep_one_in: keep_one_in as u64,
            most_copies: most_copies as u64,
            slow_one_in: (length as u64 / rng.u64(1..6)).max(20),
            grain,
            waits: rng.u8(..4) == 0,
        }
    }

    fn dawdle(&self, n: &u64) {
        if n % self.slow_one_in == 7 {
            end_the_slice();
        }
    }

    fn run<W: Work>(&self, work: W) -> W::Output {
        if self.waits { work.wait() } else { poll_to_end(work) }
    }
}

/// Not associative, so that it shows the order of its arguments.
fn mix(a: u64, b: u64) -> u64 {
    (a.rotate_left(5) ^ b).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 8
}

/// The same words build a chain of ours and one of std's.
macro_rules! indexed {
    ($plan:ident, $numbers:expr, $again:expr, $more:expr) => {
        $numbers
            .copied()
            .skip($plan.skips[0])
            .chain($more)
            .take($plan.takes[0])
            .step_by($plan.steps[0])
            .enumerate()
            .rev()
            .zip($again)
            .skip($plan.skips[1])
            .map(|((at, a), b)| mix(a + at as u64, b))
            .step_by($plan.steps[1])
            .rev()
            .take($plan.takes[1])
    };
}

macro_rules! unindexed {
    ($plan:ident, $numbers:expr) => {
        $numbers
            .filter(|n| n % $plan.keep_one_in == 0)
            .flat_map(|n| (0..n % ($plan.most_copies + 1)).map(move |copy| mix(n, copy)))
            .filter_map(|n| n.checked_sub(1 << 50))
            .map(|n| [n, n / 3])
            .flatten()
    };
}

/// std's `chain` does not know its length, which its `rev` needs after `take`.
struct Exact<I>(I);

impl<I: Iterator> Exact<I> {
    fn copied(self) -> Self {
        self
    }

    fn skip(self, count: usize) -> Exact<std::iter::Skip<I>> {
        Exact(self.0.skip(count))
    }

    fn chain(self, more: impl Iterator<Item = I::Item>) -> std::vec::IntoIter<I::Item> {
        self.0.chain(more).collect::<Vec<_>>().into_iter()
    }
}

fn ours(plan: &Plan) -> impl IndexedParIter<Item = u64> {
    indexed!(plan, plan.numbers.par(), plan.numbers.clone(), 0..plan.more).inspect(|n| plan.dawdle(n))
}

fn theirs(plan: &Plan) -> Vec<u64> {
    indexed!(plan, Exact(plan.numbers.iter().copied()), plan.numbers.clone(), 0..plan.more).collect()
}

fn check_consumers<I: ParIter<Item = u64>>(plan: &Plan, choice: u8, ours: I, all: Vec<u64>) {
    let is_rare = |n: &u64| n % 97 == 3;
    let mut theirs = all.iter().copied();
    match choice {
        0..3 => assert!(plan.run(ours.collect::<Vec<_>>()) == all),
        3 => assert_eq!(plan.run(ours.map(u128::from).sum::<u128>()), theirs.map(u128::from).sum::<u128>()),
        4 => assert_eq!(plan.run(ours.find_first(is_rare)), theirs.find(is_rare)),
        5 => assert_eq!(plan.run(ours.max_by_key(|n| n % 5)), theirs.max_by_key(|n| n % 5)),
        6 => {
            let runs = ours.fold(Vec::new, |mut run, n| (run.push(n), run).1);
            assert!(plan.run(runs.reduce(Vec::new, |a, b| [a, b].concat())) == all);
        }
        _ => {
            let check = |n| if is_rare(&n) { Err(n) } else { Ok(n) };
            let expected: Result<Vec<_>, _> = theirs.map(check).collect();
            assert_eq!(plan.run(ours.map(check).collect::<Result<Vec<_>, _>>()), expected);
        }
    }
}

#[test]
fn random_chains_give_what_stds_do() {
    on_any_thread(|| {
        each_seed(sized(if is_thorough() { 600 } else { 80 }, 4), |mut rng| {
            let plan = &Plan::new(&mut rng);
            let (all, choice) = (theirs(plan), rng.u8(..8));
            let expanded = || unindexed!(plan, all.iter().copied()).collect();
            match rng.u8(..6) {
                0 | 1 => check_consumers(plan, choice, ours(plan), all),
                2 => check_consumers(plan, choice, ours(plan).grain(plan.grain), all),
                3 | 4 => check_consumers(plan, choice, unindexed!(plan, ours(plan)), expanded()),
                _ => {
                    let (front, back) = all.split_at(rng.usize(..=all.len()));
                    let stream = par::bridge(front).chain(back).copied().inspect(|n| plan.dawdle(n));
                    // The runs of a bridge's fold are not consecutive.
                    let choice = if choice == 6 { 0 } else { choice };
                    check_consumers(plan, choice, unindexed!(plan, stream), expanded());
                }
            }
        });
    });
}

#[test]
fn a_reduction_is_grouped_alike_on_any_schedule() {
    each_seed(sized(8, 1), |mut rng| {
        let plan = &Plan::new(&mut rng);
        let totals = || {
            let wide = |n: u64| n as f64 * (n % 7) as f64 / 3.0;
            [
                plan.run(ours(plan).reduce(|| 0, mix)),
                plan.run(ours(plan).filter(|n| n % 3 == 0).reduce(|| 0, mix)),
                plan.run(unindexed!(plan, ours(plan)).reduce(|| 0, mix)),
                plan.run(par::bridge(theirs(plan)).reduce(|| 0, mix)),
                plan.run(ours(plan).fold(|| 1, mix).reduce(|| 0, mix)),
                plan.run(ours(plan).map(wide).sum::<f64>()).to_bits(),
                *plan.run(ours(plan).map(Box::new).reduce(Box::default, |a, b| Box::new(mix(*a, *b)))),
            ]
        };
        let expected = totals();
        assert_eq!(expected[0], serrano::sync::map_reduce(theirs(plan), |n| n, mix).unwrap_or(0));
        on_any_thread(|| assert_eq!(totals(), expected));
    });
}
