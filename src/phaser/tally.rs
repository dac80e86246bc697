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

    /// How many have the lowest count.
    pub(super) fn laggards(&self) -> usize {
        self.0.front().map_or(0, |group| group.members)
    }

    pub(super) fn add(&mut self, count: u64) {
        self.add_at(self.position(count), count, 1);
    }

    pub(super) fn remove(&mut self, count: u64) {
        self.remove_at(self.position(count), 1);
    }

    /// Moves some registrations from `count` to the next.
    #[inline]
    pub(super) fn step(&mut self, count: u64, members: usize) {
        let index = self.position(count);
        self.add_at(index + 1, count + 1, members);
        self.remove_at(index, members);
    }

    #[inline]
    fn position(&self, count: u64) -> usize {
        if self.slowest() >= count { 0 } else { self.0.partition_point(|group| group.count < count) }
    }

    #[inline]
    fn add_at(&mut self, index: usize, count: u64, members: usize) {
        match self.0.get_mut(index) {
            Some(group) if group.count == count => group.members += members,
            _ => self.0.insert(index, Group { count, members }),
        }
    }

    #[inline]
    fn remove_at(&mut self, index: usize, members: usize) {
        self.0[index].members -= members;
        if self.0[index].members == 0 {
            self.0.remove(index);
        }
    }
}
