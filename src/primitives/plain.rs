//! Proof that a type is plain data, for generic code that does not have that bound.

use bytemuck::Pod;
use std::marker::PhantomData;

/// Exists only for a `T` that is [`Pod`]. A pointer to `bytemuck::cast_slice` would do the same, but not be inlined.
/// The function type keeps `T` invariant.
pub(crate) struct Plain<T>(PhantomData<fn(T) -> T>);

impl<T> Plain<T> {
    pub(crate) fn new() -> Self
    where
        T: Pod,
    {
        Plain(PhantomData)
    }

    #[inline(always)]
    pub(crate) fn bytes(self, values: &[T]) -> &[u8] {
        // SAFETY: `new` required `Pod`, so all these bytes are initialised, and none is in a cell.
        unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
    }
}

impl<T> Clone for Plain<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Plain<T> {}
