//! A broken promise that follows from an error, a cancellation or a panic is not printed, and ends nothing.
//!
//! Under `panic = "abort"`, which `.ci/deep abort` uses, any panic here would end the process.

use crate::common::*;
use futures::executor::block_on;
use futures::future::{BoxFuture, select};
use futures::stream::FuturesUnordered;
use futures::task::SpawnExt;
use futures::{FutureExt, StreamExt, stream};
use serrano::*;
use std::future::{pending, ready};
use std::prelude::v1::test;
use std::sync::{Arc, Mutex};

/// Runs `test` in a process of its own, and gives it what the panic hook has been told.
fn hearing_panics(test: impl FnOnce(&Mutex<Vec<String>>)) {
    in_own_process(&[], || {
        let (heard, earlier) = (Arc::new(Mutex::new(Vec::new())), std::panic::take_hook());
        let log = heard.clone();
        std::panic::set_hook(Box::new(move |info| {
            log.lock().unwrap().push(info.to_string());
            earlier(info);
        }));
        test(&heard);
    });
}

/// A promise and its reader, in the worst order: the promise's holder cannot go on until the reader has gone.
#[derive(Clone)]
struct Race {
    promise: Arc<Mutex<Option<Promise<()>>>>,
    value: Shared<()>,
    reading: Gate,
    read: Gate,
}

impl Race {
    fn new() -> Race {
        let (promise, value) = promise();
        Race { promise: Arc::new(Mutex::new(Some(promise))), value, reading: Gate::new(), read: Gate::new() }
    }

    fn reader(&self) -> BoxFuture<'static, ()> {
        let Race { value, reading, read, .. } = self.clone();
        Box::pin(async move {
            let _gone = OnDrop::new(|| read.open());
            reading.open();
            value.get().await;
        })
    }

    /// Breaks the promise when it is dropped, and holds its thread until the reader has gone.
    fn holder(&self) -> impl Send + use<> {
        let race = self.clone();
        OnDrop::new(move || {
            drop(race.promise.lock().unwrap().take());
            race.read.block();
        })
    }

    fn producer(&self) -> BoxFuture<'static, Result<(), u8>> {
        let race = self.clone();
        Box::pin(async move {
            race.reading.wait().await;
            let _holder = race.holder();
            Err(7)
        })
    }

    /// The reader as item 0, and the producer as item 1.
    fn item(&self, index: usize) -> BoxFuture<'static, Result<(), u8>> {
        if index == 0 { self.reader().map(Ok).boxed() } else { self.producer() }
    }
}

