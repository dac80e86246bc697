//! What one rank keeps from its start to its end.

use std::mem;
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Instant;

use super::codec;
use super::collective::{self, Collectives};
use super::port::Port;
use super::state::EpochState;
use super::stop::Stop;
use super::table::{ChannelId, Released, Table};
use super::wire::{HEADER_BYTES, Header, Kind};
use crate::RuntimeHandle;
use crate::dist::global::Memory;
use crate::dist::routing::Routes;
use crate::dist::settings::Settings;
use crate::dist::stats::Gauges;
use crate::dist::{Error, ErrorKind};
use crate::primitives::Mutex;

/// Used buffers are kept for reuse, up to this many, so that steady traffic stays out of the allocator.
const MOST_SPARES: usize = 32;

pub(crate) const ABORT: Header = Header { kind: Kind::Abort, epoch: 0, step: 0, value: 0 };

/// A frame that tells of a failure.
pub(crate) fn notice(header: Header, cause: &Error) -> Vec<u8> {
    let mut body = Vec::new();
    codec::encode(cause, &mut body).expect("an error is numbers and text");
    header.frame(&body)
}

pub(crate) struct Node {
    pub id: usize,
    pub ranks: usize,
    pub settings: Settings,
    pub routes: Routes,
    pub workers: usize,
    /// One for each worker, then one for each helper, then one for all other threads.
    pub lanes: usize,
    pub helpers: Option<RuntimeHandle>,
    pub gauges: Gauges,
    pub collectives: Collectives,
    pub memory: Memory,
    /// Stops the rank's program when the run fails.
    pub stop: Stop,
    pub port: Port,
    phase: Mutex<Phase>,
    post: Mutex<Post>,
    spares: Mutex<Vec<Vec<u8>>>,
    comm_thread: Thread,
    /// Set if the communication thread polls, and has no core to itself.
    pub comm_thread_needs_turns: OnceLock<()>,
}

#[derive(Default)]
struct Phase {
    table: Arc<Table>,
    /// Channels that this rank has released, and some other may not have.
    released: Released,
    /// How many epochs have ended.
    past: u64,
    in_epoch: bool,
    current: Option<Arc<EpochState>>,
    /// Frames from ranks that have entered the next epoch before this one has.
    early: Vec<(usize, Header, Vec<u8>)>,
    /// Epochs that were dropped unfinished, whose tasks may run until the program has stopped.
    abandoned: Vec<Arc<EpochState>>,
}

/// What the communication thread has been asked to do.
#[derive(Default)]
pub(crate) struct Post {
    pub frames: Vec<(usize, Vec<u8>)>,
    pub flush_at: Option<Instant>,
    pub program_ended: bool,
}

impl Node {
    /// The calling thread is the rank's communication thread.
    pub fn new(
        id: usize,
        ranks: usize,
        routes: Routes,
        settings: Settings,
        workers: usize,
        helpers: Option<RuntimeHandle>,
    ) -> Self {
        let table = Arc::new(Table::new(settings.shared_part()));
        Self {
            id,
            ranks,
            routes,
            workers,
            lanes: workers + settings.helpers + 1,
            helpers,
            gauges: Gauges::default(),
            collectives: Collectives::new(id, ranks),
            memory: Memory::default(),
            stop: Stop::default(),
            port: Port::default(),
            phase: Mutex::new(Phase { table, ..Phase::default() }),
            post: Mutex::new(Post::default()),
            spares: Mutex::new(Vec::new()),
            comm_thread: thread::current(),
            comm_thread_needs_turns: OnceLock::new(),
            settings,
        }
    }

    pub fn table(&self) -> Arc<Table> {
        self.phase.lock().table.clone()
    }

    pub fn in_epoch(&self) -> bool {
        self.phase.lock().in_epoch
    }

    pub fn current_epoch(&self) -> Option<Arc<EpochState>> {
        self.phase.lock().current.clone()
    }

    /// Changes the table. `change` must neither run nor drop the user's code.
    #[track_caller]
    pub fn register<R>(&self, change: impl FnOnce(&mut Table) -> R) -> R {
        let mut phase = self.phase.lock();
        if phase.in_epoch {
            drop(phase);
            panic!("something was registered during an epoch; register between epochs, on every rank");
        }
        change(Arc::make_mut(&mut phase.table))
    }

    pub fn release(&self, channel: ChannelId) {
        self.phase.lock().released.insert((channel.index, channel.signature));
    }

    pub fn released(&self) -> Released {
        self.phase.lock().released.clone()
    }

    /// Drops the channels that all ranks have `released`. No message may be under way.
    pub fn remove_channels(&self, released: &Released) {
        if released.is_empty() {
            return;
        }
        let mut phase = self.phase.lock();
        phase.released.retain(|channel| !released.contains(channel));
        let removed = Arc::make_mut(&mut phase.table).remove(released);
        // What they hold may release more as it is dropped.
        drop(phase);
        drop(removed);
    }

