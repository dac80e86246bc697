//! Numbers the lines of a profile, and its rows. A *row* is one line in one phase, and time is charged to rows.

use crate::analysis::is_ours;
use crate::analysis::source::{Source, SourceKey};
use crate::analysis::summary::{Line, Role};
use crate::raw::observe::{Construct, Site};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Row {
    pub(super) number: u32,
    pub(super) phase: u32,
}

/// How a task gets to a line.
#[derive(Clone, Copy)]
pub(super) enum Target {
    At(Site, Role),
    Within(Construct, Role),
    /// The line of this row.
    Like(Row),
    /// The code that follows this row's.
    After(Row),
    Earlier,
}

impl Target {
    /// Whether it means nothing to a user. Code that goes there stays on the line that it comes from.
    pub(super) fn is_internal(&self) -> bool {
        match self {
            Target::At(site, _) | Target::Within(Construct { site, closure: None, .. }, _) => is_ours(site),
            _ => false,
        }
    }

    /// Equal only for targets of one line, and cheap to hash.
    #[inline]
    pub(super) fn key(&self) -> [usize; 2] {
        let address = |site: Site| std::ptr::from_ref(site).addr();
        let tag = |role| match role {
            Role::Start => 0,
            Role::After => 1,
            Role::Before => 2,
            Role::Section => 3,
            Role::Handler => 4,
            Role::Blocking => 5,
            Role::Earlier => 6,
            Role::Wait(object) => object.as_ptr().addr(),
        };
        match *self {
            Target::At(site, role) => [address(site), tag(role)],
            Target::Within(Construct { site, closure, .. }, role) => {
                [address(site), closure.map_or(0, |closure| closure as usize).wrapping_add(tag(role))]
            }
            Target::Like(row) => [0, row.number as usize],
            Target::After(row) => [1, row.number as usize],
            Target::Earlier => [2, 0],
        }
    }
}

#[derive(Default)]
pub(super) struct Rows {
    pub(super) lines: Vec<Line>,
    line_numbers: FxHashMap<(SourceKey, Role), u32>,
    chains: FxHashMap<Option<String>, u32>,
    /// The line and the phase of each row.
    pub(super) rows: Vec<(u32, u32)>,
    row_numbers: FxHashMap<(u32, u32), u32>,
}

impl Rows {
    pub(super) fn line_of(&self, row: u32) -> usize {
        self.rows[row as usize].0 as usize
    }

    /// The row that the code of `from` gets to. Without a `phase` it begins one.
    pub(super) fn find(&mut self, from: Option<Row>, target: Target, phase: Option<u32>) -> Row {
        let line = match from.filter(|_| target.is_internal()).map_or(target, Target::Like) {
            Target::At(site, role) => self.line(Source::at(site), role),
            Target::Within(construct, role) => self.line(Source::of(construct), role),
            Target::Like(row) => self.line_of(row.number) as u32,
            Target::After(row) => {
                let (line, own) = (self.line_of(row.number), from.map(|from| self.line_of(from.number)));
                // What a recursive call does after its own join is a part of that call.
                if own == Some(line) {
                    line as u32
                } else {
                    self.line(self.lines[line].source.clone(), Role::After)
                }
            }
            Target::Earlier => self.line(Source::default(), Role::Earlier),
        };
        let phase = phase.unwrap_or(line);
        let number = *self.row_numbers.entry((line, phase)).or_insert_with(|| {
            self.rows.push((line, phase));
            self.rows.len() as u32 - 1
        });
        Row { number, phase }
    }

    fn line(&mut self, mut source: Source, role: Role) -> u32 {
        *self.line_numbers.entry((source.key(), role)).or_insert_with(|| {
            // Several rayon iterators in one function are numbered in the order in which they first ran.
            if role == Role::Start && source.is_split_by_threads() {
                let earlier = self.chains.entry(source.function.clone()).or_default();
                *earlier += 1;
                source
                    .function
                    .iter_mut()
                    .filter(|_| *earlier > 1)
                    .for_each(|name| *name += &format!(" ({earlier})"));
            }
            self.lines.push(Line::new(source, role));
            self.lines.len() as u32 - 1
        })
    }
}
