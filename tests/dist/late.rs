//! What is still under way when an epoch fails is nobody's mistake, and leaves no trace in the next epoch.

use crate::kit::{assert_error, assert_panics, ranks, run, try_run};
use futures::FutureExt;
use futures::executor::block_on;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serrano::dist::{Distribution, Error, ErrorKind};
use std::future::pending;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

#[test]
fn the_timer_may_still_be_draining_a_cache_when_its_epoch_has_failed_and_ended() {
    static DRAINING: OnceLock<()> = OnceLock::new();
    static ENDED: OnceLock<()> = OnceLock::new();

    /// Holds up the thread that takes it out of the cache.
    struct Slow;

    impl Serialize for Slow {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            DRAINING.set(()).unwrap();
            ENDED.wait();
            serializer.serialize_unit()
        }
    }

    impl<'de> Deserialize<'de> for Slow {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            <()>::deserialize(deserializer).map(|()| Self)
        }
    }

    run(ranks(1), async |rank| {
        let slow = rank.handler::<Slow>("slow");
        rank.combine(slow, |_| &(), |first, _| first);
        rank.on(slow, |_, _| panic!("a failed epoch's message was handled"));
        let failed = rank.epoch(async |epoch| {
            epoch.post(slow, 0, Slow);
            DRAINING.wait();
            Err::<(), _>(Error::program("stop"))
        });
        assert_error(failed.await, ErrorKind::Program, &["stop"]);
        ENDED.set(()).unwrap();
        rank.epoch(async |_| Ok(())).await
    });
}

/// A body that waits for a thread of its own is cancelled without that thread's knowledge.
#[test]
fn a_thread_that_outlives_a_failed_epoch_is_told_the_cause_and_never_hangs() {
    run(ranks(2), async |rank| {
        let (note, echo) = (rank.plain_handler::<u8>("note"), rank.procedure::<u8, u8>("echo"));
        rank.on(note, |_, _| panic!("a failed epoch's message was handled"));
        rank.on_request(echo, async |_, n| n);
        let array = rank.allocate::<u8>("array", 2, Distribution::cyclic()).await?;
        let kept = OnceLock::new();
        let failed = rank.epoch(async |epoch| {
            kept.set(epoch).unwrap();
            rank.barrier().await;
            Err::<(), _>(Error::program("stop"))
        });
        assert_error(failed.await, ErrorKind::Program, &["stop"]);
        let epoch = kept.get().unwrap();
        let late = || {
            epoch.post(note, 0, 0);
            block_on(epoch.send_all(note, [(1, 0)]));
            for index in 0..2 {
                assert_error(array.put(epoch, index, 1).post(), ErrorKind::Program, &["stop"]);
                assert_error(
                    block_on(array.put(epoch, index, 1).into_future()),
                    ErrorKind::Program,
                    &["stop"],
                );
            }
            assert_panics("its epoch has failed", || _ = block_on(epoch.request(echo, 0, 0)));
            assert_panics("stop", || block_on(epoch.quiet()));
        };
        std::thread::scope(|threads| threads.spawn(late).join().unwrap());
        Ok(assert_eq!(rank.epoch(async |epoch| array.get_range(&epoch, 0..2).await).await?, [0, 0]))
    });
}

#[test]
fn a_barrier_that_a_cancelled_task_still_enters_does_not_reach_the_next_epoch() {
    let (running, waves) = (Arc::new(OnceLock::new()), Arc::new(OnceLock::new()));
    run(ranks(2).workers(2), async |rank| {
        let failed = rank.epoch(async |_| {
            if rank.id() == 0 {
                running.wait();
                return Err(Error::program("stop"));
            }
            let (rank, started, waves) = (rank.clone(), running.clone(), waves.clone());
            serrano::spawn(async move {
                started.set(()).unwrap();
                // The rank must not report while this task runs, so it is only given a chance to.
                let chance = Instant::now() + Duration::from_millis(100);
                while rank.stats().waves == 0 && Instant::now() < chance {
                    std::thread::yield_now();
                }
                waves.set(rank.stats().waves).unwrap();
                rank.barrier().await;
            });
            running.wait();
            Ok(())
        });
        assert_error(failed.await, ErrorKind::Program, &["stop"]);
        rank.epoch(async |_| Ok(())).await
    });
    assert_eq!(waves.get(), Some(&0));
}

#[test]
fn a_task_that_is_running_when_the_job_fails_may_still_poll_its_request() {
    struct Opens(Arc<OnceLock<()>>);

    impl Drop for Opens {
        fn drop(&mut self) {
            self.0.set(()).unwrap();
        }
    }

    let (asked, dropped, polled) =
        (Arc::new(OnceLock::new()), Arc::new(OnceLock::new()), Arc::new(Mutex::new(None)));
    let outcome = try_run(ranks(2).workers(2), async |rank| {
        let never = rank.procedure::<(), ()>("never");
        rank.on_request(never, |_, ()| pending());
        if rank.id() == 1 {
            asked.wait();
            return Err::<(), _>(Error::program("stop"));
        }
        let _after_the_epoch = Opens(dropped.clone());
        rank.epoch(async |epoch| {
            let (asking, dropped, polled) = (asked.clone(), dropped.clone(), polled.clone());
            serrano::spawn(async move {
                let request = epoch.request(never, 1, ());
                asking.set(()).unwrap();
                dropped.wait();
                *polled.lock().unwrap() = Some(request.now_or_never());
            });
            asked.wait();
            pending().await
        })
        .await
    });
    assert_error(outcome, ErrorKind::Program, &["stop"]);
    assert_eq!(*polled.lock().unwrap(), Some(None));
}
