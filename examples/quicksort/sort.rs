//! Parallel quicksort of a borrowed slice.

use serrano::Cx;

/// A slice no longer than this is sorted on the spot.
const SMALL: usize = 1024;

/// Sorts `items`. They belong to the caller of `run`, so the two halves of a join may each borrow a part.
#[serrano::task]
pub async fn quicksort<'env, T: Ord + Send>(cx: Cx<'env>, items: &'env mut [T]) {
    if let Some((low, high)) = divide(items) {
        cx.join(quicksort(cx, low), quicksort(cx, high)).await;
    }
}

/// Sorts a small slice. Partitions a larger one, and returns the two parts that remain to be sorted.
pub fn divide<T: Ord>(items: &mut [T]) -> Option<(&mut [T], &mut [T])> {
    if items.len() <= SMALL {
        items.sort_unstable();
        return None;
    }
    let mut samples = [1, 2, 3].map(|quarter| items.len() / 4 * quarter);
    samples.sort_by_key(|&index| &items[index]);
    items.swap(0, samples[1]);

    let (pivot, rest) = items.split_first_mut()?;
    let mut smaller = 0;
    for index in 0..rest.len() {
        // Items equal to the pivot go to each side in turn, or many of them would unbalance the parts.
        let goes_low = (rest[index] < *pivot) | ((rest[index] == *pivot) & (index % 2 == 0));
        rest.swap(smaller, index);
        smaller += usize::from(goes_low);
    }
    items.swap(0, smaller);
    let (low, pivot_and_high) = items.split_at_mut(smaller);
    Some((low, &mut pivot_and_high[1..]))
}

/// The same pseudo-random numbers for the same `seed`.
pub fn random_numbers(seed: u64) -> impl Iterator<Item = u32> {
    let mut random = fastrand::Rng::with_seed(seed);
    std::iter::repeat_with(move || random.u32(..))
}
