//! The element types that an owner can add without knowing their Rust type.

use bytemuck::Pod;

mod sealed {
    /// Only this crate can name it, and so call `tag`.
    #[derive(Debug)]
    pub struct Key;

    pub trait Sealed {
        fn tag(_: Key) -> u16;
    }
}

/// A type that [`Array::fetch_add`](super::Array::fetch_add) works on: the integers of up to 64 bits, which wrap
/// around, and `f32` and `f64`.
pub trait Number: Pod + sealed::Sealed {}

pub(super) fn tag<T: Number>() -> u16 {
    T::tag(sealed::Key)
}

macro_rules! numbers {
    ($($tag:literal: $($number:ty),+;)+) => {
        $($(
            impl sealed::Sealed for $number {
                fn tag(_: sealed::Key) -> u16 {
                    $tag
                }
            }

            impl Number for $number {}
        )+)+
    };
}

// Wrapping addition is the same with a sign and without, so the size of an integer tells the rest.
numbers! {
    0: u8, i8, u16, i16, u32, i32, u64, i64, usize, isize;
    1: f32, f64;
}

/// Evaluates `$body` with `$add` as the addition for numbers of this tag and size, or `$otherwise` if there are none.
macro_rules! with_addition {
    ($tag:expr, $size:ident, $add:ident => $body:expr, $otherwise:expr) => {
        with_addition!(@cases $tag, $size, $add, $body, $otherwise;
            (0, 8) u64 u64::wrapping_add, (0, 4) u32 u32::wrapping_add, (0, 2) u16 u16::wrapping_add,
            (0, 1) u8 u8::wrapping_add, (1, 8) f64 std::ops::Add::add, (1, 4) f32 std::ops::Add::add)
    };
    (@cases $tag:expr, $size:ident, $add:ident, $body:expr, $otherwise:expr; $(($t:literal, $s:literal) $number:ident $op:path),+) => {
        match ($tag, $size) {
            $(($t, $s) => {
                let $size = $s;
                let $add = |element: &mut [u8], operand: &[u8]| {
                    let read = bytemuck::pod_read_unaligned::<$number>;
                    let sum: $number = $op(read(element), read(operand));
                    element.copy_from_slice(&sum.to_ne_bytes());
                };
                $body
            })+
            _ => $otherwise,
        }
    };
}
pub(super) use with_addition;
