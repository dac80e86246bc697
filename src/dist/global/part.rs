//! One rank's elements of one array, and the operations on them.
//!
//! A lock guards the elements, and is taken once for a record. That makes each operation on an element atomic,
//! whatever the element's size.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::layout::Layout;
use super::number::with_addition;
use super::record::{Action, Record};
use super::with_size;
use crate::primitives::Mutex;

/// Storage is made of these, so that it is aligned for any element.
pub(super) type Word = u128;

/// Turns each of a run of elements into its new value, given a run of arguments.
#[derive(Clone)]
pub(crate) struct UpdateFn {
    pub element_bytes: usize,
    pub argument_bytes: usize,
    pub apply: Arc<UpdateRun>,
}

type UpdateRun = dyn Fn(&mut [u8], &[u8]) + Send + Sync;

pub(super) struct Part {
    pub name: String,
    pub layout: Layout,
    pub element_bytes: usize,
    /// What this part counts for against the rank's limit.
    pub bytes: usize,
    /// `None` while the program has them as a slice.
    pub elements: Mutex<Option<Vec<Word>>>,
}

type Applied = Result<(), &'static str>;

const NOT_OWNED: &str = "an array operation names an element that this rank does not own";
const WRONG_SIZE: &str = "an array operation has operands of the wrong size";

/// Elements that a user's update reads, changes and writes back at a time.
const UPDATE_BATCH: usize = 256;

impl Part {
    /// Applies `record`, and appends the elements' previous values to `fetched` if it asks for them.
    pub fn apply(&self, record: &Record<'_>, updates: &[UpdateFn], fetched: &mut Vec<u8>) -> Applied {
        let (head, size) = (&record.head, self.element_bytes);
        let operand_bytes = match head.action {
            Action::Read => 0,
            Action::Write | Action::Add(_) => size,
            Action::CompareSwap => 2 * size,
            Action::Update(index) => {
                updates.get(usize::from(index)).ok_or("an update is unknown")?.argument_bytes
            }
        };
        if head.operand_bytes != operand_bytes {
            return Err(WRONG_SIZE);
        }
        if head.run && head.count as u64 > self.layout.len() {
            return Err(NOT_OWNED);
        }
        let start = fetched.len();
        if head.fetch {
            fetched.resize(start + head.count * size, 0);
        }
        let fetched = &mut fetched[start..];
        if let Action::Update(index) = head.action {
            return self.update(record, &updates[usize::from(index)], fetched);
        }
        let mut elements = self.elements.lock();
        let bytes = self.bytes_of(&mut elements)?;
        match head.action {
            Action::Read | Action::Write if head.run => self.copy_run(bytes, record, fetched),
            Action::Read => with_size!(size => self.each(bytes, record, size, 0, fetched, |_, _| ())),
            Action::Write => {
                with_size!(size => self.each(bytes, record, size, size, fetched, <[u8]>::copy_from_slice))
            }
            Action::Add(tag) => {
                with_addition!(tag, size, add => self.each(bytes, record, size, size, fetched, add), Err(WRONG_SIZE))
            }
            Action::CompareSwap => self.each(bytes, record, size, 2 * size, fetched, |element, operand| {
                swap_if_equal(element, &operand[..size], &operand[size..]);
            }),
            Action::Update(_) => unreachable!("applied above"),
        }
    }

