//! `try_finish`, `try_finish_all`, cancel-and-wait, and a cancelled `lend`.

use crate::common::*;
use futures::executor::block_on;
use futures::poll;
use serrano::{Errors, Failures, cancellable, finish, promise, spawn, try_finish, try_finish_all, yield_now};
use std::future::pending;
use std::num::ParseIntError;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[test]
fn without_an_error_both_give_the_bodys_value_after_every_task() {
    everywhere(|runtime, depth| {
        let ran = &AtomicUsize::new(0);
        depth.run(runtime, |cx| async move {
            let body = async |errors: Errors<()>| {
                for _ in 0..20 {
                    cx.spawn(errors.catch(async {
                        yield_now().await;
                        ran.fetch_add(1, SeqCst);
                        Ok(())
                    }));
                }
                Ok(7)
            };
            assert_eq!((try_finish(body).await, ran.load(SeqCst)), (Ok(7), 20));
            assert_eq!((try_finish_all(body).await.unwrap(), ran.load(SeqCst)), (7, 40));
        });
    });
}

#[test]
fn the_first_error_cancels_the_body_and_the_other_tasks_and_waits_for_them() {
    everywhere(|runtime, depth| {
        let drops = &DropCounter::new();
        depth.run(runtime, |cx| async move {
            let outcome = try_finish(async |errors: Errors<ParseIntError>| {
                (0..10).for_each(|_| cx.spawn(drops.track(finish(async { spawn(pending()) }))));
                let deeper = errors.clone();
                cx.spawn(async move {
                    cx.spawn(deeper.catch(async {
                        "x".parse::<u8>()?;
                        pending().await
                    }));
                });
                drops.track(pending::<Result<(), _>>()).await
            })
            .await;
            assert_eq!(outcome, "x".parse::<u8>().map(drop));
            drops.assert_all_dropped();
        });
    });
}

#[test]
fn an_error_of_the_body_cancels_its_tasks_on_any_executor() {
    let drops = DropCounter::new();
    let failing = try_finish(async |_| {
        spawn(drops.track(pending()));
        Err::<(), _>("body")
    });
    assert_eq!(watched("outside", || block_on(failing)), Err("body"));
    drops.assert_all_dropped();
}

#[test]
fn an_error_wins_over_the_bodys_value_and_over_later_errors() {
    each_parallel_runtime(|runtime| {
        let running = &Gate::new();
        let outcome = runtime.run(|cx| {
            try_finish(async move |errors| {
                cx.spawn(errors.catch(async {
                    running.open();
                    eventually(serrano::is_cancelled);
                    Err("second")
                }));
                running.wait().await;
                cx.spawn(errors.catch(async { Err("first") }));
                Ok(7)
            })
        });
        assert_eq!(outcome, Err("first"));
    });
}

#[test]
fn an_error_wins_over_the_promise_that_it_broke() {
    each_parallel_runtime(|runtime| {
        let outcome = runtime.run(|cx| {
            try_finish(async move |errors| {
                let (writer, reader) = promise::<()>();
                cx.spawn(async move { *reader.get().await });
                cx.spawn(errors.catch(async {
                    drop(writer);
                    // The reader's panic gets in first.
                    eventually(serrano::is_cancelled);
                    Err("cause")
                }));
                Ok(())
            })
        });
        assert_eq!(outcome, Err("cause"));
    });
}

