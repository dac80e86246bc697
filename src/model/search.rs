//! The whole search: one of loom's for each plan.

use super::execution::Execution;
use super::placement;
use super::plan::{Plan, Survey};
use crate::error::panic_text;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt::Write;
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

/// The default of `LOOM_MAX_BRANCHES`. Loom's own leaves too few once each ordering has taken some.
const MAX_BRANCHES: usize = 10_000;

/// The default of `LOOM_MAX_PREEMPTIONS` for a program whose tasks must share threads.
const CROWDED_PREEMPTIONS: usize = 2;

/// The default of `SERRANO_MAX_SUSPENSIONS`.
const SUSPENSIONS: usize = 1;

const CUT_SHORT: &str = "the search was cut short; raise or unset LOOM_MAX_DURATION and LOOM_MAX_PERMUTATIONS, \
                         or shrink it with LOOM_MAX_PREEMPTIONS";

/// Boxed, because the first of loom's threads has a small stack.
pub(super) type Program = Arc<dyn Fn() -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync>;

std::thread_local!(pub(super) static SURVEY: RefCell<Survey> = RefCell::default());

pub(super) struct Failure {
    pub(super) report: String,
    /// The saved plan, and which execution of its search failed, from 1. `None` if the search was only cut short.
    pub(super) execution: Option<(String, usize)>,
}

/// Why a search of loom's ended early.
pub(super) enum Halt {
    Finding(String),
    CutShort,
    /// The program has too many tasks to be searched with no bound.
    NeedsBound,
    /// A task has shown a habit that the plan does not allow for.
    Learned,
    Replayed,
}

/// Loom's settings for one plan.
pub(super) fn loom_for(plan: &Plan) -> loom::model::Builder {
    let mut loom = loom::model::Builder::new();
    if std::env::var_os("LOOM_MAX_BRANCHES").is_none() {
        loom.max_branches = MAX_BRANCHES;
    }
    // Loom would report the part that it had searched as a pass, so `search` keeps these limits instead.
    (loom.max_permutations, loom.max_duration, loom.checkpoint_file) = (None, None, None);
    loom.preemption_bound = plan.preemptions;
    loom
}

fn most_suspensions() -> usize {
    let Some(value) = std::env::var_os("SERRANO_MAX_SUSPENSIONS") else { return SUSPENSIONS };
    let number = value.to_str().and_then(|text| text.trim().parse().ok());
    number.unwrap_or_else(|| {
        panic!("SERRANO_MAX_SUSPENSIONS is {value:?}; set it to a whole number, such as 2")
    })
}

/// Says what was covered, or what was found.
pub(super) fn search(program: &Program) -> Result<String, Failure> {
    let (limits, most_suspensions) = (loom::model::Builder::new(), most_suspensions());
    let (most, deadline) = (limits.max_permutations, limits.max_duration.map(|time| Instant::now() + time));
    let (mut rounds, mut preemptions, mut has_suspended) = (0, limits.preemption_bound, false);
    let mut plans = VecDeque::new();
    while !plans.is_empty() || placement::needs_round(rounds) {
        let plan = plans.pop_front().unwrap_or_else(|| {
            rounds += 1;
            // First, since the variations of the next depend on what it shows.
            Plan { round: rounds - 1, always_suspends: most_suspensions > 0, ..Plan::default() }
        });
        let (before, habits) = SURVEY.with_borrow_mut(|survey| {
            survey.checkpoints.clear();
            (survey.executions, survey.habits.clone())
        });
        let plan = Plan { preemptions, habits, ..plan };
        let go_on = move |plan: &Plan, survey: &Survey| {
            if most.is_some_and(|most| survey.executions > most)
                || deadline.is_some_and(|end| Instant::now() >= end)
            {
                Err(Halt::CutShort)
            } else if placement::is_crowded() && plan.preemptions.is_none() {
                Err(Halt::NeedsBound)
            } else if survey.habits != plan.habits {
                Err(Halt::Learned)
            } else {
                Ok(())
            }
        };
        let ended = check(&loom_for(&plan), program, &plan, go_on);
        let executions = SURVEY.with_borrow(|survey| survey.executions);
        let fail = |finding: &str, execution| {
            let report = format!("serrano::model failed at execution {executions}: {finding}{}", warnings());
            Err(Failure { report, execution })
        };
        match ended {
            Ok(()) => SURVEY.with_borrow(|survey| {
                if plan.always_suspends && !survey.checkpoints.is_empty() {
                    plans.push_back(Plan { always_suspends: false, ..plan.clone() });
                }
                has_suspended |=
                    !plan.suspensions.iter().all(|it| survey.tosses.contains(it)) || most_suspensions == 0;
                plans.extend(survey.variations(&plan, most_suspensions));
            }),
            Err(Halt::Finding(finding)) => return fail(&finding, Some((plan.save(), executions - before))),
            Err(Halt::CutShort) => return fail(CUT_SHORT, None),
            Err(halt) => {
                if matches!(halt, Halt::NeedsBound) {
                    preemptions = Some(CROWDED_PREEMPTIONS);
                }
                plans.push_front(plan);
            }
        }
    }
    let executions = SURVEY.with_borrow(|survey| survey.executions);
    let mut coverage = format!("{executions} executions of {}", placement::describe(rounds));
    if let Some(bound) = preemptions {
        _ = write!(coverage, ", with at most {bound} preemptions");
    }
    if has_suspended {
        _ = write!(
            coverage,
            "\n  pruned: at most {most_suspensions} of the awaits that need not wait suspended, or all did"
        );
    }
    if SURVEY.with_borrow(|survey| !survey.tosses.is_empty()) {
        _ = write!(
            coverage,
            "\n  pruned: at most {most_suspensions} of the choices of which values share a partial result was varied"
        );
    }
    for task in SURVEY.with_borrow(|survey| survey.spinning.clone()).values() {
        _ = write!(coverage, "\n  pruned: {task} spins, so it was made to let others run");
    }
    Ok(coverage + &warnings())
}

fn warnings() -> String {
    let warn = |task: &String| {
        format!(
            "\nwarning: {task} was woken by something that the model does not know, such as another crate's lock \
             or channel. The model neither varies its order nor sees what it orders; use `serrano::modelled` here"
        )
    };
    SURVEY.with_borrow(|survey| survey.woken_from_outside.values().map(warn).collect())
}

/// Runs the program under each of loom's schedules, up to its first failure or until `go_on` says to stop. Loom can be
/// left early only by unwinding.
pub(super) fn check(
    loom: &loom::model::Builder,
    program: &Program,
    plan: &Plan,
    go_on: impl Fn(&Plan, &Survey) -> Result<(), Halt> + Send + Sync + 'static,
) -> Result<(), Halt> {
    let (program, plan) = (program.clone(), Arc::new(plan.clone()));
    let each = move || {
        SURVEY.with_borrow_mut(|survey| survey.executions += 1);
        let ended = Execution::run(plan.clone(), program.clone()).map_err(Halt::Finding);
        if let Err(halt) = ended.and_then(|()| SURVEY.with_borrow(|survey| go_on(&plan, survey))) {
            // The other threads must end first, or loom would unwind them too.
            Execution::join_workers();
            panic::resume_unwind(Box::new(halt));
        }
    };
    panic::catch_unwind(AssertUnwindSafe(|| loom.check(each))).map_err(|payload| {
        let of_loom = |other: Box<_>| Halt::Finding(Execution::with_last_story(panic_text(&*other)));
        payload.downcast().map_or_else(of_loom, |halt| *halt)
    })
}
