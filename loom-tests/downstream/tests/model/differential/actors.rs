//! What an actor's own calls do to the order of its messages.

use super::*;

/// Opens its first mailbox only after a message of the second, by a guard or by a switch. It ends its trail with a 9.
struct Gate {
    trail: Trail,
    has_guard: bool,
    is_open: bool,
}

impl Actor for Gate {
    type Message = u32;

    async fn on_start(&mut self, me: &mut Control<u32>) {
        if !self.has_guard {
            Control::disable(me, 0);
        }
    }

    fn guard(&self, mailbox: usize) -> bool {
        !self.has_guard || self.is_open || mailbox == 1
    }

    async fn handle(&mut self, digit: u32, me: &mut Control<u32>) {
        self.trail.add(digit);
        self.is_open = true;
        Control::enable(me, 0);
    }

    async fn on_exit(self) {
        self.trail.add(9);
    }
}

async fn through_a_gate(has_guard: bool) -> u32 {
    let trail = Trail::default();
    finish(async {
        let actor = start_with(
            Inbox::selector([None, None]),
            Gate { trail: trail.clone(), has_guard, is_open: false },
        );
        actor.send(1).await;
        actor.mailbox(1).send(2).await;
    })
    .await;
    trail.get()
}

/// At a 1 it does what `then` says.
struct Scripted(Trail, fn(&mut Control<u32>, &Trail));

impl Actor for Scripted {
    type Message = u32;

    async fn handle(&mut self, digit: u32, me: &mut Control<u32>) {
        self.0.add(digit);
        if digit == 1 {
            self.1(me, &self.0);
        }
    }
}

/// Sends a 1 and a 2.
async fn trail_of(then: fn(&mut Control<u32>, &Trail)) -> u32 {
    let trail = Trail::default();
    finish(async {
        let actor = start(Scripted(trail.clone(), then));
        actor.send(1).await;
        actor.send(2).await;
    })
    .await;
    trail.get()
}

/// Answers once.
struct Quitter;

impl Actor for Quitter {
    type Message = Reply<()>;

    async fn handle(&mut self, reply: Reply<()>, me: &mut Control<Reply<()>>) {
        reply.send(());
        me.exit();
    }
}

table! {
    ReachAll;
    a_guard_holds_a_message_back: { through_a_gate(true).await } => [219];
    a_disabled_mailbox_holds_a_message_back: { through_a_gate(false).await } => [219];
    a_pause_holds_a_message_back: {
        trail_of(|me, trail| {
            let (pause, step) = (Control::pause(me), trail.adding(3));
            spawn(async { (step.await, Pause::resume(pause)).0 });
        })
        .await
    } => [132];
    an_actors_own_message_comes_before_or_after_another: {
        trail_of(|me, _| Control::address(me).try_send(3).unwrap()).await
    } => [123, 132];
    an_exit_drops_the_other_messages: { trail_of(|me, _| me.exit()).await } => [1];
    an_asker_may_come_too_late: {
        let actor = start(Quitter);
        let other = actor.clone();
        spawn(async move { _ = other.ask(|reply| reply).await });
        actor.ask(|reply| reply).await.is_ok()
    } => EITHER;
}

table! {
    ReachSome;
    an_answer_may_be_there: { is_ready(start(Ticket(0)).ask(|reply| reply)).await } => EITHER;
    a_sender_may_find_room: {
        let actor = start_with(Inbox::bounded(1), Scribe(Trail::default()));
        actor.try_send(1).unwrap();
        is_ready(actor.send(2)).await
    } => EITHER;
    an_asker_may_see_the_exit_with_its_answer: {
        let actor = start(Quitter);
        actor.ask(|reply| reply).await.unwrap();
        actor.has_exited()
    } => EITHER;
    #[ignore]
    a_mailbox_may_be_full_during_a_pause: {
        let resume_elsewhere = |me: &mut Control<u32>, _: &Trail| {
            let pause = me.pause();
            spawn(async { pause.resume() });
        };
        let actor = start_with(Inbox::bounded(1), Scripted(Trail::default(), resume_elsewhere));
        actor.try_send(1).unwrap();
        actor.send(2).await;
        actor.try_send(3).is_ok()
    } => EITHER;
}
