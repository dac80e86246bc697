//! Sorts items by destination, in a run of very few ranks.
//!
//! There, most items go where one of the last few went. A cursor in memory would make each wait for that one's
//! store, so all the cursors share a register.

/// The most destinations that [`deal`] takes.
pub(crate) const HANDS: usize = 4;

/// The next slot of each destination, where destination `d` has the slots from `d * room` on.
pub(crate) struct Cursors(u64);

impl Cursors {
    #[inline(always)]
    pub fn new(room: usize) -> Self {
        assert!(HANDS * room <= 1 << 16);
        Self((0..HANDS).map(|destination| ((destination * room) as u64) << (16 * destination)).sum())
    }

    #[inline(always)]
    fn at(&self, destination: usize) -> usize {
        usize::from((self.0 >> (16 * destination)) as u16)
    }

    #[inline(always)]
    pub fn next(&mut self, destination: usize) -> usize {
        let slot = self.at(destination);
        self.0 += 1 << (16 * destination);
        slot
    }

    /// How many slots each destination has taken.
    #[inline(always)]
    pub fn counts(&self, room: usize) -> [usize; HANDS] {
        std::array::from_fn(|destination| self.at(destination).wrapping_sub(destination * room) & 0xffff)
    }
}

/// Calls `place` with each of up to `room` items and its slot. Gives how many each destination got.
#[inline(always)]
pub(crate) fn deal<T>(
    mut items: impl ExactSizeIterator<Item = (usize, T)>,
    room: usize,
    mut place: impl FnMut(usize, T),
) -> [usize; HANDS] {
    let mut cursors = Cursors::new(room);
    let mut one = |(destination, item)| place(cursors.next(destination), item);
    // Several are loaded before any is stored, because a load may have to wait for the address of an earlier store.
    while items.len() >= 4 {
        let mut next = || items.next().expect("just counted");
        for item in [next(), next(), next(), next()] {
            one(item);
        }
    }
    items.for_each(one);
    cursors.counts(room)
}
