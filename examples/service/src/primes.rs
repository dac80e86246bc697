//! The work behind a request: counting primes by trial division.

use std::ops::Range;

/// The most numbers that one task tests. Other requests and cancellations get their turn between tasks.
const LEAF: usize = 256;

/// Counts in parallel.
#[serrano::task]
pub async fn count(numbers: Range<u32>) -> usize {
    let Some((lower, upper)) = halves(&numbers) else { return count_sequentially(numbers) };
    let (lower, upper) = serrano::join(count(lower), count(upper)).await;
    lower + upper
}

/// Splits a range that is too long for one task.
pub fn halves(numbers: &Range<u32>) -> Option<(Range<u32>, Range<u32>)> {
    let middle = numbers.start.midpoint(numbers.end);
    (numbers.len() > LEAF).then_some((numbers.start..middle, middle..numbers.end))
}

/// Not inlined, so that every contender in the benchmark runs the same machine code.
#[inline(never)]
pub fn count_sequentially(numbers: Range<u32>) -> usize {
    numbers.filter(|&n| is_prime(n)).count()
}

fn is_prime(n: u32) -> bool {
    if n.is_multiple_of(2) {
        return n == 2;
    }
    n > 1 && (3..=n.isqrt()).step_by(2).all(|divisor| !n.is_multiple_of(divisor))
}
