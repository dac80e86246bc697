//! Each space gives the iterations that serial code would, in the same order.

use crate::common::{DropCounter, each_policy, each_seed, panic_message, sized};
use serrano::space::{chunks, chunks_mut, enumerate, grain, zip};
use serrano::{Runtime, Space};
use std::fmt::Debug;

#[track_caller]
fn assert_gives<'env, T: Send + PartialEq + Debug + 'env>(
    runtime: &Runtime,
    space: impl Space<Item = T> + 'env,
    expected: impl IntoIterator<Item = T>,
) {
    assert_eq!(runtime.run(|cx| cx.map(space, |item| item)), Vec::from_iter(expected));
}

#[test]
#[expect(clippy::reversed_empty_ranges, reason = "a reversed range must be empty")]
fn ranges_are_half_open_up_to_the_limits_of_their_type() {
    each_policy(2, |runtime| {
        assert_gives(runtime, 3..3, []);
        assert_gives(runtime, 5..2, []);
        assert_gives(runtime, 0..u8::MAX, 0..u8::MAX);
        assert_gives(runtime, i8::MIN..i8::MAX, i8::MIN..i8::MAX);
        assert_gives(runtime, u64::MAX - 70..u64::MAX, u64::MAX - 70..u64::MAX);
        assert_gives(runtime, i64::MIN..i64::MIN + 70, i64::MIN..i64::MIN + 70);
        assert_gives(runtime, (0..4, 9..2), []);
        assert_gives(runtime, (0..u64::MAX, 0..u64::MAX, 0..0), []);
    });
}

#[test]
fn products_of_ranges_run_in_row_major_order() {
    each_policy(3, |runtime| {
        each_seed(sized(20, 1), |mut rng| {
            let (i, j) = (-3..rng.i32(-3..sized(20, 2) as i32), 5..rng.usize(5..sized(30, 9)));
            let k = 250..rng.u8(250..);
            let pairs: Vec<_> = i.clone().flat_map(|i| j.clone().map(move |j| (i, j))).collect();
            let triples = pairs.iter().flat_map(|&(i, j)| k.clone().map(move |k| (i, j, k)));
            assert_gives(runtime, (i.clone(), j.clone(), k.clone()), triples);
            assert_gives(runtime, enumerate((i, j)), pairs.into_iter().enumerate());
        });
    });
}

#[test]
fn slices_chunks_and_zips_match_their_iterators() {
    each_policy(3, |runtime| {
        each_seed(sized(20, 1), |mut rng| {
            let numbers: Vec<u32> = (0..rng.u32(..sized(3000, 50) as u32)).collect();
            let (mut ours, mut theirs, size) = (numbers.clone(), numbers.clone(), rng.usize(1..40));
            assert_gives(runtime, &numbers, &numbers);
            assert_gives(runtime, numbers.iter(), &numbers);
            assert_gives(runtime, numbers.clone(), numbers.clone());
            assert_gives(runtime, grain(&numbers[..], size), &numbers);
            assert_gives(runtime, chunks(&numbers, size), numbers.chunks(size));
            assert_gives(runtime, chunks(&numbers, usize::MAX), numbers.chunks(usize::MAX));
            assert_gives(runtime, numbers.chunks(size), numbers.chunks(size));
            assert_gives(runtime, ours.iter_mut(), &mut theirs);
            assert_gives(runtime, chunks_mut(&mut ours, size), theirs.chunks_mut(size));
            assert_gives(runtime, ours.chunks_mut(size), theirs.chunks_mut(size));
            let expected = theirs.iter_mut().zip(numbers.iter().enumerate());
            assert_gives(runtime, zip(&mut ours, enumerate(&numbers)), expected);
        });
    });
}

#[test]
fn a_vector_that_a_failed_loop_consumed_is_dropped_once() {
    each_policy(2, |runtime| {
        let drops = DropCounter::new();
        let tokens: Vec<_> = (0..200).map(|_| drops.token()).collect();
        let body = |(index, _token)| if index == 77 { Err(index) } else { Ok(()) };
        assert_eq!(runtime.run(|cx| cx.try_forall(enumerate(tokens), body)), Err(77));
        drops.assert_all_dropped();
    });
}

#[test]
fn a_space_that_makes_no_sense_is_refused() {
    assert!(panic_message(|| zip(0..3, 0..4)).contains("3 and 4 iterations"));
    assert!(panic_message(|| grain(0..3, 0)).contains("at least 1 iteration"));
    assert!(panic_message(|| chunks(&[1], 0)).contains("at least 1 element"));
    assert!(panic_message(|| serrano::forall((0..u64::MAX, 0..2), |_| {})).contains("nest two loops"));
}
