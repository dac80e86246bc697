//! What the threads of one profile share, and the snapshot that makes a [`Profile`] of it.

use super::Profile;
use super::callers::Jobs;
use super::clocks::Clock;
use super::lane::{Book, Lane, NONE, Way};
use super::path::Path;
use super::rows::{Row, Rows, Target};
use crate::analysis::Cost;
use crate::analysis::summary::{Part, Summary, Totals};
use crate::analysis::timeline::{Bar, Flow, Track};
use crate::primitives::Mutex;
use crate::primitives::system::time_on_a_core;
use crate::raw::observe::HookSlot;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Weak};

/// How many bars the timeline of one thread has room for: 512 KiB of them.
pub(super) const MOST_BARS: usize = 1 << 14;

pub(super) struct Session {
    /// Never reused, unlike its address.
    pub(super) id: u64,
    /// Whether it is to count a thread's code before its first job and after its last.
    pub(super) is_whole_process: bool,
    clock: Clock,
    most_bars: usize,
    is_over: AtomicBool,
    /// Taken under a lane's lock, as is `jobs`.
    rows: Mutex<Rows>,
    pub(super) jobs: Mutex<Jobs>,
    /// Of work that belongs to no job.
    longest: Mutex<Path>,
    lanes: Mutex<Vec<LaneEntry>>,
}

static ALL: LazyLock<Mutex<Vec<Weak<Session>>>> = LazyLock::new(Mutex::default);

struct LaneEntry {
    lane: Arc<Mutex<Lane>>,
    worker: Option<usize>,
    is_free: bool,
}

impl Session {
    pub(super) fn new(is_whole_process: bool, most_bars: usize) -> Arc<Session> {
        static BEGUN: AtomicU64 = AtomicU64::new(1);
        let session = Arc::new(Session {
            id: BEGUN.fetch_add(1, Relaxed),
            is_whole_process,
            // That leaves room for what the first thread has done by now.
            clock: Clock::starting_at(if is_whole_process { time_on_a_core() } else { 0 }),
            most_bars,
            is_over: AtomicBool::new(false),
            rows: Mutex::default(),
            jobs: Mutex::default(),
            longest: Mutex::default(),
            lanes: Mutex::default(),
        });
        let mut all = ALL.lock();
        all.retain(|session| session.strong_count() > 0);
        all.push(Arc::downgrade(&session));
        session
    }

    /// A task's hook has only the number of its session, since a count of references would be contended.
    pub(super) fn with_id(id: u64) -> Option<Arc<Session>> {
        ALL.lock().iter().filter_map(Weak::upgrade).find(|session| session.id == id && !session.is_over())
    }

    /// In nanoseconds.
    #[inline]
    pub(super) fn now(&self) -> u64 {
        self.clock.now()
    }

    #[inline]
    pub(super) fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }

    pub(super) fn end(&self) {
        self.is_over.store(true, Relaxed);
    }

    #[cold]
    pub(super) fn find_way(&self, from: Option<Row>, target: Target, phase: Option<u32>) -> Way {
        let mut rows = self.rows.lock();
        let to = rows.find(from, target, phase);
        let is_internal = target.is_internal();
        Way {
            to,
            is_internal,
            is_split_by_threads: rows.lines[rows.line_of(to.number)].source.is_split_by_threads(),
            count: 1,
        }
    }

    /// The path that this session keeps on a promise, phase, message or lock, for the purpose `P`.
    pub(super) fn with_note<P: Send + Sync + 'static, R>(
        &self,
        hook_slot: &HookSlot,
        action: impl FnOnce(&mut Path) -> R,
    ) -> R {
        let (note, _) = hook_slot.note(|| (Mutex::new((self.id, Path::default())), PhantomData::<P>));
        let mut note = note.lock();
        // An object may outlive a profile.
        if note.0 != self.id {
            *note = (self.id, Path::default());
        }
        action(&mut note.1)
    }

    pub(super) fn note_path(&self, path: &Path) {
        self.longest.lock().follow(path);
    }

    /// A thread takes over the lane of one like it that has ended, so that short-lived threads add no memory.
    pub(super) fn take_lane(&self) -> Arc<Mutex<Lane>> {
        let (worker, mut lanes) = (crate::worker_index(), self.lanes.lock());
        if let Some(entry) = lanes.iter_mut().find(|entry| entry.is_free && entry.worker == worker) {
            entry.is_free = false;
            return entry.lane.clone();
        }
        let book = Book::new(lanes.len() as u32, worker, self.clock, self.most_bars);
        let lane = Arc::new(Mutex::new(Lane { running: None, book }));
        lanes.push(LaneEntry { lane: lane.clone(), worker, is_free: false });
        lane
    }

    pub(super) fn free_lane(&self, lane: &Arc<Mutex<Lane>>) {
        let mut lanes = self.lanes.lock();
        lanes
            .iter_mut()
            .filter(|entry| Arc::ptr_eq(&entry.lane, lane))
            .for_each(|entry| entry.is_free = true);
    }

    /// All that has happened so far, with the stretches that are still running. The session goes on.
    pub(super) fn snapshot(&self) -> Profile {
        let lanes: Vec<_> = self.lanes.lock().iter().map(|entry| entry.lane.clone()).collect();
        let mut all = Gathered::default();
        lanes.iter().for_each(|lane| all.add(&lane.lock(), self.now()));
        all.longest.follow(&self.longest.lock());

        let (jobs, mut idle) = (self.jobs.lock(), 0);
        all.longest.follow(&jobs.ended);
        for pause in jobs.pauses.values() {
            match all.tracks.get_mut(pause.lane as usize).filter(|_| pause.is_serial_code()) {
                Some(track) => {
                    // No job ran meanwhile, so it lengthens every path.
                    all.longest.add(pause.row.number, pause.total);
                    all.totals.entry(pause.row.number).or_default().work += pause.total;
                    insert(track, Bar::new(pause.start, pause.start + pause.total, pause.row.number));
                }
                None => idle += pause.total,
            }
        }
        drop(jobs);
        all.into_profile(&self.rows.lock(), idle)
    }
}

