//! Boards of non-attacking queens, and a parallel search for the full ones.

use serrano::{Accumulator, finish_sum, fork_seq};

/// Queens on the first rows of a board, as bit masks over the squares of the next row.
#[derive(Clone, Copy)]
pub struct Board {
    free_columns: u32,
    attacked_from_left: u32,
    attacked_from_right: u32,
}

impl Board {
    /// An empty board of `size` rows and columns, if the masks can hold that many.
    pub fn new(size: u32) -> Option<Self> {
        let free_columns = u32::MAX.unbounded_shr(u32::BITS.checked_sub(size)?);
        Some(Self { free_columns, attacked_from_left: 0, attacked_from_right: 0 })
    }

    pub fn is_full(self) -> bool {
        self.free_columns == 0
    }

    /// The board after each legal placement in the next row.
    pub fn placements(self) -> impl Iterator<Item = Self> {
        let mut safe = self.free_columns & !(self.attacked_from_left | self.attacked_from_right);
        std::iter::from_fn(move || {
            let queen = 1u32.checked_shl(safe.trailing_zeros())?;
            safe ^= queen;
            Some(Self {
                free_columns: self.free_columns ^ queen,
                attacked_from_left: (self.attacked_from_left | queen) << 1,
                attacked_from_right: (self.attacked_from_right | queen) >> 1,
            })
        })
    }
}

/// Counts the solutions that extend `board`.
///
/// Each legal placement in the next `parallel_rows` rows is a task. Beyond them the parent does the work.
pub async fn count(board: Board, parallel_rows: u32) -> u64 {
    finish_sum(|solutions| search(board, parallel_rows, solutions)).await
}

#[serrano::task]
async fn search(board: Board, parallel_rows: u32, solutions: Accumulator<u64>) {
    if board.is_full() {
        solutions.put(1);
    }
    for next in board.placements() {
        fork_seq(parallel_rows == 0, search(next, parallel_rows.saturating_sub(1), solutions)).await;
    }
}

pub fn count_serially(board: Board) -> u64 {
    u64::from(board.is_full()) + board.placements().map(count_serially).sum::<u64>()
}
