//! Async/finish parallelism in which every task and every finish scope is a future.
