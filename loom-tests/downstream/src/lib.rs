//! Shared state as a user of `serrano::model` would write it: loom's under the cfg, and std's otherwise.

#[cfg(any(loom, serrano_loom))]
use serrano::loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
#[cfg(not(any(loom, serrano_loom)))]
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A count that orders nothing.
#[derive(Default)]
pub struct Counter(AtomicUsize);

impl Counter {
    pub fn add_one(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// Loses an update if another comes between its two steps.
    pub fn add_one_in_two_steps(&self) {
        self.0.store(self.get() + 1, Relaxed);
    }

    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}

#[cfg(all(doctest, any(loom, serrano_loom)))]
#[doc = include_str!("../../../docs/model-checking.md")]
struct Manual;

#[cfg(all(doctest, any(loom, serrano_loom)))]
#[doc = include_str!("../../../src/model/example.md")]
struct ExampleOfModel;

#[cfg(all(doctest, any(loom, serrano_loom)))]
#[doc = include_str!("../../../src/modelled/example.md")]
struct ExamplesOfModelled;
