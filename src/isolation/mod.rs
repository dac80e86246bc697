//! Changing shared data, in sections that never overlap another with which they conflict.
//!
//! [`Isolated`] guards one value, as a lock would, but a task that waits for it holds no thread. [`isolated`] takes
//! several at once without deadlock, and [`isolated_global`] excludes every other section. A section is a plain
//! closure, so it cannot await.

mod entry;
mod lock;
mod objects;

pub use objects::{Claim, Objects};

use lock::{Access, Lock};
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::sync::{PoisonError, RwLock, TryLockError, TryLockResult};

/// A value that tasks reach only inside isolated sections. A task that must wait for its turn suspends.
///
/// For a lone number or flag, use [`std::sync::atomic`]: those are Habanero's atomic variables.
///
/// Readers may overlap, so tasks can share it only if `T` is `Sync` as well as `Send`. Wrap any other value in a
/// [`Mutex`](std::sync::Mutex), and reach it with `get_mut`, which takes no lock.
///
/// ```
/// let seen = serrano::Isolated::new(Vec::new());
/// serrano::run(async |cx| {
///     for n in 0..10 {
///         cx.spawn(seen.with(move |seen| seen.push(n)));
///     }
/// });
/// assert_eq!(seen.into_inner().iter().sum::<i32>(), 45);
/// ```
#[doc(alias = "Mutex", alias = "RwLock")]
pub struct Isolated<T> {
    lock: Lock,
    /// Nobody ever waits here. It gives the holders of `lock` their references, as a `RefCell` would.
    value: RwLock<T>,
}

impl<T> Isolated<T> {
    /// Puts `value` under isolation.
    #[track_caller]
    pub fn new(value: T) -> Self {
        Isolated { lock: Lock::new(), value: RwLock::new(value) }
    }

    /// Runs `body` in a section that writes this object alone.
    ///
    /// # Cancel safety
    /// As for [`isolated`]: dropped while it waits, it passes its turn on.
    ///
    /// # Panics
    /// As for [`isolated`].
    #[track_caller]
    pub fn with<R>(&self, body: impl FnOnce(&mut T) -> R) -> impl Future<Output = R> {
        let site = Location::caller();
        async move { entry::run(Some(&[self.writing()]), site, |section| body(&mut section.write(self))).await }
    }

    /// Runs `body` in a section that only reads this object, and so may overlap other readers.
    ///
    /// ```
    /// let name = serrano::Isolated::new(String::from("serrano"));
    /// assert_eq!(serrano::run(|_| name.read(String::len)), 7);
    /// ```
    ///
    /// # Cancel safety
    /// As for [`isolated`]: dropped while it waits, it passes its turn on.
    ///
    /// # Panics
    /// As for [`isolated`].
    #[track_caller]
    pub fn read<R>(&self, body: impl FnOnce(&T) -> R) -> impl Future<Output = R> {
        let site = Location::caller();
        async move { entry::run(Some(&[self.reading()]), site, |section| body(&section.read(self))).await }
    }

