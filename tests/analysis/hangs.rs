//! Eleven ways in which real programs hang, each on the default pool of a process of its own, and what is said of it.

use crate::common::*;
use serrano::analysis::{Deadlock, Stall};
use serrano::{
    Actor, Address, Builder, Control, Isolated, Limit, Mode, Phaser, Reply, Runtime, cancellable, finish,
    finish_phased, future, named, promise, run, spawn, spawn_limited, start, sync, yield_now,
};
use std::sync::{Barrier, Mutex, mpsc};
use std::time::Duration;

/// Checks that `report` has a line for each of `expected` and no other, after its heading. In those, `{name}` stands
/// for the line of `file` that ends in the comment `// name`, and `*` for anything.
#[track_caller]
pub fn assert_says(report: &str, file: (&str, &str), expected: &[&str]) {
    assert!(says(report, file, expected), "expected {expected:#?} in\n{report}");
}

pub fn says(report: &str, (path, source): (&str, &str), expected: &[&str]) -> bool {
    let line_of = |name: &str| {
        let number = source.lines().position(|line| line.ends_with(&format!("// {name}"))).expect(name);
        format!("{path}:{}:*", number + 1)
    };
    let fits = |line: &str, pattern: &str| {
        let pieces = pattern.split(['{', '}']).enumerate();
        let pattern: String =
            pieces.map(|(at, it)| if at % 2 == 0 { it.into() } else { line_of(it) }).collect();
        let rest = pattern.split('*').try_fold(line, |rest, piece| Some(rest.split_once(piece)?.1));
        rest.is_some() && line.trim_start().starts_with(pattern.split('*').next().unwrap())
    };
    assert!(
        !report.contains("src/") && !report.contains("/library/"),
        "a line that is not the user's:\n{report}"
    );
    let mut lines: Vec<&str> = report.lines().skip(1).collect();
    let mut take = |pattern| lines.iter().position(|line| fits(line, pattern)).map(|at| lines.remove(at));
    expected.iter().all(|pattern| take(pattern).is_some()) && lines.is_empty()
}

const HERE: (&str, &str) = (file!(), include_str!("hangs.rs"));

fn start_hang(builder: Builder, program: fn()) {
    builder.workers(2).build_global().unwrap();
    std::thread::Builder::new().name("program".into()).spawn(program).unwrap();
}

fn assert_possible_deadlock(expected: &[&str], program: fn()) {
    in_own_process(&[], || {
        let (found, reports) = mpsc::channel::<Deadlock>();
        start_hang(Runtime::builder().on_deadlock(move |it| _ = found.send(it.clone())), program);
        let report = reports.recv().unwrap().to_string();
        assert!(report.starts_with("possible deadlock: "), "{report}");
        assert_says(&report, HERE, expected);
    });
}

/// A busy machine may add a stall of its own, or start one task late. A later report then has the right tasks.
fn assert_stall(expected: &[&str], program: fn()) {
    in_own_process(&[], || {
        let (found, reports) = mpsc::channel::<Stall>();
        let builder = Runtime::builder().stall_after(Duration::from_millis(600));
        let builder = builder.on_stall(move |it| _ = found.send(it.clone())).on_deadlock(|it| {
            eprintln!("this cannot be known to be a deadlock: {it}");
            std::process::exit(1)
        });
        start_hang(builder, program);
        let mut reports =
            reports.iter().map(|stall| stall.to_string()).inspect(|report| eprintln!("{report}"));
        assert!(reports.find(|report| says(report, HERE, expected)).unwrap().starts_with("stall: "));
    });
}

async fn promise_cycle() {
    let ((put_first, first), (put_second, second)) = (promise::<()>(), promise::<()>());
    let relay = async move {
        first.get().await; // child waits
        put_second.put(());
    };
    spawn(relay); // child
    second.get().await; // parent waits
    put_first.put(());
}

#[test]
fn a_cycle_of_promises() {
    let expected = [
        "the task started at {cycle} waits for a promise that no task has claimed (at {parent waits})",
        "the task started at {child} waits for a promise that no task has claimed (at {child waits})",
    ];
    assert_possible_deadlock(&expected, || run(|_| promise_cycle())); // cycle
}

#[test]
fn a_cycle_of_promises_beside_an_idle_listener() {
    let expected = [
        "the root task started at {beside} has waited * s for a promise * (at {parent waits})",
        "the task started at {child} has waited * s for a promise * (at {child waits})",
    ];
    async fn program() {
        spawn(Gate::new().wait());
        promise_cycle().await;
    }
    assert_stall(&expected, || run(|_| program())); // beside
}

#[test]
fn a_cycle_of_promises_that_could_be_cancelled() {
    let expected = [
        "the root task started at {cancellable} has waited * s for a promise * (at {parent waits})",
        "the task started at {child} has waited * s for a promise * (at {child waits})",
    ];
    assert_stall(&expected, || _ = run(|_| cancellable(|_canceller| promise_cycle()))); // cancellable
}

