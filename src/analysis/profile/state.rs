//! Where one profiled task stands, and what each thing that it does changes.

use super::lane::{Book, NONE, Way};
use super::path::Path;
use super::rows::{Row, Target};
use super::scope::{Kind, Scope};
use super::session::Session;
use crate::analysis::summary::{Role, SLOWDOWN, SPAWN_COST, STEAL_COST};
use crate::primitives::Mutex;
use crate::raw::Start;
use crate::raw::observe::{Awaited, Construct, Event, HookSlot, Manner, Site, SyncKind};
use std::sync::Arc;

/// After this many children a task begins a new batch.
const BATCH: u8 = 32;

/// Between two tasks from one line, a stretch of less than this many nanoseconds is the cost of starting them.
const BETWEEN_TASKS: u64 = 1000 * SLOWDOWN;

/// Between two runs of a loop or two handlers, a stretch of less than this is the runtime's, and on no path.
const BETWEEN_RUNS: u64 = 50_000;

/// rayon would cut an iterator finer for more threads, so only one part in this many of a piece counts as serial.
const RAYON_PIECES: u64 = 64;

pub(super) struct State {
    pub(super) path: Path,
    /// Where its children gather, and outside any finish of its own, where it does. `None` once it has ended.
    scope: Option<Arc<Scope>>,
    place: Place,
    /// `None` for the closure of an `unblock`.
    how: Option<Start>,
    pub(super) has_run: bool,
    /// Whether it is the code that has brought a job from outside the pool.
    pub(super) is_caller: bool,
    /// Those in its present batch.
    children: u8,
    extras: Option<Box<Extras>>,
}

// glibc takes a lock to free a larger block that another thread has allocated, which would triple a spawn's cost.
const _: () = assert!(size_of::<State>() <= 120);

#[derive(Clone, Copy)]
struct Place {
    /// The row of the task, or of the innermost construct that it is in.
    own: Row,
    /// The row that is being charged: that one, or the code after a construct.
    row: Row,
    latest_child: u32,
    /// Whether it started that child at once after another from the same line.
    was_quick: bool,
    /// The children that it has not waited for, as far as it knows.
    open_children: u16,
    is_root: bool,
    /// Whether its next child takes over its part, as the closure of an `install` does.
    hands_over: bool,
    is_in_rayon_piece: bool,
}

#[derive(Default)]
struct Extras {
    frames: Vec<Frame>,
    /// The rows that are charged for its wait, and when that began.
    wait: Option<(Row, Option<Row>, u64)>,
    /// How many locks it holds, and the length of its path when it took the first.
    locks: (u32, u64),
    /// For the root of a job that a profiled task started: that job.
    job: Option<Arc<Scope>>,
}

/// A finish, construct, section or run of iterations that the task is in, with what to go back to.
struct Frame {
    place: Place,
    scope: Option<Arc<Scope>>,
    path: Option<Path>,
}

/// What a finish keeps between two polls.
#[derive(Default)]
struct Suspended(Mutex<Option<(Arc<Scope>, Place)>>);

/// The purpose of the note on a promise, phase or message.
struct Released;

impl Place {
    fn at(row: Row) -> Place {
        let (was_quick, is_root, hands_over, is_in_rayon_piece) = Default::default();
        Place {
            own: row,
            row,
            latest_child: NONE,
            open_children: 0,
            was_quick,
            is_root,
            hands_over,
            is_in_rayon_piece,
        }
    }

    /// The phase of whatever it does next. A root that is alone begins a new one.
    #[inline]
    fn phase(&self) -> Option<u32> {
        (!self.is_root || self.open_children > 0).then_some(self.row.phase)
    }
}

impl State {
    fn new(path: Path, scope: Arc<Scope>, place: Place, how: Option<Start>) -> State {
        State {
            path,
            scope: Some(scope),
            place,
            how,
            has_run: false,
            is_caller: false,
            children: 0,
            extras: None,
        }
    }

