//! An actor's life, its order of messages, requests and pauses.

use crate::assert_refused;
use crate::common::{
    DropCounter, Gate, Token, each_policy, each_runtime, everywhere, fail, panic_message, sized,
};
use serrano::{Actor, Address, Control, ErrorKind, Inbox, Reply, cancellable, finish, yield_now};
use std::marker::PhantomData;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

/// An actor whose handler is a plain closure.
pub struct Reacts<M, F>(F, PhantomData<fn(M)>);

pub fn reacts<M, F: FnMut(M, &mut Control<M>)>(handler: F) -> Reacts<M, F> {
    Reacts(handler, PhantomData)
}

impl<M: Send, F: FnMut(M, &mut Control<M>) + Send> Actor for Reacts<M, F> {
    type Message = M;

    async fn handle(&mut self, message: M, me: &mut Control<M>) {
        self.0(message, me);
    }
}

/// Expects each sender's numbers in order, and suspends in the middle of some.
struct InOrder<'a>(&'a mut [usize; 4]);

impl Actor for InOrder<'_> {
    type Message = (usize, usize);

    async fn handle(&mut self, (sender, number): (usize, usize), _: &mut Control<(usize, usize)>) {
        assert_eq!(self.0[sender], number);
        if number % 16 == 0 {
            yield_now().await;
        }
        self.0[sender] += 1;
    }
}

#[test]
fn each_senders_messages_are_handled_in_order_before_the_finish_ends() {
    everywhere(|runtime, depth| {
        for capacity in [None, Some(1), Some(5)] {
            let (mut seen, count) = ([0; 4], sized(100, 4));
            let actor = InOrder(&mut seen);
            depth.run(runtime, async move |cx| {
                let address = cx.start_with(Inbox::selector([capacity]), actor);
                for (sender, address) in vec![address; 4].into_iter().enumerate() {
                    cx.spawn(async move {
                        for number in 0..count {
                            address.send((sender, number)).await;
                        }
                    });
                }
            });
            assert_eq!(seen, [count; 4]);
        }
    });
}

#[test]
fn early_messages_queue_and_those_after_the_exit_vanish() {
    each_runtime(|runtime| {
        let (inbox, drops, mut handled) = (Inbox::new(), DropCounter::new(), Vec::new());
        let address = inbox.address();
        (0..5).for_each(|number| address.try_send((number, drops.token())).unwrap());
        let actor = reacts(|(number, _): (u32, Token), me| {
            handled.push(number);
            if number == 2 {
                me.exit();
            }
        });
        assert!(!address.has_exited());
        runtime.run(async |cx| drop(cx.start_with(inbox, actor)));
        assert!(address.has_exited() && address.try_send((5, drops.token())).is_ok());
        assert_eq!(handled, [0, 1, 2]);
        drops.assert_all_dropped();
    });
}

#[test]
fn a_finish_waits_for_an_idle_actor_and_for_the_tasks_of_its_handlers() {
    each_runtime(|runtime| {
        let (inbox, started, done) = (Inbox::new(), &Gate::new(), &AtomicBool::new(false));
        let address = inbox.address();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                started.block();
                address.try_send(()).unwrap();
            });
            runtime.run(async |cx| {
                let actor = reacts(move |(), me| {
                    cx.spawn(async { done.store(true, SeqCst) });
                    me.exit();
                });
                finish(async {
                    cx.start_with(inbox, actor);
                    started.open();
                })
                .await;
                assert!(done.load(SeqCst));
            });
        });
    });
}

#[test]
fn the_hooks_run_before_the_first_message_and_after_the_last() {
    struct Logs<'a>(&'a Mutex<Vec<&'static str>>);
    impl Actor for Logs<'_> {
        type Message = &'static str;

        async fn on_start(&mut self, me: &mut Control<&'static str>) {
            self.0.lock().unwrap().push("start");
            me.address().send("from itself").await;
        }

        async fn handle(&mut self, message: &'static str, _: &mut Control<&'static str>) {
            self.0.lock().unwrap().push(message);
        }

        async fn on_exit(self) {
            self.0.lock().unwrap().push("exit");
        }
    }
    each_runtime(|runtime| {
        let (log, inbox) = (Mutex::default(), Inbox::new());
        inbox.address().try_send("early").unwrap();
        runtime.run(async |cx| drop(cx.start_with(inbox, Logs(&log))));
        assert_eq!(*log.lock().unwrap(), ["start", "early", "from itself", "exit"]);
    });
}

#[test]
fn a_request_gets_its_answer_or_an_error() {
    each_runtime(|runtime| {
        runtime.run(async |_| {
            let actor = serrano::start(reacts(|(number, reply): (u32, Reply<String>), me| match number {
                0 => drop(reply),
                1 => serrano::spawn(async { reply.send("later".into()) }),
                2 => reply.send("now".into()),
                _ => me.exit(),
            }));
            let ask = |number| actor.ask(move |reply| (number, reply));
            assert_eq!((ask(1).await.unwrap(), ask(2).await.unwrap()), ("later".into(), "now".into()));
            for unanswered in [0, 3, 2] {
                let error = ask(unanswered).await.unwrap_err();
                assert_eq!(error.kind(), ErrorKind::BrokenPromise);
                assert!(error.to_string().contains("actors.rs"), "{error}");
            }
        });
    });
}