    /// Names this object to [`isolated`] in read mode.
    pub fn reading(&self) -> Claim<'_> {
        Claim { lock: &self.lock, access: Access::Read }
    }

    /// Names this object to [`isolated`] in write mode, as a plain reference does.
    pub fn writing(&self) -> Claim<'_> {
        Claim { lock: &self.lock, access: Access::Write }
    }

    /// The value, with no section: nobody else can reach it.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the value back.
    pub fn into_inner(self) -> T {
        self.value.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Default> Default for Isolated<T> {
    #[track_caller]
    fn default() -> Self {
        Isolated::new(T::default())
    }
}

impl<T> From<T> for Isolated<T> {
    #[track_caller]
    fn from(value: T) -> Self {
        Isolated::new(value)
    }
}

opaque_debug!(Isolated<T>);

/// Runs `body` while no other section that conflicts with it runs. Two conflict if they share an object and
/// either writes it.
///
/// The [objects](Objects) may be named in any order, and more than once, with no risk of deadlock. Write mode is
/// the default, and wins over a read of the same object. Each object serves its waiters in order.
///
/// ```
/// use serrano::{Isolated, isolated};
///
/// let (from, to, fee) = (Isolated::new(100), Isolated::new(0), Isolated::new(1));
/// serrano::run(|_| {
///     isolated((&from, &to, fee.reading()), |section| {
///         *section.write(&from) -= 30 + *section.read(&fee);
///         *section.write(&to) += 30;
///     })
/// });
/// assert_eq!((from.into_inner(), to.into_inner()), (69, 30));
/// ```
///
/// # Cancel safety
/// The body runs whole or not at all. Dropped while it waits, the future passes its turn on. One that is kept
/// but no longer polled keeps its turn, and so holds up those behind it.
///
/// # Panics
/// A panic in `body` ends the section and leaves the objects as they were at that moment; nothing is poisoned.
/// It panics if it is polled inside another section. Starting a task in `body` fails the enclosing finish, and so
/// does spawning in a [`sync::scope`](crate::sync::scope). The other calls of [`sync`](crate::sync) work there.
#[track_caller]
pub fn isolated<'a, R>(
    objects: impl Objects<'a>,
    body: impl FnOnce(&Section<'_>) -> R,
) -> impl Future<Output = R> {
    let (claims, site) = (objects::in_order(objects), Location::caller());
    async move { entry::run(Some(&claims), site, body).await }
}

/// Runs `body` while no other section runs in the whole process. So it may reach any object.
///
/// ```
/// let accounts = [30, 70].map(serrano::Isolated::new);
/// let total = serrano::run(|_| {
///     serrano::isolated_global(|section| accounts.iter().map(|each| *section.read(each)).sum::<i32>())
/// });
/// assert_eq!(total, 100);
/// ```
///
/// # Cancel safety
/// As for [`isolated`]: dropped while it waits, it passes its turn on.
///
/// # Panics
/// As for [`isolated`].
#[track_caller]
pub fn isolated_global<R>(body: impl FnOnce(&Section<'_>) -> R) -> impl Future<Output = R> {
    entry::run(None, Location::caller(), body)
}

/// The way to a section's objects. Pass it to a function to nest that function's work in the section.
///
/// No reference outlives the section:
///
/// ```compile_fail
/// let count = serrano::Isolated::new(0);
/// serrano::run(async |_| *serrano::isolated(&count, |section| section.write(&count)).await += 1);
/// ```
pub struct Section<'a> {
    /// In the order of locks. `None` in the global form.
    claims: Option<&'a [Claim<'a>]>,
}

impl Section<'_> {
    /// Borrows `object` for reading.
    ///
    /// # Panics
    /// If the section did not name it, or it is still borrowed for writing.
    #[track_caller]
    pub fn read<'s, T>(&'s self, object: &'s Isolated<T>) -> impl Deref<Target = T> {
        self.check(object.reading());
        borrowed(object.value.try_read())
    }

    /// Borrows `object` for writing.
    ///
    /// # Panics
    /// If the section did not name it for writing, or it is still borrowed.
    #[track_caller]
    pub fn write<'s, T>(&'s self, object: &'s Isolated<T>) -> impl DerefMut<Target = T> {
        self.check(object.writing());
        borrowed(object.value.try_write())
    }

    #[track_caller]
    fn check(&self, wanted: Claim<'_>) {
        let Some(claims) = self.claims else { return };
        let Ok(index) = claims.binary_search_by_key(&wanted.rank(), Claim::rank) else {
            panic!("a section may use only the objects that it named; add this one to the call of `isolated`")
        };
        assert!(
            claims[index].access == Access::Write || wanted.access == Access::Read,
            "a section may not upgrade a read to a write; name this object without `reading()`"
        );
    }
}

#[track_caller]
fn borrowed<G>(attempt: TryLockResult<G>) -> G {
    match attempt {
        Ok(guard) => guard,
        Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        Err(TryLockError::WouldBlock) => panic!(
            "a section borrowed one object twice at once, and one borrow writes; drop the first before the second"
        ),
    }
}

impl fmt::Debug for Section<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Section").field("claims", &self.claims).finish()
    }
}
