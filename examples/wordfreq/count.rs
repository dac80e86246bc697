//! Splits bytes into words and counts them.

use foldhash::HashMap;
use std::cmp::Reverse;
use std::io::{self, Read};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// How many bytes are read at a time.
const BLOCK: usize = 64 << 10;

/// A word of up to 16 bytes, padded with zeros. Most words fit, and need neither an allocation nor a pointer
/// to follow.
type ShortWord = [u8; 16];

/// How often each word occurs.
#[derive(Default)]
pub struct Counts {
    short: HashMap<ShortWord, u64>,
    long: HashMap<Box<str>, u64>,
    /// Kept from one text to the next, to save allocating it.
    buffer: Vec<u8>,
}

/// Whether `byte` separates words whatever surrounds it, so that a text may be cut there.
pub fn is_break(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphabetic()
}

impl Counts {
    /// Counts the words of `text`, holding no more of it than a block and the word that crosses its end.
    pub fn add_all(&mut self, mut text: impl Read) -> io::Result<()> {
        let mut buffer = std::mem::take(&mut self.buffer);
        loop {
            // An unfinished word is scanned again. Reading at least as much more keeps that linear.
            let wanted = BLOCK.max(buffer.len());
            buffer.try_reserve(wanted)?;
            let is_last = text.by_ref().take(wanted as u64).read_to_end(&mut buffer)? < wanted;
            let counted = self.add_block(&buffer, is_last);
            buffer.drain(..counted);
            if is_last {
                self.buffer = buffer;
                return Ok(());
            }
        }
    }

    /// Counts `word`, which is in lower case, `count` more times.
    pub fn add(&mut self, word: &str, count: u64) {
        let mut short = ShortWord::default();
        if let Some(prefix) = short.get_mut(..word.len()) {
            prefix.copy_from_slice(word.as_bytes());
            *self.short.entry(short).or_default() += count;
        } else if let Some(total) = self.long.get_mut(word) {
            *total += count;
        } else {
            self.long.insert(word.into(), count);
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.short.into_iter().for_each(|(word, count)| *self.short.entry(word).or_default() += count);
        other.long.into_iter().for_each(|(word, count)| *self.long.entry(word).or_default() += count);
    }

    /// Each word after its count, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &str)> {
        let short = self.short.iter().map(|(padded, &count)| {
            (count, str::from_utf8(padded).expect("a word is text").trim_end_matches('\0'))
        });
        short.chain(self.long.iter().map(|(word, &count)| (count, &**word)))
    }

    pub fn total(&self) -> u64 {
        self.short.values().chain(self.long.values()).sum()
    }

    /// The `limit` most frequent words, by falling count and then by word.
    pub fn top(&self, limit: usize) -> Vec<(u64, &str)> {
        let mut ranked: Vec<_> = self.iter().collect();
        if limit < ranked.len() {
            ranked.select_nth_unstable_by_key(limit, |&(count, word)| (Reverse(count), word));
            ranked.truncate(limit);
        }
        ranked.sort_unstable_by_key(|&(count, word)| (Reverse(count), word));
        ranked
    }

    /// Counts the words that surely end within `block`, and returns how many bytes it is done with.
    fn add_block(&mut self, block: &[u8], is_last: bool) -> usize {
        // A character that starts after this may be cut off.
        let sure = if is_last { block.len() } else { block.len().saturating_sub(char::MAX.len_utf8()) };
        let mut at = 0;
        while at < sure {
            if is_break(block[at]) {
                at += 1;
            } else if let Some((word, length)) = short_ascii_word(&block[at..]) {
                *self.short.entry(word).or_default() += 1;
                at += length + 1;
            } else {
                let start = at;
                while let Some(width) = letter_width(&block[at..], at > start) {
                    at += width;
                }
                if at > sure {
                    return start;
                } else if at == start {
                    at += 1;
                } else {
                    let word = String::from_utf8_lossy(&block[start..at]).to_lowercase();
                    self.add(&word.nfc().collect::<String>(), 1);
                }
            }
        }
        at
    }
}

/// The word that `text` starts with and its length, if it is under 16 ASCII letters and a break follows.
///
/// It tests all 16 bytes at once, because a loop over them would mispredict its end in every word.
fn short_ascii_word(text: &[u8]) -> Option<(ShortWord, usize)> {
    const fn each(byte: u8) -> u128 {
        u128::from_le_bytes([byte; 16])
    }
    let bytes = text.first_chunk::<16>()?;
    let raw = u128::from_le_bytes(*bytes);
    let lower = (raw | each(0x20)) & each(0x7f);
    // Each sum sets the top bit of the bytes that reach its bound, and never carries into the next byte.
    let letters = (lower + each(0x80 - b'a')) & !(lower + each(0x80 - b'z' - 1)) & !raw;
    let length = (!letters & each(0x80)).trailing_zeros() as usize / 8;
    bytes.get(length)?.is_ascii().then(|| ((lower & ((1 << (8 * length)) - 1)).to_le_bytes(), length))
}

/// The width of the character that `text` starts with, if that is valid UTF-8 and alphabetic, or is a combining mark
/// `in_word`.
fn letter_width(text: &[u8], in_word: bool) -> Option<usize> {
    let first = *text.first()?;
    if first.is_ascii() {
        return first.is_ascii_alphabetic().then_some(1);
    }
    let width = first.leading_ones() as usize;
    let character = str::from_utf8(text.get(..width)?).ok()?;
    character.starts_with(|c: char| c.is_alphabetic() || in_word && is_combining_mark(c)).then_some(width)
}
