//! Compiles `src/dist` outside the library, to show that it needs only the public API and `primitives`.
//!
//! There is nothing to run: `.ci/run` checks that this builds.

#![allow(warnings, reason = "the library's own build lints these files")]

use serrano::*;

#[path = "../src/dist/mod.rs"]
mod dist;
#[path = "../src/primitives/mod.rs"]
mod primitives;

fn main() {}
