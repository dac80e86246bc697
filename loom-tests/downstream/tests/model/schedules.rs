//! Where the order of tasks decides a result, the search tries each order, though loom cannot see the runtime.

use serrano::{Actor, Control, Isolated, cancellable, finish, future, model, promise, spawn, yield_now};
use serrano_downstream::Counter;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

/// Every value that `program` gave, in order.
pub(crate) fn outcomes<F>(program: impl Fn() -> F + Copy + Send + Sync + 'static) -> Vec<F::Output>
where
    F: Future<Output: Ord + Send> + Send + 'static,
{
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let shared = seen.clone();
    model(move || {
        let seen = shared.clone();
        async move {
            let outcome = program().await;
            seen.lock().unwrap().insert(outcome);
        }
    });
    std::mem::take(&mut *seen.lock().unwrap()).into_iter().collect()
}

#[test]
fn sections_run_in_every_order() {
    let orders = outcomes(async || {
        let log = serrano::lend(Isolated::new(String::new()), |cx, log| {
            let log = &*log;
            cx.spawn(async {
                log.with(|log| log.push('a')).await;
                log.with(|log| log.push('b')).await;
            });
            cx.spawn(log.with(|log| log.push('X')));
        });
        log.await.into_inner()
    });
    assert_eq!(orders, ["Xab", "aXb", "abX"]);
}

#[test]
fn messages_arrive_in_every_order() {
    struct Log(Arc<Mutex<String>>);
    impl Actor for Log {
        type Message = char;

        async fn handle(&mut self, letter: char, _: &mut Control<char>) {
            self.0.lock().unwrap().push(letter);
        }
    }
    let orders = outcomes(async || {
        let log = Arc::new(Mutex::new(String::new()));
        finish(async {
            let actor = serrano::start(Log(log.clone()));
            let other = actor.clone();
            spawn(async move { other.send('X').await });
            actor.send('a').await;
            actor.send('b').await;
        })
        .await;
        log.lock().unwrap().clone()
    });
    assert_eq!(orders, ["Xab", "aXb", "abX"]);
}

#[test]
fn a_look_at_a_promise_comes_before_and_after_its_put() {
    let found = outcomes(async || {
        let (put, value) = promise();
        spawn(async { put.put(()) });
        value.try_get().is_some()
    });
    assert_eq!(found, [false, true]);
}

#[test]
fn a_look_at_a_handle_comes_before_and_after_its_end() {
    assert_eq!(outcomes(async || future(async {}).is_finished()), [false, true]);
}

#[test]
fn either_of_two_values_comes_first() {
    let first = outcomes(async || serrano::wait_any([future(async {}), future(async {})]).await);
    assert_eq!(first, [0, 1]);
}

#[test]
fn a_cancellation_comes_before_and_after_a_task() {
    let runs = outcomes(async || {
        let runs = Arc::new(Counter::default());
        let counted = runs.clone();
        cancellable(async |canceller| {
            spawn(async move { counted.add_one() });
            canceller.cancel();
        })
        .await;
        runs.get()
    });
    assert_eq!(runs, [0, 1]);
}

#[test]
fn a_task_may_spin_with_yields() {
    let ended = outcomes(async || {
        let flag = Arc::new(Counter::default());
        let setter = flag.clone();
        spawn(async move { setter.add_one() });
        while flag.get() == 0 {
            yield_now().await;
        }
        flag.get()
    });
    assert_eq!(ended, [1]);
}
