//! Allocating and freeing arrays, by all ranks together or from one task.

use std::any::type_name;
use std::sync::Arc;

use bytemuck::Pod;

use super::Array;
use super::layout::{Layout, share};
use super::memory::freed;
use super::part::{Part, Word};
use super::shape::Shape;
use crate::dist::distribution::Rule;
use crate::dist::engine::node::Node;
use crate::dist::{Distribution, Epoch, Error, ErrorKind, Rank};
use crate::primitives::Mutex;

/// An array to allocate under the given name, or with none to free.
pub(super) type Command = (Shape, Option<String>);

impl Rank {
    /// Allocates an array of `len` zeroed elements. Collective: every rank passes the same arguments, and gets the
    /// same handle or the same error. `name` is for error messages. An array lasts until it is freed or the run ends.
    ///
    /// # Errors
    /// If any rank lacks the memory, or the distribution does not fit the array. Nothing then stays allocated.
    ///
    /// # Cancel safety
    /// As for [`all_reduce`](Self::all_reduce).
    ///
    /// # Panics
    /// If another collective call is under way on this rank.
    pub async fn allocate<T: Pod>(
        &self,
        name: &str,
        len: u64,
        distribution: Distribution,
    ) -> Result<Array<T>, Error> {
        let node = &*self.node;
        let own = Shape::of::<T>(node.memory.new_id(node.id), len, distribution);
        let request = format!("`{name}` of {len} {} as {distribution:?}", type_name::<T>());
        let first = self
            .all_reduce_named("the allocation of an array", (own.id, request.clone()), |first, _| first)
            .await;
        let shape = Shape { id: first.0, ..own };
        let outcome = if request == first.1 {
            allocate(node, shape, name)
        } else {
            Err(node
                .error(ErrorKind::Mismatch, format!("it allocates array {request}, and rank 0 {}", first.1)))
        };
        let outcome = self.all_reduce_named("the allocation of an array", outcome, Result::and).await;
        outcome.map(|()| Array::new(shape)).inspect_err(|_| _ = node.memory.remove(shape.id))
    }

    /// Frees an array, once every rank has called this. Collective.
    ///
    /// # Errors
    /// If it has been freed before.
    ///
    /// # Cancel safety
    /// As for [`all_reduce`](Self::all_reduce).
    ///
    /// # Panics
    /// If another collective call is under way on this rank.
    pub async fn free<T>(&self, array: Array<T>) -> Result<(), Error> {
        self.all_reduce_named(&array.call_name(self, "free"), (), |(), ()| ()).await;
        obey(&self.node, (array.shape, None))
    }
}

impl Epoch {
    /// Does what [`Rank::allocate`] does, from one task while the other ranks carry on.
    ///
    /// ```
    /// # serrano::dist::Cluster::new().ranks(2).run(async |rank| {
    /// rank.lead(async |epoch| {
    ///     let array = epoch.allocate::<f64>("scratch", 100, serrano::dist::Distribution::on(1)).await?;
    ///     assert_eq!(array.get(&epoch, 99).await?, 0.0);
    ///     epoch.free(array).await
    /// })
    /// .await
    /// # }).unwrap();
    /// ```
    ///
    /// # Errors
    /// As for [`Rank::allocate`].
    ///
    /// # Cancel safety
    /// If the future is dropped, the array may stay allocated until the run ends.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    pub async fn allocate<T: Pod>(
        &self,
        name: &str,
        len: u64,
        distribution: Distribution,
    ) -> Result<Array<T>, Error> {
        let node = &*self.state.node;
        let shape = Shape::of::<T>(node.memory.new_id(node.id), len, distribution);
        let outcome = self.command(shape, Some(name.to_owned())).await;
        if outcome.is_err() {
            // The rank that failed has nothing to free, and says so.
            let _ = self.command(shape, None).await;
        }
        outcome.map(|()| Array::new(shape))
    }

    /// Frees an array on all ranks, from one task. One-way operations on it that are still on their way are dropped.
    ///
    /// # Errors
    /// If it has been freed before.
    ///
    /// # Cancel safety
    /// Once the future has been polled, the array is freed whether or not it is awaited to the end.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    pub async fn free<T>(&self, array: Array<T>) -> Result<(), Error> {
        self.command(array.shape, None).await
    }

    async fn command(&self, shape: Shape, name: Option<String>) -> Result<(), Error> {
        self.request_all(self.state.node.memory.channels().command, (shape, name)).await.into_iter().collect()
    }
}