#[test]
fn an_error_hides_no_panic() {
    each_runtime(|runtime| {
        let outcome = runtime.run(|cx| {
            caught(try_finish(async move |_| {
                let bomb = OnDrop::new(|| fail("destructor"));
                cx.spawn(async move { (bomb, pending::<()>().await).1 });
                Err::<(), _>("error")
            }))
        });
        assert_eq!(outcome, Err("destructor".into()));
    });
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it panics")]
fn try_finish_all_runs_every_task_and_returns_every_error_and_panic() {
    everywhere(|runtime, depth| {
        let (failed, ran) = (&Gate::after(21), &AtomicUsize::new(0));
        let all = depth.run(runtime, |cx| {
            try_finish_all(async move |errors| {
                for n in 0..30 {
                    cx.spawn(errors.catch(async move {
                        if n % 3 == 0 {
                            failed.wait().await;
                            yield_now().await;
                            ran.fetch_add(1, SeqCst);
                            return Ok(());
                        }
                        failed.open();
                        if n % 3 == 1 { Err(n) } else { std::panic::resume_unwind(Box::new(n)) }
                    }));
                }
                failed.open();
                Err::<(), _>(31)
            })
        });
        let Failures { mut errors, panics, .. } = all.unwrap_err();
        let mut panics: Vec<i32> =
            panics.into_iter().map(|each| *each.into_payload().downcast().unwrap()).collect();
        errors.sort();
        panics.sort();
        assert_eq!(errors, Vec::from_iter((1..=31).step_by(3)));
        assert_eq!(panics, Vec::from_iter((2..30).step_by(3)));
        assert_eq!(ran.load(SeqCst), 10);
    });
}

#[test]
fn a_panic_of_the_body_of_try_finish_all_comes_back_and_cancels_nothing() {
    each_runtime(|runtime| {
        let unwound = &Gate::new();
        let all = runtime.run(|cx| {
            try_finish_all(async move |errors| {
                cx.spawn(errors.catch(async {
                    unwound.wait().await;
                    yield_now().await;
                    Err("task")
                }));
                let _guard = OnDrop::new(|| unwound.open());
                fail("body");
                Ok(())
            })
        });
        let failures = all.unwrap_err();
        assert_eq!((&failures.errors[..], failures.panics[0].message()), (&["task"][..], "body"));
        let error: Box<dyn std::error::Error + Send + Sync> = failures.into();
        assert_eq!(error.to_string(), "1 error and 1 panic: a task panicked: body");
    });
}

#[test]
fn a_panic_outside_catch_comes_back_from_try_finish_all_and_cancels_nothing() {
    everywhere(|runtime, depth| {
        let all = depth.run(runtime, |cx| {
            try_finish_all(async move |errors| {
                for _ in 0..3 {
                    let unwound = Gate::new();
                    let (wait, guard) = (unwound.wait(), OnDrop::new(move || unwound.open()));
                    cx.spawn(async move { (guard, fail("bare")).1 });
                    wait.await;
                    yield_now().await;
                }
                drop(cx.future(async { fail("unobserved") }));
                cx.spawn(errors.catch(async { Err("last") }));
                Ok(())
            })
        });
        let failures = all.unwrap_err();
        let mut messages = Vec::from_iter(failures.panics.iter().map(|panic| panic.message()));
        messages.sort();
        assert_eq!((failures.errors, messages), (vec!["last"], vec!["bare", "bare", "bare", "unobserved"]));
    });
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it panics")]
fn dropping_try_finish_all_cancels_its_tasks_and_passes_a_caught_panic_up() {
    each_runtime(|runtime| {
        let drops = &DropCounter::new();
        let outcome = runtime.run(|cx| {
            caught(finish(async move {
                let mut all = Box::pin(try_finish_all(async |errors: Errors<()>| {
                    cx.spawn(drops.track(pending()));
                    errors.catch(async { panic!("unread") }).await;
                    Ok(())
                }));
                assert!(poll!(&mut all).is_pending());
            }))
        });
        assert_eq!(outcome, Err("unread".into()));
        drops.assert_all_dropped();
    });
}

#[test]
fn an_error_that_comes_after_its_finish_has_ended_is_not_lost_silently() {
    let escaped = block_on(try_finish(async |errors: Errors<()>| Ok(errors))).unwrap();
    let message = panic_message(|| block_on(escaped.catch(async { Err(()) })));
    assert!(message.contains("start it inside that finish"), "{message}");
}

#[test]
fn cancel_and_wait_returns_only_after_a_running_task_has_stopped() {
    each_runtime(|runtime| {
        let (running, release, drops) = (Gate::new(), Gate::new(), DropCounter::new());
        let (sender, receiver) = std::sync::mpsc::channel();
        let (announce, hold, token) = (running.clone(), release.clone(), drops.token());
        let mut job = runtime.submit(async move {
            let ended = cancellable(async |canceller| {
                sender.send(canceller).unwrap();
                spawn(async move {
                    let _token = token;
                    announce.open();
                    hold.block();
                    pending().await
                });
            });
            (ended.await, drops.dropped())
        });
        running.block();
        receiver.recv().unwrap().cancel();
        assert!(block_on(async { poll!(&mut job) }).is_pending());
        release.open();
        assert_eq!(block_on(job).unwrap(), (None, 1));
    });
}

#[test]
fn a_cancelled_lend_hands_its_data_back_as_its_tasks_left_it() {
    everywhere(|runtime, depth| {
        let written = &Gate::after(4);
        let data = depth.run(runtime, |cx| async move {
            let mut lend = cx.lend(vec![0; 4], move |cx, cells| {
                for cell in cells {
                    cx.spawn(async move {
                        *cell = 1;
                        let _last_word = OnDrop::new(|| *cell += 1);
                        written.open();
                        pending().await
                    });
                }
            });
            assert!(poll!(&mut lend).is_pending());
            written.wait().await;
            lend.cancel().await
        });
        assert_eq!(data, [2; 4]);
    });
}
