//! The global address space: arrays and loops that span all ranks.
//!
//! An operation (`op`) is cut into one `record` for each owner (`plan`, `issue`). Records travel in the same blocks as messages, and
//! the owner applies them to its `part` of the array (`serve`).

mod allocate;
mod array;
mod counter;
mod issue;
mod layout;
mod local;
mod loops;
mod memory;
mod number;
mod op;
mod op_future;
mod part;
mod plan;
mod record;
mod serve;
mod shape;
mod update;

pub use array::Array;
pub use counter::Counter;
pub(super) use counter::Tally;
pub use loops::{Loop, Placement};
pub(super) use memory::{Memory, install};
pub use number::Number;
pub use op::Op;
pub use op_future::OpFuture;
pub(super) use part::UpdateFn;
pub(super) use serve::is_brief;
pub use update::Update;

/// Evaluates `$body` with `$size` as a constant where it is a common one, so that copies need no call.
macro_rules! with_size {
    ($size:ident => $body:expr) => {
        match $size {
            8 => {
                let $size = 8;
                $body
            }
            4 => {
                let $size = 4;
                $body
            }
            _ => $body,
        }
    };
}
use with_size;
