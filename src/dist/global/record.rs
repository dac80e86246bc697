//! The bytes of an array operation on one owner: three words of header, a reply token if one is wanted, the
//! indices, and an operand for each index.

use super::with_size;
use crate::dist::engine::replies::Token;
use crate::dist::engine::wire::{Reader, halves};

/// What happens to each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Read,
    Write,
    /// The operand is a number of the kind with this tag.
    Add(u16),
    /// The operand is the expected value and then the new one.
    CompareSwap,
    /// The operand is the argument of the registered update with this index.
    Update(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Head {
    pub array: u64,
    pub action: Action,
    /// Only the first index is given, and the others follow it.
    pub run: bool,
    /// The reply carries the elements' previous values.
    pub fetch: bool,
    /// The counter that rises by `count` on the owner.
    pub counter: Option<u16>,
    pub token: Option<u64>,
    pub count: usize,
    pub operand_bytes: usize,
}

const RUN: u64 = 1 << 8;
const FETCH: u64 = 1 << 9;
const COUNTED: u64 = 1 << 10;
const ANSWERED: u64 = 1 << 11;

impl Head {
    #[inline]
    pub fn new(array: u64, action: Action, operand_bytes: usize) -> Self {
        Self { array, action, run: false, fetch: false, counter: None, token: None, count: 1, operand_bytes }
    }

    /// The header as it travels, without the token.
    #[inline(always)]
    pub fn words(self) -> [u64; 3] {
        let (code, detail) = match self.action {
            Action::Read => (0, 0),
            Action::Write => (1, 0),
            Action::Add(tag) => (2, tag),
            Action::CompareSwap => (3, 0),
            Action::Update(index) => (4, index),
        };
        let flag = |on: bool, bit: u64| if on { bit } else { 0 };
        let flags = flag(self.run, RUN) | flag(self.fetch, FETCH) | flag(self.token.is_some(), ANSWERED);
        let counter = self.counter.map_or(0, |counter| COUNTED | u64::from(counter) << 32);
        let sizes = self.count as u64 | (self.operand_bytes as u64) << 32;
        [self.array.to_le(), (code | flags | u64::from(detail) << 16 | counter).to_le(), sizes.to_le()]
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Record<'a> {
    pub head: Head,
    /// Little-endian. There is one for a run, and otherwise `count`.
    pub indices: &'a [[u8; 8]],
    pub operands: &'a [u8],
}

impl<'a> Record<'a> {
    #[inline]
    pub fn read(reader: &mut Reader<'a>) -> Option<Self> {
        let [array, bits, sizes] = reader.words()?;
        let [count, operand_bytes] = halves(sizes);
        let detail = (bits >> 16) as u16;
        let action = match bits as u8 {
            0 => Action::Read,
            1 => Action::Write,
            2 => Action::Add(detail),
            3 => Action::CompareSwap,
            4 => Action::Update(detail),
            _ => return None,
        };
        let token = if bits & ANSWERED == 0 { None } else { Some(reader.words::<1>()?[0]) };
        let counter = (bits & COUNTED != 0).then_some((bits >> 32) as u16);
        let (run, fetch) = (bits & RUN != 0, bits & FETCH != 0);
        let indices = reader.take(if run { 8 } else { count.checked_mul(8)? })?.as_chunks().0;
        let operands = reader.take(count.checked_mul(operand_bytes)?)?;
        Some(Self {
            head: Head { array, action, run, fetch, counter, token, count, operand_bytes },
            indices,
            operands,
        })
    }

    #[inline(always)]
    pub fn index(&self, position: usize) -> u64 {
        if self.head.run {
            u64::from_le_bytes(self.indices[0]).wrapping_add(position as u64)
        } else {
            u64::from_le_bytes(self.indices[position])
        }
    }
}

/// Room to join operations on single elements that differ only in their token, index and operand.
#[derive(Default)]
pub(super) struct Alike {
    tokens: Vec<Token>,
    indices: Vec<[u8; 8]>,
    operands: Vec<u8>,
}

impl Alike {
    /// One record for `first`, which was read from `bytes`, and those like it that come next in `rest`, up to `most`
    /// in all. Also gives the tokens of all that want a reply.
    pub fn join<'a>(
        &'a mut self,
        first: Record<'a>,
        bytes: &[u8],
        rest: &mut Reader<'_>,
        most: usize,
    ) -> (Record<'a>, &'a [Token]) {
        let Head { run, count, token, operand_bytes: width, .. } = first.head;
        self.tokens.clear();
        self.tokens.extend(token.map(Token));
        let candidates = rest.0.chunks_exact(bytes.len()).take(if count == 1 && !run {
            most.saturating_sub(1)
        } else {
            0
        });
        let more = candidates.take_while(|next| next[..24] == bytes[..24]).count();
        if more == 0 {
            return (first, &self.tokens);
        }
        let others = rest.take(more * bytes.len()).expect("just counted").chunks_exact(bytes.len());
        let word = |record: &[u8], at: usize| *record[at..].first_chunk().expect("laid out as the first");
        if token.is_some() {
            self.tokens.extend(others.clone().map(|record| Token(u64::from_le_bytes(word(record, 24)))));
        }
        let operand_at = bytes.len() - width;
        self.indices.clear();
        self.indices.push(first.indices[0]);
        self.indices.extend(others.clone().map(|record| word(record, operand_at - 8)));
        self.operands.clear();
        self.operands.extend_from_slice(first.operands);
        if width > 0 {
            with_size!(width => others.for_each(|record| self.operands.extend_from_slice(&record[operand_at..][..width])));
        }
        let head = Head { count: 1 + more, ..first.head };
        (Record { head, indices: &self.indices, operands: &self.operands }, &self.tokens)
    }
}
