//! Whether a wait suspends.

use super::*;

table! {
    ReachSome;
    a_promise_may_be_ready: { is_ready(put_by_a_task().get()).await } => EITHER;
    a_handle_may_be_ready: { is_ready(future(async {})).await } => EITHER;
    a_shared_result_may_be_ready: { is_ready(future(async {}).shared().result()).await } => EITHER;
    all_inputs_may_be_ready: { is_ready(wait_all(&put_by_a_task())).await } => EITHER;
    a_free_section_may_suspend: { is_ready(Isolated::new(0).read(|_| ())).await } => EITHER;
    a_phase_may_be_over: {
        let mut phaser = Phaser::new();
        let mut other = phaser.register(Mode::SignalOnly);
        spawn(async move { other.signal() });
        is_ready(phaser.next()).await
    } => EITHER;
    a_late_arm_or_a_ready_one_wins: {
        let (late, (promise, set)) = (put_by_a_task(), promise());
        promise.put(2);
        or(async { late.get().await; 1 }, async { *set.get().await }).await
    } => [1, 2];
    any_input_comes_first: { wait_any([put_by_a_task(), put_by_a_task()]).await } => [0, 1];
}

table! {
    ReachSome;
    a_finish_may_be_over: { is_ready(finish(async { spawn(async {}) })).await } => EITHER;
    a_join_may_be_over: { is_ready(join(async {}, async {})).await } => EITHER;
    a_lend_may_be_over: { is_ready(lend((), |cx, ()| cx.spawn(async {}))).await } => EITHER;
    a_loop_may_be_over: { is_ready(forall(0..1, |_: u32| ())).await } => EITHER;
    an_async_map_may_be_over: { is_ready(map_async(0..1, 1, ready)).await } => EITHER;
    an_iterator_may_be_over: { is_ready((0..1).into_par().count()).await } => EITHER;
    a_borrowing_join_may_be_over: { is_ready(par::join(async {}, async {})).await } => EITHER;
    a_fork_may_suspend: { is_ready(fork(async {})).await } => EITHER;
    a_checkpoint_may_suspend: { is_ready(checkpoint()).await } => EITHER;
    a_yield_suspends: { is_ready(yield_now()).await } => [false];
    a_blocking_call_may_be_over: { is_ready(unblock(|| ())).await } => EITHER;
    a_job_may_be_over: { is_ready(RuntimeHandle::current().submit(async {})).await } => EITHER;
    a_stream_may_have_an_item: {
        let mut results = map_stream(futures_lite::stream::once(1), 1, ready);
        [is_ready(results.next()).await, is_ready(results.next()).await]
    } => [[false, false], [false, true]];
    a_slot_may_be_free: {
        let limit = Limit::new(1);
        spawn_limited(&limit, async {}).await;
        is_ready(spawn_limited(&limit, async {})).await
    } => EITHER;
    a_bounded_phaser_may_have_room: {
        let phaser = Phaser::bounded(1);
        let [mut ahead, mut behind] = [Mode::SignalOnly, Mode::WaitOnly].map(|mode| Phaser::register(&phaser, mode));
        drop(phaser);
        Phaser::next(&mut ahead).await;
        spawn(async move { behind.next().await });
        is_ready(ahead.next()).await
    } => EITHER;
    a_phase_may_end_with_a_drop: {
        let mut phaser = Phaser::new();
        let other = phaser.register(Mode::SignalOnly);
        spawn(async { drop(other) });
        is_ready(phaser.next()).await;
        (Phaser::phase(&phaser), Phaser::mode(&phaser) == Mode::SignalWaitSingle)
    } => [(0, true), (1, true)];
    either_arm_of_a_select_wins: {
        let (a, b) = (put_by_a_task(), put_by_a_task());
        or(async { a.get().await; 1 }, async { b.get().await; 2 }).await
    } => [1, 2];
}
