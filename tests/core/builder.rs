//! The builder, and the variables that it reads.

use crate::common::*;
use serrano::{Builder, ErrorKind, Policy, Runtime, Waiting};
use std::collections::BTreeSet;
use std::sync::Mutex;

#[track_caller]
fn assert_refused(builder: Builder, words: &[&str]) {
    let error = builder.build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
}

#[test]
fn impossible_settings_are_errors() {
    assert_refused(Runtime::builder().workers(0), &["worker"]);
    assert_refused(Runtime::builder().workers(1).waiting(Waiting::Blocking { max_threads: 0 }), &["max"]);
    assert!(Runtime::builder().workers(1).thread_name("nul\0byte").build().is_err());
}

#[test]
fn the_default_is_an_adaptive_worker_per_core() {
    in_own_process(&[], || {
        let rt = Runtime::builder().build().unwrap();
        assert_eq!(rt.workers(), std::thread::available_parallelism().unwrap().get());
        assert_eq!(rt.policy(), Policy::Adaptive);
    });
}

#[test]
fn the_variables_apply_where_the_builder_is_silent() {
    in_own_process(&[("SERRANO_WORKERS", "3"), ("SERRANO_POLICY", "work-sharing")], || {
        let settings = |builder: Builder| builder.build().map(|rt| (rt.workers(), rt.policy())).unwrap();
        assert_eq!(settings(Runtime::builder()), (3, Policy::WorkSharing));
        assert_eq!(settings(Runtime::builder().workers(1).policy(Policy::HelpFirst)), (1, Policy::HelpFirst));

        let all_three = Gate::after(3);
        serrano::run(async |cx| (0..3).for_each(|_| cx.spawn(async { all_three.meet() })));
    });
}

#[test]
fn a_junk_variable_is_an_error_that_names_it() {
    for junk in ["0", "-1", "two", "1.5"] {
        in_own_process(&[("SERRANO_WORKERS", junk)], || {
            assert_refused(Runtime::builder(), &["SERRANO_WORKERS", junk]);
            assert!(panic_message(|| serrano::run(async |_| {})).contains("SERRANO_WORKERS"));
            assert!(Runtime::builder().workers(1).build().is_ok());
        });
    }
    in_own_process(&[("SERRANO_POLICY", "eager")], || {
        let words = ["SERRANO_POLICY", "eager", "adaptive", "help-first", "work-first", "work-sharing"];
        assert_refused(Runtime::builder(), &words);
        assert!(Runtime::builder().policy(Policy::Adaptive).build().is_ok());
    });
}

#[test]
fn a_policy_is_read_by_the_name_that_it_prints() {
    let names: Vec<String> = Policy::ALL.iter().map(Policy::to_string).collect();
    assert_eq!(names, ["adaptive", "help-first", "work-first", "work-sharing"]);
    assert_eq!(names.iter().map(|name| name.parse().unwrap()).collect::<Vec<Policy>>(), Policy::ALL);
    assert_eq!("eager".parse::<Policy>().unwrap_err().kind(), ErrorKind::Config);
}

#[test]
fn each_worker_has_the_prefix_and_its_index_as_its_name() {
    let rt = Runtime::builder().workers(3).thread_name("sorter").build().unwrap();
    let (all_three, names) = (Gate::after(3), Mutex::new(BTreeSet::new()));
    let task = || async {
        all_three.meet();
        let name = std::thread::current().name().unwrap().to_owned();
        names.lock().unwrap().insert((serrano::worker_index().unwrap(), name));
    };
    watched("", || rt.run(async |cx| (0..3).for_each(|_| cx.spawn(task()))));
    assert_eq!(names.into_inner().unwrap(), (0..3).map(|index| (index, format!("sorter-{index}"))).collect());
}

#[test]
#[cfg_attr(miri, ignore = "needs a real stack")]
fn a_worker_has_the_stack_that_was_asked_for() {
    fn descend(megabytes: usize) -> usize {
        let frame = [1_u8; 1 << 20];
        let below = if megabytes == 1 { 0 } else { descend(megabytes - 1) };
        below + usize::from(std::hint::black_box(&frame)[megabytes])
    }
    let rt = Runtime::builder().workers(1).stack_size(128 << 20).build().unwrap();
    assert_eq!(rt.run(async |_| descend(40)), 40);
}

#[test]
#[cfg_attr(any(miri, panic = "abort"), ignore = "needs a child process")]
fn a_variable_of_the_analysis_names_that_feature_once_if_it_is_missing() {
    if is_child() {
        return (0..2).for_each(|_| drop(Runtime::builder().workers(1).build().unwrap()));
    }
    let file = std::env::temp_dir().join(format!("serrano-unasked-{}.html", std::process::id()));
    let (profile, diagnostics) = (("SERRANO_PROFILE", file.to_str().unwrap()), ("SERRANO_DIAGNOSTICS", "1"));
    for variables in
        [&[profile][..], &[diagnostics], &[profile, diagnostics], &[("SERRANO_DIAGNOSTICS", "0")]]
    {
        let Finished { code, stderr, .. } = Finished::of(&mut child_for(variables));
        let said: Vec<&str> = stderr.lines().filter(|line| line.contains("feature `analysis`")).collect();
        let is_due = !cfg!(feature = "analysis") && variables[0].1 != "0";
        assert_eq!((code, said.len()), (Some(0), usize::from(is_due)), "{stderr}");
        assert!(said.iter().all(|line| variables.iter().all(|(name, _)| line.contains(name))), "{stderr}");
    }
    _ = std::fs::remove_file(file);
}
