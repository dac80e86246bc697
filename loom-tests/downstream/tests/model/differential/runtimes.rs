//! `run`, and runtimes with their jobs and their shutdown.

use super::*;

fn runtime() -> Runtime {
    Builder::build(Builder::workers(Runtime::builder(), 2)).unwrap()
}

table! {
    ReachAll;
    the_tasks_of_a_run_come_in_any_order: {
        let log = Isolated::new(0);
        run(async |cx| (1..3).for_each(|digit| cx.spawn(log.with(move |log| *log = digits(*log, digit)))));
        log.into_inner()
    } => BOTH_ORDERS;
    a_job_comes_before_or_after_a_run: {
        let (runtime, log) = (runtime(), Arc::new(Isolated::new(0)));
        let add = |digit, log: Arc<Isolated<u32>>| async move { log.with(|log| *log = digits(*log, digit)).await };
        let job = Runtime::submit(&runtime, add(1, log.clone()));
        Runtime::run(&runtime, |_| add(2, log.clone()));
        job.await.unwrap();
        log.read(|log| *log).await
    } => BOTH_ORDERS;
    a_runtime_is_in_force_in_its_jobs: {
        let (runtime, workers) = (runtime(), || RuntimeHandle::workers(&RuntimeHandle::current()));
        let installed = (Runtime::install(&runtime, workers), RuntimeHandle::install(&Runtime::handle(&runtime), workers));
        (installed, Runtime::try_run(&runtime, async |_| workers()).unwrap(), Runtime::workers(&runtime))
    } => [((2, 2), 2, 2)];
    a_task_stays_at_its_place: {
        let runtime = Builder::places(Runtime::builder().workers(2), 2).build().unwrap();
        let (promise, place) = promise();
        runtime.run(async |_| spawn_at(1, async { promise.put((yield_now().await, here(), places())) }));
        *place.get().await
    } => [((), 1, 2)];
    a_workers_index_is_below_their_number: {
        let runtime = runtime();
        runtime.run(async |_| worker_index().is_some_and(|index| index < 2))
    } => [true];
    a_job_may_end_before_a_drop: {
        let runtime = runtime();
        let job = runtime.submit(async {});
        checkpoint().await;
        drop(runtime);
        job.await.map_err(|error| error.kind() == ErrorKind::Shutdown)
    } => [Ok(()), Err(true)];
    a_shutdown_with_time_to_spare_waits: {
        let (runtime, held) = (runtime(), Arc::new(()));
        let kept = held.clone();
        let _job = runtime.submit(async move { (std::future::pending::<()>().await, kept).0 });
        (Runtime::shutdown_timeout(runtime, std::time::Duration::from_secs(600)), Arc::strong_count(&held))
    } => [(true, 1)];
    a_job_may_come_after_a_shutdown: {
        let runtime = runtime();
        let handle = runtime.handle();
        spawn(async { Runtime::shutdown_background(runtime) });
        checkpoint().await;
        RuntimeHandle::submit(&handle, async {}).await.is_ok()
    } => EITHER;
    a_look_at_a_runtime: {
        let runtime = runtime();
        let handle = runtime.handle();
        spawn(async { drop(runtime) });
        checkpoint().await;
        RuntimeHandle::is_shut_down(&handle)
    } => EITHER;
    a_job_may_be_awaited_by_another_executor: {
        let runtime = runtime();
        futures_lite::future::block_on(runtime.submit(async { 7 })).unwrap()
    } => [7];
}

table! {
    ReachSome;
    a_dropped_job_may_run: {
        let (promise, value) = promise();
        drop(RuntimeHandle::current().submit(async { promise.put(()) }));
        value.result().await.is_ok()
    } => EITHER;
    another_task_may_run_during_a_run: {
        let log = Arc::new(Isolated::new(0));
        let add = |digit, log: Arc<Isolated<u32>>| async move { log.with(|log| *log = digits(*log, digit)).await };
        let other = future(add(2, log.clone()));
        run(async |_| (add(1, log.clone()).await, add(3, log.clone()).await));
        other.await;
        log.read(|log| *log).await
    } => [123, 132, 213];
}
