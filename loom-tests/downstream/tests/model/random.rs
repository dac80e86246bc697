//! Random programs of three tasks: the model reaches whatever a seeded schedule gives.
//!
//! The table tries each call alone. This tries them together, where a search that is pruned too far would show.

use futures_lite::future::{or, poll_once};
use serrano::loom::sync::atomic::AtomicU32 as ModelledU32;
use serrano::*;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// The two children each own one promise, and a number says which.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Deed {
    Section,
    Count,
    Put,
    Wait(usize),
    Look(usize),
    Poll(usize),
    Select,
    Ask,
    Yield,
    Cancel,
    CheckCancellation,
}

/// Those of the two children and then of their parent. One of the three has two.
type Script = [[Option<Deed>; 2]; 3];

fn script(seed: u64) -> Script {
    use Deed::*;
    let mut random = fastrand::Rng::with_seed(seed);
    let longest = random.usize(..3);
    [0, 1, 2].map(|task| {
        [true, task == longest].map(|is_wanted| {
            let any = random.usize(..2);
            // A task waits only for an earlier one, so there is no deadlock.
            let (wait, select) = if task == 0 { (Put, Put) } else { (Wait(any % task), Select) };
            let deeds = [
                Section,
                Count,
                Put,
                wait,
                Look(any),
                Poll(any),
                select,
                Ask,
                Yield,
                Cancel,
                CheckCancellation,
            ];
            random.choice(deeds).filter(|_| is_wanted)
        })
    })
}

struct Tickets(u32);

impl Actor for Tickets {
    type Message = Reply<u32>;

    async fn handle(&mut self, reply: Reply<u32>, _: &mut Control<Reply<u32>>) {
        self.0 += 1;
        reply.send(self.0);
    }
}

struct Stage {
    is_modelled: bool,
    /// Whether a seeded run may switch tasks between any two deeds, as a pool can. A yield would also let a
    /// cancellation strike there, so this is only for scripts that have none.
    has_gaps: bool,
    sections: Isolated<u32>,
    counts: (AtomicU32, Option<ModelledU32>),
    values: [Shared<()>; 2],
    /// What each task has seen.
    seen: Mutex<[Vec<u32>; 3]>,
}

async fn act(
    stage: Arc<Stage>,
    task: usize,
    deeds: [Option<Deed>; 2],
    mut own: Option<Promise<()>>,
    tools: Tools,
) {
    let has_value = async |index: usize| stage.values[index].result().await.is_ok();
    for deed in deeds.into_iter().flatten() {
        if stage.has_gaps && !stage.is_modelled {
            yield_now().await;
        }
        let seen = match deed {
            Deed::Section => stage.sections.with(|count| std::mem::replace(count, *count + 1)).await,
            Deed::Count => match &stage.counts {
                (_, Some(count)) => count.fetch_add(1, Relaxed),
                (count, None) => count.fetch_add(1, Relaxed),
            },
            Deed::Put => own.take().map(|promise| promise.put(())).is_some().into(),
            Deed::Wait(index) => has_value(index).await.into(),
            Deed::Look(index) => stage.values[index].try_get().is_some().into(),
            Deed::Poll(index) => poll_once(has_value(index)).await.is_some().into(),
            Deed::Select => {
                or(async { (has_value(1).await, 1).1 }, async { (has_value(0).await, 0).1 }).await
            }
            Deed::Ask => tools.1.as_ref().unwrap().ask(|reply| reply).await.unwrap_or(0),
            Deed::Yield => (yield_now().await, 0).1,
            Deed::Cancel => (tools.0.cancel(), 0).1,
            Deed::CheckCancellation => is_cancelled().into(),
        };
        stage.seen.lock().unwrap()[task].push(seen);
    }
}

type Tools = (Canceller, Option<Address<Reply<u32>>>);

async fn perform(script: Script, is_modelled: bool) -> [Vec<u32>; 3] {
    let has = |deed| script.as_flattened().contains(&Some(deed));
    let [(first, a), (second, b)] = [promise(), promise()];
    let stage = Arc::new(Stage {
        is_modelled,
        has_gaps: !has(Deed::Cancel),
        sections: Isolated::new(0),
        counts: (AtomicU32::new(0), is_modelled.then(|| ModelledU32::new(0))),
        values: [a, b],
        seen: Mutex::default(),
    });
    let (actor, shared) = (has(Deed::Ask).then(|| start(Tickets(0))), stage.clone());
    cancellable(async move |canceller| {
        let tools = (canceller, actor);
        spawn(act(shared.clone(), 0, script[0], Some(first), tools.clone()));
        spawn(act(shared.clone(), 1, script[1], Some(second), tools.clone()));
        act(shared, 2, script[2], None, tools).await;
    })
    .await;
    stage.seen.lock().unwrap().clone()
}

fn compare(seeds: Range<u64>) {
    for seed in seeds {
        let script = script(seed);
        println!("script {seed}: {script:?}");
        let missing = Arc::new(Mutex::new(BTreeSet::new()));
        let [found, left] = [(); 2].map(|()| missing.clone());
        testing::explore(300, move || {
            let found = found.clone();
            async move {
                let outcome = perform(script, false).await;
                found.lock().unwrap().insert(outcome);
            }
        });
        model(move || {
            let left = left.clone();
            async move {
                // The rest of a search can take minutes, and would show nothing more.
                if left.lock().unwrap().is_empty() {
                    loom::skip_branch();
                }
                let outcome = perform(script, true).await;
                left.lock().unwrap().remove(&outcome);
            }
        });
        let missing = missing.lock().unwrap();
        assert!(missing.is_empty(), "the model of script {seed}, {script:?}, lacks {missing:?}");
    }
}

#[test]
fn the_model_reaches_the_outcomes_of_random_programs() {
    compare(10..40);
}

#[test]
#[ignore = "is very slow without the bound on preemptions that `.ci/models deep` sets"]
fn the_model_reaches_the_outcomes_of_many_more() {
    compare(0..150);
}
