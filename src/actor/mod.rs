//! Actors and selectors: tasks that own their state, and take one message at a time.
//!
//! Implement [`Actor`] and [`start`] it, which gives an [`Address`] to send to. A message that wants an answer
//! carries a [`Reply`]. A selector is an actor whose [`Inbox`] has several mailboxes, which it turns on and off
//! through its [`Control`].

mod address;
mod control;
mod inbox;
mod observed;
mod post;
mod receiver;
mod reply;

pub use address::Address;
pub use control::{Control, Pause};
pub use inbox::Inbox;
pub use reply::Reply;

use crate::raw::observe::Within;
use crate::raw::{Failure, demand, is_doomed};
use crate::tasks::{Cx, is_cancelled, yield_now};
use observed::Letter;
use receiver::{Deserted, Receiver};
use std::future::poll_fn;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};

/// After each handler, an actor looks whether its worker must give way. One that has got through this many
/// without having to is quick, and looks only once in a stride.
const QUICK_HANDLERS: u64 = 256;
const QUICK_STRIDE: u64 = 16;

/// State that handles messages one at a time.
///
/// From [`Cx::start`] until it exits, an actor holds the enclosing finish open, and the tasks that its handlers
/// start belong to that finish. It exits
/// - when a handler calls [`Control::exit`];
/// - when its last [`Address`] is gone and it has handled every message, since no more can come;
/// - when a handler panics, which fails the finish, or when the finish is cancelled.
///
/// So an address that is kept outside the finish, or by a cycle of actors, calls for an `exit`.
///
/// ```
/// use serrano::{Actor, Control, Reply};
///
/// enum Request {
///     Add(u64),
///     Total(Reply<u64>),
/// }
///
/// struct Counter(u64);
///
/// impl Actor for Counter {
///     type Message = Request;
///
///     async fn handle(&mut self, request: Request, _: &mut Control<Request>) {
///         match request {
///             Request::Add(amount) => self.0 += amount,
///             Request::Total(reply) => reply.send(self.0),
///         }
///     }
/// }
///
/// let total = serrano::run(async |cx| {
///     let counter = cx.start(Counter(0));
///     for n in 1..=100 {
///         counter.send(Request::Add(n)).await;
///     }
///     counter.ask(Request::Total).await
/// })?;
/// assert_eq!(total, 5050);
/// # Ok::<(), serrano::Error>(())
/// ```
pub trait Actor: Send + Sized {
    /// What its mailboxes hold.
    type Message: Send;

    /// Handles one message. It may suspend; the next message waits until it has ended.
    fn handle(
        &mut self,
        message: Self::Message,
        me: &mut Control<Self::Message>,
    ) -> impl Future<Output = ()> + Send;

    /// Whether to take messages from `mailbox` in the present state. It is asked before the first message and
    /// after each handler, so it should depend on nothing but `self`. See [`Inbox::selector`].
    fn guard(&self, mailbox: usize) -> bool {
        _ = mailbox;
        true
    }

    /// Runs before the first message.
    fn on_start(&mut self, me: &mut Control<Self::Message>) -> impl Future<Output = ()> + Send {
        _ = me;
        async {}
    }

