//! What a profile finds wrong, and what it leaves alone.

use crate::{profile_of, row, toil};
use serrano::analysis::{Cost, FindingKind, FindingKind::*, Profile, Recorder, work};
use serrano::prelude::*;
use serrano::{Actor, Control, Isolated, finish, par, space, start, sync, unblock};

fn found(profile: &Profile, cores: usize) -> Vec<(FindingKind, u32)> {
    let findings = profile.findings(cores);
    assert!(findings.iter().all(|finding| finding.line.unwrap().file() == file!()), "{findings:?}");
    findings.iter().map(|finding| (finding.kind, finding.line.unwrap().line())).collect()
}

#[test]
fn a_serial_phase_a_contended_section_and_a_fine_grain_are_ranked_by_what_they_cost() {
    let (index, line) = (&Isolated::new(()), line!());
    let profile = profile_of(|rt| {
        rt.run(async |cx| {
            cx.forall(0..100, |_| toil(2)).await;
            toil(600);
            finish(async {
                (0..10_000).for_each(|_| cx.spawn(async {}));
            })
            .await;
            cx.forall(0..100, move |_| index.with(|()| toil(2))).await;
        })
    });
    assert_eq!(found(&profile, 8), [(Serial, line + 3), (Contended, line + 9), (TooFine, line + 6)]);
    assert_eq!(found(&profile, 1), [(TooFine, line + 6)], "one core waits for no other");
    let [on_two, on_eight] = [2, 8].map(|cores| profile.findings(cores).remove(0));
    assert!((0.56..0.58).contains(&(on_two.saving as f64 / on_eight.saving as f64)), "1/2 over 7/8");
    let between = format!("A serial phase between {0}:{1} and {0}:{2}.", file!(), line + 3, line + 5);
    assert!(on_eight.to_string().starts_with(&between), "{on_eight}");
}

#[test]
fn the_same_is_found_in_synchronous_code_and_in_par() {
    const LINE: u32 = line!();
    fn halves(count: u32) {
        _ = (count > 1).then(|| sync::join(|| halves(count / 2), || halves(count / 2)));
    }
    #[serrano::task]
    async fn par_halves(count: u32) {
        if count > 1 {
            par::join(par_halves(count / 2), par_halves(count / 2)).await;
        }
    }
    let held = profile_of(|rt| {
        rt.install(|| {
            sync::forall(0..100, |_| toil(2));
            toil(300);
            halves(8192);
        })
    });
    assert_eq!(found(&held, 8), [(Serial, LINE + 12), (TooFine, LINE + 2)]);
    let awaited = profile_of(|rt| {
        rt.run(async |_| {
            (0..100).into_par().for_each(|_| toil(2)).await;
            toil(300);
            par_halves(8192).await;
        })
    });
    assert_eq!(found(&awaited, 8), [(Serial, LINE + 20), (TooFine, LINE + 7)]);
}

#[test]
fn a_loop_is_too_fine_only_by_its_own_grain_or_its_shortness() {
    let line = line!();
    let profile = profile_of(|rt| {
        rt.install(|| {
            sync::forall(0..1_000_000, |_| {});
            sync::forall(space::grain(0..20_000, 1), |_| {});
        })
    });
    assert_eq!(found(&profile, 1), [(TooFine, line + 4)]);
}

#[test]
fn a_healthy_program_has_no_finding() {
    let total = &Isolated::new(0);
    let profile = profile_of(|rt| {
        rt.run(async |cx| {
            // The order in which these take the lock must not put them all on one path.
            let chain = move |_| async move {
                for _ in 0..5 {
                    toil(1);
                    total.with(|total| *total += 1).await;
                }
            };
            cx.forall(0..100, chain).await;
            // The longest task is on the span, but there is enough work beside it.
            finish(async {
                cx.spawn(async { toil(30) });
                cx.forasync(0..400, |_| toil(1));
            })
            .await;
        })
    });
    assert_eq!(found(&profile, 8), []);
    assert!(profile.to_html().contains("Nothing: no line holds this run back on 8 cores."));
}

#[test]
fn few_tasks_a_busy_actor_and_a_blocking_call_are_each_found() {
    struct Slow;
    impl Actor for Slow {
        type Message = ();
        async fn handle(&mut self, (): (), _: &mut Control<()>) {
            toil(2);
        }
    }
    let line = line!();
    let few = profile_of(|rt| rt.run(|cx| cx.forall(0..4, |_| toil(50))));
    assert_eq!((found(&few, 2), found(&few, 16)), (vec![], vec![(Serial, line + 1)]));
    let busy = profile_of(|rt| {
        rt.run(async |cx| {
            let actor = start(Slow);
            cx.forall(0..50, move |_| {
                let actor = actor.clone();
                async move { actor.send(()).await }
            })
            .await
        })
    });
    assert_eq!(found(&busy, 8), [(Contended, line + 5)]);
    assert_eq!(row(&busy.to_html(), "actor at", line + 5)[0], "50");
    let blocked = profile_of(|rt| {
        rt.run(async |_| {
            unblock(|| toil(100)).await;
            unblock(|| sync::forall(0..200, |_| toil(1))).await;
        })
    });
    assert_eq!(found(&blocked, 8), [(Serial, line + 17)], "a call that runs a loop is as parallel as that");
}

#[test]
fn the_report_of_a_graph_leads_with_findings_too() {
    let (lock, line) = (&Isolated::new(()), line!());
    for cost in [Cost::Abstract, Cost::Time] {
        let spend = move |units| if cost == Cost::Time { toil(units) } else { work(units) };
        let ((), graph) = Recorder::new().cost(cost).record(async |cx| {
            cx.forall(0..64, move |_| spend(1)).await;
            spend(200);
            cx.forall(0..50, move |_| lock.with(move |()| spend(2))).await;
        });
        let page = graph.to_html();
        let findings: Vec<&str> = page.split("</ol>").next().unwrap().split("<strong>").skip(1).collect();
        let (serial, section) = (format!("{}:{}", file!(), line + 4), format!("{}:{}", file!(), line + 6));
        assert_eq!(findings.len(), 2, "{findings:?}");
        assert!(
            findings[0].starts_with(&format!("A serial phase between {serial} and {section}.")),
            "{findings:?}"
        );
        assert!(findings[1].starts_with(&format!("A contended section at {section}.")), "{findings:?}");
        assert_eq!(row(&page, "section at", line + 6)[0], "50");
    }
}
