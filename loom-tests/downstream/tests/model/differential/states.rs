//! Calls that read a state.

use super::*;

table! {
    ReachSome;
    a_look_at_a_promise: { put_by_a_task().try_get().is_some() } => EITHER;
    a_look_at_a_handle: { Handle::is_finished(&future(async {})) } => EITHER;
    a_look_at_a_task_that_waits_for_inputs: { future_after(put_by_a_task(), async {}).is_finished() } => EITHER;
    a_look_at_the_cancellation: {
        let trail = &Trail::default();
        cancellable(async |canceller| {
            spawn(async move { canceller.cancel() });
            yield_now().await;
            trail.add(1);
        })
        .await;
        trail.get()
    } => [0, 1];
    a_look_at_a_search: {
        let (promise, search) = promise();
        spawn(async { _ = finish_search(async |search| { promise.put(search.clone()); yield_now().await; search.put(()) }).await });
        Search::is_found(Shared::get(&search).await)
    } => EITHER;
    a_look_at_a_canceller: {
        let (promise, canceller) = promise();
        spawn(async { _ = cancellable(async |it| { promise.put(it.clone()); yield_now().await; it.cancel() }).await });
        Canceller::is_cancelled(canceller.get().await)
    } => EITHER;
    a_look_at_a_limit: {
        let limit = Limit::new(1);
        spawn_limited(&limit, async {}).await;
        checkpoint().await;
        Limit::in_flight(&limit)
    } => [0, 1];
    a_look_at_an_actor: {
        let actor = start(Scribe(Trail::default()));
        Address::send(&actor, 0).await;
        checkpoint().await;
        Address::has_exited(&actor)
    } => EITHER;
    a_mailbox_may_be_full: {
        let actor = start_with(Inbox::bounded(1), Scribe(Trail::default()));
        actor.send(1).await;
        checkpoint().await;
        Address::try_send(&actor, 2).is_ok()
    } => EITHER;
}

table! {
    ReachSome;
    a_task_may_see_its_cancellation: {
        let mut seen = None;
        cancellable(async |canceller| {
            spawn(async move { canceller.cancel() });
            seen = Some(is_cancelled());
        })
        .await;
        seen
    } => [Some(false), Some(true)];
    a_branch_may_see_its_cancellation: {
        let trail = Trail::default();
        let own = trail.clone();
        _ = try_join(ready(Err::<(), ()>(())), async move { Ok(own.add(1 + u32::from(is_cancelled()))) }).await;
        trail.get()
    } => [0, 1, 2];
    a_look_at_a_shared_result: { Shared::try_get(&Handle::shared(future(async {}))).is_some() } => EITHER;
    a_look_at_a_task_that_may_have_run_in_place: { future_seq(false, async {}).await.is_finished() } => EITHER;
    two_looks_at_a_promise: {
        let value = put_by_a_task();
        [value.try_get().is_some(), value.try_get().is_some()]
    } => [[false, false], [false, true], [true, true]];
    a_look_at_two_promises: {
        [put_by_a_task(), put_by_a_task()].map(|value| value.try_get().is_some())
    } => [[false, false], [false, true], [true, false], [true, true]];
    a_look_at_a_named_task: { named("leaf", || future(async {})).is_finished() } => EITHER;
    a_task_keeps_the_locals_of_its_start: {
        static OWN: TaskLocal<u32> = TaskLocal::new();
        let read = async || (TaskLocal::get(&OWN), TaskLocal::with(&OWN, |n| *n));
        let first = TaskLocal::sync_scope(&OWN, 1, || future(read()));
        (TaskLocal::scope(&OWN, 2, async { future(read()).await }).await, first.await, TaskLocal::try_with(&OWN, |n| *n))
    } => [((2, 2), (1, 1), None)];
    a_reader_comes_before_or_after_a_section_of_two_objects: {
        let pair = lend(([Isolated::new(1), Isolated::new(0)], 0), |cx, (objects, seen)| {
            let [from, to] = &*objects;
            let claims = (Isolated::reading(from), Isolated::writing(to));
            cx.spawn(isolated(claims, |both| *Section::write(both, to) = *Section::read(both, from)));
            cx.spawn(async { *seen = to.read(|to| *to).await });
        });
        let ([mut from, to], seen) = pair.await;
        (*Isolated::get_mut(&mut from), Isolated::into_inner(to), seen)
    } => [(1, 1, 0), (1, 1, 1)];
}
