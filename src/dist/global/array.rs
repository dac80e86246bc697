//! The handle of a global array, and the operations that it offers.

use std::any::type_name;
use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::memory::freed;
use super::number::{Number, tag};
use super::op::Op;
use super::part::{Part, UpdateFn, Word};
use super::plan::{Indices, Operands, Plan};
use super::record::Action;
use crate::dist::{Distribution, Epoch, Error, Rank, To, handle_traits};

/// An array of plain data that is spread over the ranks, from [`Rank::allocate`] or [`Epoch::allocate`]. The handle
/// is `Copy`, and can travel in any message that serde encodes.
///
/// Each operation gives an [`Op`], which is awaited or sent one-way.
///
/// ```
/// # use serrano::dist::{Cluster, Distribution};
/// # Cluster::new().ranks(4).run(async |rank| {
/// let hits = rank.allocate::<u64>("hits", 10, Distribution::cyclic()).await?;
/// rank.epoch(async |epoch| hits.fetch_add(&epoch, 7, 1).send().await).await?;
/// let seen = rank.epoch(async |epoch| hits.get_range(&epoch, 6..9).await).await?;
/// assert_eq!(seen, [0, 4, 0]);
/// # Ok(()) }).unwrap();
/// ```
///
/// # Memory model
/// 1. An operation on an element is atomic, whatever the element's size. All operations on one element happen in
///    one order, which every rank sees.
/// 2. An awaited operation takes effect before it returns. So programs that await every operation on single
///    elements are sequentially consistent.
/// 3. A one-way operation takes effect at some time before the first of: a later [`Epoch::fence`] or
///    [`Epoch::quiet`] on its rank returns; its [`Counter`](super::Counter) counts it; the epoch ends. Until then it
///    has no order with other operations, not even with those of its own task.
/// 4. An operation on many elements is that many operations, in no order. It is not atomic as a whole.
pub struct Array<T> {
    pub(super) shape: Shape,
    element: PhantomData<fn(T) -> T>,
}

handle_traits!(Array<T>, shape);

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

/// A change of your own to an element of type `T`, given an argument of type `A`. From [`Rank::update`].
pub struct Update<T, A> {
    index: u16,
    types: PhantomData<fn(T, A) -> T>,
}

handle_traits!(Update<T, A>, index);

impl Rank {
    /// Registers an update, which [`Array::update`] then applies atomically with one message. `new_value` takes an
    /// element and an argument. It must be pure, because it runs again if the element changes meanwhile.
    ///
    /// ```
    /// # use serrano::dist::{Cluster, Distribution};
    /// # Cluster::new().ranks(3).run(async |rank| {
    /// let best = rank.allocate::<u64>("best", 1, Distribution::on(0)).await?;
    /// let raise = rank.update("raise", u64::max);
    /// rank.epoch(async |epoch| best.update(&epoch, raise, 0, rank.id() as u64).send().await).await?;
    /// assert_eq!(rank.epoch(async |epoch| best.get(&epoch, 0).await).await?, 2);
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// # Panics
    /// During an epoch, or past 65,536 updates.
    #[track_caller]
    pub fn update<T: Pod, A: Pod>(
        &self,
        name: &str,
        new_value: impl Fn(T, A) -> T + Send + Sync + 'static,
    ) -> Update<T, A> {
        let index =
            self.node.table().updates.len().try_into().expect("too many updates; pass one an argument");
        let apply = Arc::new(move |elements: &mut [u8], arguments: &[u8]| {
            for (position, element) in elements.chunks_exact_mut(size_of::<T>()).enumerate() {
                let argument = one(&arguments[position * size_of::<A>()..][..size_of::<A>()]);
                let new = new_value(one(element), argument);
                element.copy_from_slice(bytemuck::bytes_of(&new));
            }
        });
        self.node.register(|table| {
            table.record(format!("update<{}, {}> `{name}`", type_name::<T>(), type_name::<A>()));
            table.updates.push(UpdateFn {
                element_bytes: size_of::<T>(),
                argument_bytes: size_of::<A>(),
                apply,
            });
        });
        Update { index, types: PhantomData }
    }
}

