//! What a profile counts, and profiles of a runtime that is in the middle of its work.

use crate::common::*;
use crate::{profile_of, row, toil};
use futures::executor::block_on;
use serrano::analysis::Profile;
use serrano::prelude::*;
use serrano::{Actor, Control, ErrorKind, Isolated, Limit, Runtime, finish, par, promise, sync, unblock};
use std::time::Duration;

fn milliseconds(profile: &Profile) -> (u64, u64) {
    (profile.metrics().work() / 1_000_000, profile.metrics().span() / 1_000_000)
}

#[test]
fn the_span_follows_promises_phasers_handles_and_nested_jobs() {
    let profile = profile_of(|rt| {
        rt.run(async |cx| {
            let (promise, value) = promise();
            cx.spawn(async { (toil(20), promise.put(())).1 });
            cx.future(async move { (*value.get().await, toil(20)) }).await;
            cx.forall_phased(0..2, |who, mut phaser| async move {
                for round in 0..2 {
                    toil(if round == who { 20 } else { 0 });
                    phaser.next().await;
                }
            })
            .await;
            serrano::run(async |cx| cx.spawn(async { toil(20) }));
            sync::scope(|scope| scope.spawn(|scope| (toil(10), scope.spawn(|_| toil(10))).1));
            cx.join(async { toil(20) }, async { toil(20) }).await;
        })
    });
    let (work, span) = milliseconds(&profile);
    assert!(span >= 139 && work >= span + 19, "work {work}, span {span}");
}

#[test]
fn time_in_which_nothing_waits_for_work_is_not_counted() {
    let (ended, begun) = (Gate::new(), Gate::new());
    let profile = profile_of(|rt| {
        let (request, ended, begun) = (Gate::new(), ended.clone(), begun.clone());
        let served = rt.submit(request.wait());
        toil(300);
        request.open();
        block_on(served).unwrap();
        toil(300);
        // A call that was given up.
        rt.run(async |_| {
            let is_running = begun.wait();
            let call = Box::pin(unblock(move || (begun.open(), toil(300), ended.open())));
            futures::future::select(call, is_running).await;
        });
        toil(400);
    });
    assert!(ended.is_open() && milliseconds(&profile).0 < 150, "{profile:?}");
}

#[test]
fn the_table_has_the_time_waited_for_each_object() {
    struct Slow;
    impl Actor for Slow {
        type Message = serrano::Reply<()>;
        async fn handle(&mut self, reply: Self::Message, _: &mut Control<Self::Message>) {
            toil(10);
            reply.send(());
        }
    }
    let line = line!();
    let (lock, inside) = (&Isolated::new(()), &Gate::new());
    let profile = profile_of(|rt| {
        rt.run(async |cx| {
            let limit = Limit::new(1);
            for _ in 0..2 {
                serrano::spawn_limited(&limit, async { toil(50) }).await;
            }
            let actor = serrano::start(Slow);
            actor.ask(|reply| reply).await.unwrap();
            cx.forall_phased(0..2, |who, mut phaser| async move { (toil(10 * who), phaser.next().await).1 })
                .await;
            cx.spawn(lock.with(|()| (inside.open(), toil(200)).1));
            inside.wait().await;
            lock.with(|()| {}).await;
        })
    });
    let page = profile.to_html();
    for (object, made_at) in [("Isolated", 1), ("Limit", 4), ("mailbox", 8), ("phaser", 10)] {
        let cells = row(&page, &format!("waits for the {object} made at"), line + made_at);
        assert!(cells[0] != "0" && cells[4].ends_with('s'), "{object}: {cells:?}");
    }
}