    /// For code that is about to bring work from outside the pool.
    pub(super) fn of_caller(
        session: &Arc<Session>,
        book: &mut Book,
        construct: Construct,
        is_told: bool,
    ) -> State {
        let (job, row) = session.begin_job(book, construct);
        let (path, place) = (job.start.clone(), Place { is_root: true, ..Place::at(row) });
        let mut state = State::new(path, Scope::outermost(session, Kind::Job(job)), place, Some(Start::Root));
        (state.is_caller, state.has_run) = (true, true);
        if is_told {
            let way = book.go(session, None, Target::Like(row), None);
            state.begin_construct(book, construct, way.is_split_by_threads);
        }
        state
    }

    /// For code in `row` whose past is unknown.
    pub(super) fn adrift(session: &Arc<Session>, row: Row) -> State {
        State::new(
            Path::default(),
            Scope::outermost(session, Kind::Finish),
            Place::at(row),
            Some(Start::Spawn),
        )
    }

    /// `None` once it has ended.
    #[inline]
    pub(super) fn session(&self) -> Option<&Arc<Session>> {
        self.scope.as_ref().map(|scope| &scope.session)
    }

    /// Whether neither it nor its profile has ended.
    #[inline]
    pub(super) fn is_live(&self) -> bool {
        self.session().is_some_and(|session| !session.is_over())
    }

    #[inline]
    fn scope(&self) -> &Arc<Scope> {
        self.scope.as_ref().expect("a task that has ended does nothing more")
    }

    #[inline]
    pub(super) fn now(&self) -> u64 {
        self.scope().session.now()
    }

    #[inline]
    fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    #[inline]
    fn way(&self, book: &mut Book, target: Target) -> Way {
        book.go(&self.scope().session, Some(self.place.own), target, self.place.phase())
    }

    #[inline]
    fn go(&self, book: &mut Book, target: Target) -> Row {
        self.way(book, target).to
    }

    pub(super) fn is_blocking_call(&self) -> bool {
        self.how.is_none()
    }

    /// Its row and its path, if its present stretch were to end after `cost`. Nothing may ever wait for a blocking call.
    pub(super) fn so_far(&self, cost: u64) -> Option<(u32, Path)> {
        let (row, mut path) = (self.place.row.number, self.path.clone());
        path.add(row, cost);
        (!self.is_blocking_call()).then_some((row, path))
    }

    /// Accounts for the stretch that ends `now`.
    #[inline]
    pub(super) fn settle(&mut self, book: &mut Book, now: u64) {
        self.settle_in(book, self.place.row, now);
    }

    #[inline]
    fn settle_in(&mut self, book: &mut Book, row: Row, now: u64) {
        let cost = book.end_stretch(row, now);
        self.path.add(row.number, if self.place.is_in_rayon_piece { cost / RAYON_PIECES } else { cost });
        self.path.set_end(Some(book.here()));
    }

    /// For the start of a turn.
    #[inline]
    pub(super) fn resume(&mut self, book: &mut Book) {
        book.resume();
        if !std::mem::replace(&mut self.has_run, true) {
            book.note_flow(&self.path, book.worker.is_some());
        }
        if let Some((object, section, since)) = self.extras.as_mut().and_then(|extras| extras.wait.take()) {
            let waited = book.since.saturating_sub(since);
            [object].into_iter().chain(section).for_each(|row| book.tally(row).totals.waited += waited);
        }
    }

