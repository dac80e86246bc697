//! Pools of workers: which task runs next, who sleeps, and what a wait does to its thread.

mod blocking;
mod fairness;
mod idle;
mod in_force;
mod job_queue;
mod policy;
mod pool;
mod search;
mod spawns;
mod stats;
mod threads;
mod ticker;
mod vacancy;
mod worker_loop;
mod wrappers;

pub use policy::{Policy, Waiting};
pub(crate) use pool::{Config, Pool};
pub use stats::Stats;
pub(crate) use vacancy::Vacancy;
pub use wrappers::WorkerThread;
pub(crate) use wrappers::Wrappers;
