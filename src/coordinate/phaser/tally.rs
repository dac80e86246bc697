//! Where the registrations of one kind stand.

use std::collections::VecDeque;

/// How many registrations have each count. Its size is that of the distinct counts, however far apart they are.
#[derive(Default)]
pub(super) struct Tally(VecDeque<Group>);

struct Group {
    count: u64,
    members: usize,
}

impl Tally {
    /// The lowest count. With nobody to wait for, there is no limit.
    #[inline]
    pub(super) fn slowest(&self) -> u64 {
        self.0.front().map_or(u64::MAX, |group| group.count)
    }

    pub(super) fn add(&mut self, count: u64) {
        self.add_at(self.position(count), count);
    }

    pub(super) fn remove(&mut self, count: u64) {
        self.remove_at(self.position(count));
    }

    /// Moves one registration from `count` to the next.
    #[inline]
    pub(super) fn step(&mut self, count: u64) {
        let index = self.position(count);
        self.add_at(index + 1, count + 1);
        self.remove_at(index);
    }

    #[inline]
    fn position(&self, count: u64) -> usize {
        if self.slowest() >= count { 0 } else { self.0.partition_point(|group| group.count < count) }
    }

    #[inline]
    fn add_at(&mut self, index: usize, count: u64) {
        match self.0.get_mut(index) {
            Some(group) if group.count == count => group.members += 1,
            _ => self.0.insert(index, Group { count, members: 1 }),
        }
    }

    #[inline]
    fn remove_at(&mut self, index: usize) {
        self.0[index].members -= 1;
        if self.0[index].members == 0 {
            self.0.remove(index);
        }
    }
}
