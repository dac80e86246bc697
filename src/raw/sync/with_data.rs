//! A borrowed scope with a value beside it, in a type that has no lifetime for that borrow.

use super::scope::Scope;
use std::ptr::NonNull;

/// For a wrapper whose signature has room for `'scope` alone. It exists only inside [`ScopeWith::lend`], which hands
/// out nothing but a reference, so it never outlives the scope.
pub struct ScopeWith<'scope, T> {
    scope: NonNull<Scope<'scope>>,
    data: T,
}

// SAFETY: the pointer stands for a `&Scope`, which is `Send` and `Sync`.
unsafe impl<T: Send> Send for ScopeWith<'_, T> {}
// SAFETY: the same.
unsafe impl<T: Sync> Sync for ScopeWith<'_, T> {}

impl<'scope, T> ScopeWith<'scope, T> {
    /// Calls `user` with the two together.
    #[inline]
    pub fn lend<R>(scope: &Scope<'scope>, data: T, user: impl FnOnce(&Self) -> R) -> R {
        user(&ScopeWith { scope: scope.into(), data })
    }

    /// The two apart.
    #[inline]
    pub fn parts(&self) -> (&Scope<'scope>, &T) {
        // SAFETY: `lend` is still running, and borrows the scope.
        (unsafe { self.scope.as_ref() }, &self.data)
    }
}

impl<T> std::fmt::Debug for ScopeWith<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ScopeWith").finish_non_exhaustive()
    }
}
