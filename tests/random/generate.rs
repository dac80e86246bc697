//! Makes a random program from a seed.

use crate::common::sized;
use crate::program::{CONSTRUCTS, Construct, Node, Program};
use fastrand::Rng;

/// About the most nodes that one program starts.
const BUDGET: usize = sized(200, 8);

pub fn program(rng: &mut Rng) -> Program {
    let may_panic = rng.usize(..6) == 0;
    let budget = rng.usize(BUDGET / 10..BUDGET);
    let mut generator = Generator { rng, nodes: 0 };
    let root = generator.node(budget, may_panic, false);
    Program { root, nodes: generator.nodes }
}

struct Generator<'a> {
    rng: &'a mut Rng,
    nodes: usize,
}

impl Generator<'_> {
    /// Most panics are put under a `Catch`, so that the rest of the program can be checked exactly.
    fn node(&mut self, budget: usize, may_panic: bool, is_held: bool) -> Node {
        let construct = self.construct(budget, may_panic, is_held);
        let count = match construct {
            Construct::PlainLoop | Construct::FailingLoop => {
                let most = [4, 50, sized(600, 50), sized(6000, 50)][self.rng.usize(..16).saturating_sub(12)];
                self.rng.usize(1..most)
            }
            _ => self.rng.usize(1..5),
        };
        let style = self.rng.u16(..).into();
        let mut node = Node { id: self.nodes, construct, count, style, is_held, children: Vec::new() };
        self.nodes += 1;

        let mut left = budget.saturating_sub(1) / node.repeats();
        let may_panic = may_panic || construct == Construct::Catch;
        for others in (0..construct.children()).rev() {
            let share = if others == 0 { left } else { self.rng.usize(..=left) };
            left -= share;
            node.children.push(self.node(share, may_panic, is_held || construct == Construct::Run));
        }
        node
    }

    fn construct(&mut self, budget: usize, may_panic: bool, is_held: bool) -> Construct {
        loop {
            let construct = CONSTRUCTS[self.rng.usize(..CONSTRUCTS.len())];
            let chance_in_four = match construct {
                _ if (construct.children() == 0) != (budget <= 1) => 0,
                Construct::Panic | Construct::FailingLoop => usize::from(may_panic && cfg!(panic = "unwind")),
                // A shutdown makes a nested `run` panic.
                Construct::Run => usize::from(cfg!(panic = "unwind")),
                Construct::Isolate if is_held => 0,
                Construct::Catch | Construct::Cancel | Construct::SetLocal | Construct::Phased => 1,
                Construct::Repeat | Construct::Actor | Construct::Spin | Construct::Fail => 1,
                _ => 4,
            };
            if self.rng.usize(..4) < chance_in_four {
                return construct;
            }
        }
    }
}
