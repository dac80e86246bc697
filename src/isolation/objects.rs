//! The ways to name the objects of a section.

use super::Isolated;
use super::lock::{Access, Lock};
use std::fmt;
use std::sync::Arc;

/// An object and the mode in which a section names it, from [`Isolated::reading`] or [`Isolated::writing`].
/// It hides the object's type, so one `Vec` can name objects of several.
#[derive(Clone, Copy)]
#[must_use = "a claim does nothing until it is given to `isolated`"]
pub struct Claim<'a> {
    pub(super) lock: &'a Lock,
    pub(super) access: Access,
}

impl Claim<'_> {
    /// The object's place in the order of locks. It cannot move while it is borrowed.
    pub(super) fn rank(&self) -> usize {
        std::ptr::from_ref(self.lock).addr()
    }
}

impl fmt::Debug for Claim<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim").field("access", &self.access).finish_non_exhaustive()
    }
}

/// A set of objects for [`isolated`](crate::isolated). This trait is sealed.
///
/// | Form | Names |
/// |---|---|
/// | `&object`, also in an `Arc` | one object, for writing |
/// | `object.reading()`, `object.writing()` | one object, in that mode |
/// | a reference to a slice, array or `Vec` of objects | each, for writing |
/// | a tuple of up to six, an array or a `Vec` of any of these | all that its parts name |
pub trait Objects<'a>: Sealed<'a> {}

impl<'a, O: Sealed<'a>> Objects<'a> for O {}

pub trait Sealed<'a> {
    fn list(self, claims: &mut List<'a>);
}

/// Other crates cannot make one, so they cannot call `list`.
#[derive(Debug)]
pub struct List<'a>(Vec<Claim<'a>>);

/// Each object once, in the order of locks. A write wins over a read of the same object.
pub(super) fn in_order<'a>(objects: impl Objects<'a>) -> Vec<Claim<'a>> {
    let mut list = List(Vec::new());
    objects.list(&mut list);
    let List(mut claims) = list;
    claims.sort_unstable_by_key(|claim| (claim.rank(), claim.access));
    claims.dedup_by_key(|claim| claim.rank());
    claims
}

impl<'a> Sealed<'a> for Claim<'a> {
    fn list(self, claims: &mut List<'a>) {
        claims.0.push(self);
    }
}

impl<'a, T> Sealed<'a> for &'a Isolated<T> {
    fn list(self, claims: &mut List<'a>) {
        claims.0.push(self.writing());
    }
}

impl<'a, T> Sealed<'a> for &'a Arc<Isolated<T>> {
    fn list(self, claims: &mut List<'a>) {
        claims.0.push(self.writing());
    }
}

macro_rules! sequences {
    ($([$($generics:tt)*] $sequence:ty;)*) => {$(
        impl<'a, $($generics)*> Sealed<'a> for $sequence {
            fn list(self, claims: &mut List<'a>) {
                for part in self {
                    part.list(claims);
                }
            }
        }
    )*};
}

sequences! {
    [O: Sealed<'a>] Vec<O>;
    [O: Sealed<'a>, const N: usize] [O; N];
    [T] &'a [Isolated<T>];
    [T] &'a Vec<Isolated<T>>;
    [T, const N: usize] &'a [Isolated<T>; N];
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),+))*) => {$(
        impl<'a, $($part: Sealed<'a>),+> Sealed<'a> for ($($part,)+) {
            fn list(self, claims: &mut List<'a>) {
                $(self.$index.list(claims);)+
            }
        }
    )*};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
