//! The sources, adaptors and consumers of `par`.

use super::*;

use serrano::par::{Chars, Iter, Source};

/// A program that gives `$work`'s result, and the order in which the chain `$items`, of 1 and 2, was run.
macro_rules! visits {
    (|$items:ident| $work:expr) => {{
        let mut result = None;
        let order = order_of(async |all| {
            let $items = ParIter::inspect(IntoPar::into_par(1..3_u32), move |&n| all.put(n));
            result = Some($work.await);
        });
        (order.await, result.unwrap())
    }};
}

/// For a consumer that runs every item, in either order, and has one result.
fn always<T: Clone>(result: T) -> [(u32, T); 2] {
    BOTH_ORDERS.map(|order| (order, result.clone()))
}

/// For one that may stop at either item.
fn early<T: Clone>(result: T) -> [(u32, T); 4] {
    [1, 2, 12, 21].map(|order| (order, result.clone()))
}

/// For one that may stop at either item, and gives the one at which it did.
fn soonest<T>(result: fn(u32) -> T) -> [(u32, T); 6] {
    [(1, 1), (2, 2), (12, 1), (12, 2), (21, 1), (21, 2)].map(|(order, n)| (order, result(n)))
}

/// For one that may leave out only the second item.
fn leftmost<T: Clone>(result: T) -> [(u32, T); 3] {
    [1, 12, 21].map(|order| (order, result.clone()))
}

/// The order in which `items` is run, and its result.
async fn source(items: impl ParIter<Item = u32>) -> (u32, Vec<u32>) {
    let mut result = Vec::new();
    let order = order_of(async |all| result = items.inspect(move |&n| all.put(n)).collect().await).await;
    (order, result)
}

async fn list<I: ParIter<Item: Send>>(items: I) -> Vec<I::Item> {
    ParIter::collect(items).await
}

fn push(mut run: Vec<u32>, n: u32) -> Vec<u32> {
    run.push(n);
    run
}

struct Span(u32, u32);

impl Source for Span {
    type Item = u32;

    fn len(&self) -> usize {
        (self.1 - self.0) as usize
    }

    fn split_at(self, at: usize) -> (Span, Span) {
        (Span(self.0, self.0 + at as u32), Span(self.0 + at as u32, self.1))
    }

    fn items(self) -> impl DoubleEndedIterator<Item = u32> {
        self.0..self.1
    }
}

// Sources.
table! {
    ReachAll;
    of_a_slice: { source(ParIter::copied(Par::par(&[1, 2]))).await } => always(vec![1, 2]);
    of_a_mutable_slice: { source(ParMut::par_mut(&mut [1, 2]).map(|n| *n)).await } => always(vec![1, 2]);
    of_a_vector: { source(vec![1, 2].into_par()).await } => always(vec![1, 2]);
    of_a_set: { source(ParIter::cloned(BTreeSet::from([1, 2]).par())).await } => always(vec![1, 2]);
    of_chunks: { source(Iter::chunks([1, 0, 2].par(), 2).map(|it| it[0])).await } => always(vec![1, 2]);
    of_exact_chunks: { source(Iter::chunks_exact([1, 0, 2, 0, 3].par(), 2).map(|it| it[0])).await } => always(vec![1, 2]);
    of_windows: { source(Iter::windows([1, 2, 3].par(), 2).map(|it| it[0])).await } => always(vec![1, 2]);
    of_characters: { source(Chars::chars("12".par()).map(|it| it.to_digit(10).unwrap())).await } => always(vec![1, 2]);
    of_lines: { source(Chars::lines("1\n2".par()).map(|it| it.parse().unwrap())).await } => always(vec![1, 2]);
    of_a_users_type: { source(par::from_source(Span(1, 3))).await } => always(vec![1, 2]);
}

table! {
    ReachSome;
    of_an_iterator: { source(par::bridge(1..3)).await } => always(vec![1, 2]);
}

