//! What actors guarantee: a mailbox keeps the order of its sends, and handlers exclude each other.

use super::reach::Reach;
use crate::analysis::graph::{Dag, index};
use crate::analysis::log::{Delivery, NONE};
use rustc_hash::FxHashMap;

/// Looking back through a mailbox for earlier sends ends after this many in a row that are not.
const PATIENCE: usize = 32;

/// One mailbox's order can order the sends to another. That is followed this far, and for one sender to any depth.
const ROUNDS: usize = 4;

fn last_step(dag: &Dag, delivery: &Delivery) -> u32 {
    dag.task_of(delivery.step).map_or(delivery.step, |handler| handler.last)
}

/// Edges between the handlers of one sender's messages. Handlers that these put in a row count as one sender.
pub(super) fn order_by_sender(dag: &Dag) -> Vec<(u32, u32)> {
    let mut sender_of: FxHashMap<u32, u32> = FxHashMap::default();
    let mut streams: FxHashMap<(u32, u32, u32), (u32, u32)> = FxHashMap::default();
    let mut edges = Vec::new();
    for delivery in dag.deliveries.iter().filter(|delivery| delivery.sent != NONE) {
        let (sender, handler) = (dag.step(delivery.sent).task, dag.step(delivery.step).task);
        let sender = sender_of.get(&sender).copied().unwrap_or(sender);
        let (name, latest) =
            streams.entry((delivery.actor, delivery.mailbox, sender)).or_insert((handler, NONE));
        if *latest < delivery.step {
            edges.push((*latest, delivery.step));
        }
        *latest = last_step(dag, delivery);
        sender_of.insert(handler, *name);
    }
    edges
}

/// Adds edges between the handlers of messages whose senders differ, but whose sends are ordered.
pub(super) fn order_by_cause(dag: &Dag, mut reach: Reach) -> Reach {
    for _ in 0..ROUNDS {
        let mut unfollowed: FxHashMap<(u32, u32), Vec<&Delivery>> = FxHashMap::default();
        let mut edges = Vec::new();
        for later in dag.deliveries.iter().filter(|delivery| delivery.sent != NONE) {
            let earlier = unfollowed.entry((later.actor, later.mailbox)).or_default();
            let (mut kept, mut misses) = (Vec::new(), 0);
            while let Some(candidate) = earlier.pop_if(|_| misses < PATIENCE) {
                let ended = last_step(dag, candidate);
                if ended < later.step && reach.reaches(candidate.sent, later.sent) {
                    misses = 0;
                    edges.extend((!reach.reaches(ended, later.step)).then_some((ended, later.step)));
                } else {
                    misses += 1;
                    kept.push(candidate);
                }
            }
            earlier.extend(kept.into_iter().rev().chain([later]));
        }
        if edges.is_empty() {
            break;
        }
        edges.extend(reach.into_edges());
        edges.sort_by_key(|&(_, to)| to);
        reach = Reach::new(dag, edges);
    }
    reach
}

/// The handler within which a task lives.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub(super) actor: u32,
    pub(super) handler: u32,
}

/// For each task, the handler that it is, or that started it and ends after it. Empty if there are no handlers.
pub(super) fn turns(dag: &Dag, reach: &mut Reach) -> Vec<Option<Turn>> {
    let mut turns = vec![None; if dag.deliveries.is_empty() { 0 } else { dag.tasks.len() }];
    for delivery in &dag.deliveries {
        let handler = dag.step(delivery.step).task;
        turns[handler as usize] = Some(Turn { actor: delivery.actor, handler });
    }
    for task in 0..turns.len() {
        let inherited = index(dag.tasks[task].parent).and_then(|parent| turns[parent]);
        let is_within =
            |turn: &Turn| reach.reaches(dag.tasks[task].last, dag.tasks[turn.handler as usize].last);
        turns[task] = turns[task].or_else(|| inherited.filter(is_within));
    }
    turns
}
