//! The parallel sorts, against std's.

use crate::common::*;
use serrano::{Policy, sync};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const LENGTH: usize = sized(20_011, 70);

fn shapes() -> Vec<Vec<u32>> {
    let (mut rng, all) = (fastrand::Rng::with_seed(5), 0..LENGTH as u32);
    vec![
        vec![],
        vec![2, 1],
        all.clone().collect(),
        all.clone().rev().map(|i| i / 3).collect(),
        all.clone().map(|i| i.min(all.end - i)).collect(),
        all.clone().map(|i| i % 255).collect(),
        all.clone().map(|_| rng.u32(..)).collect(),
        all.clone().map(|_| rng.u32(..3)).collect(),
        all.clone().map(|_| u32::from(rng.u8(..) == 0)).collect(),
    ]
}

#[test]
fn both_sorts_agree_with_std_and_one_is_stable() {
    let check = || {
        for mut keys in shapes() {
            let mut pairs: Vec<(u32, usize)> = keys.iter().copied().zip(0..).collect();
            let mut expected = pairs.clone();
            expected.sort_unstable();
            sync::sort_by_key(&mut pairs, |pair| pair.0);
            assert!(pairs == expected);
            sync::sort_unstable(&mut keys);
            assert!(keys.iter().eq(expected.iter().map(|pair| &pair.0)));
        }
    };
    watched("outside any pool", check);
    for workers in [1, 3] {
        Setup::new(workers, Policy::Adaptive).check(|runtime| runtime.run(|_| async { check() }));
    }
}

#[test]
fn the_other_forms_sort_as_their_names_say() {
    let mut numbers = [2, -3, 1];
    sync::sort(&mut numbers);
    assert_eq!(numbers, [-3, 1, 2]);
    sync::sort_unstable_by_key(&mut numbers, |n: &i32| n.abs());
    assert_eq!(numbers, [1, 2, -3]);
    sync::sort_by(&mut numbers, |a, b| b.cmp(a));
    assert_eq!(numbers, [2, 1, -3]);
}

#[test]
fn a_comparison_that_panics_or_lies_loses_no_element() {
    Setup::new(3, Policy::Adaptive).check(|runtime| {
        for (is_stable, calls_until_panic) in
            [true, false].into_iter().flat_map(|s| [LENGTH / 2, 5 * LENGTH, 0].map(|n| (s, n)))
        {
            let mut items: Vec<usize> = (0..LENGTH).collect();
            fastrand::Rng::with_seed(1).shuffle(&mut items);
            let calls = AtomicUsize::new(0);
            let compare = |a: &usize, b: &usize| {
                let call = calls.fetch_add(1, Relaxed) + 1;
                if call == calls_until_panic {
                    fail("comparison");
                }
                if calls_until_panic == 0 { (call % 3).cmp(&1) } else { a.cmp(b) }
            };
            let sort = async {
                if is_stable {
                    sync::sort_by(&mut items, compare)
                } else {
                    sync::sort_unstable_by(&mut items, compare)
                }
            };
            let ended = catch_unwind(AssertUnwindSafe(|| runtime.run(|_| sort)));
            assert!(ended.is_err() || calls_until_panic == 0);
            items.sort_unstable();
            assert!(items.into_iter().eq(0..LENGTH));
        }
    });
}
