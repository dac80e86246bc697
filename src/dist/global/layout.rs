//! Which indices a rank owns, and where their elements lie.

use std::ops::Range;
use std::sync::Arc;

use crate::dist::Distribution;
use crate::dist::distribution::{Rule, block_len, divide};

/// Which indices a rank owns. Their order is that of its elements.
#[derive(Clone)]
pub(super) enum Layout {
    Run(Range<u64>),
    /// `count` indices, from `first` in steps of `stride`.
    Strided {
        first: u64,
        stride: u64,
        count: u64,
    },
    Listed(Arc<Vec<u64>>),
}

impl Layout {
    pub fn len(&self) -> u64 {
        match self {
            Self::Run(run) => run.end - run.start,
            Self::Strided { count, .. } => *count,
            Self::Listed(indices) => indices.len() as u64,
        }
    }

    pub fn index(&self, offset: u64) -> u64 {
        match self {
            Self::Run(run) => run.start + offset,
            Self::Strided { first, stride, .. } => first + offset * stride,
            Self::Listed(indices) => indices[offset as usize],
        }
    }

    /// Past the last element for most indices that this rank does not own.
    #[inline(always)]
    pub fn offset(&self, index: u64) -> u64 {
        match self {
            Self::Run(run) => index.wrapping_sub(run.start),
            Self::Strided { stride, .. } => divide(index, *stride).0,
            Self::Listed(indices) => indices.binary_search(&index).map_or(u64::MAX, |offset| offset as u64),
        }
    }
}

/// The `keys` that `rank` owns, where a formula gives them.
pub(super) fn share(
    distribution: Distribution,
    keys: Range<u64>,
    rank: usize,
    ranks: usize,
) -> Option<Layout> {
    let clamp = |key: u64| key.clamp(keys.start, keys.end);
    let (rank, stride) = (rank as u64, ranks as u64);
    Some(match distribution.0 {
        Rule::Block { len } => {
            let each = block_len(len, ranks);
            Layout::Run(clamp(each.saturating_mul(rank))..clamp(each.saturating_mul(rank + 1)))
        }
        Rule::On { rank: owner } => Layout::Run(if owner as u64 == rank { keys } else { 0..0 }),
        Rule::Cyclic => {
            let first = clamp(keys.start.saturating_add((rank + stride - keys.start % stride) % stride));
            Layout::Strided { first, stride, count: (keys.end - first).div_ceil(stride) }
        }
        Rule::Hashed | Rule::Custom { .. } => return None,
    })
}
