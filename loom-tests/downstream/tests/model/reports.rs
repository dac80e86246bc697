//! What a model prints: the story of a failure, how to repeat it, and what a pass leaves out.

use crate::finds;
use serrano::{Isolated, cancellable, model, spawn, yield_now};
use serrano_downstream::Counter;
use std::future::poll_fn;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

/// What an ignored test of this file prints in a process of its own.
fn output_of(test: &str, replay: &str) -> String {
    let ran = Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--nocapture", "--exact", &format!("reports::{test}")])
        .env("SERRANO_REPLAY", replay)
        .output()
        .unwrap();
    String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap()
}

async fn bank() {
    println!("an execution begins");
    let accounts = Arc::new([Isolated::new(100), Isolated::new(0)]);
    let transfer = accounts.clone();
    cancellable(async move |canceller| {
        spawn(async move {
            transfer[0].with(|balance| *balance -= 30).await;
            transfer[1].with(|balance| *balance += 30).await;
        });
        canceller.cancel();
    })
    .await;
    assert_eq!(accounts[0].read(|it| *it).await + accounts[1].read(|it| *it).await, 100, "money is lost");
}

#[test]
#[ignore = "fails, for another test to read"]
fn a_transfer_is_cancelled_halfway() {
    model(bank);
}

#[test]
fn a_failure_tells_its_story_and_can_be_replayed_alone() {
    let story = |output: &str| -> Vec<String> {
        let lines = output.lines().skip_while(|line| *line != "the schedule:").skip(1);
        lines.take_while(|line| line.starts_with("  ")).map(String::from).collect()
    };
    let found = output_of("a_transfer_is_cancelled_halfway", "");
    for part in [
        "money is lost",
        "task 1 (started at tests/model/reports.rs:26:9) starts",
        "runs the section at tests/model/reports.rs:27:25",
        "gives way at tests/model/reports.rs:28:25",
        "is struck by a cancellation",
    ] {
        assert!(found.contains(part), "no {part:?} in {found}");
    }
    let file = found.split_once("SERRANO_REPLAY=").unwrap().1.lines().next().unwrap();
    let replayed = output_of("a_transfer_is_cancelled_halfway", file);
    assert_eq!(replayed.matches("an execution begins").count(), 1, "{replayed}");
    assert_eq!(story(&replayed), story(&found));
    assert!(output_of("a_transfer_is_cancelled_halfway", "Cargo.toml").contains("is not an execution"));
}

#[test]
#[ignore = "prints, for another test to read"]
fn a_task_spins() {
    model(|| async {
        let flag = Arc::new(Counter::default());
        let setter = flag.clone();
        spawn(async move { setter.add_one() });
        while flag.get() == 0 {
            yield_now().await;
        }
    });
}

#[test]
#[ignore = "prints, for another test to read"]
fn a_task_is_woken_through_a_lock_of_std() {
    model(|| async {
        let gate = Arc::new(Mutex::new((false, Waker::noop().clone())));
        let opener = gate.clone();
        spawn(async move {
            std::mem::replace(&mut *opener.lock().unwrap(), (true, Waker::noop().clone())).1.wake()
        });
        poll_fn(|cx| {
            let mut gate = gate.lock().unwrap();
            gate.1 = cx.waker().clone();
            if gate.0 { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    });
}

#[test]
fn a_pass_says_what_it_could_not_see() {
    let spun = output_of("a_task_spins", "");
    assert!(spun.contains("pruned: the root task spins") && !spun.contains("warning"), "{spun}");
    let woken = output_of("a_task_is_woken_through_a_lock_of_std", "");
    assert!(
        woken.contains("warning: the root task was woken by something that the model does not know"),
        "{woken}"
    );
}

#[test]
fn a_race_comes_with_its_schedule() {
    finds("the schedule:\n  the root task starts", || async {
        let cell = crate::Plain::default();
        spawn(cell.bumping());
        cell.bump();
    });
}
