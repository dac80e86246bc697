//! The report, DOT and the Chrome trace. `.ci/report` runs the ignored tests, which need Chromium and Graphviz.

use crate::common::*;
use crate::{graph_on, profile_of, toil};
use serde_json::Value;
use serrano::analysis::{Graph, Profile, Recorder, Tracked, label, record, step, work};
use serrano::{Policy, Runtime, Waiting, finish, unblock};
use std::path::PathBuf;
use std::process::Command;

/// It would break out of a careless writer of any of the formats.
const HOSTILE: &str =
    "\"]; \\N &amp; é</text></title></svg><script>document.title='pwned'</script><img src=x>\u{7}\\";

fn hostile_graph() -> Graph {
    let cell = &Tracked::new(0);
    let task = move || async move { (label(HOSTILE), step(HOSTILE), work(5), cell.set(1)).3 };
    record(async |cx| (cx.spawn(task()), cx.spawn(task()), work(1))).1
}

fn hostile_profile() -> Profile {
    profile_of(|rt| {
        rt.run(async |cx| {
            cx.forall(0..40, |_| (label(HOSTILE), toil(1)).1).await;
            step(HOSTILE);
            toil(50);
        })
    })
}

fn wide_graph() -> Graph {
    let (_, graph) = record(async |cx| {
        for _ in 0..3 {
            finish(async { (0..2000).for_each(|_| cx.spawn(async { work(2) })) }).await;
            work(1);
        }
    });
    graph
}

fn scratch(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("analysis-{name}"))
}

