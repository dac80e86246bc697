//! Drops duplicates of small plain messages, a block at a time.
//!
//! Messages with the same bytes are equal, so this needs none of the user's code. It can therefore run under the lane's
//! lock as a block leaves, in a loop with no call and no branch, which costs less than handling a duplicate would.

use bytemuck::pod_read_unaligned;

const SLOT_BITS: u32 = if cfg!(miri) { 4 } else { 13 };

/// The latest messages of one channel and lane, in a direct-mapped table.
#[derive(Default)]
pub(crate) struct Sieve {
    /// For each slot, the words of a message and then its destination from one up. Allocated on first use.
    slots: Vec<u32>,
}

impl Sieve {
    pub fn takes(message_bytes: usize) -> bool {
        matches!(message_bytes, 4 | 8 | 12 | 16)
    }

    /// Removes from `block` the messages that have gone to `destination` before, and says how many.
    pub fn sift(&mut self, message_bytes: usize, destination: usize, block: &mut Vec<u8>) -> usize {
        let (before, tag) = (block.len(), destination as u32 + 1);
        let kept = match message_bytes {
            4 => self.sift_words::<1>(tag, block),
            8 => self.sift_words::<2>(tag, block),
            12 => self.sift_words::<3>(tag, block),
            _ => self.sift_words::<4>(tag, block),
        };
        block.truncate(kept * message_bytes);
        (before - block.len()) / message_bytes
    }

    /// Moves the new messages to the front, and says how many they are.
    fn sift_words<const WORDS: usize>(&mut self, tag: u32, block: &mut [u8]) -> usize {
        if self.slots.is_empty() {
            self.slots = vec![0; (WORDS + 1) << SLOT_BITS];
        }
        let (slots, size, mut kept) = (&mut self.slots[..(WORDS + 1) << SLOT_BITS], 4 * WORDS, 0);
        for index in 0..block.len() / size {
            let message: [u32; WORDS] = pod_read_unaligned(&block[index * size..][..size]);
            let stir = |hash: u64, &word: &u32| (hash ^ u64::from(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let slot = (message.iter().fold(u64::from(tag) << 32, stir) >> (64 - SLOT_BITS)) as usize;
            let (old, old_tag) = slots[slot * (WORDS + 1)..][..WORDS + 1].split_at_mut(WORDS);
            let difference =
                old.iter().zip(message).fold(old_tag[0] ^ tag, |bits, (old, new)| bits | old ^ new);
            old.copy_from_slice(&message);
            old_tag[0] = tag;
            block[kept * size..][..size].copy_from_slice(bytemuck::bytes_of(&message));
            kept += usize::from(difference != 0);
        }
        kept
    }
}
