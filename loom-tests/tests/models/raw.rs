//! Files of the core that are modelled by themselves, at the paths that they expect.

#[path = "../../../src/raw/alloc/chunk.rs"]
mod chunk;
#[path = "../../../src/raw/worker/deque.rs"]
mod deque;

#[path = "chunks.rs"]
mod chunks;
#[path = "queues.rs"]
mod queues;

/// All that the deque needs of a task is its address.
mod task {
    pub struct Header(pub crate::support::Plain);

    #[derive(Clone, Copy)]
    pub struct Task(pub std::ptr::NonNull<Header>);
}
