//! What every rank knows of an array.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::part::Word;
use crate::dist::Distribution;

/// An array without its type.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub id: u64,
    pub len: u64,
    pub distribution: Distribution,
    pub element_bytes: usize,
}

impl Shape {
    pub fn of<T>(id: u64, len: u64, distribution: Distribution) -> Self {
        const { assert!(size_of::<T>() > 0 && size_of::<T>() <= 1 << 20, "an element takes from 1 byte to 1 MiB") };
        const { assert!(align_of::<T>() <= align_of::<Word>(), "an element is aligned no more than a `u128`") };
        Self { id, len, distribution, element_bytes: size_of::<T>() }
    }
}

impl Serialize for Shape {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.id, self.len, self.distribution, self.element_bytes).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Deserialize::deserialize(deserializer)? {
            (id @ 1.., len, distribution, element_bytes @ 1..=0x10_0000) => {
                Ok(Self { id, len, distribution, element_bytes })
            }
            _ => Err(serde::de::Error::custom("not an array")),
        }
    }
}
