//! The report, DOT and the Chrome trace. `.ci/report` runs the ignored tests, which need Chromium and Graphviz.

use crate::common::*;
use crate::graph_on;
use serde_json::Value;
use serrano::analysis::{Graph, Tracked, label, record, step, work};
use serrano::{Policy, Runtime, finish};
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
    for part in ["graph", "recorded", "simulated", "speed-up", "lines", "race-list"] {
        assert!(page.contains(&format!("<section id=\"{part}\">")), "{part}");
    }
    assert!(page.contains(r#"<dd id="work">11</dd>"#) && page.contains(r#"<dd id="races">1</dd>"#));
    assert!(page.contains(r#"class="step critical""#) && page.contains("&#60;script&#62;"));
    assert!(
        ["<script", "<img", "<link", "http:", "https:", "url(", "\u{7}"].iter().all(|it| !page.contains(it))
    );
}

#[test]
fn every_format_states_its_version() {
    let graph = hostile_graph();
    let trace: Value = serde_json::from_str(&graph.to_chrome_trace()).unwrap();
    assert_eq!(trace["otherData"]["serranoFormat"], 1);
    assert!(graph.to_dot().starts_with("// serrano computation graph, format 1\n"));
    assert!(graph.to_html().contains(r#"content="serrano report, format 1""#));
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
    let lay_out = |name, graph: &Graph| {
        std::fs::write(scratch(name), graph.to_dot()).unwrap();
        let done = Finished::of(Command::new("dot").arg("-Tjson").arg(scratch(name)));
        assert_eq!((done.code, done.stderr.as_str()), (Some(0), ""));
        serde_json::from_str::<Value>(&done.stdout).unwrap()
    };
    let (graph, shown) = (hostile_graph(), HOSTILE.replace('\u{7}', "\\u{7}"));
    let (steps, drawn) = (graph.steps().len(), lay_out("hostile.dot", &graph));
    let nodes = drawn["objects"].as_array().unwrap();
    let texts = nodes.iter().filter_map(|node| node["_ldraw_"].as_array()).flatten();
    assert_eq!((nodes.len(), texts.filter(|text| text["text"] == *shown).count()), (steps, 2));
    lay_out("wide.dot", &wide_graph());
}

/// Opens the page in a frame of another, which reports what the browser made of it.
fn in_chromium(name: &str, graph: &Graph) -> Value {
    let probe = r#"<iframe width="1100" height="2000" onload="
        const page = this.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
        const colours = (selector) => [...new Set(all(selector).map((it) => getComputedStyle(it).fill))];
        document.body.textContent = JSON.stringify({
            title: page.title,
            foreign: all('script, img').length,
            drawn: all('svg').filter((it) => it.getBBox().width > 100 && it.getBBox().height > 10).length,
            colours: [colours('#graph .critical rect'), colours('#graph .step:not(.critical) rect')],
            folded: all('#graph .folded').length,
            overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
            culprits: all('#race-list td:nth-child(2) small').map((it) => encodeURIComponent(it.textContent)),
        })" src="PAGE"></iframe>"#;
    let (page, frame, profile) =
        (scratch(&format!("{name}.html")), scratch(&format!("{name}-frame.html")), scratch(name));
    std::fs::write(&page, graph.to_html()).unwrap();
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
        let seen = in_chromium(name, &graph);
        assert!(seen["title"].as_str().unwrap().starts_with("serrano: tests"), "{seen}");
        assert_eq!(
            (&seen["foreign"], &seen["drawn"], &seen["overflows"]),
            (&0.into(), &4.into(), &false.into()),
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
