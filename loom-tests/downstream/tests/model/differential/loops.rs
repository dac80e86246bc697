//! Loops and their spaces, and the sorts.

use super::*;

/// How the items were shared out among the states of a loop, in whatever order it gives those.
fn sorted(mut states: Vec<u32>) -> Vec<u32> {
    states.retain(|&state| state > 0);
    states.sort_unstable();
    states
}

/// A state gets its items in order, unless its worker comes back for a part that it had left to a thief.
fn shares() -> [Vec<u32>; 3] {
    [vec![1, 2], vec![12], vec![21]]
}

/// The order in which a loop over `space` has its two items.
async fn order_in<S: Space<Item: Send>>(space: S, digit: fn(S::Item) -> u32) -> u32 {
    order_of(async |all| sync::forall(space, |item| all.put(digit(item)))).await
}

const UNSORTED: [(u8, char); 4] = [(2, 'a'), (1, 'b'), (3, 'c'), (0, 'd')];

fn letters(items: [(u8, char); 4]) -> String {
    items.iter().map(|item| item.1).collect()
}

/// Each sort that `$sort` stands for gives the same result.
macro_rules! sorts {
    ($items:ident: $($sort:expr),*) => {
        BTreeSet::from([$({
            let mut $items = UNSORTED;
            $sort;
            letters($items)
        }),*])
    };
}

/// Long enough to be sorted in parts.
fn long() -> Vec<u32> {
    (0..4200).map(|n| n * 11 % 4200).collect()
}

table! {
    ReachAll;
    a_loop_runs_in_any_order: { order_of(|all| forall(1..3, move |n: u32| all.put(n))).await } => BOTH_ORDERS;
    an_async_loop_runs_in_any_order: {
        order_of(|all| forall(1..3, move |n: u32| async move { all.put(n) })).await
    } => BOTH_ORDERS;
    a_loop_that_is_not_awaited_runs_in_any_order: {
        order_of(async |all| forasync(1..3, move |n: u32| all.put(n))).await
    } => BOTH_ORDERS;
    a_held_loop_runs_in_any_order: { order_in(1..3, |n: u32| n).await } => BOTH_ORDERS;
    a_map_gives_its_first_error: { try_map(1..3, |n: u32| Err::<(), _>(n)).await } => [Err(1), Err(2)];
    a_held_map_gives_either_error: { sync::try_map(1..3, |n: u32| Err::<(), _>(n)) } => [Err(1), Err(2)];
    a_held_map_keeps_its_order: { sync::map(1..3, |n: u32| n) } => [vec![1, 2]];
    a_held_reduction_keeps_its_order: { sync::map_reduce(1..3, |n: u32| n, digits) } => [Some(12)];
    a_zip_runs_in_any_order: { order_in(space::zip(0..2, 1..3), |(_, n): (u32, u32)| n).await } => BOTH_ORDERS;
    an_enumeration_runs_in_any_order: { order_in(space::enumerate(1..3), |(_, n): (_, u32)| n).await } => BOTH_ORDERS;
    a_grain_keeps_its_items_together: { order_in(space::grain(1..3, 2), |n: u32| n).await } => [12];
    chunks_run_in_any_order: { order_in(space::chunks(&[1, 0, 2], 2), |chunk| chunk[0]).await } => BOTH_ORDERS;
    mutable_chunks_run_in_any_order: { order_in(space::chunks_mut(&mut [1, 0, 2], 2), |chunk| chunk[0]).await } => BOTH_ORDERS;
    held_sorts_have_one_result: {
        sorts!(items: sync::sort(&mut items), sync::sort_by(&mut items, Ord::cmp), sync::sort_by_key(&mut items, |it| it.0),
            sync::sort_unstable(&mut items), sync::sort_unstable_by(&mut items, Ord::cmp),
            sync::sort_unstable_by_key(&mut items, |it| it.0))
    } => [BTreeSet::from(["dbac".to_owned()])];
    awaited_sorts_have_one_result: {
        use par::Iter;
        sorts!(items: Iter::sort(items.par_mut()).await, Iter::sort_by(items.par_mut(), Ord::cmp).await,
            Iter::sort_by_key(items.par_mut(), |it| it.0).await, Iter::sort_unstable(items.par_mut()).await,
            Iter::sort_unstable_by(items.par_mut(), Ord::cmp).await, Iter::sort_unstable_by_key(items.par_mut(), |it| it.0).await)
    } => [BTreeSet::from(["dbac".to_owned()])];
    #[ignore]
    a_long_held_sort_is_stable: {
        let (mut ours, mut stds) = (long(), long());
        sync::sort_by_key(&mut ours, |n| n % 7);
        stds.sort_by_key(|n| n % 7);
        ours == stds
    } => [true];
    a_long_awaited_sort_has_one_result: {
        let mut items = long();
        items.par_mut().sort_unstable().await;
        items.into_iter().eq(0..4200)
    } => [true];
}

table! {
    ReachSome;
    states_get_any_share_of_a_loop: {
        sorted(forall_with(1..3, || 0, |state: &mut u32, n: u32| *state = digits(*state, n)).await)
    } => shares();
    states_get_any_share_of_a_held_loop: {
        sorted(sync::forall_with(1..3, || 0, |state, n: u32| *state = digits(*state, n)))
    } => shares();
    an_error_may_stop_the_other_item: {
        order_of(async |all| _ = sync::try_forall(1..3, |n: u32| Err::<(), _>(all.put(n)))).await
    } => [1, 2, 12, 21];
}