fn one<T: Pod>(bytes: &[u8]) -> T {
    bytemuck::pod_read_unaligned(bytes)
}

impl<T> Array<T> {
    pub(super) fn new(shape: Shape) -> Self {
        Self { shape, element: PhantomData }
    }

    /// How many elements there are on all ranks together.
    pub fn len(self) -> u64 {
        self.shape.len
    }

    /// Whether there are no elements at all.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Which rank owns which index.
    pub fn distribution(self) -> Distribution {
        self.shape.distribution
    }

    /// The address of the rank that owns element `index`, for a message or a request.
    pub fn at(self, index: u64) -> To {
        self.shape.distribution.at(index)
    }
}

impl<T: Pod> Array<T> {
    /// Reads an element.
    #[inline]
    pub fn get(self, epoch: &Epoch, index: u64) -> Op<'_, T> {
        Op::fetching_one(epoch, self.single::<()>(Action::Read, index, &()))
    }

    /// Writes an element.
    #[inline]
    pub fn put(self, epoch: &Epoch, index: u64, value: T) -> Op<'_, ()> {
        Op::new(epoch, self.single(Action::Write, index, &value))
    }

    /// Adds to an element, and gives its previous value.
    #[inline]
    pub fn fetch_add(self, epoch: &Epoch, index: u64, amount: T) -> Op<'_, T>
    where
        T: Number,
    {
        Op::fetching_one(epoch, self.single(Action::Add(tag::<T>()), index, &amount))
    }

    /// Writes `new` if the element has the same bytes as `expected`, and gives its previous value either way.
    #[inline]
    pub fn compare_swap(self, epoch: &Epoch, index: u64, expected: T, new: T) -> Op<'_, T> {
        Op::fetching_one(epoch, self.single(Action::CompareSwap, index, &[expected, new]))
    }

    /// Applies an update of your own to an element, and gives its previous value.
    #[inline]
    pub fn update<A: Pod>(self, epoch: &Epoch, update: Update<T, A>, index: u64, argument: A) -> Op<'_, T> {
        Op::fetching_one(epoch, self.single(Action::Update(update.index), index, &argument))
    }

    /// Reads a range, whoever owns it.
    pub fn get_range(self, epoch: &Epoch, range: Range<u64>) -> Op<'_, Vec<T>> {
        let indices = Indices::Run { start: range.start, count: range.end.saturating_sub(range.start) };
        Op::fetching_many(epoch, self.many::<u8>(Action::Read, indices, None))
    }

    /// Writes `values` from index `start` on.
    pub fn put_range<'a>(self, epoch: &'a Epoch, start: u64, values: &'a [T]) -> Op<'a, ()> {
        Op::new(
            epoch,
            self.many(Action::Write, Indices::Run { start, count: values.len() as u64 }, Some(values)),
        )
    }

    /// Reads the element at each of `indices`.
    pub fn gather<'a>(self, epoch: &'a Epoch, indices: &'a [u64]) -> Op<'a, Vec<T>> {
        let plan = self.many::<u8>(Action::Read, Indices::List(Cow::Borrowed(indices)), None);
        Op::fetching_many(epoch, plan)
    }

    /// Writes each of `values` at the matching one of `indices`.
    ///
    /// # Panics
    /// If the two differ in length.
    #[track_caller]
    pub fn scatter<'a>(self, epoch: &'a Epoch, indices: &'a [u64], values: &'a [T]) -> Op<'a, ()> {
        self.paired(epoch, Action::Write, indices, values)
    }

    /// Adds each of `amounts` to the element at the matching one of `indices`.
    ///
    /// # Panics
    /// If the two differ in length.
    #[track_caller]
    pub fn scatter_add<'a>(self, epoch: &'a Epoch, indices: &'a [u64], amounts: &'a [T]) -> Op<'a, ()>
    where
        T: Number,
    {
        self.paired(epoch, Action::Add(tag::<T>()), indices, amounts)
    }

    /// Applies `update` with each of `arguments` to the element at the matching one of `indices`.
    ///
    /// # Panics
    /// If the two differ in length.
    #[track_caller]
    pub fn scatter_update<'a, A: Pod>(
        self,
        epoch: &'a Epoch,
        update: Update<T, A>,
        indices: &'a [u64],
        arguments: &'a [A],
    ) -> Op<'a, ()> {
        self.paired(epoch, Action::Update(update.index), indices, arguments)
    }

    /// Lends this rank's elements to `code` as a slice, in the order of [`local_indices`](Self::local_indices). That
    /// is safe between epochs, when no operation can reach them.
    ///
    /// ```
    /// # use serrano::dist::{Cluster, Distribution};
    /// # Cluster::new().ranks(2).run(async |rank| {
    /// let squares = rank.allocate::<u64>("squares", 10, Distribution::block(10)).await?;
    /// let indices = squares.local_indices(&rank)?;
    /// squares.with_local(&rank, |own| own.iter_mut().zip(indices).for_each(|(square, n)| *square = n * n))?;
    /// assert_eq!(rank.epoch(async |epoch| squares.get(&epoch, 9).await).await?, 81);
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// If the array has been freed.
    ///
    /// # Panics
    /// During an epoch, or if the elements are lent out already.
    #[track_caller]
    pub fn with_local<R>(self, rank: &Rank, code: impl FnOnce(&mut [T]) -> R) -> Result<R, Error> {
        assert!(
            !rank.node.in_epoch(),
            "`with_local` was called in an epoch; call it between epochs, or use `get_range`"
        );
        let part = self.part(rank)?;
        let elements = part.elements.lock().take();
        assert!(elements.is_some(), "array `{}` is lent out already; use the slice that you have", part.name);
        let mut loan = Loan { part: &part, elements };
        Ok(code(bytemuck::cast_slice_mut(part.bytes_of(&mut loan.elements).expect("just taken"))))
    }

    /// The indices that this rank owns, in rising order.
    ///
    /// # Errors
    /// If the array has been freed.
    pub fn local_indices(self, rank: &Rank) -> Result<impl Iterator<Item = u64> + Send + use<T>, Error> {
        let layout = self.part(rank)?.layout.clone();
        Ok((0..layout.len()).map(move |offset| layout.index(offset)))
    }

    fn part(self, rank: &Rank) -> Result<Arc<Part>, Error> {
        rank.node.memory.part(self.shape.id).ok_or_else(|| freed(&rank.node, self.shape.id, rank.id()))
    }

    #[inline]
    fn single<A: Pod>(self, action: Action, index: u64, operand: &A) -> Plan<'static> {
        Plan::new(
            self.shape,
            action,
            Indices::One(index),
            Operands::copied(bytemuck::bytes_of(operand)),
            size_of::<A>(),
        )
    }

    fn many<'a, A: Pod>(self, action: Action, indices: Indices<'a>, operands: Option<&'a [A]>) -> Plan<'a> {
        let (bytes, each) =
            operands.map_or((&[][..], 0), |operands| (bytemuck::cast_slice(operands), size_of::<A>()));
        Plan::new(self.shape, action, indices, Operands::Many(Cow::Borrowed(bytes)), each)
    }

    #[track_caller]
    fn paired<'a, A: Pod>(
        self,
        epoch: &'a Epoch,
        action: Action,
        indices: &'a [u64],
        operands: &'a [A],
    ) -> Op<'a, ()> {
        let (wanted, given) = (indices.len(), operands.len());
        assert!(wanted == given, "{wanted} indices were given {given} values; pass one value for each index");
        Op::new(epoch, self.many(action, Indices::List(Cow::Borrowed(indices)), Some(operands)))
    }
}

/// Puts the elements back, even after a panic.
struct Loan<'a> {
    part: &'a Part,
    elements: Option<Vec<Word>>,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        *self.part.elements.lock() = self.elements.take();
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

impl<T> Serialize for Array<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.shape.serialize(serializer)
    }
}

impl<'de, T> Deserialize<'de> for Array<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let shape =
            Some(Shape::deserialize(deserializer)?).filter(|shape| shape.element_bytes == size_of::<T>());
        shape.map(Self::new).ok_or_else(|| serde::de::Error::custom("an array of another type"))
    }
}