    /// Ends its stretch for a child, and gives the child's place.
    #[inline]
    fn place_child(&mut self, book: &mut Book, how: Start, site: Site, now: u64) -> Place {
        let role = if how == Start::Handler { Role::Handler } else { Role::Start };
        let Way { to: row, is_internal, .. } = self.way(book, Target::At(site, role));
        let (stretch, is_repeat) = (now.saturating_sub(book.since), self.place.latest_child == row.number);
        let is_quick = is_repeat && stretch < BETWEEN_TASKS;
        // One slow start among quick ones has only had to get more memory.
        let was_quick = std::mem::replace(&mut self.place.was_quick, is_quick) && is_repeat;
        match how {
            Start::Iteration | Start::Handler if stretch < BETWEEN_RUNS => {
                _ = book.end_stretch(self.place.row, now)
            }
            Start::Branch if is_quick => {}
            _ if is_quick || was_quick && stretch < BETWEEN_RUNS => self.settle_in(book, row, now),
            _ => self.settle(book, now),
        }
        let takes_over = how == Start::Root && self.is_caller || std::mem::take(&mut self.place.hands_over);
        let totals = &mut book.tally(row).totals;
        *match how {
            Start::Root | Start::Handler => &mut totals.calls,
            Start::Iteration | Start::Seq => &mut totals.iterations,
            _ if is_internal => &mut totals.pieces,
            _ => &mut totals.tasks,
        } += u64::from(!takes_over || how == Start::Root);

        let is_root = takes_over && self.place.phase().is_none();
        if self.place.latest_child != row.number {
            book.note_next(self.place.row, row);
        }
        if self.place.row.phase != row.phase {
            // A root that is no longer alone joins its child's phase.
            self.place.row =
                book.go(&self.scope().session, None, Target::Like(self.place.row), Some(row.phase)).to;
        }
        self.place.latest_child = row.number;
        self.place.open_children = self.place.open_children.saturating_add(1);
        if self.children == BATCH || !self.scope().is_batch_of(book.number) {
            self.begin_batch(book);
        }
        Place { is_root, is_in_rayon_piece: self.place.is_in_rayon_piece, ..Place::at(row) }
    }

    #[inline(never)]
    fn begin_batch(&mut self, book: &Book) {
        (self.scope, self.children) = (Some(self.scope().child(Kind::Batch(book.number))), 0);
        self.path.unshare();
    }

    #[inline]
    pub(super) fn spawn(&mut self, book: &mut Book, how: Start, site: Site) -> State {
        let place = self.place_child(book, how, site, self.now());
        let mut child = State::new(self.path.clone(), self.scope().clone(), place, Some(how));
        child.path.burdened += STEAL_COST;
        self.children += 1;
        match how {
            Start::Root if !self.is_caller => {
                // The finish around its start does not wait for a job.
                let job = Scope::outermost(&self.scope().session, Kind::Phase(Box::new(self.path.clone())));
                (child.extras().job, child.scope) = (Some(job.clone()), Some(job));
            }
            Start::Iteration | Start::Seq | Start::Handler => {}
            _ => self.path.burdened += SPAWN_COST,
        }
        child
    }

    /// For the closure of an `unblock`.
    pub(super) fn start_blocking_call(&mut self, book: &mut Book, site: Site) -> State {
        self.settle(book, self.now());
        let row = self.go(book, Target::At(site, Role::Blocking));
        book.tally(row).totals.calls += 1;
        book.note_next(self.place.row, row);
        let place = Place { is_root: self.place.phase().is_none(), ..Place::at(row) };
        // It may outlive its finish, which its parallel calls must not then keep from ending.
        let scope = Scope::outermost(&self.scope().session, Kind::Phase(Box::new(self.path.clone())));
        State::new(self.path.clone(), scope, place, None)
    }

    #[inline]
    pub(super) fn end(&mut self) {
        // A join waits for its branches itself.
        if let Some(scope) = self.scope.take().filter(|_| !matches!(self.how, None | Some(Start::Branch))) {
            scope.ends.lock().follow(&self.path);
        }
    }

    /// Stands for `other` too. Both have ended, and one task will join them both.
    pub(super) fn absorb(&mut self, other: &State) {
        self.path.follow(&other.path);
    }

    #[inline]
    pub(super) fn join(&mut self, book: &mut Book, ended: &State) {
        // The second branch of a join is joined at once after the first.
        if ended.how != Some(Start::Branch) || self.place.latest_child != NONE {
            self.settle(book, self.now());
        }
        self.follow(book, &ended.path);
        if let Some(job) = ended.extras.as_ref().and_then(|extras| extras.job.as_ref()) {
            self.follow(book, &job.ends.lock());
        }
        self.place.open_children = match ended.how {
            None => self.place.open_children,
            // The end of a `sync` scope, whose closures are all joined together.
            Some(Start::Spawn) => 0,
            _ => self.place.open_children.saturating_sub(1),
        };
        self.go_on_after(book, ended.place.own);
    }

