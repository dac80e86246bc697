//! The language of the random programs. Every program ends, and has a value that no schedule changes.

/// Each node that starts adds one to its own counter.
#[derive(Debug)]
pub struct Program {
    pub root: Node,
    pub nodes: usize,
}

#[derive(Debug)]
pub struct Node {
    pub id: usize,
    pub construct: Construct,
    /// How many iterations, messages or yields, from 1.
    pub count: usize,
    /// Chooses between forms of the construct that mean the same.
    pub style: usize,
    /// It lies under a `Run`, whose job must not wait for a task outside it.
    pub is_held: bool,
    pub children: Vec<Node>,
}

macro_rules! constructs {
    ($($(#[$doc:meta])* $name:ident,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Construct { $($(#[$doc])* $name,)+ }

        pub const CONSTRUCTS: &[Construct] = &[$(Construct::$name),+];
    };
}

constructs! {
    /// Yields, or waits for another thread.
    Pause,
    /// Loops on awaits that are always ready, at times until another task has run.
    Spin,
    /// Moves money between accounts in an isolated section.
    Isolate,
    /// Reads the innermost task-local.
    ReadLocal,
    /// A loop with a plain body, in a task or in a call that holds its thread.
    PlainLoop,
    /// The same, whose last iteration panics.
    FailingLoop,
    Panic,

    /// Runs its two children one after the other.
    Sequence,
    Join,
    /// The first child is a future, which is awaited after the second.
    Future,
    /// Its children put promises, which a data-driven task adds up in the enclosing accumulator.
    Dataflow,

    /// Its child's value goes to the enclosing accumulator.
    Spawn,
    /// A finish with an accumulator.
    Finish,
    /// A finish whose value comes back in an error, which breaks a promise that others are reading.
    Fail,
    /// A job of its own, for which its caller holds the thread.
    Run,
    SetLocal,
    /// A finish whose panic is caught.
    Catch,
    /// A finish that is cancelled, or dropped, at some moment.
    Cancel,

    /// Runs its child `count` times in parallel.
    Repeat,
    /// `count` tasks each run its child in each of `PHASES` phases.
    Phased,
    /// An actor runs its child for each of `count` messages.
    Actor,
}

pub const PHASES: usize = 2;

/// The value of a `Catch` whose child may panic, and of a `Cancel`.
pub const NO_VALUE: u64 = 404;

/// Whether running a node fails the enclosing finish.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Panics {
    Never,
    Maybe,
    Surely,
}

impl Construct {
    pub fn children(self) -> usize {
        use Construct::*;
        match self {
            Pause | Spin | Isolate | ReadLocal | PlainLoop | FailingLoop | Panic => 0,
            Sequence | Join | Future | Dataflow => 2,
            Spawn | Finish | Fail | Run | SetLocal | Catch | Cancel | Repeat | Phased | Actor => 1,
        }
    }
}

impl Node {
    /// How often each child runs when this node does.
    pub fn repeats(&self) -> usize {
        match self.construct {
            Construct::Repeat | Construct::Actor => self.count,
            Construct::Phased => self.count * PHASES,
            _ => 1,
        }
    }

    /// The value of a plain loop's iteration.
    pub fn item(&self, index: usize) -> u64 {
        mix(self.id as u64, index as u64)
    }
}

/// Depends on the order of its arguments, and is small enough for any sum of such values.
pub fn mix(a: u64, b: u64) -> u64 {
    (a.wrapping_mul(31).wrapping_add(b) ^ 0x5555).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}
