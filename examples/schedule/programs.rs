//! The programs Q1 and Q2 of Rice University's COMP 322 course.

use serrano::analysis::{step, work};
use serrano::{Cx, finish};

/// A statement's name and cost.
type Statement = (&'static str, u64);

/// The statements of each child, in the order in which the children start.
pub type Program = [&'static [Statement]; 3];

/// `A; finish { async { B; D }  async F  async { C; E } }`
pub const Q1: Program = [&[("B", 1), ("D", 10)], &[("F", 10)], &[("C", 1), ("E", 1)]];

/// `A; finish { async { C; E }  async F  async { B; D } }`
pub const Q2: Program = [Q1[2], Q1[1], Q1[0]];

fn execute(&(name, cost): &Statement) {
    step(name);
    work(cost);
}

pub async fn run(cx: Cx<'_>, children: Program) {
    execute(&("A", 1));
    finish(async {
        for statements in children {
            cx.fork(async { statements.iter().for_each(execute) }).await;
        }
    })
    .await;
}
