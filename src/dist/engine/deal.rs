//! Sorts items by destination, in a run of very few ranks.
//!
//! There, most items go where one of the last few went. A cursor in memory would make each wait for that one's
//! store, so all the cursors share a register.

/// The most destinations that [`deal`] takes.
pub(crate) const HANDS: usize = 4;

/// Calls `place` with each item and its slot, where destination `d` has the slots from `d * room` on. There may be
/// up to `room` items, which is less than 2^16. Gives how many each destination got.
#[inline(always)]
pub(crate) fn deal<T>(
    mut items: impl ExactSizeIterator<Item = (usize, T)>,
    room: usize,
    mut place: impl FnMut(usize, T),
) -> [usize; HANDS] {
    assert!(room < 1 << 16);
    let mut cursors = 0_u64;
    let cursor = |cursors: u64, destination: usize| usize::from((cursors >> (16 * destination)) as u16);
    let mut one = |(destination, item)| {
        place(destination * room + cursor(cursors, destination), item);
        cursors += 1 << (16 * destination);
    };
    // Several are loaded before any is stored, because a load may have to wait for the address of an earlier store.
    while items.len() >= 4 {
        let mut next = || items.next().expect("just counted");
        for item in [next(), next(), next(), next()] {
            one(item);
        }
    }
    items.for_each(one);
    std::array::from_fn(|destination| cursor(cursors, destination))
}
