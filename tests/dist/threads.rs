//! Workers, helpers and the communication thread.

use crate::kit::{Log, ranks, run};
use serrano::dist::{Cluster, Distribution};
use std::sync::OnceLock;

fn thread_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}

#[test]
fn helpers_run_handlers_and_workers_run_tasks() {
    run(ranks(2).workers(3).helpers(2), async |rank| {
        let (plain, awaiting, name) =
            (rank.handler::<()>("a"), rank.handler::<()>("b"), rank.procedure::<(), String>("c"));
        let ((plains, on_plain), (tasks, on_task)) = (Log::pair(), Log::pair());
        rank.on(plain, move |_, ()| on_plain.push(thread_name()));
        rank.on_async(awaiting, move |_, ()| {
            let on_task = on_task.clone();
            async move { on_task.push(thread_name()) }
        });
        rank.on_request(name, async |_, ()| thread_name());
        rank.epoch(async |epoch| {
            epoch.post(plain, 1 - rank.id(), ());
            epoch.post(awaiting, 1 - rank.id(), ());
            Ok(tasks.push(epoch.request(name, rank.id(), ()).await))
        })
        .await?;
        assert!(plains.take()[0].starts_with(&format!("rank{}-help-", rank.id())));
        assert_eq!(tasks.take().iter().filter(|name| !name.contains("help")).count(), 2);
        assert!(rank.workers() == 3 && rank.stats().helped > 0);
        Ok(())
    });
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn helpers_serve_arrays_while_every_worker_is_busy() {
    let (busy, done) = (OnceLock::new(), OnceLock::new());
    run(ranks(2).helpers(1), async |rank| {
        let array = rank.allocate::<u64>("served", 1, Distribution::on(1)).await?;
        rank.epoch(async |epoch| {
            if rank.id() == 1 {
                busy.set(()).unwrap();
                done.wait();
            } else {
                busy.wait();
                array.put(&epoch, 0, 5).await?;
                assert_eq!(array.get(&epoch, 0).await?, 5);
                done.set(()).unwrap();
            }
            Ok(())
        })
        .await
    });
}

#[test]
fn by_default_ranks_divide_the_cpus_and_leave_one_for_communication() {
    if std::env::var_os("SERRANO_WORKERS").is_none() {
        let cpus = std::thread::available_parallelism().unwrap().get();
        for count in [1, 2] {
            let workers = run(Cluster::new().ranks(count), async |rank| Ok(rank.workers()));
            assert_eq!(workers, vec![(cpus / count).saturating_sub(1).max(1); count]);
        }
    }
}

#[test]
#[cfg(all(target_os = "linux", not(miri)))]
fn pinned_ranks_keep_to_different_cores() {
    fn allowed(task: &std::path::Path) -> String {
        let status = std::fs::read_to_string(task.join("status")).unwrap();
        status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim().to_owned()
    }
    let here = || allowed("/proc/thread-self".as_ref());
    if std::env::var_os("SERRANO_PORTABLE").is_some()
        || std::thread::available_parallelism().unwrap().get() < 2
    {
        return;
    }
    let cores = run(ranks(2).helpers(1).pin_threads(true), async |rank| {
        let (probe, (log, sink)) = (rank.handler::<()>("probe"), Log::pair());
        rank.on(probe, move |_, ()| sink.push(here()));
        rank.epoch(async |epoch| Ok(epoch.send(probe, 1 - rank.id(), ()).await)).await?;
        // Other tests have threads of this name too, but none of theirs is pinned.
        let is_pinned_courier = |task: &std::path::PathBuf| {
            let name = std::fs::read_to_string(task.join("comm")).unwrap_or_default();
            let status = std::fs::read_to_string(task.join("status")).unwrap_or_default();
            let cpus = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
            name.trim() == format!("rank{}-net", rank.id())
                && cpus.is_some_and(|cpus| cpus.trim().parse::<u32>().is_ok())
        };
        assert!(
            std::fs::read_dir("/proc/self/task")
                .unwrap()
                .flatten()
                .any(|task| is_pinned_courier(&task.path()))
        );
        Ok([here(), log.take().remove(0)].map(|cpus| cpus.parse::<u32>().expect("one core")))
    });
    assert!(cores[0].iter().all(|core| !cores[1].contains(core)), "{cores:?}");
}