    /// Runs after the last message, with the mailboxes closed. A panic or a cancellation skips it.
    fn on_exit(self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

impl<'env> Cx<'env> {
    /// Starts `actor` in the enclosing finish, with one unbounded mailbox. [`Actor`] has an example.
    ///
    /// # Panics
    /// As for [`spawn`](Cx::spawn). The finish also fails if the actor's last address is dropped while messages
    /// wait in a mailbox that is disabled or guarded, since nothing could ever open it.
    #[track_caller]
    pub fn start<A: Actor + 'env>(self, actor: A) -> Address<A::Message> {
        self.start_with(Inbox::new(), actor)
    }

    /// Like [`start`](Cx::start), with the mailboxes of `inbox`. It gives the address of mailbox 0.
    ///
    /// ```
    /// use serrano::{Actor, Address, Control, Inbox};
    ///
    /// struct Player(Address<u32>);
    ///
    /// impl Actor for Player {
    ///     type Message = u32;
    ///
    ///     async fn handle(&mut self, strokes: u32, me: &mut Control<u32>) {
    ///         if strokes == 0 { me.exit() } else { self.0.send(strokes - 1).await }
    ///     }
    /// }
    ///
    /// serrano::run(async |cx| {
    ///     let inbox = Inbox::new();
    ///     let pong = cx.start(Player(inbox.address()));
    ///     cx.start_with(inbox, Player(pong)).send(100).await;
    /// });
    /// ```
    ///
    /// # Panics
    /// As for [`start`](Cx::start).
    #[track_caller]
    pub fn start_with<A: Actor + 'env>(self, inbox: Inbox<A::Message>, actor: A) -> Address<A::Message> {
        self.region.check("start");
        let address = inbox.address();
        self.spawn(live(actor, Control::new(inbox), Location::caller()));
        address
    }
}

/// [`Cx::start`] for an actor that borrows nothing.
///
/// # Panics
/// Also outside any finish.
#[track_caller]
pub fn start<A: Actor + 'static>(actor: A) -> Address<A::Message> {
    Cx::EVERYWHERE.start(actor)
}

/// [`Cx::start_with`] for an actor that borrows nothing.
///
/// # Panics
/// Also outside any finish.
#[track_caller]
pub fn start_with<A: Actor + 'static>(inbox: Inbox<A::Message>, actor: A) -> Address<A::Message> {
    Cx::EVERYWHERE.start_with(inbox, actor)
}

/// The actor's task.
async fn live<A: Actor>(mut actor: A, mut me: Control<A::Message>, started_at: &'static Location<'static>) {
    me.receiver.hook_slots().note_start();
    actor.on_start(&mut me).await;
    let mut in_a_row: u64 = 0;
    while !me.is_exiting {
        let next = match me.receiver.consult(|mailbox| actor.guard(mailbox)) {
            Some(letter) => Ok(letter),
            None => NextMessage(&mut me.receiver).await,
        };
        match next {
            // Every handler starts and ends here.
            Ok(Letter { message, stamp }) => {
                me.receiver.note_resumption();
                let handler = me.receiver.hook_slots().begin_handler(stamp, started_at);
                Within::new(&handler, || actor.handle(message, &mut me)).await;
                me.receiver.hook_slots().end_handler(handler);
            }
            Err(Deserted { stuck: None }) => me.exit(),
            // A cancelled sender's work is cut short, which is nobody's fault.
            Err(_) if is_doomed() => yield_now().await,
            Err(Deserted { stuck: Some(mailbox) }) => report_stuck(mailbox, started_at).await,
        }
        in_a_row += 1;
        let must_look = in_a_row < QUICK_HANDLERS || in_a_row.is_multiple_of(QUICK_STRIDE);
        if must_look && demand().map_or_else(is_cancelled, |demand| demand.must_give_way) {
            in_a_row = 0;
            yield_now().await;
        }
    }
    me.receiver.note_resumption();
    me.receiver.hook_slots().note_exit();
    drop(me);
    actor.on_exit().await;
}

/// Like a broken promise, it may only follow from a sender's failure, which then wins.
/// Never ready: it fails the task.
#[cold]
fn report_stuck(mailbox: usize, started_at: &Location<'_>) -> impl Future<Output = ()> {
    poll_fn(move |cx| {
        let message = format!(
            "the actor started at {started_at} can never go on: its last address is gone, and messages wait in \
         mailbox {mailbox}, which is disabled or guarded; open that mailbox, or call `exit`"
        );
        Failure::consequence(message).raise_in_poll(cx.waker());
        Poll::Pending
    })
}

/// Unlike `poll_fn`, it is sure to be inlined, which keeps the message in registers.
struct NextMessage<'a, M>(&'a mut Receiver<M>);

impl<M> Future for NextMessage<'_, M> {
    type Output = Result<Letter<M>, Deserted>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_message(cx.waker())
    }
}
