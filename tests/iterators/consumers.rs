//! What each consumer gives, and when it stops.

use crate::common::*;
use crate::{on_any_thread, poll_to_end};
use serrano::prelude::*;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[test]
fn consumers_agree_with_stds_even_on_ties_and_on_no_items() {
    on_any_thread(|| {
        for length in [0, 1, sized(9000, 30)] {
            let pairs = Vec::from_iter((0..length).map(|n| (n * 7 % 10, n)));
            let by_first = |a: &&(usize, usize), b: &&(usize, usize)| a.0.cmp(&b.0);
            assert_eq!(pairs.par().min().wait(), pairs.iter().min());
            assert_eq!(pairs.par().max().wait(), pairs.iter().max());
            assert_eq!(pairs.par().min_by(by_first).wait(), pairs.iter().min_by(by_first));
            assert_eq!(pairs.par().max_by(by_first).wait(), pairs.iter().max_by(by_first));
            assert_eq!(pairs.par().min_by_key(|pair| pair.0).wait(), pairs.iter().min_by_key(|pair| pair.0));
            assert_eq!(pairs.par().filter(|pair| pair.0 == 3).count().wait(), length / 10);
            assert_eq!(
                (1..=length.min(9)).par().product::<usize>().wait(),
                (1..=length.min(9)).product::<usize>()
            );
            assert_eq!(pairs.par().any(|pair| pair.1 == 20).wait(), length > 20);
            assert_eq!(pairs.par().all(|pair| pair.1 < 20).wait(), length <= 20);
            assert_eq!(pairs.par().find_any(|pair| pair.1 == 20).wait(), pairs.get(20));
            let sides: (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
            assert_eq!(pairs.par().copied().unzip().wait(), sides);
            let sides: (Vec<_>, Vec<_>) = (0..length).partition(|n| n % 3 == 0);
            assert_eq!((0..length).par().partition(|n| n % 3 == 0).wait(), sides);
            let halves = (0..length).par().map(|n| (n != 20).then_some(n)).collect::<Option<Vec<_>>>();
            assert_eq!(halves.wait(), (length <= 20).then(|| Vec::from_iter(0..length)));
        }
    });
}

#[test]
fn every_early_exit_ends_an_endless_chain() {
    on_any_thread(|| {
        let endless = || (0..u64::MAX).into_par();
        let check = |n| if n == 40 { Err(n) } else { Ok(n) };
        assert!(poll_to_end(endless().any(|n| n == 40)));
        assert!(!poll_to_end(endless().all(|n| n != 40)));
        assert_eq!(endless().try_for_each(|n| check(n).map(drop)).wait(), Err(40));
        let stop = |n| if n == 40 { ControlFlow::Break(n) } else { ControlFlow::Continue(()) };
        assert_eq!(endless().try_for_each(stop).wait(), ControlFlow::Break(40));
        assert_eq!(endless().map(check).try_reduce(|| 0, |a, _| Ok(a)).wait(), Err(40));
        assert_eq!(endless().map(|_| Some(1)).try_reduce(|| 0, u8::checked_add).wait(), None);
        assert_eq!(endless().try_fold(|| 0, |_, n| check(n)).collect::<Vec<_>>().wait(), [Err(40)]);
        assert_eq!(endless().map(|n| check(n).map(drop)).collect::<Result<(), _>>().wait(), Err(40));
        assert_eq!((0..50).par().flat_map(|n| n * 1000_u64..).find_first(|&n| n == 40).wait(), Some(40));
    });
}

#[test]
fn scratch_state_need_not_be_send_and_is_made_seldom() {
    on_any_thread(|| {
        let made = AtomicUsize::new(0);
        let init = || Rc::new(made.fetch_add(1, Relaxed));
        let count = sized(20_000, 50);
        assert_eq!((0..count).par().map_init(init, |_, n| n).rev().count().wait(), count);
        assert!(made.into_inner() < 200);
    });
}

#[test]
fn an_adaptor_that_leaves_items_out_drops_them_unseen() {
    let (drops, seen) = (DropCounter::new(), AtomicUsize::new(0));
    let tokens = Vec::from_iter((0..100).map(|_| drops.token()));
    let some =
        tokens.into_par().inspect(|_| _ = seen.fetch_add(1, Relaxed)).skip(10).take(50).step_by(5).zip(0..7);
    assert_eq!((some.count().wait(), seen.into_inner()), (7, 7));
    drops.assert_all_dropped();
}

#[test]
fn awaited_sorts_agree_with_stds() {
    on_any_thread(|| {
        each_seed(sized(4, 1), |mut rng| {
            let (length, keys) = (rng.usize(..sized(40_000, 100)), [2, 100, u32::MAX][rng.usize(..3)]);
            let pairs = Vec::from_iter((0..length).map(|at| (rng.u32(..keys), at)));
            let [mut expected, mut stable, mut unstable, mut waited] = [(); 4].map(|()| pairs.clone());
            expected.sort_unstable();
            poll_to_end(stable.par_mut().sort_by_key(|pair| pair.0));
            poll_to_end(unstable.par_mut().sort_unstable());
            waited.par_mut().sort_by_key(|pair| pair.0).wait();
            assert!(stable == expected && unstable == expected && waited == expected);
        });
        poll_to_end([0; 0].par_mut().sort());
        poll_to_end([0; 0].par_mut().sort_unstable());
    });
}
