//! Bounded mailboxes, and several of them.

use crate::actors::reacts;
use crate::common::{DropCounter, each_parallel_runtime, each_runtime, eventually, sized};
use crate::{assert_refused, passes, suspended};
use serrano::{Actor, Control, Inbox, Reply};
use std::collections::VecDeque;

#[test]
fn senders_to_a_full_mailbox_are_served_in_order_and_may_give_up() {
    each_runtime(|runtime| {
        let (inbox, mut handled) = (Inbox::bounded(2), Vec::new());
        let address = inbox.address();
        assert!(passes(address.send(1)) && passes(address.send(2)));
        let [mut third, fourth, fifth] = [3, 4, 5].map(|number| suspended(address.send(number)));
        assert_eq!(address.try_send(6), Err(6));
        assert!(!passes(&mut third));
        drop(fourth);
        let actor = reacts(|number, me| {
            handled.push(number);
            if number == 5 {
                me.exit();
            }
        });
        runtime.run(async |cx| drop(cx.start_with(inbox, actor)));
        assert!(passes(third) && passes(fifth));
        assert_eq!(handled, [1, 2, 3, 5]);
    });
}

#[test]
fn a_bounded_mailbox_frees_one_place_for_each_message_taken() {
    each_runtime(|runtime| {
        let (inbox, mut room) = (Inbox::bounded(3), Vec::new());
        (0..3).for_each(|_| inbox.address().try_send(()).unwrap());
        let actor = reacts(|(), me| {
            room.push((0..10).take_while(|_| me.address().try_send(()).is_ok()).count());
            if room.len() == 5 {
                me.exit();
            }
        });
        runtime.run(async |cx| drop(cx.start_with(inbox, actor)));
        assert_eq!(room, [1; 5]);
    });
}

#[test]
fn an_inbox_that_is_dropped_releases_its_senders_and_their_messages() {
    let (inbox, drops) = (Inbox::bounded(1), DropCounter::new());
    let address = inbox.address();
    address.try_send(drops.token()).unwrap();
    let waiting = suspended(address.send(drops.token()));
    drop(inbox);
    drops.assert_all_dropped();
    assert!(passes(waiting) && address.has_exited());
}

#[test]
fn a_cancelled_sender_stops_once_there_is_no_mailbox_to_hold_it_back() {
    each_runtime(|runtime| {
        let ended = runtime.run(|_| {
            serrano::cancellable(async |canceller| {
                let address = Inbox::bounded(1).address();
                address.send(()).await;
                canceller.cancel();
                address.send(()).await;
                unreachable!("it would send for ever");
            })
        });
        assert_eq!(ended, None);
    });
}

#[test]
fn the_lowest_numbered_enabled_mailbox_wins_and_a_disabled_one_keeps_filling() {
    each_runtime(|runtime| {
        let (inbox, mut handled) = (Inbox::selector([None, Some(4), None]), String::new());
        for (mailbox, letter) in [(2, 'x'), (2, 'y'), (2, 'z'), (1, 'm'), (0, 'a'), (0, 'b')] {
            inbox.address().mailbox(mailbox).try_send(letter).unwrap();
        }
        let actor = reacts(|letter, me| {
            handled.push(letter);
            match letter {
                'a' => me.disable(0),
                'm' => me.address().try_send('c').unwrap(),
                'x' => me.address().mailbox(1).try_send('n').unwrap(),
                'y' => me.enable(0),
                _ => {}
            }
        });
        runtime.run(async |cx| drop(cx.start_with(inbox, actor)));
        assert_eq!(handled, "amxnybcz");
    });
}

enum Request {
    Put(usize),
    Take(Reply<usize>),
}

/// Holds up to two items. Mailbox 0 has the puts, and mailbox 1 the takes.
#[derive(Default)]
struct Buffer(VecDeque<usize>);

impl Actor for Buffer {
    type Message = Request;

    fn guard(&self, mailbox: usize) -> bool {
        [self.0.len() < 2, !self.0.is_empty()][mailbox]
    }

    async fn handle(&mut self, request: Request, _: &mut Control<Request>) {
        match request {
            Request::Put(item) => self.0.push_back(item),
            Request::Take(reply) => reply.send(self.0.pop_front().unwrap()),
        }
        assert!(self.0.len() <= 2);
    }
}

#[test]
fn guards_make_a_bounded_buffer() {
    each_runtime(|runtime| {
        runtime.run(async |cx| {
            let puts = cx.start_with(Inbox::selector([None, None]), Buffer::default());
            let (takes, items) = (puts.mailbox(1), sized(100, 5));
            cx.spawn(async move {
                for item in 0..items {
                    puts.send(Request::Put(item)).await;
                }
            });
            for item in 0..items {
                assert_eq!(takes.ask(Request::Take).await.unwrap(), item);
            }
        });
    });
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it panics")]
fn messages_that_can_never_be_handled_fail_the_finish() {
    each_runtime(|runtime| {
        assert_refused("messages wait in mailbox 0", || {
            runtime.run(async |cx| {
                let puts = cx.start_with(Inbox::selector([None, None]), Buffer::default());
                for item in 0..3 {
                    puts.send(Request::Put(item)).await;
                }
            })
        });
    });
}

#[test]
fn an_error_wins_over_the_messages_that_it_left_unhandled() {
    each_parallel_runtime(|runtime| {
        let outcome = runtime.run(|cx| {
            serrano::try_finish(async move |errors| {
                let puts = cx.start_with(Inbox::selector([None, None]), Buffer::default());
                cx.spawn(errors.catch(async move {
                    for item in 0..3 {
                        puts.send(Request::Put(item)).await;
                    }
                    drop(puts);
                    // The actor's panic gets in first.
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
fn mailboxes_that_do_not_or_cannot_exist_are_refused() {
    assert_refused("at least 1", || Inbox::<()>::bounded(0));
    assert_refused("at least one mailbox", || Inbox::<()>::selector([]));
    assert_refused("no mailbox 1", || Inbox::<()>::new().address().mailbox(1));
    for change in [Control::enable, Control::disable] {
        let actor = reacts(move |(), me| change(me, 1));
        assert_refused("no mailbox 1", || serrano::run(async |cx| cx.start(actor).send(()).await));
    }
}