    #[inline]
    fn follow(&mut self, book: &mut Book, other: &Path) {
        if self.path.follow(other) {
            book.note_flow(other, false);
        }
    }

    #[inline]
    fn go_on_after(&mut self, book: &mut Book, construct: Row) {
        (self.place.row, self.place.latest_child) = (self.go(book, Target::After(construct)), NONE);
    }

    /// Begins the stretch of a call of [`step`](crate::analysis::step).
    pub(super) fn step(&mut self, book: &mut Book, site: Site) {
        self.settle(book, self.now());
        let row = self.go(book, Target::At(site, Role::After));
        book.note_next(self.place.row, row);
        self.place.row = row;
    }

    /// The row that a name is for.
    pub(super) fn named_row(&self, is_for_task: bool) -> Row {
        if is_for_task { self.place.own } else { self.place.row }
    }

    /// Begins a frame that is charged to `target`, and gives the way there. Without one of the user's it goes on as it was.
    #[inline]
    fn push(&mut self, book: &mut Book, target: Option<Target>) -> Option<Way> {
        let place = self.place;
        self.extras().frames.push(Frame { place, scope: None, path: None });
        let way = Some(self.way(book, target?)).filter(|way| !way.is_internal)?;
        book.note_next(place.row, way.to);
        self.place = Place { own: way.to, row: way.to, latest_child: NONE, ..place };
        Some(way)
    }

    /// Ends a frame. With `is_over`, the code that follows has a row of its own.
    #[inline]
    fn pop(&mut self, book: &mut Book, is_over: bool) -> Option<Frame> {
        let frame = self.extras.as_mut()?.frames.pop()?;
        let inner = std::mem::replace(&mut self.place, frame.place);
        if is_over && inner.own != frame.place.own {
            self.go_on_after(book, inner.own);
        }
        Some(frame)
    }

    fn begin_construct(&mut self, book: &mut Book, construct: Construct, is_split_by_threads: bool) {
        self.place.is_in_rayon_piece |= is_split_by_threads;
        self.place.hands_over = construct.manner == Manner::MovesToPool;
        let totals = &mut book.tally(self.place.own).totals;
        match construct.manner {
            Manner::Forks => totals.tasks += 2,
            Manner::Splits | Manner::MovesToPool => totals.calls += 1,
            Manner::GoesOn | Manner::Submits => {}
        }
    }

    fn enter_finish(&mut self, book: &mut Book, finish: &HookSlot, site: Option<Site>) {
        let session = self.scope().session.id;
        let suspended = finish.note(Suspended::default).0.lock().take();
        let scope = match suspended.filter(|(scope, _)| scope.session.id == session) {
            Some((scope, place)) => {
                self.push(book, None);
                self.place = place;
                scope
            }
            None => {
                let way = self.push(book, site.map(|site| Target::At(site, Role::Start)));
                book.tally(self.place.own).totals.calls += u64::from(way.is_some());
                let kind =
                    if self.place.is_root { Kind::Phase(Box::new(self.path.clone())) } else { Kind::Finish };
                self.scope().child(kind)
            }
        };
        let outer = self.scope.replace(scope);
        self.extras().frames.last_mut().into_iter().for_each(|frame| frame.scope = outer.clone());
    }

    fn leave_finish(&mut self, book: &mut Book, finish: &HookSlot, has_ended: bool) {
        let place = self.place;
        let Some(outer) = self.pop(book, has_ended).and_then(|frame| frame.scope) else { return };
        let scope = self.scope().whole().clone();
        // That lets go of its batch, whose paths thereby pass to the finish.
        self.scope = Some(outer);
        if has_ended {
            self.follow(book, &scope.ends.lock());
        } else {
            *finish.note(Suspended::default).0.lock() = Some((scope, place));
        }
    }

