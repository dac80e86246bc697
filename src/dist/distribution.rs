//! Which rank owns a key.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A user's map from a key and the number of ranks to a rank.
pub(super) type OwnerFn = Arc<dyn Fn(u64, usize) -> usize + Send + Sync>;

/// A rule that gives every `u64` key an owner. It is a small value that can travel in a message, and a program
/// changes its layout between epochs by using another one. [`Rank::distribution`](super::Rank::distribution)
/// makes your own.
///
/// ```
/// use serrano::dist::{Cluster, Distribution};
///
/// Cluster::new().ranks(2).run(async |rank| {
///     assert_eq!(rank.owner(Distribution::block(10).at(4)), 0);
///     assert_eq!(rank.owner(Distribution::cyclic().at(5)), 1);
///     Ok(())
/// })?;
/// # Ok::<(), serrano::dist::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Distribution(pub(super) Rule);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Rule {
    Block { len: u64 },
    Cyclic,
    Hashed,
    On { rank: usize },
    Custom { index: usize },
}

impl Distribution {
    /// Cuts the keys `0..len` into runs of ⌈len / ranks⌉, one for each rank in order.
    pub const fn block(len: u64) -> Self {
        Self(Rule::Block { len })
    }

    /// Gives key `k` to rank `k % ranks`.
    pub const fn cyclic() -> Self {
        Self(Rule::Cyclic)
    }

    /// Scatters keys evenly, whatever pattern they have.
    pub const fn hashed() -> Self {
        Self(Rule::Hashed)
    }

    /// Gives every key to one rank.
    pub const fn on(rank: usize) -> Self {
        Self(Rule::On { rank })
    }

    /// The address of whichever rank owns `key`.
    #[inline]
    pub const fn at(self, key: u64) -> To {
        To { rule: self.0, key }
    }
}

/// Where a message goes: a rank number converts into it, and [`Distribution::at`] gives a key's owner.
#[derive(Clone, Copy, Debug)]
#[must_use = "an address does nothing until a message is sent to it"]
pub struct To {
    rule: Rule,
    key: u64,
}

impl To {
    /// The owner of any hashable key, under [`Distribution::hashed`]. All ranks of one build agree on it.
    pub fn hashed<K: Hash + ?Sized>(key: &K) -> Self {
        Distribution::hashed().at(FxBuildHasher.hash_one(key))
    }

    pub(super) fn is_custom(self) -> bool {
        matches!(self.rule, Rule::Custom { .. })
    }

    /// Which bits of a key name its owner under this address's rule, if some do.
    pub(super) fn bit_field(self, ranks: usize) -> Option<BitField> {
        let (keys, shift, mask) = match self.rule {
            Rule::Block { len } if block_len(len, ranks).is_power_of_two() => {
                (len, block_len(len, ranks).trailing_zeros(), u64::MAX)
            }
            Rule::Cyclic if ranks.is_power_of_two() => (u64::MAX, 0, ranks as u64 - 1),
            _ => return None,
        };
        Some(BitField { rule: self.rule, keys, shift, mask })
    }

    #[inline(always)]
    #[track_caller]
    pub(super) fn resolve(self, ranks: usize, custom: &[OwnerFn]) -> usize {
        let Self { rule, key } = self;
        let owner = match rule {
            Rule::Block { len } => {
                if key >= len {
                    outside_block(key, len);
                }
                divide(key, block_len(len, ranks)).0 as usize
            }
            Rule::Cyclic => divide(key, ranks as u64).1 as usize,
            Rule::Hashed => ((u128::from(mix(key)) * ranks as u128) >> 64) as usize,
            Rule::On { rank } => rank,
            Rule::Custom { index } => {
                custom.get(index).expect("this distribution was registered on another cluster")(key, ranks)
            }
        };
        if owner >= ranks {
            no_such_rank(owner, ranks);
        }
        owner
    }
}

/// Under `rule`, some bits of a key below `keys` are its owner.
#[derive(Clone, Copy)]
pub(super) struct BitField {
    rule: Rule,
    keys: u64,
    shift: u32,
    mask: u64,
}

impl BitField {
    /// Gives what [`To::resolve`] does.
    #[inline(always)]
    pub fn resolve(self, to: To, ranks: usize, custom: &[OwnerFn]) -> usize {
        #[cold]
        #[inline(never)]
        fn unlike(rule: Rule, key: u64, ranks: usize, custom: &[OwnerFn]) -> usize {
            To { rule, key }.resolve(ranks, custom)
        }
        if to.rule != self.rule || to.key >= self.keys {
            return unlike(to.rule, to.key, ranks, custom);
        }
        (to.key >> self.shift & self.mask) as usize
    }
}

// Formatting in place would make every message's loop keep these values in memory.
#[cold]
#[inline(never)]
#[track_caller]
fn outside_block(key: u64, len: u64) -> ! {
    panic!("key {key} is outside `Distribution::block({len})`; give it a larger length")
}

#[cold]
#[inline(never)]
#[track_caller]
fn no_such_rank(rank: usize, ranks: usize) -> ! {
    panic!("there is no rank {rank}; this run has ranks 0..{ranks}")
}

impl From<usize> for To {
    #[inline]
    fn from(rank: usize) -> Self {
        Distribution::on(rank).at(0)
    }
}

/// How many keys each rank but the last owns under `Distribution::block(len)`.
#[inline]
pub(super) fn block_len(len: u64, ranks: usize) -> u64 {
    if len == 0 { 0 } else { divide(len - 1, ranks as u64).0 + 1 }
}

/// Quotient and remainder. This is on the path of every message, and divisors are often powers of two.
#[inline]
pub(super) fn divide(value: u64, by: u64) -> (u64, u64) {
    if by & by.wrapping_sub(1) == 0 {
        (value.wrapping_shr(by.trailing_zeros()), value & by.wrapping_sub(1))
    } else {
        (value / by, value % by)
    }
}

/// The SplitMix64 finaliser: every input bit reaches every output bit.
#[inline]
pub(super) fn mix(key: u64) -> u64 {
    let key = (key ^ (key >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let key = (key ^ (key >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    key ^ (key >> 31)
}

impl Serialize for Distribution {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields: (u8, u64) = match self.0 {
            Rule::Block { len } => (0, len),
            Rule::Cyclic => (1, 0),
            Rule::Hashed => (2, 0),
            Rule::On { rank } => (3, rank as u64),
            Rule::Custom { index } => (4, index as u64),
        };
        fields.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Distribution {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match <(u8, u64)>::deserialize(deserializer)? {
            (0, len) => Rule::Block { len },
            (1, _) => Rule::Cyclic,
            (2, _) => Rule::Hashed,
            (3, rank) => Rule::On { rank: rank as usize },
            (4, index) => Rule::Custom { index: index as usize },
            _ => return Err(serde::de::Error::custom("unknown distribution")),
        }))
    }
}
