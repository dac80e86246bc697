//! Replays the accesses to one cell against the history of each of its elements.
//!
//! Elements do not affect each other, so a large slice is taken a band at a time, whose histories stay in the cache.

use super::actors::Turn;
use super::history::{Class, Histories, Touch, UNTOUCHED};
use crate::analysis::log::{CellId, NONE, Run};

/// The elements in a band.
const BAND: usize = 1 << 16;

/// In place of the history of a location that has been reported.
const REPORTED: u32 = NONE;

pub(super) struct Found {
    pub(super) cell: CellId,
    pub(super) index: usize,
    pub(super) first: Touch,
    pub(super) second: Touch,
}

/// What the latest few accesses did to the histories that they met.
type Memo = [Option<(u32, Class, u32, Result<u32, Touch>)>; 16];

pub(super) struct Detector {
    histories: Histories,
    /// The history of each element of the band in hand, which begins at element `low`.
    shadow: Vec<u32>,
    low: usize,
    memo: Memo,
    pub(super) found: Vec<Found>,
}

impl Detector {
    pub(super) fn new(histories: Histories) -> Detector {
        Detector { histories, shadow: Vec::new(), low: 0, memo: [None; 16], found: Vec::new() }
    }

    /// Goes through accesses to one cell, which are in serial order.
    pub(super) fn check(&mut self, runs: &[&Run], turn_of: impl Fn(&Run) -> Option<Turn>) {
        if runs.first().map(|run| run.step) == runs.last().map(|run| run.step) {
            return;
        }
        let (lowest, highest) = runs
            .iter()
            .fold((usize::MAX, 0), |(low, high), run| (run.first.min(low), run.highest().max(high)));
        // A run waits at the next band that it touches.
        let mut bands: Vec<Vec<u32>> = vec![Vec::new(); (highest - lowest) / BAND + 1];
        runs.iter().zip(0..).for_each(|(run, number)| bands[(run.first - lowest) / BAND].push(number));
        for band in 0..bands.len() {
            let mut waiting = std::mem::take(&mut bands[band]);
            if waiting.is_empty() {
                continue;
            }
            waiting.sort();
            self.begin_band(lowest + band * BAND, highest);
            for number in waiting {
                let (run, lock_sets) = (runs[number as usize], &mut self.histories.lock_sets);
                let locks =
                    turn_of(run).map_or(run.locks, |turn| lock_sets.with_exclusive(run.locks, turn.actor));
                let touch =
                    Touch { step: run.step, class: Class { locks, is_write: run.is_write }, site: run.site };
                if let Some(next) = self.apply(run, touch) {
                    bands[(next - lowest) / BAND].push(number);
                }
            }
        }
    }

    fn begin_band(&mut self, low: usize, highest: usize) {
        self.shadow.clear();
        self.shadow.resize(BAND.min(highest - low + 1), UNTOUCHED);
        (self.low, self.memo) = (low, [None; 16]);
        self.histories.forget_all();
    }

    /// Applies what lies in the band, and gives the lowest element beyond it.
    fn apply(&mut self, run: &Run, touch: Touch) -> Option<usize> {
        let (low, end, pitch) = (self.low, self.low + self.shadow.len(), run.pitch as usize);
        let mut beyond = usize::MAX;
        let passed = if run.last < low { (low - run.last).div_ceil(pitch) } else { 0 };
        for row in passed..usize::from(run.rows) {
            let (mut first, last) = (run.first + row * pitch, run.last + row * pitch);
            if first >= end {
                beyond = beyond.min(first);
                break;
            }
            if first < low {
                first += (low - first).next_multiple_of(run.stride);
            }
            let stopped = low + self.apply_row(run, touch, first - low, end.min(last + 1) - low);
            if stopped <= last {
                beyond = beyond.min(stopped);
            }
        }
        (beyond != usize::MAX).then_some(beyond)
    }

    /// Takes and gives places in the band. It stops at the first that is not before `end`.
    fn apply_row(&mut self, run: &Run, touch: Touch, mut at: usize, end: usize) -> usize {
        let shadow = &mut self.shadow[..end];
        while let Some(&before) = shadow.get(at) {
            let slot = &mut self.memo[(2 * before as usize + usize::from(run.is_write)) % 16];
            let outcome = match *slot {
                _ if before == REPORTED => Ok(REPORTED),
                Some((step, class, history, outcome))
                    if (history, step, class) == (before, touch.step, touch.class) =>
                {
                    outcome
                }
                _ => slot.insert((touch.step, touch.class, before, self.histories.extend(before, touch))).3,
            };
            match outcome {
                Ok(after) => at += replace_while_equal(&mut shadow[at..], run.stride, before, after),
                Err(first) => {
                    self.found.push(Found { cell: run.cell, index: self.low + at, first, second: touch });
                    shadow[at] = REPORTED;
                    at += run.stride;
                }
            }
        }
        at
    }
}

/// Replaces every `stride`-th element for as long as they are `before`, and returns where it stopped.
fn replace_while_equal(elements: &mut [u32], stride: usize, before: u32, after: u32) -> usize {
    let mut at = 0;
    if stride == 1 {
        // Whole blocks, which the compiler turns into vector instructions.
        for block in elements.as_chunks_mut::<8>().0 {
            if block.iter().fold(0, |differences, element| differences | element ^ before) != 0 {
                break;
            }
            *block = [after; 8];
            at += 8;
        }
    }
    while let Some(element) = elements.get_mut(at).filter(|element| **element == before) {
        *element = after;
        at += stride;
    }
    at
}
