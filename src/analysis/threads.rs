//! How many threads a program needs, and how many it can use.

use super::Graph;
use super::graph::{Adjacency, Ancestry, Dag, index};
use super::log::NONE;
use std::collections::HashSet;
use std::ops::RangeInclusive;

/// The largest graph whose counts are worked out exactly.
const SMALL_STEPS: usize = 2048;

/// The most tasks, and the most states, in the search for the fewest blocking threads.
const SMALL_TASKS: usize = u64::BITS as usize;
const MOST_STATES: usize = 50_000;

/// What [`Graph::threads`] finds for each way of [`Waiting`](crate::Waiting).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Threads {
    /// A task that waits gives up its thread.
    pub cooperative: ThreadCounts,
    /// A task keeps its thread from its start to its end.
    pub blocking: ThreadCounts,
}

/// Two counts of threads. Each is known to lie in its range, which holds one number if it is exact.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadCounts {
    /// The fewest with which some schedule completes the program.
    pub fewest: RangeInclusive<usize>,
    /// The most that any schedule has busy or blocked at once.
    pub most: RangeInclusive<usize>,
}

impl Graph {
    /// The fewest and the most threads of a cooperative and of a blocking runtime, if every task is queued for any
    /// idle thread and a blocked thread runs nothing else.
    ///
    /// The most are exact up to 2,048 steps. The fewest blocking threads are exact up to 64 tasks, unless the
    /// search runs out of its 50,000 states, and at any size if the bounds meet.
    ///
    /// ```
    /// let ((), graph) = serrano::analysis::record(|cx| serrano::finish(async move { cx.spawn(async {}) }));
    /// let threads = graph.threads();
    /// assert_eq!((threads.cooperative.fewest, threads.blocking.fewest), (1..=1, 2..=2));
    /// ```
    #[track_caller]
    pub fn threads(&self) -> Threads {
        let dag = self.dag();
        // A busy thread has a step, and a thread that is busy or blocked has a whole task.
        let steps = (0..dag.steps.len() as u32).filter(|&step| dag.step(step).task != NONE);
        let steps: Vec<(u32, u32)> = steps.map(|step| (step, step)).collect();
        let tasks: Vec<(u32, u32)> = dag.tasks.iter().map(|task| (task.first, task.last)).collect();
        Threads {
            cooperative: ThreadCounts { fewest: 1..=1, most: most_at_once(dag, &steps) },
            blocking: ThreadCounts { fewest: fewest_blocking(dag), most: most_at_once(dag, &tasks) },
        }
    }
}

/// The most of `spans`, each from a first step to a last, of which none must end before another begins.
fn most_at_once(dag: &Dag, spans: &[(u32, u32)]) -> RangeInclusive<usize> {
    if dag.steps.len() > SMALL_STEPS {
        return widest_level(dag, spans)..=dag.tasks.len();
    }
    let mut earlier = vec![[0u64; SMALL_STEPS / 64]; dag.steps.len()];
    for edge in &dag.edges {
        let (inherited, own) = (earlier[edge.from as usize], &mut earlier[edge.to as usize]);
        own.iter_mut().zip(inherited).for_each(|(word, more)| *word |= more);
        own[edge.from as usize / 64] |= 1 << (edge.from % 64);
    }
    let precedes = |a: usize, b: usize| {
        let (last, first) = (spans[a].1 as usize, spans[b].0 as usize);
        earlier[first][last / 64] >> (last % 64) & 1 == 1
    };
    // Dilworth's theorem: the widest antichain is as large as the fewest chains that cover everything.
    let width = spans.len() - largest_matching(spans.len(), precedes);
    width..=width
}

/// Grows a matching by one shortest augmenting path for each item.
fn largest_matching(items: usize, may_pair: impl Fn(usize, usize) -> bool) -> usize {
    let (mut left_of, mut right_of) = (vec![None; items], vec![None; items]);
    for start in 0..items {
        let mut reached_from = vec![start; items];
        let mut unreached: Vec<usize> = (0..items).collect();
        let mut frontier = std::collections::VecDeque::from([start]);
        let mut free = None;
        while let (Some(left), None) = (frontier.pop_front(), free) {
            for right in unreached.extract_if(.., |right| may_pair(left, *right)) {
                reached_from[right] = left;
                match left_of[right] {
                    Some(partner) => frontier.push_back(partner),
                    None => free = free.or(Some(right)),
                }
            }
        }
        while let Some(right) = free {
            left_of[right] = Some(reached_from[right]);
            free = right_of[reached_from[right]].replace(right);
        }
    }
    left_of.iter().flatten().count()
}

/// A lower bound: the most spans under way at once if every step takes one tick, and either all start as early as
/// they can or all as late.
fn widest_level(dag: &Dag, spans: &[(u32, u32)]) -> usize {
    let (mut early, mut late) = (vec![0; dag.steps.len()], vec![dag.steps.len() - 1; dag.steps.len()]);
    for edge in &dag.edges {
        early[edge.to as usize] = early[edge.to as usize].max(early[edge.from as usize] + 1);
    }
    for edge in dag.edges.iter().rev() {
        late[edge.from as usize] = late[edge.from as usize].min(late[edge.to as usize] - 1);
    }
    widest(&early, spans).max(widest(&late, spans))
}