// Adaptors.
table! {
    ReachAll;
    map: { visits!(|items| list(ParIter::map(items, |n| n * 2))) } => always(vec![2, 4]);
    filter: { visits!(|items| list(ParIter::filter(items, |&n| n > 1))) } => always(vec![2]);
    filter_map: { visits!(|items| list(ParIter::filter_map(items, |n| n.checked_sub(2)))) } => always(vec![0]);
    flat_map: { visits!(|items| list(ParIter::flat_map(items, |n| 0..n))) } => always(vec![0, 0, 1]);
    flatten: { visits!(|items| list(ParIter::flatten(items.map(|n| [n, n])))) } => always(vec![1, 1, 2, 2]);
    chain: { source(ParIter::chain((1..2).into_par(), 2..3)).await } => always(vec![1, 2]);
    grain: { visits!(|items| list(ParIter::grain(items, 2))) } => [(12, vec![1, 2])];
    enumerate: { visits!(|items| list(IndexedParIter::enumerate(items))) } => always(vec![(0, 1), (1, 2)]);
    zip: { visits!(|items| list(IndexedParIter::zip(items, 5..9))) } => always(vec![(1, 5), (2, 6)]);
    rev: { visits!(|items| list(IndexedParIter::rev(items))) } => always(vec![2, 1]);
    skip: { source(IndexedParIter::skip((0..3).into_par(), 1)).await } => always(vec![1, 2]);
    take: { source(IndexedParIter::take((1..9).into_par(), 2)).await } => always(vec![1, 2]);
    step_by: { source(IndexedParIter::step_by([1, 0, 2].into_par(), 2)).await } => always(vec![1, 2]);
    a_fold_of_numbers_has_fixed_runs: { list(ParIter::fold((1..3).into_par(), || 0, digits)).await } => [vec![1, 2]];
    try_fold: { list(ParIter::try_fold((1..3).into_par(), || 0, |_, n: u32| Err::<u32, _>(n))).await } => [vec![Err(1)]];
}

// The runs and the states that depend on the schedule.
table! {
    ReachSome;
    a_fold_of_lists_has_any_runs: {
        (1..3).into_par().fold(Vec::new, push).grain(2).collect::<Vec<_>>().await
    } => [vec![vec![1], vec![2]], vec![vec![1, 2]]];
    a_fold_of_an_iterator_has_any_runs: {
        par::bridge(1..3).fold(|| 0, digits).grain(2).collect::<BTreeSet<_>>().await
    } => [BTreeSet::from([1, 2]), BTreeSet::from([12]), BTreeSet::from([21])];
    map_init: {
        list(ParIter::map_init((1..3).into_par(), || 0, |state, n| (*state = digits(*state, n), *state).1)).await
    } => [vec![1, 2], vec![1, 12], vec![21, 2]];
}

// Consumers that run every item.
table! {
    ReachAll;
    for_each: { visits!(|items| ParIter::for_each(items, drop)) } => always(());
    wait: { visits!(|items| ready(Work::wait(items.sum::<u32>()))) } => always(3);
    reduce: { visits!(|items| ParIter::reduce(items, || 0, digits)) } => always(12);
    reduce_with: { visits!(|items| ParIter::reduce_with(items, digits)) } => always(Some(12));
    sum: { visits!(|items| ParIter::sum::<u32>(items)) } => always(3);
    product: { visits!(|items| ParIter::product::<u32>(items)) } => always(2);
    count: { visits!(|items| ParIter::count(items)) } => always(2);
    min: { visits!(|items| ParIter::min(items)) } => always(Some(1));
    max: { visits!(|items| ParIter::max(items)) } => always(Some(2));
    min_by: { visits!(|items| ParIter::min_by(items, |_, _| 0.cmp(&0))) } => always(Some(1));
    max_by: { visits!(|items| ParIter::max_by(items, |_, _| 0.cmp(&0))) } => always(Some(2));
    min_by_key: { visits!(|items| ParIter::min_by_key(items, |_| 0)) } => always(Some(1));
    max_by_key: { visits!(|items| ParIter::max_by_key(items, |_| 0)) } => always(Some(2));
    partition: { visits!(|items| ParIter::partition::<Vec<_>, Vec<_>, _>(items, |&n| n > 1)) } => always((vec![2], vec![1]));
    unzip: { visits!(|items| ParIter::unzip::<_, _, Vec<_>, Vec<_>>(items.map(|n| (n, 0)))) } => always((vec![1, 2], vec![0, 0]));
    collect_a_string: { visits!(|items| items.map(|n| n.to_string()).collect::<String>()) } => always("12".to_owned());
    collect_a_map: {
        visits!(|items| items.map(|n| (0, n)).collect::<std::collections::BTreeMap<_, _>>())
    } => always([(0, 2)].into());
}

// Consumers that stop early.
table! {
    ReachSome;
    any: { visits!(|items| ParIter::any(items, |_| true)) } => early(true);
    all: { visits!(|items| ParIter::all(items, |_| false)) } => early(false);
    find_any: {
        visits!(|items| ParIter::find_any(items, |_| true))
    } => soonest(Some);
    find_first: { visits!(|items| ParIter::find_first(items, |_| true)) } => leftmost(Some(1));
    position_first: { visits!(|items| IndexedParIter::position_first(items, |_| true)) } => leftmost(Some(0));
    try_for_each: { visits!(|items| ParIter::try_for_each(items, Err::<(), _>)) } => soonest(Err);
    try_reduce: { visits!(|items| ParIter::try_reduce(items.map(Err::<u32, _>), || 0, |a, b| Ok(a + b))) } => leftmost(Err(1));
    collect_a_result: { visits!(|items| items.map(Err::<u32, _>).collect::<Result<Vec<_>, _>>()) } => leftmost(Err(1));
}
