//! Random programs, an interpreter that runs them on serrano, and a model that says what they mean.
//!
//! A promise is awaited only after its put in the serial order, so no program deadlocks.

use serrano::analysis::{TrackedSlice, work};
use serrano::{
    Actor, Control, Cx, Isolated, Mode, Phaser, Promise, Shared, finish, isolated_global, promise,
};
use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

pub const CELLS: usize = 40;
const LOCKS: usize = 2;

/// Some work, and accesses to up to three evenly spaced cells.
#[derive(Clone, Debug)]
pub struct Touch {
    cells: Vec<usize>,
    is_write: bool,
    cost: u64,
}

#[derive(Debug)]
pub enum Statement {
    Touch(Touch),
    Spawn(Block),
    Fork(bool, Block),
    Finish(Block),
    Join(bool, Block, Block),
    /// Starts the first, runs the second, and awaits the first.
    Future(Block, Block),
    Put(usize),
    Get(usize),
    Forall(Vec<Touch>),
    /// For each task, what it does in each phase.
    Phased(Vec<Vec<Touch>>),
    /// Under one object's lock, for writing or not, or else under the global one.
    Isolated(Option<(usize, bool)>, Touch),
    /// For each sender, its messages to one actor.
    Actor(Vec<Vec<Touch>>),
}

pub type Block = Vec<Statement>;

pub struct Generator {
    pub rng: fastrand::Rng,
    pub promises: usize,
    /// Whether to use isolation and actors, with which the span depends on the schedule.
    pub takes_turns: bool,
}

impl Generator {
    fn touch(&mut self) -> Touch {
        let (first, stride) = (self.rng.usize(..CELLS), self.rng.usize(1..4));
        let cells = (first..CELLS).step_by(stride).take(self.rng.usize(1..4)).collect();
        Touch { cells, is_write: self.rng.bool(), cost: self.rng.u64(..9) }
    }

    fn grid(&mut self) -> Vec<Vec<Touch>> {
        let (rows, columns) = (self.rng.usize(1..4), self.rng.usize(1..4));
        (0..rows).map(|_| (0..columns).map(|_| self.touch()).collect()).collect()
    }

    pub fn block(&mut self, depth: usize) -> Block {
        (0..self.rng.usize(1..5)).map(|_| self.statement(depth)).collect()
    }

    fn statement(&mut self, depth: usize) -> Statement {
        match self.rng.usize(..if depth == 0 { 10 } else { 20 }) {
            0 | 1 => Statement::Put((self.promises, self.promises += 1).0),
            2 | 3 if self.promises > 0 => Statement::Get(self.rng.usize(..self.promises)),
            4 | 5 if self.takes_turns => {
                let object =
                    (self.rng.usize(..4) > 0).then(|| (self.rng.usize(..LOCKS), self.rng.usize(..3) > 0));
                Statement::Isolated(object, self.touch())
            }
            10 | 11 => Statement::Spawn(self.block(depth - 1)),
            12 => Statement::Fork(self.rng.bool(), self.block(depth - 1)),
            13 | 14 => Statement::Finish(self.block(depth - 1)),
            15 => Statement::Join(self.rng.bool(), self.block(depth - 1), self.block(depth - 1)),
            16 => Statement::Future(self.block(depth - 1), self.block(depth - 1)),
            17 => Statement::Forall(self.grid().remove(0)),
            18 => Statement::Phased(self.grid()),
            19 if self.takes_turns => Statement::Actor(self.grid()),
            _ => Statement::Touch(self.touch()),
        }
    }
}

type Unput = Mutex<Option<Promise<()>>>;

/// What a program's tasks share.
#[derive(Debug)]
pub struct World {
    cells: TrackedSlice<u8>,
    locks: [Isolated<()>; LOCKS],
    promises: Vec<(Unput, Shared<()>)>,
}

impl World {
    pub fn new(promises: usize) -> World {
        let promises =
            (0..promises).map(|_| promise()).map(|(put, get)| (Mutex::new(Some(put)), get)).collect();
        World { cells: TrackedSlice::new([0; CELLS]), locks: [(); LOCKS].map(Isolated::new), promises }
    }

    fn touch(&self, touch: &Touch) {
        work(touch.cost);
        touch
            .cells
            .iter()
            .for_each(|&at| if touch.is_write { self.cells.set(at, 1) } else { _ = self.cells.get(at) });
    }
}

impl<'a> Actor for &'a World {
    type Message = &'a Touch;

    async fn handle(&mut self, touch: &'a Touch, _: &mut Control<&'a Touch>) {
        self.touch(touch);
    }
}

pub fn interpret<'a>(cx: Cx<'a>, world: &'a World, block: &'a Block) -> futures::future::BoxFuture<'a, ()> {
    let run = move |block| interpret(cx, world, block);
    Box::pin(async move {
        for statement in block {
            match statement {
                Statement::Touch(touch) => world.touch(touch),
                Statement::Spawn(body) => cx.spawn(run(body)),
                Statement::Fork(seq, body) => cx.fork_seq(*seq, run(body)).await,
                Statement::Finish(body) => finish(run(body)).await,
                Statement::Join(seq, a, b) => _ = cx.join_seq(*seq, run(a), run(b)).await,
                Statement::Future(child, meanwhile) => {
                    let handle = cx.future(run(child));
                    run(meanwhile).await;
                    handle.await;
                }
                Statement::Put(id) => world.promises[*id].0.lock().unwrap().take().unwrap().put(()),
                Statement::Get(id) => _ = world.promises[*id].1.get().await,
                Statement::Forall(touches) => {
                    cx.forall(0..touches.len(), |at| world.touch(&touches[at])).await
                }
                Statement::Phased(tasks) => finish(async { start_phased(cx, world, tasks) }).await,
                Statement::Isolated(None, touch) => isolated_global(|_| world.touch(touch)).await,
                Statement::Isolated(Some((lock, true)), touch) => {
                    world.locks[*lock].with(|()| world.touch(touch)).await
                }
                Statement::Isolated(Some((lock, false)), touch) => {
                    world.locks[*lock].read(|()| world.touch(touch)).await
                }
                Statement::Actor(senders) => finish(async { start_senders(cx, world, senders) }).await,
            }
        }
    })
}

