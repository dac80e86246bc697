//! The graph as the simulator reads it. Simulated processors jump all over a large one, so whatever the end of a
//! step needs lies together, and only steps that wait for other tasks have a count.

use crate::analysis::EdgeKind;
use crate::analysis::graph::Dag;
use crate::analysis::log::NONE;

pub(super) struct Plan<'g> {
    pub(super) dag: &'g Dag,
    entries: Vec<Entry>,
    pub(super) meetings: Vec<Meeting>,
    /// The numbers of the meetings that follow each step, one step after another.
    followers: Vec<u32>,
    pub(super) roots: Vec<u32>,
}

pub(super) struct Entry {
    pub(super) cost: u64,
    /// The next step of its task, if that is no meeting.
    pub(super) next: u32,
    /// The first step of the task that it starts.
    pub(super) child: u32,
    followers_start: u32,
    followers_end: u32,
}

/// A step that has some edge other than the one that starts or continues its task.
#[derive(Clone, Copy)]
pub(super) struct Meeting {
    pub(super) step: u32,
    /// The step before it in its task.
    pub(super) after: u32,
    pub(super) arrivals: u32,
    pub(super) is_junction: bool,
}

impl<'g> Plan<'g> {
    pub(super) fn new(dag: &'g Dag) -> Plan<'g> {
        let entry = |cost| Entry { cost, next: NONE, child: NONE, followers_start: 0, followers_end: 0 };
        let mut entries: Vec<Entry> = dag.steps.iter().map(|step| entry(step.cost)).collect();
        let (mut meetings, mut roots, mut arrivals, mut unseen) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for edges in dag.edges.chunk_by(|a, b| a.to == b.to) {
            let (from, step) = (edges[0].from as usize, edges[0].to);
            roots.extend(std::mem::replace(&mut unseen, step + 1)..step);
            match (edges.len(), edges[0].kind) {
                (1, EdgeKind::Continue) => entries[from].next = step,
                (1, EdgeKind::Spawn) => entries[from].child = step,
                (count, _) => {
                    edges.iter().for_each(|edge| entries[edge.from as usize].followers_end += 1);
                    arrivals.push(edges);
                    let (after, is_junction) = (dag.step(step).after, dag.step(step).task == NONE);
                    meetings.push(Meeting { step, after, arrivals: count as u32, is_junction });
                }
            }
        }
        roots.extend(unseen..dag.steps.len() as u32);
        let mut total = 0;
        for entry in &mut entries {
            entry.followers_start = total;
            total += std::mem::replace(&mut entry.followers_end, total);
        }
        let mut followers = vec![0; total as usize];
        for (edges, number) in arrivals.into_iter().zip(0..) {
            for edge in edges {
                let end = &mut entries[edge.from as usize].followers_end;
                followers[*end as usize] = number;
                *end += 1;
            }
        }
        Plan { dag, entries, meetings, followers, roots }
    }

    #[inline]
    pub(super) fn entry(&self, step: u32) -> &Entry {
        &self.entries[step as usize]
    }

    #[inline]
    pub(super) fn meetings_after(&self, step: u32) -> &[u32] {
        let entry = self.entry(step);
        &self.followers[entry.followers_start as usize..entry.followers_end as usize]
    }
}