    #[inline(always)]
    pub fn bytes_of<'a>(&self, elements: &'a mut Option<Vec<Word>>) -> Result<&'a mut [u8], &'static str> {
        let words = elements.as_mut().ok_or("an epoch began while an array was lent out as a slice")?;
        Ok(&mut bytemuck::cast_slice_mut(words)[..self.layout.len() as usize * self.element_bytes])
    }

    /// The `count` elements from `index` on.
    #[inline(always)]
    fn find<'a>(
        &self,
        bytes: &'a mut [u8],
        index: u64,
        count: usize,
        size: usize,
    ) -> Result<&'a mut [u8], &'static str> {
        let start =
            usize::try_from(self.layout.offset(index)).ok().and_then(|offset| offset.checked_mul(size));
        start.and_then(|start| bytes.get_mut(start..)?.get_mut(..count * size)).ok_or(NOT_OWNED)
    }

    /// `fetched` is empty if the previous values are not wanted.
    #[inline(always)]
    fn each(
        &self,
        bytes: &mut [u8],
        record: &Record<'_>,
        size: usize,
        operand_bytes: usize,
        fetched: &mut [u8],
        change: impl Fn(&mut [u8], &[u8]),
    ) -> Applied {
        let listed = record.indices.iter().map(|&index| u64::from_le_bytes(index));
        let operands = (record.operands, operand_bytes);
        // These loops wait for memory, and the shorter they are the more cache misses overlap.
        match self.layout {
            Layout::Run(Range { start, .. }) if !record.head.run => {
                walk(bytes, size, listed.map(|index| index.wrapping_sub(start)), operands, fetched, change)
            }
            Layout::Strided { stride, .. } if !record.head.run && stride.is_power_of_two() => walk(
                bytes,
                size,
                listed.map(|index| index >> stride.trailing_zeros()),
                operands,
                fetched,
                change,
            ),
            _ => {
                let offsets =
                    (0..record.head.count).map(|position| self.layout.offset(record.index(position)));
                walk(bytes, size, offsets, operands, fetched, change)
            }
        }
    }

    fn copy_run(&self, bytes: &mut [u8], record: &Record<'_>, fetched: &mut [u8]) -> Applied {
        let run = self.find(bytes, record.index(0), record.head.count, self.element_bytes)?;
        if record.head.fetch {
            fetched.copy_from_slice(run);
        }
        if record.head.action == Action::Write {
            run.copy_from_slice(record.operands);
        }
        Ok(())
    }

    /// The update is the user's code, so it runs on copies with the lock released. A result is stored only if its
    /// element has not changed meanwhile, and is otherwise worked out again.
    fn update(&self, record: &Record<'_>, update: &UpdateFn, fetched: &mut [u8]) -> Applied {
        let size = self.element_bytes;
        if update.element_bytes != size {
            return Err(WRONG_SIZE);
        }
        let mut scratch = Scratch::default();
        for start in (0..record.head.count).step_by(UPDATE_BATCH) {
            let batch = start..record.head.count.min(start + UPDATE_BATCH);
            with_size!(size => self.try_update(record, update, batch, size, &mut scratch, fetched))?;
            // One at a time, because a batch in which an index repeats would otherwise take a round for each repeat.
            for position in std::mem::take(&mut scratch.lost) {
                loop {
                    self.try_update(record, update, position..position + 1, size, &mut scratch, fetched)?;
                    if scratch.lost.pop().is_none() {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn try_update(
        &self,
        record: &Record<'_>,
        update: &UpdateFn,
        positions: Range<usize>,
        size: usize,
        Scratch { old, new, lost }: &mut Scratch,
        fetched: &mut [u8],
    ) -> Applied {
        old.resize(positions.len() * size, 0);
        {
            let mut elements = self.elements.lock();
            let bytes = self.bytes_of(&mut elements)?;
            for (position, old) in positions.clone().zip(old.chunks_exact_mut(size)) {
                old.copy_from_slice(self.find(bytes, record.index(position), 1, size)?);
            }
        }
        new.clear();
        new.extend_from_slice(old);
        let width = update.argument_bytes;
        (update.apply)(new, &record.operands[positions.start * width..positions.end * width]);
        if !fetched.is_empty() {
            fetched[positions.start * size..positions.end * size].copy_from_slice(old);
        }
        let mut elements = self.elements.lock();
        let bytes = self.bytes_of(&mut elements)?;
        for (position, (old, new)) in positions.zip(old.chunks_exact(size).zip(new.chunks_exact(size))) {
            if !swap_if_equal(self.find(bytes, record.index(position), 1, size)?, old, new) {
                lost.push(position);
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn walk(
    bytes: &mut [u8],
    size: usize,
    offsets: impl Iterator<Item = u64>,
    (operands, width): (&[u8], usize),
    fetched: &mut [u8],
    change: impl Fn(&mut [u8], &[u8]),
) -> Applied {
    if !fetched.is_empty() {
        for (position, (offset, old)) in offsets.zip(fetched.chunks_exact_mut(size)).enumerate() {
            let element = element(bytes, offset, size).ok_or(NOT_OWNED)?;
            old.copy_from_slice(element);
            change(element, &operands[position * width..][..width]);
        }
    } else if width > 0 {
        for (offset, operand) in offsets.zip(operands.chunks_exact(width)) {
            change(element(bytes, offset, size).ok_or(NOT_OWNED)?, operand);
        }
    }
    Ok(())
}

/// Takes one comparison where `size` is a common constant.
#[inline(always)]
fn element(bytes: &mut [u8], offset: u64, size: usize) -> Option<&mut [u8]> {
    let offset = usize::try_from(offset).ok()?;
    Some(match size {
        8 => bytes.as_chunks_mut::<8>().0.get_mut(offset)?,
        4 => bytes.as_chunks_mut::<4>().0.get_mut(offset)?,
        _ => bytes.chunks_exact_mut(size).nth(offset)?,
    })
}

#[derive(Default)]
struct Scratch {
    old: SmallVec<[u8; 32]>,
    new: SmallVec<[u8; 32]>,
    /// Positions whose element changed while their update ran.
    lost: Vec<usize>,
}

#[inline(always)]
fn swap_if_equal(element: &mut [u8], expected: &[u8], new: &[u8]) -> bool {
    let equal = element == expected;
    if equal {
        element.copy_from_slice(new);
    }
    equal
}
