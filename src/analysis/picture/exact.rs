//! The timelines of a computation graph, step by step: the one that was recorded, and a simulated one.

use super::text::short_line;
use crate::analysis::graph::{Dag, index};
use crate::analysis::log::{NONE, Slice};
use crate::analysis::timeline::{Bar, Caption, Flow, Point, Timeline, Track};
use crate::analysis::{Cost, EdgeKind, Schedule};
use crate::raw::Start;
use std::collections::BTreeMap;

impl Dag {
    /// The recorded slices in order of time. With each, whether a worker began it by taking from another: a new
    /// child, or the continuation of a parent that had stepped aside.
    fn slices_with_steals(&self) -> Vec<(Slice, bool)> {
        let mut slices: Vec<(Slice, bool)> = self.slices.iter().map(|&slice| (slice, false)).collect();
        // Each worker's are in order already, so this only merges them.
        slices.sort_by_key(|(slice, _)| slice.start);
        let mut ends = vec![0; self.tasks.len()];
        slices.iter().for_each(|(slice, _)| ends[self.step(slice.step).task as usize] = slice.end);
        // A parent that goes on after its forked child has ended was resumed, not stolen.
        let mut stealable_until = vec![0; self.steps.len()];
        for (task, end) in self.tasks.iter().zip(ends) {
            let Some(parent) = index(self.step(task.first).after) else { continue };
            stealable_until[task.first as usize] = u64::MAX;
            if task.how == Start::Fork {
                stealable_until[self.steps[parent].next as usize] = end;
            }
        }
        // Who ran each step last.
        let mut workers = vec![NONE; self.steps.len()];
        for (slice, is_stolen) in &mut slices {
            let (step, until) = (slice.step as usize, stealable_until[slice.step as usize]);
            let is_child = until == u64::MAX;
            if slice.start < until {
                let before = workers[if is_child { self.steps[step].after as usize } else { step }];
                *is_stolen = before != NONE && slice.worker != NONE && before != slice.worker;
                if is_child || *is_stolen {
                    stealable_until[step] = 0;
                }
            }
            workers[step] = slice.worker;
        }
        slices
    }

    /// `lines` has the rank of each step's source line, if bars are to be coloured by that.
    fn describe<'a>(&'a self, lines: &'a [u32]) -> Box<dyn Fn(u32) -> Caption + 'a> {
        let is_critical = self.criticality();
        Box::new(move |step| {
            let (site, node) = (self.task_of(step).map(|task| task.site), self.step(step));
            Caption {
                name: self
                    .name_of(step)
                    .map(String::from)
                    .or(site.map(short_line))
                    .unwrap_or("junction".into()),
                line: site.map_or(String::new(), ToString::to_string),
                colour: lines.get(step as usize).map_or(0, |&line| line as usize),
                is_critical: is_critical[step as usize],
                numbers: vec![("step", step.into()), ("task", node.task.into()), ("cost", node.cost)],
            }
        })
    }

    pub(super) fn recorded_timeline<'a>(&'a self, lines: &'a [u32]) -> Timeline<'a> {
        // Several threads can have one worker's number, or none. Each slice gets the first of its tracks that is free.
        let slices = self.slices_with_steals();
        let mut by_worker: BTreeMap<u32, Vec<Vec<Bar>>> = BTreeMap::new();
        let mut places = Vec::with_capacity(slices.len());
        for (slice, _) in &slices {
            let tracks = by_worker.entry(slice.worker).or_default();
            let is_free = |bars: &Vec<Bar>| bars.last().is_none_or(|last| last.end <= slice.start);
            let place = tracks.iter().position(is_free).unwrap_or(tracks.len());
            tracks.resize_with(tracks.len().max(place + 1), Vec::new);
            tracks[place].push(Bar::new(slice.start, slice.end, slice.step));
            places.push(place as u32);
        }
        let (mut tracks, mut firsts) = (Vec::new(), BTreeMap::new());
        for (worker, own) in by_worker {
            firsts.insert(worker, tracks.len() as u32);
            let name = if worker == NONE { "other threads".into() } else { format!("worker {worker}") };
            let name = |place| if place == 0 { name.clone() } else { format!("{name} ({})", place + 1) };
            tracks.extend(own.into_iter().enumerate().map(|(place, bars)| Track { name: name(place), bars }));
        }

        // Where each step first began, and last ended.
        let mut ends: Vec<Option<(Point, Point)>> = vec![None; self.steps.len()];
        let mut flows = Vec::new();
        for (&(slice, is_steal), place) in slices.iter().zip(places) {
            let point = |time| Point { track: firsts[&slice.worker] + place, time };
            let (step, to) = (slice.step as usize, point(slice.start));
            let before = ends[step].or_else(|| ends[index(self.steps[step].after)?]);
            flows.extend(before.filter(|_| is_steal).map(|(_, from)| Flow { from, to, is_steal }));
            ends[step] = Some((ends[step].map_or(to, |(first, _)| first), point(slice.end)));
        }
        let steals = flows.len() as u64;
        // Of all that a step waited for, only the last to end has held it up.
        for arrivals in self.edges.chunk_by(|a, b| a.to == b.to) {
            let others =
                arrivals.iter().filter(|edge| !matches!(edge.kind, EdgeKind::Continue | EdgeKind::Spawn));
            let from = others.filter_map(|edge| Some(ends[edge.from as usize]?.1)).max_by_key(|end| end.time);
            let points =
                from.zip(ends[arrivals[0].to as usize]).filter(|(from, (to, _))| from.track != to.track);
            flows.extend(points.map(|(from, (to, _))| Flow { from, to, is_steal: false }));
        }
        Timeline { tracks, flows, steals, grain: 0, unit: Cost::Time, describe: self.describe(lines) }
    }

    pub(super) fn simulated_timeline<'a>(
        &'a self,
        schedule: &Schedule<'_>,
        lines: &'a [u32],
    ) -> Timeline<'a> {
        let processors = schedule.slots().iter().map(|slot| slot.processor + 1).max().unwrap_or(0);
        let track = |number| Track { name: format!("processor {number}"), bars: Vec::new() };
        let (mut tracks, mut flows): (Vec<Track>, _) = ((1..=processors).map(track).collect(), Vec::new());
        for slot in schedule.slots() {
            tracks[slot.processor].bars.push(Bar::new(slot.start, slot.end, slot.step as u32));
            let to = Point { track: slot.processor as u32, time: slot.start };
            flows.extend(slot.is_stolen.then_some(Flow { from: to, to, is_steal: true }));
        }
        let steals = schedule.steals() as u64;
        Timeline { tracks, flows, steals, grain: 0, unit: self.unit, describe: self.describe(lines) }
    }
}
