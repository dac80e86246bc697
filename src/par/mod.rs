//! Parallelism that borrows anything, and that you `.await`.

mod join;

pub use join::{join, join_all, try_join, try_join_all};
