//! Where a cancellation can strike.

use super::*;

table! {
    ReachAll;
    cancelled_at_a_yield: { cancelled_in(yield_now()).await } => ANYWHERE;
    cancelled_at_a_checkpoint: { cancelled_in(checkpoint()).await } => ANYWHERE;
    cancelled_at_a_free_section: { cancelled_in(async { Isolated::new(0).with(|_| ()).await }).await } => ANYWHERE;
    cancelled_at_a_global_section: { cancelled_in(isolated_global(|_| ())).await } => ANYWHERE;
    cancelled_at_an_empty_finish: { cancelled_in(finish(async {})).await } => ANYWHERE;
    cancelled_at_a_fork: { cancelled_in(async { fork(async {}).await }).await } => ANYWHERE;
    cancelled_at_a_seq_join: { cancelled_in(join_seq(true, async {}, async {})).await } => ANYWHERE;
    cancelled_at_a_task_local: { cancelled_in(NAME.scope(1, async {})).await } => ANYWHERE;
    cancelled_at_a_phase: { cancelled_in(async { Phaser::new().next().await }).await } => ANYWHERE;
    cancelled_at_a_limit: { cancelled_in(async { spawn_limited(&Limit::new(1), async {}).await }).await } => ANYWHERE;
    cancelled_at_a_blocking_call: { cancelled_in(unblock(|| ())).await } => ANYWHERE;
    cancelled_at_a_send: { cancelled_in(async { Inbox::address(&Inbox::new()).send(1).await }).await } => ANYWHERE;
    cancelled_at_a_promise_that_is_set: {
        let (promise, value) = promise();
        promise.put(());
        cancelled_in(async move { *value.get().await }).await
    } => ANYWHERE;
    a_cancelled_task_may_run_on: {
        let trail = &Trail::default();
        cancellable(async |canceller| {
            canceller.cancel();
            for digit in 1..3 {
                checkpoint().await;
                trail.add(digit);
            }
        })
        .await;
        trail.get()
    } => ANYWHERE;
}

table! {
    ReachSome;
    a_dropped_finish_cancels: {
        let trail = Trail::default();
        finish(is_ready(finish(async { spawn(trail.adding(1)) }))).await;
        trail.get()
    } => [0, 1];
    an_error_cancels_the_other_branch: {
        let trail = Trail::default();
        let other = trail.adding(1);
        _ = try_join(ready(Err::<(), ()>(())), async { Ok(other.await) }).await;
        trail.get()
    } => [0, 1];
    a_cancelled_lend_gives_its_data_back: {
        let mut lent = lend(0, |cx, data| cx.spawn(async { *data = 1 }));
        match poll_once(&mut lent).await {
            Some(data) => data,
            None => Lend::cancel(lent).await,
        }
    } => [0, 1];
}

table! {
    ReachAll;
    cancelled_at_a_reading_section: { cancelled_in(async { Isolated::read(&Isolated::new(0), |_| ()).await }).await } => ANYWHERE;
    cancelled_at_a_section_of_objects: { cancelled_in(async { isolated(&Isolated::new(0), |_| ()).await }).await } => ANYWHERE;
    cancelled_at_a_handle: { cancelled_in(async { future(async {}).await }).await } => ANYWHERE;
    #[ignore]
    cancelled_at_a_join: { cancelled_in(join(async {}, async {})).await } => ANYWHERE;
    cancelled_at_a_lend: { cancelled_in(lend(0, |_, _| ())).await } => ANYWHERE;
    cancelled_at_a_seq_fork: { cancelled_in(fork_seq(true, async {})).await } => ANYWHERE;
    cancelled_at_a_seq_future: { cancelled_in(async { future_seq(true, async {}).await.await }).await } => ANYWHERE;
    cancelled_at_no_inputs: { cancelled_in(wait_all(None::<Shared<()>>)).await } => ANYWHERE;
    cancelled_at_a_choice: { cancelled_in(wait_any([None::<Shared<()>>])).await } => ANYWHERE;
    cancelled_at_all_phases: { cancelled_in(async { next_all([&mut Phaser::new()]).await }).await } => ANYWHERE;
    cancelled_at_a_single_statement: { cancelled_in(async { Phaser::new().next_single(|| ()).await }).await } => ANYWHERE;
    cancelled_at_the_wait_of_a_phase: {
        cancelled_in(async {
            let mut phaser = Phaser::new();
            Phaser::signal(&mut phaser);
            Phaser::wait(&mut phaser).await
        })
        .await
    } => ANYWHERE;
    cancelled_at_an_empty_loop: { cancelled_in(forall(0..0, |_: u32| ())).await } => ANYWHERE;
    cancelled_at_an_empty_async_map: { cancelled_in(map_async(0..0, 1, ready)).await } => ANYWHERE;
    cancelled_at_an_empty_stream: {
        cancelled_in(map_stream(futures_lite::stream::iter(0..0), 1, ready).count()).await
    } => ANYWHERE;
    cancelled_at_an_iterator: { cancelled_in((0..1).into_par().count()).await } => ANYWHERE;
    cancelled_at_a_sort: { cancelled_in(async { [2, 1].par_mut().sort().await }).await } => ANYWHERE;
    cancelled_at_a_borrowing_join: { cancelled_in(par::join(async {}, async {})).await } => ANYWHERE;
    cancelled_at_a_pool_of_blocking_calls: {
        cancelled_in(UnblockPool::unblock(&UnblockPool::new(1), || ())).await
    } => ANYWHERE;
    cancelled_at_a_job: { cancelled_in(async { RuntimeHandle::current().submit(async {}).await }).await } => ANYWHERE;
    a_held_call_is_not_cancelled: { cancelled_in(async { sync::forall(0..1, |_| ()) }).await } => [0, 12];
    a_run_is_not_cancelled: { cancelled_in(async { run(|_| yield_now()) }).await } => [0, 12];
}

