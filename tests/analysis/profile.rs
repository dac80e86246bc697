//! `SERRANO_PROFILE`, on programs that know nothing of analysis. Each test runs its program in a child process.

use crate::common::*;
use crate::{row, toil};
use futures::executor::block_on;
use serrano::analysis::Tracked;
use serrano::{Runtime, finish, spawn, sync};
use std::path::{Path, PathBuf};
use std::process::Command;

fn fresh(name: &str) -> PathBuf {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    _ = std::fs::remove_file(&path);
    path
}

fn child(path: &Path, variables: &[(&str, &str)]) -> Command {
    let mut child = child_for(variables);
    child.env("SERRANO_PROFILE", path);
    child
}

/// The profile that a child writes to a file of that name, and what it prints.
fn profiled(name: &str, variables: &[(&str, &str)]) -> (String, String) {
    let path = fresh(name);
    let done = Finished::of(&mut child(&path, variables));
    assert!(done.code == Some(0) && done.stderr.contains("wrote the profile"), "{done:?}");
    (std::fs::read_to_string(path).unwrap(), done.stderr)
}

fn parallelism(page: &str) -> f64 {
    page.split(r#"id="parallelism">"#).nth(1).unwrap().split('<').next().unwrap().parse().unwrap()
}

#[test]
fn every_job_of_the_process_goes_into_one_report_in_the_format_of_its_name() {
    let line = line!();
    if is_child() {
        let three = || async { (0..3).for_each(|_| spawn(async {})) };
        serrano::run(|_| three());
        block_on(finish(three()));
        let own = Runtime::builder().workers(1).build().unwrap();
        block_on(own.submit(serrano::join(async {}, async {}))).unwrap();
        assert_eq!(sync::join(|| 1, || 2), (1, 2));
        sync::sort(&mut Vec::from_iter((0..10_000).rev()));
        return assert!(own.handle().start_profile().unwrap_err().to_string().contains("SERRANO_PROFILE"));
    }
    let (page, _) = profiled("profile.html", &[]);
    for (kind, below, count) in
        [("tasks at", 2, "6"), ("body at", 4, "1"), ("call at", 6, "1"), ("tasks at", 7, "2")]
    {
        assert_eq!(row(&page, kind, line + below)[0], count);
    }
    let [(dot, _), (trace, _)] = ["profile.dot", "profile.json"].map(|name| profiled(name, &[]));
    assert!(dot.contains("digraph computation") && trace.contains(r#""traceEvents""#));
    for text in [page, dot, trace] {
        assert!(
            text.contains(&format!("profile.rs:{}", line + 8)) && !text.contains("unknown line"),
            "{text}"
        );
        assert_eq!(text.matches(".rs:").count(), text.matches("profile.rs:").count(), "{text}");
    }
}

#[test]
fn serial_code_between_jobs_is_counted_whether_it_computes_or_blocks() {
    let line = line!();
    if is_child() {
        sync::forall(0..25, |_| toil(1));
        toil(500);
        sync::forall(0..25, |_| toil(1));
        for _ in 0..2 {
            let began = cpu_time::ThreadTime::now();
            while began.elapsed().as_millis() < 100 {}
            sync::forall(0..25, |_| toil(1));
        }
        return;
    }
    let (page, _) = profiled("serial.html", &[]);
    // 700 ms of serial code and about 200 ms of loops make 1.3. Without the 500 ms that block, they would make 2.
    assert!(parallelism(&page) < 1.6, "{}", parallelism(&page));
    for (after, before) in [(2, 4), (4, 8)] {
        let finding =
            format!("A serial phase between {0}:{1} and {0}:{2}.", file!(), line + after, line + before);
        assert!(page.contains(&finding), "{finding} {page:.12000}");
    }
    assert!(row(&page, "code after", line + 8)[1].ends_with(" ms"));
}

/// `cargo run` replaces itself with the program in the same way. An example, unlike a test, runs on the main thread.
#[test]
#[cfg(unix)]
fn what_a_launcher_computed_before_the_program_is_not_counted() {
    let (path, mut launcher) = (fresh("launched.html"), Command::new("sh"));
    let script = r#"n=0; while [ $n -lt 300000 ]; do n=$((n + 1)); done; exec "$0" --documents 200"#;
    launcher.args(["-c", script]).arg(example("indexer").get_program()).env("SERRANO_PROFILE", &path);
    assert_eq!(Finished::of(&mut launcher).code, Some(0));
    let page = std::fs::read_to_string(path).unwrap();
    assert!(page.contains("indexer.rs") && !page.contains("A serial phase before"), "{page:.12000}");
}

#[test]
fn a_service_is_not_charged_for_waiting_between_its_requests() {
    if is_child() {
        for _ in 0..3 {
            toil(200);
            sync::forall(0..200, |_| toil(1));
        }
        let own = Runtime::builder().workers(1).build().unwrap();
        block_on(own.submit(async {})).unwrap();
        toil(300);
        return block_on(own.submit(async {})).unwrap();
    }
    let (page, _) = profiled("service.html", &[]);
    assert!(parallelism(&page) > 5.0 && page.contains("That is not counted."), "{page:.12000}");
}

#[test]
fn races_are_looked_for_once_there_is_a_tracked_value_and_the_page_says_when_they_were_not() {
    if is_child() {
        let race = |cell: &Tracked<u32>| _ = sync::join(|| cell.set(1), || cell.set(2));
        if std::env::var_os("INSIDE").is_some() {
            return serrano::run(async |_| race(&Tracked::new(0)));
        }
        race(&Tracked::new(0));
        return sync::forall(0..2000, |_| {});
    }
    let one_race = r#"<dd id="races">1</dd>"#;
    assert!(profiled("races.html", &[]).0.contains(one_race));
    assert!(profiled("races.html", &[("INSIDE", "1"), ("SERRANO_PROFILE_RACES", "1")]).0.contains(one_race));
    let (page, printed) = profiled("races.html", &[("INSIDE", "1")]);
    assert!([page, printed].iter().all(|text| text.contains("SERRANO_PROFILE_RACES=1")));
    let (page, printed) = profiled("races.html", &[("SERRANO_PROFILE_LIMIT", "50000")]);
    assert!(page.contains(one_race) && page.contains(">2,000<"), "what was recorded is kept");
    assert!([page, printed].iter().all(|text| text.contains("raise it with SERRANO_PROFILE_LIMIT")));
}

#[test]
#[cfg(unix)]
fn an_interrupted_program_writes_its_profile_and_then_ends_as_it_would_have() {
    use std::io::{BufRead, BufReader};
    use std::os::unix::process::ExitStatusExt;
    let line = line!();
    if is_child() {
        return serrano::run(async |cx| {
            cx.forall(0..30, |_| {}).await;
            toil(50);
            let _held = std::io::stderr().lock();
            println!("\nstuck");
            Gate::new().block();
        });
    }
    for (name, number) in [("-INT", 2), ("-TERM", 15)] {
        let path = fresh("interrupted.html");
        // A shell that starts the tests in the background has them ignore interrupts.
        let mut command = Command::new("env");
        let own = child(&path, &[]);
        command.args(["--default-signal=INT"].into_iter().filter(|_| cfg!(target_os = "linux")));
        command.arg(own.get_program()).args(own.get_args());
        command.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let mut running = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
        let status = watched("the child", || {
            let mut lines = BufReader::new(running.stdout.as_mut().unwrap()).lines();
            assert!(lines.any(|line| line.unwrap() == "stuck"));
            assert!(
                Command::new("sh")
                    .arg("-c")
                    .arg(format!("kill {name} {}", running.id()))
                    .status()
                    .unwrap()
                    .success()
            );
            running.wait().unwrap()
        });
        let page = std::fs::read_to_string(path).unwrap();
        assert_eq!((status.signal(), row(&page, "loop at", line + 3)[0]), (Some(number), "30"));
        assert!(
            page.contains("was interrupted") && page.contains(&format!("after {}:{}.", file!(), line + 3))
        );
    }
}

#[test]
#[cfg(unix)]
fn a_later_signal_ends_a_program_whose_profile_is_stuck() {
    use std::io::{BufRead, BufReader};
    use std::os::unix::process::ExitStatusExt;
    if is_child() {
        return serrano::run(async |_| (println!("\nstuck"), Gate::new().block()).1);
    }
    // Opening it waits for a reader, and none comes.
    let path = fresh("pipe.html");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    let mut running = child(&path, &[]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let status = watched("the child", || {
        assert!(
            BufReader::new(running.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == "stuck")
        );
        while running.try_wait().unwrap().is_none() {
            Command::new("sh").arg("-c").arg(format!("kill {}", running.id())).status().unwrap();
            toil(200);
        }
        running.wait().unwrap()
    });
    assert_eq!(status.signal(), Some(15));
}

#[test]
fn a_profile_that_cannot_be_written_says_why_and_a_setting_that_is_wrong_is_refused() {
    if is_child() {
        return serrano::run(|_| async {});
    }
    let done = Finished::of(&mut child(&fresh("no-such-folder/profile.html"), &[]));
    assert!(done.code == Some(0) && done.stderr.contains("could not write the profile"), "{done:?}");
    for (name, expected) in
        [("SERRANO_PROFILE_LIMIT", "whole number of bytes"), ("SERRANO_PROFILE_RACES", "0 or 1")]
    {
        let done = Finished::of(&mut child(&fresh("unused.html"), &[(name, "plenty")]));
        assert!(done.code != Some(0) && done.stderr.contains(expected), "{done:?}");
    }
    assert!(profiled("tiny.html", &[("SERRANO_PROFILE_LIMIT", "0")]).0.contains("At the size limit"));
}
