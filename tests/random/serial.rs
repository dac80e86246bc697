//! What a program must do, worked out on one thread with no help from the library.

use crate::program::{Construct::*, NO_VALUE, Node, PHASES, Panics, Program, mix};
use std::ops::RangeInclusive;

pub fn panics(node: &Node) -> Panics {
    let children = node.children.iter().map(panics).max().unwrap_or(Panics::Never);
    match node.construct {
        Panic | FailingLoop => Panics::Surely,
        Catch => Panics::Never,
        Cancel if has_panic(node) => Panics::Maybe,
        _ => children,
    }
}

/// Even a panic under a `Catch` gets out if that is cancelled before it has caught it, since none is ever lost.
pub fn has_panic(node: &Node) -> bool {
    matches!(node.construct, Panic | FailingLoop) || node.children.iter().any(has_panic)
}

/// How often each node may start. Only a cancellation or a panic leaves room for doubt.
pub fn runs(program: &Program) -> Vec<RangeInclusive<usize>> {
    fn visit(node: &Node, times: usize, is_certain: bool, runs: &mut [RangeInclusive<usize>]) {
        runs[node.id] = if is_certain { times } else { 0 }..=times;
        for child in &node.children {
            let is_certain = is_certain && node.construct != Cancel && panics(child) == Panics::Never;
            visit(child, times * node.repeats(), is_certain, runs);
        }
    }
    let mut runs = vec![0..=0; program.nodes];
    visit(&program.root, 1, panics(&program.root) == Panics::Never, &mut runs);
    runs
}

/// The value of a finish around `node`, which never panics.
pub fn finish(node: &Node, local: u64) -> u64 {
    let mut accumulator = 0;
    let value = evaluate(node, local, &mut accumulator);
    value + accumulator
}

fn evaluate(node: &Node, local: u64, accumulator: &mut u64) -> u64 {
    let mut child = |index: usize| evaluate(&node.children[index], local, accumulator);
    let value = match node.construct {
        Pause | Spin | Isolate => 0,
        ReadLocal => local,
        PlainLoop => (0..node.count).map(|index| node.item(index)).sum(),
        Panic | FailingLoop => unreachable!("a node that panics has no value"),
        Sequence | Join | Future => mix(child(0), child(1)),
        Dataflow => {
            let put = mix(child(0), child(1));
            *accumulator += put;
            0
        }
        Spawn => {
            let put = child(0);
            *accumulator += put;
            0
        }
        Finish | Fail | Run => finish(&node.children[0], local),
        SetLocal => evaluate(&node.children[0], node.id as u64, accumulator),
        Catch if panics(&node.children[0]) == Panics::Never => finish(&node.children[0], local),
        Catch | Cancel => NO_VALUE,
        Repeat => (0..node.count).map(|_| child(0)).sum(),
        Phased => {
            let phases = [(); PHASES].map(|()| (0..node.count).map(|_| child(0)).sum());
            node.count as u64 * phases.into_iter().fold(0, mix)
        }
        Actor => (0..node.count as u64).fold(0, |state, message| mix(state + message, child(0))),
    };
    mix(node.id as u64, value)
}
