//! Whether a run has failed, and the search for a plainer schedule that fails in the same way.

use super::run::{Run, run};
use super::seed::{Seed, WINDOW_LIMIT};
use crate::error::panic_text;
use crate::raw::Stop;
use crate::story::Story;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::Once;

/// The search for a plainer schedule gives up after about this many steps.
const STEPS_FOR_SHORTENING: u64 = 2_000_000;

/// A schedule of this many turns is read at a glance, so the search stops there.
const SHORT_ENOUGH: u64 = 12;

std::thread_local! {
    /// Whether panics on this thread go unprinted, as repeats or as the winding down of a run that got stuck.
    static IS_QUIET: Cell<bool> = const { Cell::new(false) };
    /// While a run is going on, the text and the place of each of its panics.
    static PANICS: RefCell<Option<Vec<(String, String)>>> = const { RefCell::new(None) };
}

/// For the rest of this run. Its cancellation makes calls such as `run` panic, which would only mislead.
pub(super) fn hush_panics() {
    IS_QUIET.set(true);
}

pub(super) struct Failure {
    seed: Seed,
    finding: String,
    /// What two runs share if they fail in the same way: the place of the panic, or the kind of hang.
    kind: String,
    steps: u64,
    turns: u64,
    story: Story,
    is_repeatable: bool,
    pub(super) has_stalled: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Judge {
    most_steps: u64,
}

impl Judge {
    pub(super) fn new(most_steps: u64) -> Judge {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            let earlier = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |info| {
                let note = |panics: &mut Vec<_>| {
                    let place = info.location().map(ToString::to_string).unwrap_or_default();
                    panics.push((panic_text(info.payload()).to_owned(), place));
                };
                _ = PANICS.try_with(|panics| panics.borrow_mut().as_mut().map(note));
                if !IS_QUIET.get() {
                    earlier(info);
                }
            }));
        });
        Judge { most_steps }
    }

    /// Gives the program's value, and how many steps it took.
    pub(super) fn run<F>(self, seed: Seed, program: F) -> Result<(F::Output, u64), Box<Failure>>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let was_quiet = IS_QUIET.get();
        PANICS.set(Some(Vec::new()));
        let Run { outcome, steps, turns, story, has_stalled, was_disturbed } =
            run(seed, self.most_steps, program);
        IS_QUIET.set(was_quiet);
        let panics = PANICS.take().unwrap_or_default();
        let (finding, kind) = match outcome {
            Ok(Ok(value)) => return Ok((value, steps)),
            Ok(Err(Stop::Failed(failure))) => {
                let text = panic_text(&*failure.into_payload()).to_owned();
                match panics.into_iter().find(|(other, _)| *other == text) {
                    Some((_, place)) => (format!("a task panicked at {place}: {text}"), place),
                    None => (format!("a task panicked: {text}"), text),
                }
            }
            Ok(Err(Stop::Cancelled)) => ("the program was cancelled".to_owned(), String::new()),
            Err(stuck) => (stuck.clone(), stuck.lines().take(1).collect()),
        };
        Err(Box::new(Failure {
            seed,
            finding,
            kind,
            steps,
            turns,
            story,
            has_stalled,
            is_repeatable: !was_disturbed,
        }))
    }

    /// Narrows the seed's window from its end and then from its start, by halving, while the run fails as before.
    pub(super) fn shorten<F>(self, mut best: Box<Failure>, program: impl Fn() -> F) -> Box<Failure>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        IS_QUIET.set(true);
        let (seed, steps) = (best.seed, best.steps);
        // A plainer schedule that needs many more steps is of no use, and might never end.
        let judge = Judge { most_steps: self.most_steps.min(4 * steps + 100_000) };
        let mut attempts = STEPS_FOR_SHORTENING / (steps + 1);
        let mut fails = |seed: Seed, best: &mut Box<Failure>| {
            let Some(left) = attempts.checked_sub(1).filter(|_| best.turns > SHORT_ENOUGH) else {
                return false;
            };
            attempts = left;
            let again = judge.run(seed, program()).err().filter(|again| again.kind == best.kind);
            again.map(|again| *best = again).is_some()
        };
        // The end lies above `passes`, and at `until` if that is not 0.
        let (mut passes, mut until, mut upper) = (0, 0, WINDOW_LIMIT.min(steps + 1));
        while passes + 1 < upper {
            // Most faults need very little, so the first try is the plainest schedule of all.
            let middle = if passes == 0 { 1 } else { passes.midpoint(upper) };
            if fails(seed.within(0, middle), &mut best) {
                (until, upper) = (middle, middle)
            } else {
                passes = middle
            }
        }
        let mut from = 0;
        while from + 1 < upper {
            let middle = from.midpoint(upper);
            if fails(seed.within(middle, until), &mut best) { from = middle } else { upper = middle }
        }
        if steps < STEPS_FOR_SHORTENING {
            best.is_repeatable &=
                self.run(best.seed, program()).is_err_and(|again| again.steps == best.steps);
        }
        IS_QUIET.set(false);
        best
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}\n{}\nto repeat it, run this test with SERRANO_SEED={}",
            self.finding, self.story, self.seed.0
        )?;
        if !self.is_repeatable {
            f.write_str(
                "\nwarning: the seed alone does not decide this run. Look for a real thread or clock, a random \
                 number, the order of a `HashMap`, or a static that one run leaves to the next",
            )?;
        }
        Ok(())
    }
}