#[test]
fn a_paused_actor_handles_nothing_until_every_pause_is_resumed() {
    each_runtime(|runtime| {
        let (resumed, mut handled, inbox) = (&AtomicUsize::new(0), 0, Inbox::new());
        (0..20).for_each(|number| inbox.address().try_send(number).unwrap());
        let count = &mut handled;
        runtime.run(async move |cx| {
            let actor = reacts(move |number: usize, me| {
                assert_eq!(resumed.load(SeqCst), 2 * number);
                *count += 1;
                for pause in [me.pause(), me.pause()] {
                    cx.spawn(async move {
                        yield_now().await;
                        resumed.fetch_add(1, SeqCst);
                        if number.is_multiple_of(2) { pause.resume() } else { drop(pause) }
                    });
                }
            });
            cx.start_with(inbox, actor);
        });
        assert_eq!(handled, 20);
    });
}

/// The actor has run out of messages before each round, which a lone message then reaches by a shorter way.
#[test]
fn a_message_for_an_idle_actor_keeps_its_turn_waits_for_a_resume_and_is_dropped_by_an_exit() {
    each_runtime(|runtime| {
        let (mut handled, drops) = (String::new(), DropCounter::new());
        let actor = reacts(|(letter, _): (char, Token), me| {
            handled.push(letter);
            let post = |letter| me.address().try_send((letter, drops.token())).unwrap();
            match letter {
                'a' => post('b'),
                'b' => "cde".chars().for_each(post),
                'e' => post('f'),
                'f' => {
                    post('g');
                    me.pause().resume();
                }
                'g' => {
                    post('x');
                    me.exit();
                }
                _ => {}
            }
        });
        let kept = runtime.run(async |cx| {
            let address = cx.start(actor);
            address.send(('a', drops.token())).await;
            address
        });
        assert!(kept.has_exited());
        assert_eq!(handled, "abcdefg");
        drops.assert_all_dropped();
    });
}

#[test]
fn a_panic_in_a_handler_exits_the_actor_and_fails_its_finish() {
    each_runtime(|runtime| {
        let (inbox, drops) = (Inbox::new(), DropCounter::new());
        let address = inbox.address();
        (0..3).for_each(|_| address.try_send(drops.token()).unwrap());
        let actor = reacts(|_: Token, _| fail("on purpose"));
        assert_eq!(panic_message(|| runtime.run(async |cx| drop(cx.start_with(inbox, actor)))), "on purpose");
        assert!(address.has_exited());
        drops.assert_all_dropped();
    });
}

/// An actor that sends itself each message again, for as long as `goes_on` holds.
fn busy<M: Send>(mut goes_on: impl FnMut() -> bool + Send) -> impl Actor<Message = M> {
    reacts(move |message, me| {
        if goes_on() {
            assert!(me.address().try_send(message).is_ok());
        }
    })
}

#[test]
fn cancellation_ends_idle_and_busy_actors_and_drops_their_messages() {
    each_runtime(|runtime| {
        let (drops, running) = (DropCounter::new(), &Gate::after(10));
        runtime.run(async |cx| {
            let mut kept = Vec::new();
            let ended = cancellable(async |canceller| {
                let goes_on = || (running.open(), true).1;
                kept.extend([cx.start(busy(goes_on)), cx.start(busy(goes_on))]);
                kept[0].send(drops.token()).await;
                running.wait().await;
                canceller.cancel();
            });
            assert_eq!(ended.await, None);
            assert!(kept.iter().all(Address::has_exited));
            drops.assert_all_dropped();
        });
    });
}

#[test]
fn an_actor_that_never_runs_out_of_messages_starves_no_task() {
    each_policy(1, |runtime| {
        let (stop, running) = (&AtomicBool::new(false), &Gate::new());
        runtime.run(async |cx| {
            cx.start(busy(|| (running.open(), !stop.load(SeqCst)).1)).send(()).await;
            running.wait().await;
            stop.store(true, SeqCst);
        });
    });
}

#[test]
fn a_burst_of_messages_and_a_trickle_after_it_keep_their_order() {
    each_runtime(|runtime| {
        let (inbox, burst, mut next) = (Inbox::new(), sized(10_000, 10), 0);
        (0..burst).for_each(|number| inbox.address().try_send((number, None)).unwrap());
        let actor = reacts(|(number, reply): (usize, Option<Reply<()>>), _| {
            assert_eq!(number, next);
            next += 1;
            reply.into_iter().for_each(|reply| reply.send(()));
        });
        runtime.run(async |cx| {
            let address = cx.start_with(inbox, actor);
            for number in burst..burst + 5 {
                address.ask(|reply| (number, Some(reply))).await.unwrap();
            }
        });
        assert_eq!(next, burst + 5);
    });
}

#[test]
fn a_ring_passes_a_token_round_and_then_ends_one_actor_after_another() {
    crate::common::each_cooperative_runtime(|runtime| {
        let (hops, actors) = (&AtomicUsize::new(0), sized(1000, 4));
        runtime.run(async |cx| {
            let link = |next: Address<usize>| {
                reacts(move |left: usize, me| match left {
                    0 => me.exit(),
                    _ => {
                        hops.fetch_add(1, SeqCst);
                        next.try_send(left - 1).unwrap();
                    }
                })
            };
            let first = Inbox::new();
            let next = (1..actors).fold(first.address(), |next, _| cx.start(link(next)));
            cx.start_with(first, link(next)).send(3 * actors).await;
        });
        assert_eq!(hops.load(SeqCst), 3 * actors);
    });
}

#[test]
fn an_actor_needs_a_finish() {
    assert_refused("`start` was used outside any finish", || serrano::start(reacts(|(), _| ())));
}
