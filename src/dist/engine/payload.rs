//! The bytes of a reply or an operand. Those of most array elements need no allocation.

use std::ops::Deref;

pub(crate) enum Payload {
    /// Whole words, because a processor stalls on a wide load of bytes that it has just stored in pieces.
    Small([u64; 2], usize),
    Large(Box<[u8]>),
}

impl Payload {
    #[inline(always)]
    pub fn new(bytes: &[u8]) -> Self {
        let mut words = [0; 2];
        match bytes.as_chunks() {
            (&[word], &[]) => words[0] = u64::from_ne_bytes(word),
            // A word and its status.
            (&[word], &[last]) => words = [word, [last, 0, 0, 0, 0, 0, 0, 0]].map(u64::from_ne_bytes),
            _ if bytes.len() > size_of_val(&words) => return Self::Large(bytes.into()),
            _ => return Self::Small(padded(bytes), bytes.len()),
        }
        Self::Small(words, bytes.len())
    }
}

#[inline]
fn padded(bytes: &[u8]) -> [u64; 2] {
    let mut all = [0; 16];
    all[..bytes.len()].copy_from_slice(bytes);
    bytemuck::cast::<[u8; 16], _>(all)
}

impl Deref for Payload {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Small(words, length) => &bytemuck::bytes_of(words)[..*length],
            Self::Large(bytes) => bytes,
        }
    }
}