table! {
    ReachSome;
    a_cancelled_task_may_have_its_result: {
        let mut handle = None;
        cancellable(async |canceller| {
            handle = Some(future(async {}));
            Canceller::cancel(&canceller);
        })
        .await;
        Handle::result(handle.unwrap()).await.map_err(|error| Error::kind(&error) == ErrorKind::Cancelled)
    } => [Ok(()), Err(true)];
    a_cancelled_task_may_break_its_promise: {
        let (promise, value) = promise();
        cancellable(async |canceller| {
            spawn(async { Promise::put(promise, ()) });
            canceller.cancel();
        })
        .await;
        Shared::result(&value).await.is_ok()
    } => EITHER;
    a_cancelled_loop_may_have_run_some_of_its_items: {
        let trail = Trail::default();
        let own = trail.clone();
        cancellable(async |canceller| {
            forasync(1..3, move |digit: u32| own.add(digit));
            canceller.cancel();
        })
        .await;
        trail.get().to_string().chars().collect::<BTreeSet<_>>().into_iter().collect::<String>()
    } => ["0", "1", "12", "2"].map(String::from);
    a_cancelled_iterator_may_have_run_some_of_its_items: {
        let seen = [Trail::default(), Trail::default()];
        cancellable(async |canceller| {
            spawn(async move { canceller.cancel() });
            seen.par().for_each(|trail| trail.add(1)).await;
        })
        .await;
        seen.map(|trail| trail.get())
    } => [[0, 0], [0, 1], [1, 0], [1, 1]];
    a_cancelled_iterator_may_stop_inside_a_grain: {
        let seen = [(); 3].map(|()| Trail::default());
        cancellable(async |canceller| {
            spawn(async move { canceller.cancel() });
            seen.par().grain(2).for_each(|trail| trail.add(1)).await;
        })
        .await;
        seen.iter().map(Trail::get).sum::<u32>()
    } => [0, 1, 2, 3];
    a_dropped_iterator_may_have_run_some_of_its_items: {
        let seen = [Trail::default(), Trail::default()];
        is_ready(seen.par().for_each(|trail| trail.add(1))).await;
        seen.map(|trail| trail.get())
    } => [[0, 0], [0, 1], [1, 0], [1, 1]];
    a_dropped_blocking_call_may_run: {
        let (promise, value) = promise();
        is_ready(unblock(|| promise.put(()))).await;
        value.result().await.is_ok()
    } => EITHER;
    a_dropped_stream_cancels: {
        let trail = Trail::default();
        let items = futures_lite::stream::once(trail.adding(1));
        finish(async { is_ready(map_stream_unordered(items, 1, |task| task).next()).await }).await;
        trail.get()
    } => [0, 1];
    an_error_of_a_borrowing_join_may_stop_the_other_branch: {
        let trail = Trail::default();
        _ = par::try_join(ready(Err::<(), ()>(())), async { Ok((checkpoint().await, trail.add(1))) }).await;
        trail.get()
    } => [0, 1];
}
