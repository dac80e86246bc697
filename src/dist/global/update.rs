//! Registering a change of the user's own to array elements.

use std::any::type_name;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::{Pod, pod_read_unaligned};

use super::part::UpdateFn;
use crate::dist::{Rank, handle_traits};

/// A change of your own to an element of type `T`, given an argument of type `A`. From [`Rank::update`].
pub struct Update<T, A> {
    pub(super) index: u16,
    types: PhantomData<fn(T, A) -> T>,
}

handle_traits!(Update<T, A>, index);

impl Rank {
    /// Registers an update, which [`Array::update`](super::Array::update) then applies atomically with one message. `new_value` takes an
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
                let argument = pod_read_unaligned(&arguments[position * size_of::<A>()..][..size_of::<A>()]);
                let new = new_value(pod_read_unaligned(element), argument);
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