fn start_phased<'a>(cx: Cx<'a>, world: &'a World, tasks: &'a [Vec<Touch>]) {
    let phaser = Phaser::new();
    for phases in tasks {
        let mut own = phaser.register(Mode::SignalWait);
        cx.spawn(async move {
            for touch in phases {
                world.touch(touch);
                own.next().await;
            }
        });
    }
}

fn start_senders<'a>(cx: Cx<'a>, world: &'a World, senders: &'a [Vec<Touch>]) {
    let actor = cx.start(world);
    for messages in senders {
        let actor = actor.clone();
        cx.spawn(async move {
            for touch in messages {
                actor.send(touch).await;
            }
        });
    }
}

/// Everything that must have happened by some point: the touches, and the longest path.
#[derive(Clone, Default)]
struct Past {
    touches: BTreeSet<usize>,
    path: u64,
}

impl Past {
    fn add(&mut self, other: &Past) {
        self.touches.extend(&other.touches);
        self.path = self.path.max(other.path);
    }
}

/// Locks by number, each held exclusively or not. The global one is `LOCKS`.
type Held = Vec<(usize, bool)>;

/// Finds the races by comparing every pair of touches, and knows nothing of the recording.
#[derive(Default)]
pub struct Model {
    touches: Vec<(Touch, Held)>,
    puts: HashMap<usize, Past>,
    pub racy: BTreeSet<usize>,
    pub work: u64,
    pub span: u64,
}

impl Model {
    pub fn of(program: &Block) -> Model {
        let mut model = Model::default();
        model.block(program, &mut Past::default(), &mut Past::default());
        model
    }

    fn touch(&mut self, touch: &Touch, held: Held, now: &mut Past) {
        for (id, (other, theirs)) in self.touches.iter().enumerate() {
            let is_excluded = held.iter().any(|a| theirs.iter().any(|b| a.0 == b.0 && (a.1 || b.1)));
            if !now.touches.contains(&id) && (touch.is_write || other.is_write) && !is_excluded {
                self.racy.extend(touch.cells.iter().filter(|cell| other.cells.contains(cell)));
            }
        }
        now.touches.insert(self.touches.len());
        self.touches.push((touch.clone(), held));
        now.path += touch.cost;
        (self.work, self.span) = (self.work + touch.cost, self.span.max(now.path));
    }

    /// Returns the child's end, which it also adds to its finish.
    fn child(&mut self, body: &Block, start: &Past, finish: &mut Past) -> Past {
        let mut now = start.clone();
        self.block(body, &mut now, finish);
        finish.add(&now);
        now
    }

    /// Runs each chain of touches beside the others, and waits for all.
    fn beside<'a>(&mut self, chains: impl Iterator<Item = &'a [Touch]>, held: &Held, now: &mut Past) {
        let start = now.clone();
        for chain in chains {
            let mut own = start.clone();
            chain.iter().for_each(|touch| self.touch(touch, held.clone(), &mut own));
            now.add(&own);
        }
    }

    fn block(&mut self, block: &Block, now: &mut Past, finish: &mut Past) {
        for statement in block {
            match statement {
                Statement::Touch(touch) => self.touch(touch, vec![], now),
                Statement::Spawn(body) | Statement::Fork(_, body) => _ = self.child(body, now, finish),
                Statement::Finish(body) => {
                    let mut inner = Past::default();
                    self.block(body, now, &mut inner);
                    now.add(&inner);
                }
                Statement::Join(_, a, b) => {
                    [a, b].map(|it| self.child(it, now, finish)).iter().for_each(|end| now.add(end))
                }
                Statement::Future(child, meanwhile) => {
                    let end = self.child(child, now, finish);
                    self.block(meanwhile, now, finish);
                    now.add(&end);
                }
                Statement::Put(id) => _ = self.puts.insert(*id, now.clone()),
                Statement::Get(id) => now.add(&self.puts[id]),
                Statement::Forall(touches) => self.beside(touches.chunks(1), &vec![], now),
                Statement::Phased(tasks) => {
                    (0..tasks[0].len())
                        .for_each(|at| self.beside(tasks.iter().map(|it| &it[at..=at]), &vec![], now));
                }
                Statement::Isolated(object, touch) => {
                    self.touch(
                        touch,
                        object.iter().copied().chain([(LOCKS, object.is_none())]).collect(),
                        now,
                    );
                }
                Statement::Actor(senders) => {
                    let own_lock = vec![(LOCKS + 1 + self.touches.len(), true)];
                    self.beside(senders.iter().map(Vec::as_slice), &own_lock, now);
                }
            }
        }
    }
}