    /// A run of iterations, which is a child that its parent calls.
    #[inline]
    fn call(&mut self, book: &mut Book, how: Start, site: Site, now: u64) {
        let inner = self.place_child(book, how, site, now);
        let (place, path) = (std::mem::replace(&mut self.place, inner), Some(self.path.clone()));
        self.extras().frames.push(Frame { place, scope: None, path });
        self.path.burdened += STEAL_COST;
    }

    #[inline]
    fn end_call(&mut self, book: &mut Book) {
        if let Some(outer) = self.pop(book, false).and_then(|frame| frame.path) {
            let inner = std::mem::replace(&mut self.path, outer);
            self.scope().ends.lock().follow(&inner);
            book.longest.follow(&inner);
        }
    }

    fn lock(&mut self, book: &mut Book, section: Option<Site>) {
        let length = self.path.length;
        let locks = &mut self.extras().locks;
        locks.0 += 1;
        if locks.0 == 1 {
            locks.1 = length;
            self.push(book, section.map(|site| Target::At(site, Role::Section)));
            book.tally(self.place.own).totals.calls += u64::from(section.is_some());
        }
    }

    fn unlock(&mut self, book: &mut Book, lock: &HookSlot, exclusive: bool) {
        let (held @ 1.., began) = self.extras().locks else { return };
        if exclusive {
            self.scope().note_turn(lock, self.place.own.number, self.path.length - began);
        }
        self.extras().locks.0 = held - 1;
        if held == 1 {
            self.pop(book, false);
        }
    }

    fn wait(&mut self, book: &mut Book, on: Awaited<'_>, site: Site, made_at: Option<Site>) {
        let object = match on {
            Awaited::Section(_) => "Isolated",
            Awaited::Slot { .. } => "Limit",
            Awaited::Release(_, SyncKind::Phaser) => "phaser",
            Awaited::Room(_) | Awaited::Reply(_) => "mailbox",
            _ => return,
        };
        let (session, phase) = (&self.scope().session, Some(self.place.row.phase));
        let mut row = |site, role| book.go(session, None, Target::At(site, role), phase).to;
        let section = matches!(on, Awaited::Section(_)).then(|| row(site, Role::Section));
        let object = row(made_at.unwrap_or(site), Role::Wait(object));
        book.tally(object).totals.calls += 1;
        self.extras().wait = Some((object, section, self.now()));
    }

    #[inline]
    pub(super) fn notice(&mut self, book: &mut Book, event: Event<'_>) {
        match event {
            Event::Call { how, site } => return self.call(book, how, site, self.now()),
            Event::Iterations { count, is_a_piece } => {
                let totals = &mut book.tally(self.place.own).totals;
                totals.iterations = (totals.iterations + count).saturating_sub(1);
                return totals.pieces += u64::from(is_a_piece);
            }
            Event::Wait { on, site, made_at, .. } => return self.wait(book, on, site, made_at),
            _ => self.settle(book, self.now()),
        }
        match event {
            Event::Return => self.end_call(book),
            Event::EnterFinish { finish, written_at, .. } => self.enter_finish(book, finish, written_at),
            Event::LeaveFinish { finish, ended } => self.leave_finish(book, finish, ended),
            Event::Enter(construct) => {
                let way = self.push(book, Some(Target::Within(construct, Role::Start)));
                if way.is_some() || construct.manner == Manner::Forks {
                    self.begin_construct(book, construct, way.is_some_and(|way| way.is_split_by_threads));
                }
            }
            Event::Leave => _ = self.pop(book, true),
            Event::Release(hook_slot, _) => {
                self.scope().session.with_note::<Released, _>(hook_slot, |path| path.follow(&self.path));
            }
            Event::Acquire(hook_slot, _) => {
                let released = self.scope().session.with_note::<Released, _>(hook_slot, |path| path.clone());
                self.follow(book, &released);
            }
            Event::Lock { section, .. } => self.lock(book, section),
            Event::Unlock { lock, exclusive } => self.unlock(book, lock, exclusive),
            _ => {}
        }
    }
}
