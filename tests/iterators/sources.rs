//! Each source gives what its ordinary iterator does.

use crate::common::*;
use crate::on_any_thread;
use serrano::par::{self, Source};
use serrano::prelude::*;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::fmt::Debug;
use std::sync::Arc;

#[track_caller]
fn same<T: PartialEq + Debug + Send>(ours: impl IntoPar<Item = T>, theirs: impl IntoIterator<Item = T>) {
    assert_eq!(ours.into_par().collect::<Vec<_>>().wait(), Vec::from_iter(theirs));
}

#[track_caller]
fn same_both_ways<T: PartialEq + Debug + Send, I: IndexedParIter<Item = T>>(
    ours: impl Fn() -> I,
    theirs: impl DoubleEndedIterator<Item = T> + Clone,
) {
    same(ours(), theirs.clone());
    same(ours().rev(), theirs.rev());
}

#[test]
fn slices_and_their_parts() {
    on_any_thread(|| {
        for length in [0, 1, 6, sized(1000, 20)] {
            let mut numbers = Vec::from_iter(0..length);
            let (boxed, shared): (Box<[_]>, Arc<[_]>) = (numbers.clone().into(), numbers.clone().into());
            same_both_ways(|| boxed.par(), shared.iter());
            same_both_ways(|| boxed.clone().into_par(), 0..length);
            same(shared.par().cloned(), 0..length);
            for size in [1, 3, 7, usize::MAX] {
                same_both_ways(|| numbers.par().chunks(size), numbers.chunks(size));
                same_both_ways(|| numbers.par().chunks_exact(size), numbers.chunks_exact(size));
                same_both_ways(|| numbers.par().windows(size), numbers.windows(size));
            }
            numbers.par_mut().chunks_exact(4).for_each(|part| part.fill(0)).wait();
            numbers.par_mut().for_each(|n| *n += 1).wait();
            assert!(numbers.into_iter().eq((0..length).map(|n| if n < length / 4 * 4 { 1 } else { n + 1 })));
        }
        same([1, 2].into_par().chain([3].par().copied()), 1..4);
    });
}

#[test]
#[expect(clippy::reversed_empty_ranges)]
fn ranges_up_to_the_ends_of_their_types() {
    same_both_ways(|| (i8::MIN..=i8::MAX).into_par(), i8::MIN..=i8::MAX);
    same_both_ways(|| (u128::MAX - 5..=u128::MAX).par(), u128::MAX - 5..=u128::MAX);
    same_both_ways(|| (-70_i64..70).par(), -70..70);
    same(5..2, []);
    same(5..=2, []);
    let mut spent = 1..=1;
    spent.next();
    same(spent, []);
    same((i128::MIN..=i128::MAX).into_par().skip(2).take(2), [i128::MIN + 2, i128::MIN + 3]);
    on_any_thread(|| {
        let found =
            (0..=u128::MAX).into_par().position_first(|n| n > 9 && n % sized(50_000, 50) as u128 == 0);
        assert_eq!(found.wait(), Some(sized(50_000, 50)));
    });
    let message = panic_message(|| (0..=u64::MAX).into_par().rev().count().wait());
    assert!(message.contains("`rev` was given `usize::MAX` items or more"), "{message}");
}

#[test]
fn collections() {
    let mut ring = VecDeque::with_capacity(100);
    (0..50).for_each(|n| [VecDeque::push_back, VecDeque::push_front][n % 2](&mut ring, n));
    assert!(!ring.as_slices().1.is_empty());
    ring.par_mut().enumerate().for_each(|(at, n)| *n += 100 * at).wait();
    same_both_ways(|| ring.par(), ring.iter());
    same(ring.clone(), ring);

    let mut map: HashMap<_, _> = (0..200).into_par().map(|n| (n % 100, n)).collect().wait();
    map.par_mut().for_each(|(key, value)| *value -= key).wait();
    assert!(map.len() == 100 && map.values().all(|&last| last == 100));
    same(&map, &map);
    let tree: BTreeMap<_, _> = map.into_par().collect().wait();
    same(tree.par().map(|(key, _)| *key), 0..100);
    let set: HashSet<_> = tree.into_par().map(|(key, _)| key / 2).collect().wait();
    same(set.into_par().collect::<BTreeSet<_>>().wait(), 0..50);
}

#[test]
fn strings_cut_at_any_byte() {
    on_any_thread(|| {
        each_seed(sized(40, 2), |mut rng| {
            let pieces =
                ["\n", "\r\n", "\r", "a", "ñ", "辣", "🌶", "a longer stretch with no end of line in it"];
            let text: String = (0..rng.usize(..sized(300, 20))).map(|_| pieces[rng.usize(..8)]).collect();
            same(text.par().lines(), text.lines());
            same(text.par().lines().grain(rng.usize(1..9)), text.lines());
            assert_eq!(text.par().chars().grain(rng.usize(1..9)).collect::<String>().wait(), text);
        });
    });
}

#[test]
fn a_bridge_starts_each_item_before_the_next_has_arrived() {
    on_any_thread(|| {
        let (sender, receiver) = std::sync::mpsc::channel();
        sender.send(0).unwrap();
        let echoes = par::bridge(receiver.into_iter().take(50)).inspect(|n| _ = sender.send(n + 1));
        same(echoes, 0..50);
        assert_eq!(par::bridge(0_u64..).find_first(|n| n * n > 10_000).wait(), Some(101));
        same(par::bridge(0..10).grain(3).chain(10..20), 0..20);
    });
}

#[test]
fn a_fold_of_a_bridge_makes_an_accumulator_for_each_thread_and_not_for_each_item() {
    on_any_thread(|| {
        let runs = par::bridge(0..sized(3000, 30)).fold(Vec::new, |run, n| [run, vec![n]].concat());
        let runs: Vec<_> = runs.collect().wait();
        let mut all = runs.concat();
        all.sort_unstable();
        assert!(all.into_iter().eq(0..sized(3000, 30)));
        assert!(runs.len() <= 1 + serrano::RuntimeHandle::current().workers());
    });
}

/// Has `real` tokens for each `claimed` position.
struct Tokens<'a> {
    drops: &'a DropCounter,
    claimed: usize,
    real: usize,
}

impl Source for Tokens<'_> {
    type Item = Token;

    fn len(&self) -> usize {
        self.claimed
    }

    fn split_at(self, at: usize) -> (Self, Self) {
        (Tokens { claimed: at, ..self }, Tokens { claimed: self.claimed - at, ..self })
    }

    fn items(self) -> impl DoubleEndedIterator<Item = Token> {
        (0..self.claimed * self.real / 2).map(|_| self.drops.token())
    }
}

#[test]
fn a_source_that_miscounts_does_no_harm() {
    on_any_thread(|| {
        let drops = &DropCounter::new();
        let collect =
            |real| par::from_source(Tokens { drops, claimed: 101, real }).collect::<Vec<_>>().wait().len();
        assert_eq!(collect(2), 101);
        assert!(panic_message(|| collect(1)).contains("a source gave"));
        _ = std::panic::catch_unwind(|| collect(5));
        drops.assert_all_dropped();
    });
}
