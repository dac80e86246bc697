//! The link between the runtime and `serrano::model`, which explores its users' tasks.
//!
//! Under that model the runtime keeps its native atomics and locks, which loom cannot see. So they order nothing
//! and add no schedules, and the few steps that matter to a search are reported through here. In a build without
//! `serrano::model`, every call is empty.
#![allow(dead_code, reason = "only `serrano::model` listens")]

use std::any::Any;
use std::cell::Cell;

/// Whether `serrano::model` is built. The feature alone is not enough, since another crate may have turned it on.
pub(crate) const AVAILABLE: bool = cfg!(all(feature = "loom", any(loom, serrano_loom)));

/// Something that the running code is about to do. Each is told under no lock of ours.
pub(crate) enum Step<'a> {
    /// Wake the task at this address.
    Wake(usize),
    /// Queue for an isolated section.
    Contend,
    /// Do what depends on how far other tasks have got, or changes it, without waiting for them.
    Interfere,
    /// Look at what another task may have changed by interfering.
    Look,
    /// Keep a panic that was caught.
    Panic(&'a (dyn Any + Send)),
}

#[derive(Clone, Copy)]
enum Mode {
    Native,
    Exploring(fn(Step<'_>)),
    /// Loom has given up and is unwinding its threads. It must not be called again.
    BrokenDown,
}

// All the threads of a model share one of the system's, which runs nothing else.
std::thread_local!(static MODE: Cell<Mode> = const { Cell::new(Mode::Native) });

#[inline(always)]
fn mode() -> Mode {
    if AVAILABLE { MODE.get() } else { Mode::Native }
}

pub(crate) fn start(listener: fn(Step<'_>)) {
    MODE.set(Mode::Exploring(listener));
}

pub(crate) fn break_down() {
    MODE.set(Mode::BrokenDown);
}

#[inline(always)]
pub(crate) fn is_exploring() -> bool {
    matches!(mode(), Mode::Exploring(_))
}

#[inline(always)]
pub(crate) fn has_broken_down() -> bool {
    matches!(mode(), Mode::BrokenDown)
}

#[inline(always)]
pub(crate) fn tell(step: Step<'_>) {
    if let Mode::Exploring(listener) = mode() {
        listener(step);
    }
}

/// Panics inside a model, for a call that needs threads which loom does not control.
#[inline(always)]
#[track_caller]
pub(crate) fn refuse(call: &str, remedy: &str) {
    assert!(!is_exploring(), "{call} needs real threads, so it cannot be used in `serrano::model`; {remedy}");
}