#[test]
fn every_construct_has_the_users_line_and_none_has_ours() {
    let (mut numbers, line) = (Vec::from_iter((0..50_000).rev()), line!());
    let profile = profile_of(|rt| {
        rt.run(async |cx| {
            sync::sort(&mut numbers);
            numbers.par_mut().sort_unstable_by(|a, b| b.cmp(a)).await;
            numbers.par_mut().sort().wait();
            par::join_all((0..5).map(|_| async {})).await;
            par::join(serrano::yield_now(), async {}).await;
            numbers.par().map(|n| n + 1).collect::<Vec<_>>().await;
            _ = cx.try_forall(0..7, |_| async { Ok::<_, ()>(()) }).await;
            cx.lend(0, |s, _| s.spawn(async {})).await;
            _ = serrano::try_finish::<_, (), _>(async |_| (serrano::spawn(async {}), Ok(())).1).await;
            serrano::named("<named>", || cx.spawn(async {}));
        })
    });
    let page = profile.to_html();
    for (kind, below, count) in [
        ("call at", 3, "1"),
        ("call at", 5, "1"),
        ("tasks at", 7, "2"),
        ("loop at", 8, "50,000"),
        ("loop at", 9, "7"),
        ("tasks at", 10, "1"),
        ("tasks at", 11, "1"),
        ("tasks at", 12, "1"),
    ] {
        assert_eq!(row(&page, kind, line + below)[0], count, "{below}");
    }
    assert!([4, 6].iter().all(|below| page.contains(&format!("profiling.rs:{}<", line + below))));
    assert!(page.contains("&#60;named&#62;") && !page.contains("unknown line"));
    for text in [page, profile.to_dot(), profile.to_chrome_trace()] {
        assert_eq!(text.matches(".rs:").count(), text.matches("profiling.rs:").count());
    }
}

#[test]
fn a_service_that_is_older_than_the_profile_is_followed_for_just_its_length() {
    let (rt, line) = (Runtime::builder().workers(2).build().unwrap(), line!());
    let (requests, inbox) = async_channel::unbounded::<(u32, Gate)>();
    let service = rt.submit(async move {
        while let Ok((size, served)) = inbox.recv().await {
            finish(async { (0..size).for_each(|_| serrano::spawn(async {})) }).await;
            served.open();
        }
    });
    let serve = |size| {
        let served = Gate::new();
        requests.send_blocking((size, served.clone())).unwrap();
        watched("a request", || served.block());
        // Once both workers are here its turn is over, so the next begins inside the profile or outside it.
        let both = Gate::after(2);
        watched("the end of its turn", || rt.install(|| sync::join(|| both.meet(), || both.meet())));
    };
    for size in [3, 5] {
        serve(100);
        let profiler = rt.handle().start_profile().unwrap();
        assert_eq!(rt.handle().start_profile().unwrap_err().kind(), ErrorKind::AlreadyStarted);
        serve(size);
        assert_eq!(row(&profiler.stop().to_html(), "tasks at", line + 4)[0], size.to_string());
    }
    drop(requests);
    block_on(service).unwrap();
}

#[test]
fn a_task_that_outlives_the_profile_counts_for_what_it_has_done_and_goes_on() {
    let rt = Runtime::builder().workers(1).build().unwrap();
    let (profiler, [running, stopped]) =
        (rt.handle().start_profile().unwrap(), [(); 2].map(|()| Gate::new()));
    let gates = (running.clone(), stopped.clone());
    let job = rt.submit(async move {
        toil(50);
        gates.0.open();
        gates.1.block();
        serrano::map_reduce(0..100, |n| n, |a, b| a + b).await
    });
    watched("the job", || running.block());
    assert!(milliseconds(&profiler.stop()).1 >= 50);
    stopped.open();
    assert_eq!(block_on(job).unwrap(), Some(4950));
    assert_eq!(rt.handle().profile_for(Duration::ZERO).unwrap().findings(8), []);
}

#[test]
fn a_workers_waits_for_a_core_before_the_profile_are_not_taken_from_its_work() {
    let workers = 4 * std::thread::available_parallelism().unwrap().get();
    let rt = Runtime::builder().workers(workers).build().unwrap();
    let (all, began) = (&std::sync::Barrier::new(workers), std::time::Instant::now());
    // With more threads than cores, each is queued for most of this time.
    let crowd = || (all.wait(), while began.elapsed() < Duration::from_millis(200) {}).1;
    rt.run(async |cx| (0..workers).for_each(|_| cx.spawn(async { crowd() })));
    for _ in 0..5 {
        let profiler = rt.handle().start_profile().unwrap();
        block_on(rt.submit(async { toil(20) })).unwrap();
        assert!(milliseconds(&profiler.stop()).0 >= 20);
    }
}

#[test]
fn a_branch_that_is_woken_while_its_sibling_runs_is_counted() {
    let (asleep, woken, done) = (Gate::new(), Gate::new(), Gate::new());
    let profile = profile_of(|rt| {
        rt.run(async |_| {
            let first =
                async { (futures::join!(woken.wait(), async { asleep.open() }), toil(100), done.open()) };
            let second = async { (asleep.block(), woken.open(), toil(100), done.block()) };
            par::join(first, second).await;
        })
    });
    assert!(
        milliseconds(&profile).0 >= 199,
        "the branch, and its sibling, which held its thread: {profile:?}"
    );
}