#[test]
fn the_report_has_every_part_and_keeps_labels_as_text() {
    let page = hostile_graph().to_html();
    for part in
        ["findings", "lines", "speed-up", "recorded", "graph", "simulated", "steps", "critical", "race-list"]
    {
        assert!(page.contains(&format!("<section id=\"{part}\">")), "{part}");
    }
    assert!(page.contains(r#"<dd id="work">11</dd>"#) && page.contains(r#"<dd id="races">1</dd>"#));
    assert!(page.contains(r#"class="step critical""#) && page.contains("&#60;script&#62;"));
    for page in [page, hostile_profile().to_html()] {
        assert!(page.contains("&#60;script&#62;") && page.matches("<script").count() == 1, "only our own");
        assert!(["<img", "<link", "http:", "https:", "url(", "\u{7}"].iter().all(|it| !page.contains(it)));
    }
}

#[test]
fn every_format_states_its_version() {
    let graph = hostile_graph();
    let trace: Value = serde_json::from_str(&graph.to_chrome_trace()).unwrap();
    assert_eq!(trace["otherData"]["serranoFormat"], 2);
    assert!(graph.to_dot().starts_with("// serrano computation graph, format 2\n"));
    assert!(graph.to_html().contains(r#"content="serrano report, format 2""#));
}

#[test]
fn a_large_graph_folds_by_finish_and_loses_no_work() {
    let graph = wide_graph();
    let (page, dot) = (graph.to_html(), graph.to_dot());
    assert!(page.len() < 1 << 20 && dot.lines().count() < 5000);
    assert_eq!(page.matches("2,000 tasks: 4,000</text>").count(), 2, "all but the first finish are one box");
    let cost =
        |line: &str| line.split('"').nth(1)?.rsplit([' ', 'n']).next()?.replace(',', "").parse::<u64>().ok();
    assert_eq!(dot.lines().filter_map(cost).sum::<u64>(), graph.work());
}

#[test]
fn the_trace_is_json_with_a_track_for_each_worker_and_its_steals() {
    let rt = Runtime::builder().workers(2).policy(Policy::HelpFirst).build().unwrap();
    let both = &Gate::after(2);
    let graph = watched("a steal", || {
        graph_on(&rt, async |cx| (cx.spawn(async { (label(HOSTILE), both.meet()).1 }), both.meet()))
    });
    let trace: Value = serde_json::from_str(&graph.to_chrome_trace()).unwrap();
    let named = |name: &str| {
        trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["name"] == name).collect::<Vec<_>>()
    };
    let (&[steal], child) = (&named("steal")[..], named(HOSTILE)[0]) else { panic!("{trace}") };
    assert_eq!((&steal["tid"], &steal["ts"], &child["ph"]), (&child["tid"], &child["ts"], &Value::from("X")));
    let tracks: Vec<_> = named("thread_name").iter().map(|it| it["args"]["name"].clone()).collect();
    assert_eq!(tracks, ["worker 0", "worker 1", "other threads"]);
    assert!(graph.to_html().contains("Steals (▼): 1."));
}

/// Checks that no slice overlaps another of its track, and that each arrow goes forwards from one slice to another.
/// Gives the number of arrows.
fn arrows_of_valid(trace: &str) -> usize {
    let trace: Value = serde_json::from_str(trace).unwrap();
    let of_kind = |kind: &'static str| {
        trace["traceEvents"].as_array().unwrap().iter().filter(move |it| it["ph"] == kind)
    };
    let time = |value: &Value| (value.as_f64().unwrap() * 1000.0).round() as u64;
    let extent =
        |it: &Value| (it["tid"].as_u64().unwrap(), time(&it["ts"]), time(&it["ts"]) + time(&it["dur"]));
    let mut slices: Vec<_> = of_kind("X").map(extent).collect();
    slices.sort_unstable();
    assert!(slices.windows(2).all(|pair| pair[0].0 != pair[1].0 || pair[0].2 <= pair[1].1), "{slices:?}");
    for (from, to) in of_kind("s").zip(of_kind("f")) {
        assert!(from["id"] == to["id"] && time(&from["ts"]) < time(&to["ts"]), "{from} {to}");
        for end in [from, to] {
            let holds =
                |&(track, start, stop): &_| end["tid"] == track && (start..stop).contains(&time(&end["ts"]));
            assert!(slices.iter().any(holds), "{end}");
        }
    }
    of_kind("s").count()
}

#[test]
fn slices_nest_and_arrows_join_them_even_where_threads_share_a_workers_number() {
    let rt = Runtime::builder().workers(2).waiting(Waiting::Blocking { max_threads: 32 }).build().unwrap();
    let program = async |cx: serrano::Cx<'static>| {
        let both = Gate::after(2);
        for _ in 0..6 {
            let both = both.clone();
            cx.spawn(async move { (both.meet(), unblock(|| toil(2)).await, toil(2)).2 });
        }
    };
    let graph = watched("a recording", || Recorder::new().runtime(&rt).record(program).1);
    assert!(arrows_of_valid(&graph.to_chrome_trace()) > 0);
    let profiler = rt.handle().start_profile().unwrap();
    watched("a profile", || rt.run(program));
    assert!(arrows_of_valid(&profiler.stop().to_chrome_trace()) > 0);
    assert!(arrows_of_valid(&hostile_profile().to_chrome_trace()) > 0);
}

#[test]
fn the_graph_by_line_has_none_of_our_own_splitting() {
    let line = line!() + 1;
    let profile = profile_of(|rt| rt.run(|cx| cx.forall(0..1000, |_| serrano::yield_now())));
    let dot = profile.to_dot();
    assert!(
        dot.contains(&format!("loop at pictures.rs:{line}\\n1,000×")) && !dot.contains("tasks at"),
        "{dot}"
    );
    assert!(!dot.contains("-> l0"), "{dot}");
}

#[test]
fn a_stolen_continuation_is_a_steal_and_a_resumed_one_is_not() {
    let rt = Runtime::builder().workers(2).policy(Policy::WorkFirst).build().unwrap();
    let steals = |graph: Graph| graph.to_chrome_trace().matches(r#""name":"steal""#).count();
    watched("the steals", || {
        for _ in 0..10 {
            let [forked, joined] = &[(); 2].map(|()| Gate::after(2));
            let graph = graph_on(&rt, |cx| cx.join(async { joined.meet() }, async { joined.meet() }));
            assert_eq!(steals(graph), 1, "one branch");
            let graph = graph_on(&rt, async |cx| (cx.fork(async { forked.meet() }).await, forked.meet()));
            assert_eq!(steals(graph), 1, "the parent or the child");
        }
    });
}

#[test]
#[ignore = "needs Graphviz"]
fn graphviz_reads_the_dot_and_shows_labels_as_they_are() {
    let lay_out = |name, dot: String| {
        std::fs::write(scratch(name), dot).unwrap();
        let done = Finished::of(Command::new("dot").arg("-Tjson").arg(scratch(name)));
        assert_eq!((done.code, done.stderr.as_str()), (Some(0), ""));
        serde_json::from_str::<Value>(&done.stdout).unwrap()
    };
    let (graph, shown) = (hostile_graph(), HOSTILE.replace('\u{7}', "\\u{7}"));
    let (steps, drawn) = (graph.steps().len(), lay_out("hostile.dot", graph.to_dot()));
    let nodes = drawn["objects"].as_array().unwrap();
    let texts = nodes.iter().filter_map(|node| node["_ldraw_"].as_array()).flatten();
    assert_eq!((nodes.len(), texts.filter(|text| text["text"] == *shown).count()), (steps, 2));
    lay_out("wide.dot", wide_graph().to_dot());
    let by_line = lay_out("profile.dot", hostile_profile().to_dot());
    let texts =
        by_line["objects"].as_array().unwrap().iter().flat_map(|node| node["_ldraw_"].as_array().unwrap());
    assert_eq!(
        texts.filter(|text| text["text"].as_str().is_some_and(|text| text.ends_with(&shown))).count(),
        2
    );
}

/// Opens the page in a frame of another, which reports what the browser made of it.
fn in_chromium(name: &str, html: &str) -> Value {
    let probe = r#"<iframe width="1100" height="2000" onload="
        const page = this.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
        const colours = (selector) => [...new Set(all(selector).map((it) => getComputedStyle(it).fill))];
        const [width, texts] = [() => Math.max(...all('.track i').map((it) => it.offsetWidth)), (it) => all(it).map((it) => it.textContent)];
        const [narrow, ticks, first] = [width(), texts('.ticks span').join(), texts('#ranking')[0]];
        const tops = (selector) => all(selector).map((it) => Math.round(it.getBoundingClientRect().top)).join();
        all('[data-by=\'4\']').forEach((button) => button.click());
        const [zoom, moved] = [Math.round(width() / narrow), ticks != texts('.ticks span').join()];
        all('select')[0].value = 64;
        all('select')[0].dispatchEvent(new Event('change'));
        document.body.textContent = JSON.stringify({
            zoom, moved, aligned: tops('.names div') == tops('.track'), ranked: first != texts('#ranking')[0],
            findings: all('.finding').length, opens: all('section')[0].id,
            title: page.title,
            foreign: all('script:not([nonce]), img').length,
            drawn: all('svg').filter((it) => it.getBBox().width > 100 && it.getBBox().height > 10).length,
            colours: [colours('#steps .critical rect'), colours('#steps .step:not(.critical) rect')],
            folded: all('#steps .folded').length,
            overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
            culprits: all('#race-list td:nth-child(2) small').map((it) => encodeURIComponent(it.textContent)),
        })" src="PAGE"></iframe>"#;
    let (page, frame, profile) =
        (scratch(&format!("{name}.html")), scratch(&format!("{name}-frame.html")), scratch(name));
    std::fs::write(&page, html).unwrap();
    std::fs::write(&frame, probe.replace("PAGE", &format!("analysis-{name}.html"))).unwrap();
    _ = std::fs::remove_dir_all(&profile);

    let mut browser = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    browser.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    browser.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--allow-file-access-from-files",
    ]);
    // Chromium refuses to start its sandbox as root.
    browser.args((Finished::of(Command::new("id").arg("-u")).stdout.trim() == "0").then_some("--no-sandbox"));
    let done = Finished::of(
        browser.arg(format!("--user-data-dir={}", profile.display())).arg("--dump-dom").arg(frame),
    );
    let body = done.stdout.split_once("<body>").and_then(|(_, rest)| rest.split_once("</body>"));
    serde_json::from_str(body.unwrap_or_default().0).unwrap_or_else(|_| panic!("{done:?}"))
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_draws_the_report_and_runs_no_label() {
    for (name, graph, races) in [("hostile", hostile_graph(), 1), ("wide", wide_graph(), 0)] {
        let seen = in_chromium(name, &graph.to_html());
        assert!(seen["title"].as_str().unwrap().starts_with("serrano: tests"), "{seen}");
        assert_eq!(
            (&seen["foreign"], &seen["drawn"], &seen["overflows"]),
            (&0.into(), &3.into(), &false.into()),
            "{seen}"
        );
        assert!(seen["colours"][0][0].is_string() && seen["colours"][0] != seen["colours"][1], "{seen}");
        assert_eq!(seen["folded"] != 0, name == "wide", "{seen}");
        let culprits = seen["culprits"].as_array().unwrap();
        assert_eq!(
            culprits.iter().filter(|it| it.as_str().unwrap().contains("%3Cscript%3Edocument")).count(),
            races
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_opens_a_profile_on_its_findings_and_zooms_its_timeline() {
    let seen = in_chromium("profile", &hostile_profile().to_html());
    let expected = serde_json::json!({
        "opens": "findings", "findings": 1, "ranked": true, "zoom": 4, "moved": true, "aligned": true,
        "foreign": 0, "drawn": 2, "overflows": false,
    });
    assert!(expected.as_object().unwrap().iter().all(|(key, value)| seen[key] == *value), "{seen}");
    assert!(seen["title"].as_str().unwrap().starts_with("serrano: tests"), "{seen}");
}
