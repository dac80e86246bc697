//! The combining order of `map_reduce`.

use crate::common::*;
use serrano::space::grain;

/// The documented grouping: blocks folded from the left, under a tree that splits at powers of two.
fn serial<T>(mut values: Vec<T>, block: usize, op: &impl Fn(T, T) -> T) -> Option<T> {
    let blocks = values.len().div_ceil(block);
    if blocks <= 1 {
        return values.into_iter().reduce(op);
    }
    let right = values.split_off(blocks.next_power_of_two() / 2 * block);
    Some(op(serial(values, block, op)?, serial(right, block, op)?))
}

#[test]
fn a_floating_point_sum_has_the_same_bits_on_every_pool() {
    let mut rng = fastrand::Rng::with_seed(1);
    let numbers: &Vec<f64> =
        &(0..sized(200_003, 50)).map(|_| (rng.f64() - 0.5) * rng.f64().powi(-3)).collect();
    let expected = serial(numbers.clone(), 4096, &|a, b| a + b).unwrap();
    assert!(cfg!(miri) || expected != numbers.iter().sum::<f64>(), "the order should matter");
    everywhere(|runtime, depth| {
        let sum = depth.run(runtime, |cx| cx.map_reduce(numbers, |&x| x, |a, b| a + b));
        assert_eq!(sum.map(f64::to_bits), Some(expected.to_bits()));
    });
}

#[test]
fn the_grouping_depends_only_on_the_length_and_the_grain() {
    let bracket = |a: String, b: String| format!("({a} {b})");
    each_cooperative_runtime(|runtime| {
        each_seed(sized(12, 1), |mut rng| {
            let (count, size) = (rng.usize(..sized(700, 70)), rng.usize(1..50));
            let words = || (0..count).map(|i| i.to_string()).collect();
            let adaptive = runtime.run(|cx| cx.map_reduce(0..count, |i| i.to_string(), bracket));
            assert_eq!(adaptive, serial(words(), (count / 64).max(1), &bracket));
            let fixed = runtime.run(|cx| cx.map_reduce(grain(0..count, size), |i| i.to_string(), bracket));
            assert_eq!(fixed, serial(words(), size, &bracket));
        });
    });
}

/// Slow values make the loop split inside its blocks, and a hash is neither associative nor commutative.
#[test]
fn plain_values_keep_their_grouping_wherever_the_loop_splits() {
    let hash = |a: u64, b: u64| (a.rotate_left(5) ^ b).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    each_cooperative_runtime(|runtime| {
        for count in [2, 100, sized(4096, 9), sized(4097, 10), sized(30_000, 11)].map(|count| count as u64) {
            let slowly = |i| (0..i % 64).fold(i, |i, _| std::hint::black_box(i));
            let expected = serial((0..count).collect(), 4096, &hash);
            assert_eq!(runtime.run(|cx| cx.map_reduce(0..count, slowly, hash)), expected);
            assert_eq!(
                runtime.run(|_| async move { serrano::sync::map_reduce(0..count, slowly, hash) }),
                expected
            );
        }
    });
}

#[test]
fn an_empty_space_has_no_total_and_a_single_value_needs_no_operation() {
    each_policy(2, |runtime| {
        assert_eq!(runtime.run(|cx| cx.map_reduce(0..0, |i| i, |_, _| unreachable!())), None);
        assert_eq!(runtime.run(|cx| cx.map_reduce(7..8, |i| i, |_, _| unreachable!())), Some(7));
    });
}

#[test]
fn a_panic_in_the_operation_drops_every_value() {
    each_runtime(|runtime| {
        let drops = &DropCounter::new();
        let add = |(a, token): (usize, Token), (b, _)| {
            if a + b > sized(400, 8) {
                fail("overflow");
            }
            (a + b, token)
        };
        let message =
            panic_message(|| runtime.run(|cx| cx.map_reduce(0..sized(500, 10), |_| (1, drops.token()), add)));
        assert_eq!(message, "overflow");
        drops.assert_all_dropped();
    });
}