fn beside_an_error(race: &Race, reader: BoxFuture<'static, ()>) -> BoxFuture<'static, Result<(), u8>> {
    let producer = race.producer();
    Box::pin(try_finish(async |errors| {
        spawn(errors.catch(producer));
        spawn(reader);
        Ok(())
    }))
}

type Stop = fn(Race) -> BoxFuture<'static, Result<(), u8>>;

/// Each must give the producer's error.
const STOPS: &[(&str, Stop)] = &[
    ("a task", |race| beside_an_error(&race, race.reader())),
    ("a reader in a finish", |race| beside_an_error(&race, finish(race.reader()).boxed())),
    ("a reader in a join", |race| beside_an_error(&race, join(race.reader(), ready(())).map(drop).boxed())),
    ("a reader with a handle", |race| {
        let reader = race.reader();
        beside_an_error(&race, async { future(reader).await }.boxed())
    }),
    ("a reader with a shared handle", |race| {
        let reader = race.reader();
        beside_an_error(&race, async { *future_seq(true, reader).await.shared().get().await }.boxed())
    }),
    ("a reader in a lend", |race| {
        let reader = race.reader();
        beside_an_error(&race, lend((), |cx, ()| cx.spawn(reader)).boxed())
    }),
    ("a reader in a foreign combinator", |race| {
        let all = [finish(race.reader()).boxed(), pending().boxed(), pending().boxed()];
        beside_an_error(&race, FuturesUnordered::from_iter(all).collect().boxed())
    }),
    ("the body", |race| {
        Box::pin(try_finish(async move |_| {
            spawn(race.reader());
            race.producer().await
        }))
    }),
    ("try_join", |race| try_join(race.item(0), race.item(1)).map(|both| both.map(drop)).boxed()),
    ("try_forall", |race| try_forall(0..2, move |index| race.item(index)).boxed()),
    ("try_map_async", |race| {
        try_map_async(0..2, 2, move |index| race.item(index)).map(|all| all.map(drop)).boxed()
    }),
    ("finish_search", |race| {
        let body = async move |search: Search<_>| {
            spawn(race.reader());
            search.put(race.producer().await);
        };
        finish_search(body).map(Option::unwrap).boxed()
    }),
    ("cancellable", |race| {
        let body = async move |canceller: Canceller| {
            spawn(race.reader());
            _ = race.producer().await;
            canceller.cancel();
        };
        cancellable(body).map(|ended| ended.ok_or(7)).boxed()
    }),
    ("a dropped join", |race| {
        Box::pin(async move {
            // The reader's join is dropped only by the task that is waiting for the reader to go.
            let (holder, inner) = (race.holder(), join(race.reader(), pending::<()>()));
            let branch = async move {
                let mut inner = inner;
                let _holder = holder;
                (&mut inner).await
            };
            drop(select(join(branch, pending::<()>()), race.reading.wait()).await);
            Err(7)
        })
    }),
];

#[test]
fn no_way_of_stopping_lets_a_reader_panic() {
    hearing_panics(|heard| {
        std::thread::scope(|threads| {
            for &(name, stop) in STOPS {
                threads.spawn(move || {
                    let runtime = Runtime::builder().workers(3).build().unwrap();
                    for depth in DEPTHS {
                        assert_eq!(
                            watched(name, || depth.run(&runtime, |_| stop(Race::new()))),
                            Err(7),
                            "{name}"
                        );
                    }
                });
            }
        });
        assert_eq!(*heard.lock().unwrap(), [""; 0]);
    });
}

/// The error reaches its finish only in a later poll of another task, which the reader's failure would cancel.
#[test]
fn an_error_that_passes_through_a_handle_is_ahead_of_the_readers() {
    each_policy(1, |runtime| {
        let outcome: Result<(), u8> = runtime.run(|_| {
            try_finish(async |_| {
                let ((promise, value), reading) = (promise::<()>(), Gate::new());
                let has_reader = reading.wait();
                let producer = future(async move {
                    let _promise = promise;
                    has_reader.await;
                    Err(7)
                });
                spawn(async move {
                    reading.open();
                    value.get().await;
                });
                producer.await
            })
        });
        assert_eq!(outcome, Err(7));
    });
}

#[test]
fn a_shutdown_is_what_every_job_reports() {
    hearing_panics(|heard| {
        let runtime = Runtime::builder().workers(2).build().unwrap();
        let started = Gate::after(sized(200, 4));
        let (promises, values): (Vec<_>, Vec<_>) = (0..sized(200, 4)).map(|_| promise::<()>()).unzip();
        let job = |(promise, value): (Promise<()>, Shared<()>)| {
            let started = started.clone();
            runtime.submit(async move {
                let _promise = promise;
                started.open();
                value.get().await;
            })
        };
        let jobs: Vec<_> = promises.into_iter().zip(values.into_iter().rev()).map(job).collect();
        started.block();
        drop(runtime);
        assert!(jobs.into_iter().all(|job| block_on(job).unwrap_err().kind() == ErrorKind::Shutdown));
        assert_eq!(*heard.lock().unwrap(), [""; 0]);
    });
}

#[test]
fn try_finish_all_lists_the_reader_beside_the_error() {
    hearing_panics(|heard| {
        let race = Race::new();
        let body = async |errors: Errors<u8>| {
            spawn(errors.catch(race.producer()));
            race.item(0).await
        };
        let failures =
            Runtime::builder().workers(2).build().unwrap().run(|_| try_finish_all(body)).unwrap_err();
        assert_eq!((failures.errors, failures.panics.len()), (vec![7], 1));
        assert_eq!(*heard.lock().unwrap(), [""; 0]);
    });
}

#[test]
#[cfg(panic = "unwind")]
fn one_panic_prints_one_message() {
    hearing_panics(|heard| {
        let race = Race::new();
        let runtime = Runtime::builder().workers(2).build().unwrap();
        let message = panic_message(|| {
            runtime.run(async |cx| {
                (0..sized(1000, 3)).for_each(|_| cx.spawn(race.reader()));
                race.reading.wait().await;
                let _holder = race.holder();
                panic!("the cause");
            })
        });
        assert_eq!((&*message, heard.lock().unwrap().len()), ("the cause", 1));
    });
}

#[test]
#[cfg(panic = "unwind")]
fn a_promise_that_breaks_for_no_reason_is_printed_once() {
    hearing_panics(|heard| {
        let runtime = Runtime::builder().workers(2).build().unwrap();
        let readers = || {
            let value = promise::<()>().1;
            forall(0..100, move |_| {
                let value = value.clone();
                async move { *value.get().await }
            })
        };
        let message = panic_message(|| runtime.run(|_| readers()));
        assert!(message.contains("without a value") && message.matches(file!()).count() == 2, "{message}");
        assert!(matches!(&heard.lock().unwrap()[..], [only] if only.contains(&message)));

        // Nobody awaits this job, so the hook is all there is.
        runtime.handle().spawn(readers()).unwrap();
        eventually(|| heard.lock().unwrap().len() == 2);
    });
}

#[test]
#[cfg(panic = "unwind")]
fn a_destructor_that_panics_beside_a_panic_is_contained() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            fail("destructor");
        }
    }
    /// A task that panics when it is dropped or polled, but not before its starter has gone on.
    fn doom() {
        let fuse = OnDrop::new(|| fail("cause"));
        spawn(async move { drop(fuse) });
    }
    let bombs = |index| async move { if index < 2 { Bomb } else { panic!("cause") } };
    let cases: Vec<BoxFuture<'_, ()>> = vec![
        try_finish(async |_: Errors<()>| Ok((doom(), Bomb))).map(drop).boxed(),
        try_finish(async |_| Err::<(), _>((doom(), Bomb))).map(drop).boxed(),
        finish_search(async |search| search.put((doom(), Bomb))).map(drop).boxed(),
        finish_reduce(Bomb, |a, _| a, async |sum| (sum.put(Bomb), doom()).1).map(drop).boxed(),
        try_join(ready(Ok::<_, ()>(Bomb)), async { fail("cause") }.map(Ok)).map(drop).boxed(),
        map_async(0..3, 1, bombs).map(drop).boxed(),
        map_stream(stream::iter([2, 0, 1]), 3, bombs).for_each(|_| ready(())).boxed(),
    ];
    let runtime = Runtime::builder().workers(1).build().unwrap();
    for (index, case) in cases.into_iter().enumerate() {
        assert_eq!(
            panic_message(|| runtime.run(|cx| async move { cx.future(case).await })),
            "cause",
            "case {index}"
        );
    }
}
