//! An actor never sleeps beside something to do, and a sender never beside room in a mailbox.

use crate::support::*;
use serrano::{Actor, Address, Control, Inbox, Pause, Reply};
use std::sync::Mutex;

enum Message<'a> {
    /// The next number, from 0.
    Count(usize),
    Pause(&'a Mutex<Option<Pause<Message<'a>>>>, &'a Gate),
    Ask(Reply<usize>),
    Exit,
}

struct Counter<'a>(&'a Plain);

impl<'a> Actor for Counter<'a> {
    type Message = Message<'a>;

    async fn handle(&mut self, message: Message<'a>, me: &mut Control<Message<'a>>) {
        match message {
            Message::Count(number) => {
                assert_eq!(self.0.get(), number);
                self.0.bump();
            }
            Message::Pause(slot, paused) => {
                let pause = me.pause();
                *slot.lock().unwrap() = Some(pause);
                paused.open();
            }
            Message::Ask(reply) => reply.send(self.0.get()),
            Message::Exit => me.exit(),
        }
    }
}

/// Explores `race` against an actor on one worker. An address that it returns is kept until the actor has exited.
fn against_an_actor<'a>(
    inbox: Inbox<Message<'a>>,
    count: &'a Plain,
    race: impl FnOnce(Address<Message<'a>>) -> Option<Address<Message<'a>>>,
) {
    let (runtime, mut kept) = (asleep(workers(1)), None);
    runtime.run(|cx| {
        let address = cx.start_with(inbox, Counter(count));
        // Lets the actor and its worker fall asleep, so that the race begins with a wake.
        block_on(address.ask(Message::Ask)).0.unwrap();
        loom::thread::yield_now();
        loom::explore();
        kept = race(address);
        loom::skip_branch();
        async {}
    });
}

fn send<'a>(address: &Address<Message<'a>>, message: Message<'a>) -> bool {
    block_on(address.send(message)).1
}

#[test]
fn send_against_falling_asleep() {
    check(2, &["it was handled first", "it was still there"], || {
        let count = Plain::default();
        against_an_actor(Inbox::new(), &count, |address| {
            send(&address, Message::Count(0));
            send(&address, Message::Exit);
            saw(if address.has_exited() { "it was handled first" } else { "it was still there" });
            Some(address)
        });
        assert_eq!(count.get(), 1);
    });
}

#[test]
fn last_address_against_falling_asleep() {
    check(2, &[], || {
        let count = Plain::default();
        against_an_actor(Inbox::new(), &count, |address| {
            send(&address, Message::Count(0));
            None
        });
        assert_eq!(count.get(), 1);
    });
}

#[test]
fn room_against_a_waiting_sender() {
    check(2, &["there was room", "the sender waited"], || {
        let count = Plain::default();
        against_an_actor(Inbox::bounded(1), &count, |address| {
            send(&address, Message::Count(0));
            saw(if send(&address, Message::Exit) { "the sender waited" } else { "there was room" });
            Some(address)
        });
        assert_eq!(count.get(), 1);
    });
}

#[test]
fn resume_against_falling_asleep() {
    check(2, &[], || {
        // The messages borrow the slot and the slot holds their type, so it cannot have a destructor.
        let (count, paused, slot) =
            (Plain::default(), Gate::default(), std::mem::ManuallyDrop::new(Mutex::new(None)));
        against_an_actor(Inbox::new(), &count, |address| {
            send(&address, Message::Pause(&slot, &paused));
            send(&address, Message::Count(1));
            paused.wait();
            count.bump();
            let pause = slot.lock().unwrap().take();
            send(&address, Message::Exit);
            pause.unwrap().resume();
            Some(address)
        });
        assert_eq!(count.get(), 2);
    });
}

#[test]
fn reply_against_the_asker() {
    check(2, &["the answer was there", "the asker waited"], || {
        let count = Plain::default();
        against_an_actor(Inbox::new(), &count, |address| {
            let (answer, waited) = block_on(address.ask(Message::Ask));
            assert_eq!(answer.unwrap(), 0);
            saw(if waited { "the asker waited" } else { "the answer was there" });
            None
        });
    });
}
