//! `SERRANO_REPLAY`: a file that names one execution.
//!
//! Its lines are the source file that calls `model`, the plan, and then loom's path. Loom gives a path away only by
//! writing it to a file before an execution, so the search that failed is run again up to there.

use super::on_own_thread;
use super::plan::Plan;
use super::search::{Failure, Halt, Program, check, loom_for};
use crate::raw::observe::Site;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{env, fs, io};

const VARIABLE: &str = "SERRANO_REPLAY";

const HEADING: &str = "an execution of serrano::model in ";

/// An empty folder of this process's own, since loom reads the file that it is to write if that exists.
fn new_folder() -> io::Result<PathBuf> {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    loop {
        let name = format!("serrano-model-{}-{}", std::process::id(), NEXT.fetch_add(1, Relaxed));
        let folder = env::temp_dir().join(name);
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => return made.map(|()| folder),
        }
    }
}

/// The last line of a failure's message.
pub(super) fn offer(program: &Program, site: Site, failure: &Failure) -> String {
    let Some((plan, nth)) = &failure.execution else { return String::new() };
    match save(program, site, plan, *nth) {
        Ok(file) => {
            format!("\nto repeat that execution alone, run this test with {VARIABLE}={}", file.display())
        }
        Err(error) => format!("\nthat execution could not be saved for a replay: {error}"),
    }
}

fn save(program: &Program, site: Site, saved_plan: &str, nth: usize) -> io::Result<PathBuf> {
    let file = new_folder()?.join("execution");
    on_own_thread(|| {
        let plan = Plan::restore(saved_plan).expect("a plan reads what it wrote");
        let mut loom = loom_for(&plan);
        (loom.checkpoint_file, loom.checkpoint_interval) = (Some(file.clone()), nth);
        loom.max_permutations = Some(nth);
        _ = check(&loom, program, &plan, |_, _| Ok(()));
    });
    if !file.exists() {
        return Err(io::Error::other("the program did something else when it was searched again"));
    }
    fs::write(&file, format!("{HEADING}{}\n{saved_plan}\n{}", site.file(), fs::read_to_string(&file)?))?;
    Ok(file)
}

/// Runs the execution that the variable names, if a model in the same file saved it, and says how that went. One
/// execution is never a pass.
pub(super) fn if_asked(program: &Program, site: Site) -> Option<String> {
    let file = PathBuf::from(env::var_os(VARIABLE).filter(|file| !file.is_empty())?);
    let unreadable = |error| Some(format!("{VARIABLE} names {}: {error}", file.display()));
    replay(program, site, &file).unwrap_or_else(unreadable)
}

fn replay(program: &Program, site: Site, file: &Path) -> io::Result<Option<String>> {
    let malformed = || io::Error::other("it is not an execution that `serrano::model` saved");
    let text = fs::read_to_string(file)?;
    let [place, plan, path] = text.splitn(3, '\n').collect::<Vec<_>>()[..] else { return Err(malformed()) };
    if place.strip_prefix(HEADING).ok_or_else(malformed)? != site.file() {
        return Ok(None);
    }
    let folder = new_folder()?;
    fs::write(folder.join("path"), path)?;
    let ended = on_own_thread(|| {
        let plan = Plan::restore(plan)?;
        let mut loom = loom_for(&plan);
        (loom.checkpoint_file, loom.checkpoint_interval) = (Some(folder.join("path")), usize::MAX);
        Some(check(&loom, program, &plan, |_, _| Err(Halt::Replayed)))
    });
    fs::remove_dir_all(folder)?;
    Ok(Some(match ended.ok_or_else(malformed)? {
        Err(Halt::Finding(finding)) => format!("serrano::model failed in the replayed execution: {finding}"),
        _ => format!(
            "serrano::model replayed one execution, which did not fail; unset {VARIABLE} for a whole search"
        ),
    }))
}
