//! The dump as a value, the names in it, and asking for it from outside.

use crate::common::*;
use serrano::analysis::{Activity, Dump};
use serrano::{
    Actor, Control, Limit, Policy, Runtime, RuntimeHandle, TaskLocal, analysis, future, map_async,
    map_stream, named, promise, run, sync,
};

fn diagnosed(workers: usize) -> Runtime {
    Setup::new(workers, Policy::HelpFirst).builder().diagnostics(true).build().unwrap()
}

fn here() -> Dump {
    RuntimeHandle::current().snapshot().unwrap()
}

struct Idler;

impl Actor for Idler {
    type Message = ();

    async fn handle(&mut self, (): (), _: &mut Control<()>) {}
}

#[test]
fn every_way_to_start_a_task_can_name_it_before_it_runs() {
    let (rt, limit, end) = (diagnosed(1), Limit::new(1), Gate::new());
    let dump = named("run", || {
        rt.run(async |cx| {
            named("fork", || cx.fork(end.wait())).await;
            named("fork_seq", || cx.fork_seq(false, end.wait())).await;
            drop(named("future_seq", || cx.future_seq(false, end.wait())).await);
            named("spawn_limited", || cx.spawn_limited(&limit, end.wait())).await;
            // The one worker is here from now on, so these stay queued.
            named("spawn", || cx.spawn(async {}));
            named("spawn_at", || cx.spawn_at(0, async {}));
            drop(named(format_args!("{}", "future"), || cx.future(async {})));
            drop(named("start", || cx.start(Idler)));
            let _job = named("submit", || rt.submit(async {}));
            cx.spawn(async {});
            let dump = sync::scope(|scope| {
                named("closure", || scope.spawn(|_| {}));
                here()
            });
            end.open();
            dump
        })
    });
    let named =
        |name: &str| dump.tasks().iter().find(|task| task.label.as_deref() == Some(name)).expect(name);
    for name in ["spawn", "spawn_at", "future", "start", "submit", "closure"] {
        assert_eq!(named(name).activity, Activity::Queued, "{dump}");
    }
    assert!(
        matches!(&named("run").activity, Activity::Running { worker: Some(0), thread, .. } if thread == "serrano-0")
    );
    let lines =
        ["fork", "fork_seq", "future_seq", "spawn_limited"].map(|name| named(name).line.unwrap().line());
    assert_eq!(lines, [1, 2, 3, 4].map(|later| named("run").line.unwrap().line() + later), "{dump}");
    assert_eq!(dump.tasks().iter().filter(|task| task.label.is_none()).count(), 1, "{dump}");
    assert!(dump.tasks().iter().all(|task| task.line.unwrap().file() == file!()), "{dump}");
}

#[test]
fn a_name_is_not_inherited_and_task_locals_still_are() {
    static DEPTH: TaskLocal<u8> = TaskLocal::new();
    let grandchild = || async { (here(), DEPTH.get()) };
    let child = async move { future(grandchild()).await };
    let (dump, depth) = diagnosed(1).run(|_| DEPTH.sync_scope(7, || named("child", || future(child))));
    let labels: Vec<_> = dump.tasks().iter().map(|task| task.label.as_deref()).collect();
    assert_eq!((labels, depth), (vec![None, Some("child"), None], 7), "{dump}");
}

#[test]
fn a_branch_that_is_woken_during_a_poll_keeps_its_task_locals_and_is_in_the_dump() {
    static DEPTH: TaskLocal<u8> = TaskLocal::new();
    let (promise, value) = promise::<()>();
    let has_looked = Gate::new();
    let woken = async {
        value.get().await;
        let _done = OnDrop::new(|| has_looked.open());
        (DEPTH.try_with(|depth| *depth), here())
    };
    // It holds its thread, and so the join's poll, until the other branch has gone on.
    let waker = async {
        eventually(|| here().tasks().iter().any(|task| task.activity == Activity::Calling));
        promise.put(());
        has_looked.block();
    };
    let program = DEPTH.scope(7, serrano::par::join(woken, waker));
    let ((depth, dump), ()) = watched("the join", || diagnosed(2).run(|_| program));
    let running = dump.tasks().iter().filter(|task| matches!(task.activity, Activity::Running { .. }));
    assert_eq!((depth, running.count()), (Some(7), 2), "{dump}");
}