fn widest(levels: &[usize], spans: &[(u32, u32)]) -> usize {
    let mut changes = vec![0isize; levels.len() + 1];
    for &(first, last) in spans {
        changes[levels[first as usize]] += 1;
        changes[levels[last as usize] + 1] -= 1;
    }
    let widths = changes.iter().scan(0, |width, change| {
        *width += change;
        Some(width.unsigned_abs())
    });
    widths.max().unwrap_or(0)
}

/// A blocking run in which every started task goes as far as it can before another starts. That never does harm.
#[derive(Clone)]
struct Progress {
    waiting: Vec<u32>,
    /// The tasks that could start, newest last.
    startable: Vec<u32>,
    live: usize,
    /// Empty between starts, and kept for its memory.
    ready: Vec<u32>,
}

impl Progress {
    fn new(dag: &Dag, successors: &Adjacency) -> Progress {
        let waiting = successors.degrees();
        let startable =
            (0..dag.tasks.len() as u32).filter(|&task| waiting[dag.tasks[task as usize].first as usize] == 0);
        Progress { startable: startable.collect(), waiting, live: 0, ready: Vec::new() }
    }

    /// Starts the startable task at `position`, and returns whether it has run to its end.
    fn start(&mut self, dag: &Dag, successors: &Adjacency, position: usize) -> bool {
        let task = &dag.tasks[self.startable.swap_remove(position) as usize];
        let mut has_ended = false;
        self.ready.push(task.first);
        self.live += 1;
        while let Some(step) = self.ready.pop() {
            self.live -= usize::from(dag.task_of(step).is_some_and(|own| own.last == step));
            has_ended |= step == task.last;
            for &next in successors.of(step) {
                self.waiting[next as usize] -= 1;
                match dag.task_of(next) {
                    _ if self.waiting[next as usize] > 0 => {}
                    Some(child) if child.first == next => self.startable.push(dag.step(next).task),
                    _ => self.ready.push(next),
                }
            }
        }
        has_ended
    }
}

fn fewest_blocking(dag: &Dag) -> RangeInclusive<usize> {
    let successors = dag.successors();
    let start = Progress::new(dag, &successors);
    // Two schedules give upper bounds: newest task first, and the order of a serial run.
    let peak = |choose: &mut dyn FnMut(&mut Progress) -> Option<usize>| {
        let (mut run, mut peak) = (start.clone(), 1);
        while let Some(position) = choose(&mut run) {
            peak = peak.max(run.live + 1);
            run.start(dag, &successors, position);
        }
        peak
    };
    let mut serial = 0..dag.tasks.len() as u32;
    let enough = peak(&mut |run| run.startable.len().checked_sub(1)).min(peak(&mut |run| {
        run.startable.clear();
        run.startable.push(serial.next()?);
        Some(0)
    }));
    let mut needed = deepest_nest(dag);
    let mut budget =
        if dag.tasks.len() <= SMALL_TASKS && dag.steps.len() <= SMALL_STEPS { MOST_STATES } else { 0 };
    while needed < enough {
        match completes_with(dag, &successors, &start, needed, &mut budget) {
            Some(true) => return needed..=needed,
            Some(false) => needed += 1,
            None => break,
        }
    }
    needed..=enough
}

/// A lower bound: the longest chain of tasks, each of which lives wholly within the life of the one before.
fn deepest_nest(dag: &Dag) -> usize {
    let family = Ancestry::new(dag.tasks.len(), |task| index(dag.tasks[task].parent));
    let mut depths = vec![1; dag.tasks.len()];
    for edge in &dag.edges {
        let (inner, outer) = (dag.step(edge.from).task, dag.step(edge.to).task);
        let ends_inner = dag.task_of(edge.from).is_some_and(|task| task.last == edge.from);
        if ends_inner && outer != NONE && family.is_ancestor(outer, inner) {
            depths[outer as usize] = depths[outer as usize].max(depths[inner as usize] + 1);
        }
    }
    depths.into_iter().max().unwrap_or(1)
}

/// Tries every order of starting the tasks. `None` if the budget of states runs out.
fn completes_with(
    dag: &Dag,
    successors: &Adjacency,
    start: &Progress,
    threads: usize,
    budget: &mut usize,
) -> Option<bool> {
    *budget = budget.checked_sub(1)?;
    let (mut seen, mut open) = (HashSet::new(), vec![(0u64, start.clone())]);
    while let Some((started, state)) = open.pop() {
        if state.startable.is_empty() {
            return Some(true);
        }
        let mut choices = Vec::new();
        for (position, task) in state.startable.iter().enumerate().filter(|_| state.live < threads) {
            *budget = budget.checked_sub(1)?;
            let mut next = state.clone();
            let has_ended = next.start(dag, successors, position);
            if has_ended {
                // It keeps no thread, so nothing is gained by starting another first.
                choices.clear();
            }
            choices.push((started | 1 << task, next));
            if has_ended {
                break;
            }
        }
        open.extend(choices.into_iter().filter(|(started, _)| seen.insert(*started)));
    }
    Some(false)
}
