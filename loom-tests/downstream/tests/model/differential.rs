//! Small programs for each part of the API. The model reaches exactly the outcomes listed, and whatever a real pool or
//! a seeded schedule gives is one of them.

use futures_lite::StreamExt;
use futures_lite::future::{or, poll_once};
use serrano::prelude::*;
use serrano::*;
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::future::ready;
use std::sync::{Arc, LazyLock, Mutex};

/// A seeded run switches only at awaits, so it misses an outcome that needs another task to run between two.
#[derive(PartialEq)]
enum Seeds {
    ReachAll,
    ReachSome,
}

#[track_caller]
fn compare<F>(program: impl Fn() -> F + Copy + Send + Sync + 'static, expected: &[F::Output], seeds: Seeds)
where
    F: Future<Output: Ord + Debug + Send + 'static> + Send + 'static,
{
    static POOL: LazyLock<Runtime> = LazyLock::new(|| Runtime::builder().workers(3).build().unwrap());
    let modelled = crate::schedules::outcomes(program);
    let seeded: BTreeSet<_> = (0..200).map(|seed| testing::replay(seed, program)).collect();
    let real: BTreeSet<_> = (0..100).map(|_| POOL.run(|_| program())).collect();
    assert!(
        seeded.iter().chain(&real).all(|it| modelled.contains(it)),
        "{modelled:?} lacks some of {seeded:?} or {real:?}"
    );
    assert_eq!(modelled, expected, "the model's outcomes");
    if seeds == Seeds::ReachAll {
        assert_eq!(Vec::from_iter(seeded), expected, "the seeded outcomes");
    }
}

macro_rules! table {
    ($seeds:ident; $($name:ident: $body:block => $expected:expr;)*) => {$(
        #[test]
        fn $name() {
            compare(|| async $body, &$expected, Seeds::$seeds);
        }
    )*};
}

/// How far a task got. No model sees it, so it adds no schedules of its own.
#[derive(Clone, Default)]
struct Trail(Arc<Mutex<u32>>);

impl Trail {
    fn add(&self, digit: u32) {
        let mut digits = self.0.lock().unwrap();
        *digits = *digits * 10 + digit;
    }

    fn adding(&self, digit: u32) -> impl Future<Output = ()> + Send + use<> {
        let this = self.clone();
        async move { this.add(digit) }
    }

    fn get(&self) -> u32 {
        *self.0.lock().unwrap()
    }
}

/// 0 if the task never starts, 1 if it is cancelled in `wait`, and 12 if it gets past that.
async fn cancelled_in(wait: impl Future + Send + 'static) -> u32 {
    let trail = Trail::default();
    let own = trail.clone();
    cancellable(async move |canceller| {
        spawn(async move {
            own.add(1);
            wait.await;
            own.add(2);
        });
        checkpoint().await;
        canceller.cancel();
    })
    .await;
    trail.get()
}

async fn is_ready(wait: impl Future) -> bool {
    poll_once(wait).await.is_some()
}

fn digits(a: u32, b: u32) -> u32 {
    a * 10 + b
}

fn put_by_a_task() -> Shared<()> {
    let (promise, value) = promise();
    spawn(async { promise.put(()) });
    value
}

/// Adds each message to the trail, and exits at a 0.
struct Scribe(Trail);

impl Actor for Scribe {
    type Message = u32;

    async fn handle(&mut self, digit: u32, me: &mut Control<u32>) {
        if digit == 0 { me.exit() } else { self.0.add(digit) }
    }
}

struct Ticket(u32);

impl Actor for Ticket {
    type Message = Reply<u32>;

    async fn handle(&mut self, reply: Reply<u32>, _: &mut Control<Reply<u32>>) {
        self.0 += 1;
        reply.send(self.0);
    }
}

static NAME: TaskLocal<u32> = TaskLocal::new();

const ANYWHERE: [u32; 3] = [0, 1, 12];
const EITHER: [bool; 2] = [false, true];

// Where a cancellation can strike.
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
    cancelled_at_a_send: { cancelled_in(async { Inbox::new().address().send(1).await }).await } => ANYWHERE;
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
            None => lent.cancel().await,
        }
    } => [0, 1];
}

// Whether a wait suspends.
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
    either_arm_of_a_select_wins: {
        let (late, (promise, set)) = (put_by_a_task(), promise());
        promise.put(2);
        or(async { late.get().await; 1 }, async { *set.get().await }).await
    } => [1, 2];
    any_input_comes_first: { wait_any([put_by_a_task(), put_by_a_task()]).await } => [0, 1];
}

// Calls that read a state.
table! {
    ReachSome;
    a_look_at_a_promise: { put_by_a_task().try_get().is_some() } => EITHER;
    a_look_at_a_handle: { future(async {}).is_finished() } => EITHER;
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
        search.get().await.is_found()
    } => EITHER;
    a_look_at_a_canceller: {
        let (promise, canceller) = promise();
        spawn(async { _ = cancellable(async |it| { promise.put(it.clone()); yield_now().await; it.cancel() }).await });
        canceller.get().await.is_cancelled()
    } => EITHER;
    a_look_at_a_limit: {
        let limit = Limit::new(1);
        spawn_limited(&limit, async {}).await;
        checkpoint().await;
        limit.in_flight()
    } => [0, 1];
    a_look_at_an_actor: {
        let actor = start(Scribe(Trail::default()));
        actor.send(0).await;
        checkpoint().await;
        actor.has_exited()
    } => EITHER;
    a_mailbox_may_be_full: {
        let actor = start_with(Inbox::bounded(1), Scribe(Trail::default()));
        actor.send(1).await;
        checkpoint().await;
        actor.try_send(2).is_ok()
    } => EITHER;
}

// The order of results and errors.
table! {
    ReachAll;
    puts_come_in_any_order: {
        finish_reduce(0, digits, async |all| (1..3).for_each(|digit| spawn(async move { all.put(digit) }))).await
    } => [12, 21];
    puts_of_a_phase_come_in_any_order: {
        let mut phaser = Phaser::new();
        let (all, other) = (phaser.accumulator(0, digits), phaser.register(Mode::SignalOnly));
        let copy = all.clone();
        spawn(async move { copy.put(&other, 1) });
        checkpoint().await;
        all.put(&phaser, 2);
        phaser.next().await;
        all.get(&phaser)
    } => [12, 21];
    either_finding_wins: {
        finish_search(async |search| {
            for (search, found) in [(search.clone(), 1), (search, 2)] {
                spawn(async move { search.put(found) });
            }
        })
        .await
    } => [Some(1), Some(2)];
    either_error_of_a_finish_wins: {
        try_finish(async |errors| Ok((1..3).for_each(|n| spawn(errors.catch(ready(Err(n))))))).await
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
    an_async_map_gives_its_error: { try_map_async(1..2, 2, async |n| Err::<(), u32>(n)).await } => [Err(1)];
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
            (1..3).for_each(|digit| cx.spawn(log.with(move |log| *log = digits(*log, digit))));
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
        actor.ask(|reply| reply).await.unwrap()
    } => [1, 2];
    a_selector_may_not_have_its_urgent_message_yet: {
        let trail = Trail::default();
        finish(async {
            let actor = start_with(Inbox::selector([None, None]), Scribe(trail.clone()));
            actor.mailbox(1).send(1).await;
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
            async move { phaser.next_single(|| own.add(n)).await }
        })
        .await;
        trail.get()
    } => [1, 2];
}
