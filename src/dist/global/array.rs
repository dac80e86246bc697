//! The handle of a global array, and the operations that it offers.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::issue::Single;
use super::number::{Number, tag};
use super::plan::{Indices, Plan};
use super::record::{Action, Head};
use super::shape::Shape;
use super::{Op, Update};
use crate::dist::{Distribution, Epoch, To, handle_traits};

/// An array of plain data that is spread over the ranks, from [`Rank::allocate`](crate::dist::Rank::allocate) or [`Epoch::allocate`]. The handle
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
        self.fetching(epoch, Action::Read, index, &[])
    }

    /// Writes an element.
    #[inline]
    pub fn put(self, epoch: &Epoch, index: u64, value: T) -> Op<'_, ()> {
        let head = Head::new(self.shape.id, Action::Write, size_of::<T>());
        Op::one(epoch, Single { shape: self.shape, head, index }, bytemuck::bytes_of(&value), |_| ())
    }

    /// Adds to an element, and gives its previous value.
    #[inline]
    pub fn fetch_add(self, epoch: &Epoch, index: u64, amount: T) -> Op<'_, T>
    where
        T: Number,
    {
        self.fetching(epoch, Action::Add(tag::<T>()), index, bytemuck::bytes_of(&amount))
    }

    /// Writes `new` if the element has the same bytes as `expected`, and gives its previous value either way.
    #[inline]
    pub fn compare_swap(self, epoch: &Epoch, index: u64, expected: T, new: T) -> Op<'_, T> {
        self.fetching(epoch, Action::CompareSwap, index, bytemuck::bytes_of(&[expected, new]))
    }

    /// Applies an update of your own to an element, and gives its previous value.
    #[inline]
    pub fn update<A: Pod>(self, epoch: &Epoch, update: Update<T, A>, index: u64, argument: A) -> Op<'_, T> {
        self.fetching(epoch, Action::Update(update.index), index, bytemuck::bytes_of(&argument))
    }

    /// Reads a range, whoever owns it.
    pub fn get_range(self, epoch: &Epoch, range: Range<u64>) -> Op<'_, Vec<T>> {
        let indices = Indices::Run { start: range.start, count: range.end.saturating_sub(range.start) };
        Op::fetching_many(epoch, self.many::<u8>(Action::Read, indices, None))
    }

    /// Writes `values` from index `start` on.
    pub fn put_range<'a>(self, epoch: &'a Epoch, start: u64, values: &'a [T]) -> Op<'a, ()> {
        Op::many(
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

    #[inline(always)]
    fn fetching<'a>(self, epoch: &'a Epoch, action: Action, index: u64, operand: &[u8]) -> Op<'a, T> {
        let head = Head { fetch: true, ..Head::new(self.shape.id, action, operand.len()) };
        Op::one(epoch, Single { shape: self.shape, head, index }, operand, bytemuck::pod_read_unaligned)
    }

    fn many<'a, A: Pod>(self, action: Action, indices: Indices<'a>, operands: Option<&'a [A]>) -> Plan<'a> {
        let (bytes, each) =
            operands.map_or((&[][..], 0), |operands| (bytemuck::cast_slice(operands), size_of::<A>()));
        Plan {
            shape: self.shape,
            head: Head::new(self.shape.id, action, each),
            indices,
            operands: Cow::Borrowed(bytes),
        }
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
        Op::many(epoch, self.many(action, Indices::List(Cow::Borrowed(indices)), Some(operands)))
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