pub(super) fn obey(node: &Node, (shape, name): Command) -> Result<(), Error> {
    match name {
        Some(name) => allocate(node, shape, &name),
        None if node.memory.remove(shape.id) => Ok(()),
        None => Err(freed(node, shape.id, node.id)),
    }
}

fn allocate(node: &Node, shape: Shape, name: &str) -> Result<(), Error> {
    let part = build_part(node, shape, name);
    let fail = |cause| node.error(ErrorKind::Allocation, format!("cannot allocate array `{name}`: {cause}"));
    part.map(|part| node.memory.insert(shape.id, part)).map_err(fail)
}

fn build_part(
    node: &Node,
    Shape { len, distribution, element_bytes, .. }: Shape,
    name: &str,
) -> Result<Part, String> {
    match distribution.0 {
        Rule::Block { len: keys } if keys < len => {
            return Err(format!("it has {len} elements, and its block distribution only {keys} keys"));
        }
        Rule::On { rank } if rank >= node.ranks => return Err(format!("there is no rank {rank} to hold it")),
        Rule::Custom { index } if index >= node.table().distributions.len() => {
            return Err("its distribution was registered on another cluster".into());
        }
        _ => {}
    }
    let layout = match share(distribution, 0..len, node.id, node.ranks) {
        Some(layout) => layout,
        None => list_owned(node, distribution, len, element_bytes)?,
    };
    let listing = if matches!(layout, Layout::Listed(_)) { size_of::<u64>() } else { 0 };
    let bytes = reserve(node, layout.len(), element_bytes + listing)?;
    let count = (layout.len() as usize * element_bytes).div_ceil(size_of::<Word>());
    let elements = bytemuck::try_zeroed_vec(count).map_err(|()| {
        node.memory.unreserve(bytes);
        refused(bytes)
    })?;
    Ok(Part { name: name.to_owned(), layout, element_bytes, bytes, elements: Mutex::new(Some(elements)) })
}

fn refused(bytes: impl std::fmt::Display) -> String {
    format!("the system refused {bytes} bytes")
}

/// Counts `count` items against the rank's limit, and gives their bytes.
fn reserve(node: &Node, count: u64, each: usize) -> Result<usize, String> {
    let wanted = u128::from(count) * each as u128;
    let (bytes, limit) =
        (usize::try_from(wanted).map_err(|_| refused(wanted))?, node.settings.max_array_bytes);
    node.memory.reserve(bytes, limit).map(|()| bytes).map_err(|used| {
        format!("{bytes} bytes, with {used} in use, are past the {limit} of `Cluster::max_array_bytes`")
    })
}

/// Asks the distribution about every index.
fn list_owned(
    node: &Node,
    distribution: Distribution,
    len: u64,
    element_bytes: usize,
) -> Result<Layout, String> {
    // Some rank owns at least the mean, so this refuses an absurd length before the long scan and not after it.
    let mean = len / node.ranks as u64;
    node.memory.unreserve(reserve(node, mean, element_bytes + size_of::<u64>())?);
    let mut indices = Vec::new();
    indices.try_reserve_exact(mean as usize).map_err(|_| refused(u128::from(mean) * 8))?;
    let table = node.table();
    for index in
        (0..len).filter(|&index| distribution.at(index).resolve(node.ranks, &table.distributions) == node.id)
    {
        indices.try_reserve(1).map_err(|_| refused(indices.len() * 16))?;
        indices.push(index);
    }
    indices.shrink_to_fit();
    Ok(Layout::Listed(Arc::new(indices)))
}
