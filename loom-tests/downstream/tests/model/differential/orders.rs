//! The order of tasks, results and errors.

use super::*;

table! {
    ReachAll;
    puts_come_in_any_order: {
        finish_reduce(0, digits, async |all| (1..3).for_each(|digit| spawn(async move { all.put(digit) }))).await
    } => [12, 21];
    puts_of_a_phase_come_in_any_order: {
        let mut phaser = Phaser::new();
        let (all, other) = (Phaser::accumulator(&phaser, 0, digits), phaser.register(Mode::SignalOnly));
        let copy = all.clone();
        spawn(async move { copy.put(&other, 1) });
        checkpoint().await;
        PhaserAccumulator::put(&all, &phaser, 2);
        phaser.next().await;
        PhaserAccumulator::get(&all, &phaser)
    } => [12, 21];
    either_finding_wins: {
        finish_search(async |search| {
            for (search, found) in [(search.clone(), 1), (search, 2)] {
                spawn(async move { Search::put(&search, found) });
            }
        })
        .await
    } => [Some(1), Some(2)];
    either_error_of_a_finish_wins: {
        try_finish(async |errors| Ok((1..3).for_each(|n| spawn(Errors::catch(&errors, ready(Err(n))))))).await
    } => [Err(1), Err(2)];
    errors_are_listed_in_any_order: {
        let all = try_finish_all(async |errors| Ok((1..3).for_each(|n| spawn(errors.catch(ready(Err(n)))))));
        all.await.unwrap_err().errors
    } => [vec![1, 2], vec![2, 1]];
    either_error_of_a_join_wins: {
        try_join(ready(Err::<(), _>(1)), ready(Err::<(), _>(2))).await
    } => [Err(1), Err(2)];
    either_error_of_a_loop_wins: { try_forall(1..3, |n: u32| Err(n)).await } => [Err(1), Err(2)];
    either_error_of_an_async_loop_wins: { try_forall(1..3, async |n: u32| Err(n)).await } => [Err(1), Err(2)];
    either_error_of_a_held_loop_wins: { sync::try_forall(1..3, |n: u32| Err(n)) } => [Err(1), Err(2)];
    any_item_is_found: { (1..3_u32).into_par().find_any(|_| true).await } => [Some(1), Some(2)];
    a_map_keeps_its_order: { map(1..3, |n: u32| n).await } => [vec![1, 2]];
    a_reduction_keeps_its_order: { map_reduce(1..4, |n: u32| n.to_string(), |a, b| a + &b).await } => [Some("123".to_owned())];
    a_stream_keeps_its_order: {
        map_stream(futures_lite::stream::iter(1..3), 2, ready).fold(0, digits).await
    } => [12];
    an_unordered_stream_has_any_order: {
        map_stream_unordered(futures_lite::stream::iter(1..3), 2, ready).fold(0, digits).await
    } => [12, 21];
    sections_come_in_any_order: {
        let log = lend(Isolated::new(0), |cx, log| {
            let log = &*log;
            (1..3).for_each(|digit| cx.spawn(Isolated::with(log, move |log| *log = digits(*log, digit))));
        });
        log.await.into_inner()
    } => [12, 21];
    closures_come_in_any_order: {
        finish_reduce(0, digits, async |all| _ = sync::join(|| all.put(1), || all.put(2))).await
    } => [12, 21];
    borrowing_branches_come_in_any_order: {
        finish_reduce(0, digits, async |all| _ = par::join(async { all.put(1) }, async { all.put(2) }).await).await
    } => [12, 21];
    either_asker_is_served_first: {
        let actor = start(Ticket(0));
        let other = actor.clone();
        spawn(async move { _ = other.ask(|reply| reply).await });
        Address::ask(&actor, |reply| reply).await.unwrap()
    } => [1, 2];
    a_selector_may_not_have_its_urgent_message_yet: {
        let trail = Trail::default();
        finish(async {
            let actor = start_with(Inbox::selector([None, None]), Scribe(trail.clone()));
            Address::mailbox(&actor, 1).send(1).await;
            actor.send(2).await;
        })
        .await;
        trail.get()
    } => [12, 21];
    either_task_runs_the_single_statement: {
        let trail = Trail::default();
        let own = trail.clone();
        forall_phased(1..3, move |n: u32, mut phaser: Phaser| {
            let own = own.clone();
            async move { Phaser::next_single(&mut phaser, || own.add(n)).await }
        })
        .await;
        trail.get()
    } => [1, 2];
}

