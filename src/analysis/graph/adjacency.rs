//! The edges of a graph, grouped by one of their ends.

pub(in crate::analysis) struct Adjacency {
    /// Where each node's neighbours begin, and where the last one's end.
    starts: Vec<u32>,
    neighbours: Vec<u32>,
}

impl Adjacency {
    /// Each node's neighbours keep the order in which `pairs` gives them.
    pub(in crate::analysis) fn new(
        nodes: usize,
        pairs: impl Iterator<Item = (u32, u32)> + Clone,
    ) -> Adjacency {
        let mut starts = vec![0u32; nodes + 2];
        pairs.clone().for_each(|(node, _)| starts[node as usize + 2] += 1);
        (2..starts.len()).for_each(|node| starts[node] += starts[node - 1]);
        let mut neighbours = vec![0; starts[nodes + 1] as usize];
        pairs.for_each(|(node, neighbour)| {
            let next = &mut starts[node as usize + 1];
            neighbours[*next as usize] = neighbour;
            *next += 1;
        });
        starts.pop();
        Adjacency { starts, neighbours }
    }

    #[inline]
    pub(in crate::analysis) fn of(&self, node: u32) -> &[u32] {
        &self.neighbours[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    /// How often each node is a neighbour.
    pub(in crate::analysis) fn degrees(&self) -> Vec<u32> {
        let mut degrees = vec![0; self.starts.len() - 1];
        self.neighbours.iter().for_each(|&node| degrees[node as usize] += 1);
        degrees
    }

    /// Each node's rank in a depth-first topological order. `arrange` is given the nodes that have just become
    /// ready and the ranks so far, and puts the one that is to go first at the end.
    pub(in crate::analysis) fn ranks(&self, arrange: impl Fn(&mut [u32], &[u32])) -> Vec<u32> {
        let mut waiting = self.degrees();
        let mut ranks = vec![u32::MAX; waiting.len()];
        let mut ready: Vec<u32> =
            (0..waiting.len() as u32).filter(|&node| waiting[node as usize] == 0).collect();
        arrange(&mut ready, &ranks);
        let mut next_rank = 0;
        while let Some(node) = ready.pop() {
            ranks[node as usize] = next_rank;
            next_rank += 1;
            let before = ready.len();
            for &next in self.of(node) {
                waiting[next as usize] -= 1;
                if waiting[next as usize] == 0 {
                    ready.push(next);
                }
            }
            if ready.len() > before + 1 {
                arrange(&mut ready[before..], &ranks);
            }
        }
        ranks
    }
}

/// A forest, each of whose nodes has a higher number than its parent.
pub(in crate::analysis) struct Ancestry {
    /// For each node, its place in preorder and the size of its subtree.
    extents: Vec<(u32, u32)>,
}

impl Ancestry {
    pub(in crate::analysis) fn new(nodes: usize, parent: impl Fn(usize) -> Option<usize>) -> Ancestry {
        let mut extents = vec![(0, 1); nodes];
        for node in (0..nodes).rev() {
            if let Some(parent) = parent(node) {
                extents[parent].1 += extents[node].1;
            }
        }
        // The next free place under each node, and last that among the roots.
        let mut free = vec![0; nodes + 1];
        for (node, (place, size)) in extents.iter_mut().enumerate() {
            let among = parent(node).unwrap_or(nodes);
            *place = free[among];
            free[among] += *size;
            free[node] = *place + 1;
        }
        Ancestry { extents }
    }

    /// A node is its own ancestor.
    #[inline]
    pub(in crate::analysis) fn is_ancestor(&self, upper: u32, lower: u32) -> bool {
        let (place, size) = self.extents[upper as usize];
        self.extents[lower as usize].0.wrapping_sub(place) < size
    }
}