#[test]
fn a_creator_that_keeps_its_registration_while_it_awaits_a_child() {
    async fn body(own: Phaser) {
        let mut theirs = own.register(Mode::SignalWait);
        let child = future(async move { theirs.next().await }); // registered
        child.await; // creator waits
        drop(own);
    }
    let expected = [
        "the task started at {registered} waits for a phaser made at {phased} that no task has claimed (at {registered})",
        "the task started at {phased} waits for the task started at {registered} (at {creator waits})",
    ];
    assert_possible_deadlock(&expected, || run(|_| finish_phased(body))); // phased
}

#[derive(Default)]
struct Peer(Option<Address<Message>>);

enum Message {
    Meet(Address<Message>),
    Begin,
    Ask(Reply<()>),
}

impl Actor for Peer {
    type Message = Message;

    async fn handle(&mut self, message: Message, _: &mut Control<Message>) {
        if let Message::Meet(other) = message {
            return self.0 = Some(other);
        }
        self.0.as_ref().unwrap().ask(Message::Ask).await.unwrap(); // asks
        if let Message::Ask(reply) = message {
            reply.send(());
        }
    }
}

async fn ask_cycle() {
    let left = named("left", || start(Peer::default()));
    let right = named("right", || start(Peer::default()));
    left.send(Message::Meet(right.clone())).await;
    right.send(Message::Meet(left.clone())).await;
    left.send(Message::Begin).await;
}

#[test]
fn actors_that_ask_each_other() {
    let expected = [
        r#"the task "left" * waits for a reply from the actor "right" * (at {asks})"#,
        r#"the task "right" * waits for a reply from the actor "left" * (at {asks})"#,
    ];
    assert_possible_deadlock(&expected, || run(|_| ask_cycle()));
}

#[test]
fn actors_that_ask_each_other_beside_a_busy_task() {
    let expected = [
        r#"the task "left" * has waited * s for a reply from the actor "right" * (at {asks})"#,
        r#"the task "right" * has waited * s for a reply from the actor "left" * (at {asks})"#,
    ];
    assert_stall(&expected, || {
        run(async |_| {
            spawn(async {
                loop {
                    std::thread::sleep(Duration::from_millis(5));
                    yield_now().await;
                }
            });
            ask_cycle().await;
        })
    });
}

#[test]
fn an_address_that_is_kept_outside_its_finish() {
    async fn program() {
        drop(finish(async { start(Peer::default()) }).await); // kept
    }
    let expected = [
        "the task started at {kept} waits for a message",
        "the task started at {keeper} waits for the tasks of its finish (at {kept})",
    ];
    assert_possible_deadlock(&expected, || run(|_| program())); // keeper
}

#[test]
fn a_limit_whose_holder_waits_for_the_next_task() {
    async fn program() {
        let (limit, (promise, value)) = (Limit::new(1), promise::<()>()); // limit
        spawn_limited(&limit, async move { *value.get().await }).await; // holder
        spawn_limited(&limit, async move { promise.put(()) }).await; // next
    }
    let expected = [
        "the task started at {limited} waits for a slot of the limit made at {limit}, held by the task started at \
         {holder} (at {next})",
        "the task started at {holder} waits for a promise that no task has claimed (at {holder})",
    ];
    assert_possible_deadlock(&expected, || run(|_| program())); // limited
}

#[test]
fn closures_that_take_two_mutexes_in_opposite_orders() {
    let expected = ["*thread \"* has been inside the branch started at {opposite} for * s"; 2];
    assert_stall(&expected, || {
        let (one, other, both_hold) = (Mutex::new(()), Mutex::new(()), Barrier::new(2));
        let take =
            |first: &Mutex<()>, second: &Mutex<()>| drop((first.lock(), both_hold.wait(), second.lock()));
        sync::join(|| take(&one, &other), || take(&other, &one)); // opposite
    });
}

#[test]
fn a_blocking_receive_in_a_loop() {
    fn receive(_: usize) {
        let (_sender, receiver) = mpsc::channel::<()>();
        _ = receiver.recv();
    }
    let expected =
        ["worker * (thread \"serrano-*\") has been inside the *task started at {receives} for * s"];
    assert_stall(&expected, || run(|cx| cx.forall(0..1, receive))); // receives
}

#[test]
fn a_section_that_is_kept_but_no_longer_polled() {
    let expected = [
        "the root task started at * has waited * s for the isolated object made at {object}, which no task \
                     here is in; a section that is kept but no longer polled * (at {behind})",
    ];
    assert_stall(&expected, || {
        let count = &Isolated::new(0); // object
        let (inside, queued) = (&Gate::new(), &Gate::new());
        run(async |cx| {
            cx.spawn(count.with(|_| _ = (inside.open(), queued.block())));
            inside.wait().await;
            let mut kept = Box::pin(count.with(|count| *count += 1));
            // The first poll may only give way.
            assert!(futures::poll!(kept.as_mut()).is_pending() && futures::poll!(kept.as_mut()).is_pending());
            queued.open();
            count.with(|count| *count += 1).await; // behind
            kept.await;
        })
    });
}
