//! The traits of the [parallel iterators](crate::par), for `use serrano::prelude::*`.
//!
//! No name here is one of rayon's, so both preludes can be imported together.

#[doc(no_inline)]
pub use crate::par::{IndexedParIter, IntoPar, Par, ParIter, ParMut, Work};
