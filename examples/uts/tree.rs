//! The trees of the Unbalanced Tree Search benchmark (Olivier et al.), and a parallel search of them.
//!
//! A node's children follow from a hash of its path, so nobody can tell where the work lies without doing it.

use serrano::Cx;
use std::ops::{Add, Range};

#[derive(Clone, Copy)]
pub struct Tree {
    pub shape: Shape,
    /// The root's children in a binomial tree, and their expected number in a geometric one.
    pub branching: f64,
    pub seed: u32,
}

#[derive(Clone, Copy)]
pub enum Shape {
    /// A node other than the root has `children` with `probability`, and otherwise none.
    Binomial { probability: f64, children: u32 },
    /// Geometric, with the same expected branching at each level above `depth`.
    Fixed { depth: u32 },
    /// Geometric, with an expected branching that falls to zero at `depth`.
    Linear { depth: u32 },
}

pub const T1: Tree = Tree { shape: Shape::Fixed { depth: 10 }, branching: 4.0, seed: 19 };
pub const T3: Tree =
    Tree { shape: Shape::Binomial { probability: 0.124875, children: 8 }, branching: 2000.0, seed: 42 };

const MOST_GEOMETRIC_CHILDREN: u32 = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Summary {
    pub nodes: u64,
    pub depth: u32,
    pub leaves: u64,
}

impl Add for Summary {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let depth = self.depth.max(other.depth);
        Self { nodes: self.nodes + other.nodes, depth, leaves: self.leaves + other.leaves }
    }
}

/// Some of one node's children, with everything beneath them.
#[derive(Clone)]
pub struct Siblings {
    pub parent: [u8; 20],
    pub depth: u32,
    pub indices: Range<u32>,
}

impl Tree {
    /// The root, as the one child of a parent that does not exist.
    pub fn root(&self) -> Siblings {
        let mut parent = [0; 20];
        parent[16..].copy_from_slice(&self.seed.to_be_bytes());
        Siblings { parent, depth: 0, indices: 0..1 }
    }

    /// Visits one of `siblings`: gives its own summary, and its children.
    pub fn visit(&self, siblings: &Siblings, index: u32) -> (Summary, Siblings) {
        let depth = siblings.depth;
        let mut hash = sha1_smol::Sha1::from(siblings.parent);
        if depth > 0 {
            hash.update(&index.to_be_bytes());
        }
        let state = hash.digest().bytes();
        let children = self.child_count(state, depth);
        let summary = Summary { nodes: 1, depth, leaves: u64::from(children == 0) };
        (summary, Siblings { parent: state, depth: depth + 1, indices: 0..children })
    }

    /// Visits nodes for as long as there is no choice, and then halves what is left, if anything is.
    pub fn divide(&self, mut siblings: Siblings) -> (Summary, Option<(Siblings, Siblings)>) {
        let mut visited = Summary::default();
        while siblings.indices.len() == 1 {
            let (node, children) = self.visit(&siblings, siblings.indices.start);
            (visited, siblings) = (visited + node, children);
        }
        let Range { start, end } = siblings.indices;
        let half = |indices| Siblings { indices, ..siblings };
        let middle = start.midpoint(end);
        (visited, (start < end).then(|| (half(start..middle), half(middle..end))))
    }

    fn child_count(&self, [.., a, b, c, d]: [u8; 20], level: u32) -> u32 {
        let uniform = f64::from(u32::from_be_bytes([a & 0x7f, b, c, d])) / f64::from(1u32 << 31);
        let expected = match self.shape {
            Shape::Binomial { .. } if level == 0 => return self.branching as u32,
            Shape::Binomial { probability, children } => {
                return if uniform < probability { children } else { 0 };
            }
            Shape::Fixed { depth } | Shape::Linear { depth } if level >= depth => return 0,
            Shape::Fixed { .. } => self.branching,
            Shape::Linear { depth } => self.branching * (1.0 - f64::from(level) / f64::from(depth)),
        };
        let stop = 1.0 / (1.0 + expected);
        (((1.0 - uniform).ln() / (1.0 - stop).ln()) as u32).min(MOST_GEOMETRIC_CHILDREN)
    }
}

/// Searches `siblings` with no cutoff: every leaf is a branch of a join.
#[serrano::task]
pub async fn search<'env>(cx: Cx<'env>, tree: &'env Tree, siblings: Siblings) -> Summary {
    let (visited, halves) = tree.divide(siblings);
    let Some((left, right)) = halves else { return visited };
    let (left, right) = cx.join(search(cx, tree, left), search(cx, tree, right)).await;
    visited + left + right
}
