//! Drops duplicates of small plain messages, a block at a time.
//!
//! Messages with the same bytes are equal, so this needs none of the user's code. It can therefore run under the lane's
//! lock as a block leaves, in a loop with no call and no branch, which costs less than handling a duplicate would.
//!
//! A message's slot is its hash plus its destination, and there are more slots than ranks. So two equal messages in
//! one slot have one destination, and a slot need not store it.

use bytemuck::pod_read_unaligned;

/// A table starts small, because an epoch that sends one message pays for all of it. It is replaced by a large one once
/// it has seen as many messages as that has slots.
const SLOT_BITS: [u32; 2] = if cfg!(miri) { [4, 6] } else { [12, 16] };

/// The latest messages of one channel and lane, in a direct-mapped table.
#[derive(Default)]
pub(crate) struct Sieve {
    /// For each slot, the words of a message. Allocated on first use.
    slots: Vec<u32>,
    seen: usize,
}

impl Sieve {
    pub fn takes(message_bytes: usize) -> bool {
        matches!(message_bytes, 4 | 8 | 12 | 16)
    }

    /// Removes from `block` the messages that have gone to `destination` before, and says how many.
    pub fn sift(
        &mut self,
        message_bytes: usize,
        destination: usize,
        ranks: usize,
        block: &mut Vec<u8>,
    ) -> usize {
        let before = block.len() / message_bytes;
        let kept = match message_bytes {
            4 => sift_words::<1>(self.table(ranks), destination, block),
            8 => sift_words::<2>(self.table(ranks), destination, block),
            12 => sift_words::<3>(self.table(ranks), destination, block),
            _ => sift_words::<4>(self.table(ranks), destination, block),
        };
        self.seen = self.seen.saturating_add(before);
        block.truncate(kept * message_bytes);
        before - kept
    }

    fn table<const WORDS: usize>(&mut self, ranks: usize) -> &mut [[u32; WORDS]] {
        let bits = SLOT_BITS[usize::from(self.seen >> SLOT_BITS[1] > 0)];
        let count = (1 << bits).max(2 * ranks.next_power_of_two());
        if self.slots.len() != count * WORDS {
            self.slots = vec![0; count * WORDS];
            // Zeroes are a message too, whose slots are the first `ranks`. Those get one that never belongs there.
            let other = |word| [word; WORDS];
            let is_far = |other: &[u32; WORDS]| (ranks..=count - ranks).contains(&(hash(*other) % count));
            let other = (1..).map(other).find(is_far).expect("hashes reach every slot");
            self.slots.as_chunks_mut().0[..ranks].fill(other);
        }
        self.slots.as_chunks_mut().0
    }
}

/// Zero for zeroes.
#[inline(always)]
fn hash<const WORDS: usize>(message: [u32; WORDS]) -> usize {
    let join = |pair: &[u32]| pair.iter().rev().fold(0, |wide, &word| wide << 32 | u64::from(word));
    let stir = |hash: u64, wide: u64| (hash.rotate_left(32) ^ wide).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (message.chunks(2).map(join).fold(0, stir) >> 40) as usize
}

/// Moves the new messages to the front, and says how many they are. The number of slots is a power of two.
fn sift_words<const WORDS: usize>(slots: &mut [[u32; WORDS]], destination: usize, block: &mut [u8]) -> usize {
    let (Some(mask), size, mut kept) = (slots.len().checked_sub(1), 4 * WORDS, 0) else { return 0 };
    for index in 0..block.len() / size {
        let message: [u32; WORDS] = pod_read_unaligned(&block[index * size..][..size]);
        let old = std::mem::replace(&mut slots[(hash(message) + destination) & mask], message);
        block[kept * size..][..size].copy_from_slice(bytemuck::bytes_of(&message));
        kept += usize::from(old != message);
    }
    kept
}