    /// Gives `None` if an epoch is open already.
    pub fn open_epoch(self: &Arc<Self>) -> Option<Arc<EpochState>> {
        let mut phase = self.phase.lock();
        if mem::replace(&mut phase.in_epoch, true) {
            return None;
        }
        let state = Arc::new(EpochState::new(self.clone(), phase.past, phase.table.clone()));
        // The epoch becomes current only when no early frame is left, so that none is overtaken.
        while !phase.early.is_empty() {
            let early = mem::take(&mut phase.early);
            drop(phase);
            for (from, header, frame) in early {
                state.receive(from, header, frame);
            }
            phase = self.phase.lock();
        }
        phase.current = Some(state.clone());
        Some(state)
    }

    pub fn close_epoch(&self, state: &EpochState) {
        state.end();
        let mut phase = self.phase.lock();
        (phase.past, phase.in_epoch, phase.current) = (state.number + 1, false, None);
    }

    /// Fails the run, because the other ranks cannot finish an epoch that this one has dropped.
    pub fn abandon_epoch(&self, state: Arc<EpochState>) {
        self.abort(collective::dropped(self, "an epoch"));
        self.phase.lock().abandoned.push(state);
    }

    /// Takes a frame from the communication thread, in the order of its link.
    pub fn receive(&self, from: usize, header: Header, frame: Vec<u8>) {
        match header.kind {
            Kind::Collective => self.collectives.receive(from, header, frame),
            Kind::Goodbye => self.collectives.note_goodbye(self, from, header.value),
            Kind::Ping | Kind::Pong => {}
            Kind::Abort => self.abort(
                codec::decode(&mut &frame[HEADER_BYTES..])
                    .unwrap_or_else(|cause| Error::corrupt(self.id, from, cause)),
            ),
            Kind::Data | Kind::Credit | Kind::Fail => {
                let mut phase = self.phase.lock();
                match phase.current.clone() {
                    // Credit that is no longer needed, or the remains of an epoch that failed.
                    _ if header.epoch < phase.past => {}
                    Some(state) if state.number == header.epoch => {
                        drop(phase);
                        state.receive(from, header, frame);
                    }
                    _ => phase.early.push((from, header, frame)),
                }
            }
        }
    }

    /// Queues a frame for the communication thread. [`Self::ring`] must follow.
    pub fn queue(&self, to: usize, frame: Vec<u8>) {
        self.post.lock().frames.push((to, frame));
    }

    pub fn has_frames_to_send(&self) -> bool {
        !self.post.lock().frames.is_empty()
    }

    pub(super) fn wake_comm_thread(&self) {
        self.comm_thread.unpark();
    }

    /// A thread that polls between yields gains no priority from being woken, so on a shared core what has been
    /// queued for it would wait out the caller's time slice.
    pub(super) fn give_comm_thread_a_turn(&self) {
        if self.comm_thread_needs_turns.get().is_some() {
            thread::yield_now();
        }
    }

    pub fn send(&self, to: usize, frame: Vec<u8>) {
        self.queue(to, frame);
        self.comm_thread.unpark();
    }

    /// Tells this rank's neighbours in the tree of a failure. Each passes it on when it first hears of it.
    pub fn flood(&self, header: Header, cause: &Error) {
        for neighbour in self.collectives.neighbours() {
            self.send(neighbour, notice(header, cause));
        }
    }

    pub fn start_flush_timer(&self) {
        let mut post = self.post.lock();
        if post.flush_at.is_none() {
            post.flush_at = Instant::now().checked_add(self.settings.flush_after);
            drop(post);
            self.comm_thread.unpark();
        }
    }

    pub fn end_program(&self) {
        self.post.lock().program_ended = true;
        self.comm_thread.unpark();
    }

    /// Takes the queued frames. The flush timer is cleared if it is due by `now`.
    pub fn take_post(&self, now: Instant) -> Post {
        let mut post = self.post.lock();
        let taken = Post { frames: mem::take(&mut post.frames), ..*post };
        post.flush_at.take_if(|due| *due <= now);
        taken
    }

    pub(super) fn take_frames(&self) -> Vec<(usize, Vec<u8>)> {
        mem::take(&mut self.post.lock().frames)
    }

    pub fn spare(&self) -> Vec<u8> {
        self.spares.lock().pop().unwrap_or_default()
    }

    pub fn recycle(&self, mut frame: Vec<u8>) {
        let full = self.settings.buffer_bytes;
        if (full..=4 * full).contains(&frame.capacity()) {
            frame.clear();
            let mut spares = self.spares.lock();
            if spares.len() < MOST_SPARES {
                spares.push(frame);
            }
        }
    }

    /// Fails the whole run: every rank's program is cancelled.
    pub fn abort(&self, cause: Error) {
        if self.stop.raise(cause, |cause| self.flood(ABORT, cause)) {
            self.stop.cancel();
            self.comm_thread.unpark();
        }
    }

    /// Fails the run, and waits to be cancelled with the rest of the program.
    pub async fn abort_and_wait<T>(&self, cause: Error) -> T {
        self.abort(cause);
        std::future::pending().await
    }

    pub fn error(&self, kind: ErrorKind, cause: impl Into<String>) -> Error {
        Error::new(kind, self.id, cause)
    }

    /// Drops what was registered, which may well refer back to this rank.
    pub fn shut_down(&self) {
        let phase = mem::take(&mut *self.phase.lock());
        phase.abandoned.iter().for_each(|state| state.give_up_on_replies());
        drop(phase);
        self.collectives.close();
        self.memory.clear();
    }
}
