//! The distributed layer, with its ranks in this process. `tests/mpi` runs the scenarios again on real ranks.

#![allow(clippy::unit_arg, reason = "`Ok(send(..).await)` keeps a body to one line")]

#[macro_use]
mod kit;

mod api;
mod array_faults;
mod arrays;
mod cascade;
mod checkpoints;
#[path = "../../examples/cluster/mod.rs"]
mod cluster;
#[path = "../../examples/common/mod.rs"]
mod common;
mod containers;
mod faults;
mod graphs;
mod late;
#[cfg(not(miri))]
mod lines;
mod loops;
mod messages;
mod optimisations;
mod pressure;
#[path = "../../examples/bfs/search.rs"]
mod search;
mod silence;
mod threads;