table! {
    ReachAll;
    a_fork_comes_before_or_after_its_parent: {
        order_of(async |all| {
            fork(async move { Accumulator::put(&all, 1) }).await;
            checkpoint().await;
            all.put(2);
        })
        .await
    } => BOTH_ORDERS;
    a_seq_fork_that_holds_comes_first: {
        order_of(async |all| {
            fork_seq(true, async move { all.put(1) }).await;
            all.put(2);
        })
        .await
    } => [12];
    branches_come_in_any_order: {
        order_of(async |all| _ = join_seq(false, async move { all.put(1) }, async move { all.put(2) }).await).await
    } => BOTH_ORDERS;
    tasks_with_one_input_come_in_any_order: {
        order_of(async |all| {
            let (promise, input) = promise();
            (1..3).for_each(|digit| spawn_after(&input, async move { all.put(digit) }));
            promise.put(());
        })
        .await
    } => BOTH_ORDERS;
    a_limit_of_one_keeps_the_order: {
        let limit = &Limit::new(1);
        order_of(async |all| {
            for digit in 1..3 {
                spawn_limited(limit, async move { all.put(digit) }).await;
            }
        })
        .await
    } => [12];
    blocking_calls_come_in_any_order: {
        order_of(async |all| {
            spawn(unblock(move || all.put(1)));
            checkpoint().await;
            all.put(2);
        })
        .await
    } => BOTH_ORDERS;
    the_closures_of_a_scope_come_in_any_order: {
        order_of(async |all| sync::scope(|scope| (1..3).for_each(|n| sync::Scope::spawn(scope, move |_| all.put(n))))).await
    } => BOTH_ORDERS;
    all_borrowing_branches_come_in_any_order: {
        order_of(async |all| _ = par::join_all([1, 2].map(|n| async move { all.put(n) })).await).await
    } => BOTH_ORDERS;
    either_error_of_a_borrowing_join_wins: {
        par::try_join(ready(Err::<(), _>(1)), ready(Err::<(), _>(2))).await
    } => [Err(1), Err(2)];
    either_error_of_all_borrowing_branches_wins: {
        par::try_join_all([1, 2].map(|n| ready(Err::<(), _>(n)))).await
    } => [Err(1), Err(2)];
    either_error_of_an_async_map_wins: { try_map_async(1..3, 2, async |n| Err::<(), u32>(n)).await } => [Err(1), Err(2)];
    an_async_map_runs_in_any_order: {
        order_of(async |all| assert_eq!(map_async(1..3, 2, |n| async move { (all.put(n), n).1 }).await, [1, 2])).await
    } => BOTH_ORDERS;
    global_sections_come_in_any_order: {
        let trail = Trail::default();
        let add = |digit, trail: Trail| spawn(isolated_global(move |_| trail.add(digit)));
        finish(async { (1..3).for_each(|digit| add(digit, trail.clone())) }).await;
        trail.get()
    } => BOTH_ORDERS;
    a_sum_has_one_value: { finish_sum(async |all| (1..3).for_each(|n: u32| spawn(async move { all.put(n) }))).await } => [3];
    a_product_has_one_value: { finish_product(async |all| (2..4).for_each(|n: u32| spawn(async move { all.put(n) }))).await } => [6];
    either_of_two_least_values_stays: { finish_min(async |all| put_ties(all)).await.map(|tie| tie.0) } => [Some(1), Some(2)];
    either_of_two_greatest_values_stays: { finish_max(async |all| put_ties(all)).await.map(|tie| tie.0) } => [Some(1), Some(2)];
    the_tasks_of_a_phase_come_in_any_order: {
        order_of(async |all| {
            finish_phased(async |mut phaser| {
                let mut other = phaser.register(Mode::SignalWait);
                spawn(async move { (other.next().await, all.put(1)).0 });
                phaser.next().await;
                all.put(2);
            })
            .await
        })
        .await
    } => BOTH_ORDERS;
}

table! {
    ReachAll;
    puts_in_a_fixed_order_are_grouped_by_their_workers: {
        let group = |a: String, b: String| if a.is_empty() || b.is_empty() { a + &b } else { format!("({a}{b})") };
        finish_reduce(String::new(), group, async |all| {
            all.put("a".to_owned());
            future(async move { all.put("b".to_owned()) }).await;
            all.put("c".to_owned());
        })
        .await
    } => ["((ab)c)", "((ac)b)", "(a(bc))"].map(String::from);
}

/// All are equal, whatever their digits.
struct Tie(u32);

impl Ord for Tie {
    fn cmp(&self, _: &Tie) -> std::cmp::Ordering {
        std::cmp::Ordering::Equal
    }
}

impl PartialOrd for Tie {
    fn partial_cmp(&self, other: &Tie) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Tie {
    fn eq(&self, _: &Tie) -> bool {
        true
    }
}

impl Eq for Tie {}

fn put_ties(all: Accumulator<Tie>) {
    (1..3).for_each(|digit| spawn(async move { all.put(Tie(digit)) }));
}