#[test]
fn the_tasks_of_a_map_have_the_line_of_the_map() {
    use futures::StreamExt;
    let (line, rt) = (line!(), diagnosed(1));
    let map = map_async([()], 1, |()| async { here() });
    let stream = map_stream(futures::stream::iter([()]), 1, |()| async { here() });
    let dumps = [rt.run(|_| map).remove(0), rt.run(|_| stream.collect::<Vec<_>>()).remove(0)];
    let lines = dumps.map(|dump| dump.tasks().last().unwrap().line.unwrap().line());
    assert_eq!(lines, [line + 1, line + 2]);
}

#[test]
fn there_is_no_snapshot_without_diagnostics() {
    assert!(Runtime::builder().diagnostics(false).build().unwrap().handle().snapshot().is_none());
}

#[test]
fn the_default_pool_gives_its_dump_to_a_thread_outside() {
    in_own_process(&[("SERRANO_DIAGNOSTICS", "1")], || {
        let (_unput, value) = promise::<()>();
        std::thread::spawn(move || named("reader", || run(async |_| *value.get().await)));
        let is_reader = |task: &analysis::LiveTask| {
            let waits = matches!(&task.activity, Activity::Waiting { on, .. } if on.starts_with("a promise"));
            waits && task.label.as_deref() == Some("reader") && !task.duration.is_zero()
        };
        eventually(|| here().tasks().iter().any(is_reader));
    });
}

#[test]
#[cfg(feature = "dist")]
fn each_rank_of_a_cluster_has_a_dump_of_its_own() {
    in_own_process(&[("SERRANO_DIAGNOSTICS", "1")], || {
        let dumps = serrano::dist::Cluster::new().ranks(2).workers(1).run(async |rank| {
            Ok(named(format!("on {}", rank.id()), || future(async { here().to_string() })).await)
        });
        for (rank, dump) in dumps.unwrap().iter().enumerate() {
            assert!(dump.contains(&format!("task \"on {rank}\" started at {}", file!())), "{dump}");
            assert!(dump.contains(&format!("(thread \"rank{rank}-0\")")) && !dump.contains("src/"), "{dump}");
            assert!(!dump.contains(&format!("on {}\"", 1 - rank)), "{dump}");
        }
    });
}

#[test]
#[cfg(unix)]
#[cfg_attr(any(miri, panic = "abort"), ignore = "needs a child process")]
fn a_stuck_process_reports_its_stall_and_prints_its_dump_at_each_signal() {
    use std::io::{BufRead, BufReader, Read};
    use std::process::{Command, Stdio};
    if is_child() {
        let rt = Runtime::builder().thread_name("pool").workers(1).build().unwrap();
        return named("stuck", || rt.run(async |_| _ = std::io::stdin().read(&mut [0])));
    }
    let mut command = child_for(&[("SERRANO_DIAGNOSTICS", "1"), ("SERRANO_STALL_AFTER", "0.2")]);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut expect =
        |part: &str| assert!(lines.any(|line| line.contains(part)), "the child ended without {part:?}");
    watched("the child's reports", || {
        expect("serrano: pool: stall: ");
        expect("worker 0 (thread \"pool-0\") has been inside the root task \"stuck\"");
        for _ in 0..2 {
            assert!(
                Command::new("sh")
                    .arg("-c")
                    .arg(format!("kill -USR1 {}", child.id()))
                    .status()
                    .unwrap()
                    .success()
            );
            expect("serrano: pool: live tasks: 1");
            expect("is running on worker 0");
        }
        assert!(child.wait().unwrap().success());
    });
}
