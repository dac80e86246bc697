//! The bytes that ranks exchange. Every parser here takes any input without panicking.
//!
//! A frame is a [`Header`] and a body. The body of a data frame is a run of blocks, each of which holds
//! messages of one channel for one final destination. All integers are little-endian.

/// Changes whenever the meaning of any byte between ranks does.
const VERSION: u16 = 2;

pub(crate) const HEADER_BYTES: usize = 40;
const BLOCK_HEADER_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Blocks of messages. `value` is the fingerprint of the sender's handlers.
    Data,
    /// `value` more bytes of the receiver's data frames are done with.
    Credit,
    /// The epoch has failed with the error in the body.
    Fail,
    /// One step of a collective call, which `value` identifies.
    Collective,
    /// The sender's program has ended after `value` collective calls.
    Goodbye,
    /// The run has failed with the error in the body.
    Abort,
    /// Asks for a `Pong`.
    Ping,
    /// The sender is alive. `value` is whether it is waiting for another rank in a collective call.
    Pong,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub kind: Kind,
    pub epoch: u64,
    /// The superstep of a data frame, or the purpose of a collective one.
    pub step: u32,
    pub value: u64,
}

impl Header {
    /// Fills in the room that was left at the start of `frame`.
    pub fn write(self, frame: &mut [u8]) {
        let length = frame.len() as u64;
        let tag = u64::from(VERSION) | (self.kind as u64) << 16 | u64::from(self.step) << 32;
        for (place, word) in frame.chunks_exact_mut(8).zip([tag, 0, length, self.epoch, self.value]) {
            place.copy_from_slice(&word.to_le_bytes());
        }
    }

    pub fn frame(self, body: &[u8]) -> Vec<u8> {
        let mut frame = [&[0; HEADER_BYTES], body].concat();
        self.write(&mut frame);
        frame
    }

    /// The header of `frame`, and its number on its link.
    pub fn read(frame: &[u8]) -> Result<(Self, u64), String> {
        let Some([tag, sequence, length, epoch, value]) = Reader(frame).words() else {
            return Err(format!("truncated to {} bytes, which is less than a header", frame.len()));
        };
        if tag as u16 != VERSION {
            return Err(format!("its format is version {}, and this rank reads {VERSION}", tag as u16));
        }
        if length != frame.len() as u64 {
            return Err(format!("truncated or padded: {length} bytes were sent and {} arrived", frame.len()));
        }
        use Kind::*;
        let kinds = [Data, Credit, Fail, Collective, Goodbye, Abort, Ping, Pong];
        let kind = kinds.into_iter().find(|&kind| kind as u16 == (tag >> 16) as u16).ok_or("unknown kind")?;
        Ok((Self { kind, epoch, step: (tag >> 32) as u32, value }, sequence))
    }
}

/// Stamps a frame with its number on its link.
pub(crate) fn number(frame: &mut [u8], sequence: u64) {
    frame[8..16].copy_from_slice(&sequence.to_le_bytes());
}

/// Messages of one channel for one rank. Every message takes at least a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Block<'a> {
    pub channel: usize,
    pub destination: usize,
    pub count: usize,
    pub bytes: &'a [u8],
}

impl<'a> Block<'a> {
    #[inline]
    pub fn append_to(self, frame: &mut Vec<u8>) {
        frame.reserve(BLOCK_HEADER_BYTES + self.bytes.len());
        let fields = [self.channel, self.destination, self.count, self.bytes.len()];
        frame.extend_from_slice(fields.map(|field| (field as u32).to_le_bytes()).as_flattened());
        frame.extend_from_slice(self.bytes);
    }

    #[inline]
    fn read(reader: &mut Reader<'a>) -> Option<Self> {
        let [address, size] = reader.words()?;
        let [channel, destination] = halves(address);
        let [count, length] = halves(size);
        let bytes = reader.take(length)?;
        (1..=length).contains(&count).then_some(Self { channel, destination, count, bytes })
    }
}

/// The blocks of a data frame. An error ends them.
pub(crate) fn blocks(frame: &[u8]) -> impl Iterator<Item = Result<Block<'_>, &'static str>> {
    Reader(frame.get(HEADER_BYTES..).unwrap_or_default()).repeat(Block::read, "a block is cut short")
}

/// The low and the high half of a word.
#[inline]
pub(crate) fn halves(word: u64) -> [usize; 2] {
    [word as u32 as usize, (word >> 32) as usize]
}

/// The bytes that are still to be parsed.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    #[inline]
    pub fn words<const N: usize>(&mut self) -> Option<[u64; N]> {
        let (words, _) = self.take(8 * N)?.as_chunks();
        Some(std::array::from_fn(|index| u64::from_le_bytes(words[index])))
    }

    /// Applies `read` until the bytes are used up, or yields `error` and stops.
    pub fn repeat<T>(
        mut self,
        mut read: impl FnMut(&mut Self) -> Option<T>,
        error: &'static str,
    ) -> impl Iterator<Item = Result<T, &'static str>> {
        std::iter::from_fn(move || {
            (!self.0.is_empty()).then(|| {
                read(&mut self).ok_or_else(|| {
                    self.0 = &[];
                    error
                })
            })
        })
    }
}