/// Puts `bar` among the others, as far as they leave room.
fn insert(track: &mut Track, mut bar: Bar) {
    let place = track.bars.partition_point(|other| other.start <= bar.start);
    bar.start = track.bars[..place].last().map_or(bar.start, |before| before.end.max(bar.start));
    bar.end = track.bars.get(place).map_or(bar.end, |after| after.start.min(bar.end));
    if bar.start < bar.end {
        track.bars.insert(place, Bar::new(bar.start, bar.end, bar.subject));
    }
}

/// The lanes together, still by row.
#[derive(Default)]
struct Gathered {
    totals: BTreeMap<u32, Totals>,
    labels: BTreeMap<u32, String>,
    nexts: Vec<((u64, u32), u32)>,
    arrows: Vec<(u32, u32, u64)>,
    longest: Path,
    tracks: Vec<Track>,
    workers: Vec<Option<usize>>,
    flows: Vec<Flow>,
    steals: u64,
    grain: u64,
}

impl Gathered {
    fn add(&mut self, Lane { running, book }: &Lane, now: u64) {
        for (tally, row) in book.tallies.iter().zip(0..) {
            *self.totals.entry(row).or_default() += tally.totals;
            self.labels.extend(tally.label.clone().map(|label| (row, label)));
            self.nexts.extend(tally.next.map(|next| (next, row)));
        }
        let ways = book.ways.iter().filter(|((from, ..), _)| *from != NONE);
        self.arrows.extend(ways.map(|(&(from, ..), way)| (from, way.to.number, way.count)));
        self.longest.follow(&book.longest);
        let mut reel = book.reel.clone();
        if let Some((row, path)) =
            running.as_ref().and_then(|(_, state)| state.so_far(now - book.since.min(now)))
        {
            self.totals.entry(row).or_default().work += now - book.since.min(now);
            self.longest.follow(&path);
            reel.push(Bar::new(book.since.min(now), now, row));
        }
        let thread =
            || book.thread_name.as_ref().map_or("other thread".into(), |name| format!("thread {name}"));
        let name = book.worker.map_or_else(thread, |worker| format!("worker {worker}"));
        self.tracks.push(Track { name, bars: reel.bars });
        self.workers.push(book.worker);
        self.flows.extend(&book.flows.kept);
        (self.steals, self.grain) = (self.steals + book.flows.steals, self.grain.max(reel.grain));
    }

    fn into_profile(mut self, rows: &Rows, idle: u64) -> Profile {
        let mut lines = rows.lines.clone();
        self.labels.into_iter().for_each(|(row, label)| lines[rows.line_of(row)].label = Some(label));
        self.nexts.sort_unstable();
        self.nexts
            .into_iter()
            .for_each(|((_, next), row)| lines[rows.line_of(row)].next = Some(rows.line_of(next)));
        let part = |(&(line, phase), row): (&(u32, u32), u32)| {
            let totals = self.totals.get(&row).copied().unwrap_or_default();
            Part { line: line as usize, phase: phase as usize, totals, span: 0 }
        };
        let mut parts: Vec<Part> = rows.rows.iter().zip(0..).map(part).collect();
        self.longest.shares().for_each(|(row, cost)| parts[row as usize].span += cost);
        let mut arrows = BTreeMap::new();
        for (from, to, count) in self.arrows {
            *arrows.entry((rows.line_of(from), rows.line_of(to))).or_default() += count;
        }

        // Callers come first, and then the workers in order.
        let mut order: Vec<usize> = (0..self.tracks.len()).collect();
        order.sort_by_key(|&track| self.workers[track]);
        let place = |track: u32| order.iter().position(|&other| other == track as usize).map(|at| at as u32);
        self.flows.retain_mut(|flow| {
            let places = place(flow.from.track).zip(place(flow.to.track));
            places.map(|places| (flow.from.track, flow.to.track) = places).is_some()
        });
        let mut tracks: Vec<Track> = order.iter().map(|&track| self.tracks[track].clone()).collect();
        let bars = tracks.iter_mut().flat_map(|track| &mut track.bars);
        bars.for_each(|bar| bar.subject = rows.line_of(bar.subject) as u32);

        let workers = self.workers.iter().flatten().max().map_or(0, |highest| highest + 1);
        let burden = self.longest.burdened.saturating_sub(self.longest.length);
        let summary = Summary::new(Cost::Time, lines, parts, arrows, burden, workers);
        Profile {
            summary,
            tracks,
            flows: self.flows,
            steals: self.steals,
            grain: self.grain,
            notes: super::note_of_idleness(idle).into_iter().collect(),
        }
    }
}
