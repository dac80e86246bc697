//! The work behind a request: counting primes by trial division.

use serrano::prelude::*;

/// How many primes lie below `limit`. The workers borrow `divisors`, a local of this request.
pub async fn count(limit: u32) -> usize {
    let divisors = divisors(limit);
    (0..limit).into_par().filter(|&n| is_prime(n, &divisors)).count().await
}

/// The primes that can be the least factor of a composite number below `limit`.
pub fn divisors(limit: u32) -> Vec<u32> {
    let mut primes = Vec::new();
    for n in 2..=limit.isqrt() {
        if is_prime(n, &primes) {
            primes.push(n);
        }
    }
    primes
}

/// Not inlined, so that every contender in the benchmark runs the same machine code.
#[inline(never)]
pub fn is_prime(n: u32, divisors: &[u32]) -> bool {
    n > 1 && divisors.iter().take_while(|&&prime| prime * prime <= n).all(|&prime| !n.is_multiple_of(prime))
}
