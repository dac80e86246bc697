//! Synchronisation, threads and queues behind one face.
//!
//! `native` is what ships. `loom` has the same items on loom, and only the `loom-tests` crate selects it.

#[cfg(any(feature = "dist", serrano_core_model))]
#[allow(unsafe_code)]
pub(crate) mod biased;
mod crowding;
pub(crate) mod explorer;
pub(crate) mod fork;
#[cfg(serrano_core_model)]
mod loom;
#[cfg(not(serrano_core_model))]
mod native;
#[cfg(feature = "dist")]
#[allow(unsafe_code)]
pub(crate) mod plain;
mod stack;
mod wakers;

#[cfg(serrano_core_model)]
pub(crate) use self::loom::*;
pub(crate) use crowding::yield_unless_crowded;
#[cfg(not(serrano_core_model))]
pub(crate) use native::*;
pub(crate) use stack::stack_pointer;
pub(crate) use wakers::{WakerKey, WakerSet};

/// Whether the target can start a thread at all.
pub(crate) const HAS_THREADS: bool = !cfg!(all(target_family = "wasm", target_os = "unknown"));

/// Keeps a value on cache lines of its own.
pub(crate) use crossbeam_utils::CachePadded as Padded;
