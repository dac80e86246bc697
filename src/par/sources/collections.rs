//! std's collections. One that cannot be split is first listed in a `Vec`, by the caller's thread.

use super::{IntoPar, Iter};
use crate::loops::space::Elements;
use crate::par::adaptors::Chain;
use crate::raw::Filled;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};

macro_rules! listed {
    ($([$($generics:tt)*] $source:ty => $item:ty, by $list:path;)+) => {$(
        impl<$($generics)*> IntoPar for $source {
            type Item = $item;
            type Iter = Iter<Filled<$item>>;

            fn into_par(self) -> Self::Iter {
                Iter(Filled::new($list(self)))
            }
        }
    )+};
}

listed! {
    [T: Send] Vec<T> => T, by Vec::from;
    [T: Send] Box<[T]> => T, by Vec::from;
    [T: Send] VecDeque<T> => T, by Vec::from;
    [T: Send, const N: usize] [T; N] => T, by Vec::from;
    [T: Send] BinaryHeap<T> => T, by Vec::from;
    ['a, T: Sync] &'a BinaryHeap<T> => &'a T, by Vec::from_iter;
    [T: Send] LinkedList<T> => T, by Vec::from_iter;
    ['a, T: Sync] &'a LinkedList<T> => &'a T, by Vec::from_iter;
    ['a, T: Send] &'a mut LinkedList<T> => &'a mut T, by Vec::from_iter;
    [T: Send] BTreeSet<T> => T, by Vec::from_iter;
    ['a, T: Sync] &'a BTreeSet<T> => &'a T, by Vec::from_iter;
    [T: Send, S] HashSet<T, S> => T, by Vec::from_iter;
    ['a, T: Sync, S] &'a HashSet<T, S> => &'a T, by Vec::from_iter;
    [K: Send, V: Send] BTreeMap<K, V> => (K, V), by Vec::from_iter;
    ['a, K: Sync, V: Sync] &'a BTreeMap<K, V> => (&'a K, &'a V), by Vec::from_iter;
    ['a, K: Sync, V: Send] &'a mut BTreeMap<K, V> => (&'a K, &'a mut V), by Vec::from_iter;
    [K: Send, V: Send, S] HashMap<K, V, S> => (K, V), by Vec::from_iter;
    ['a, K: Sync, V: Sync, S] &'a HashMap<K, V, S> => (&'a K, &'a V), by Vec::from_iter;
    ['a, K: Sync, V: Send, S] &'a mut HashMap<K, V, S> => (&'a K, &'a mut V), by Vec::from_iter;
}

impl<'a, T: Sync> IntoPar for &'a VecDeque<T> {
    type Item = &'a T;
    type Iter = Chain<Iter<Elements<&'a [T]>>, Iter<Elements<&'a [T]>>>;

    fn into_par(self) -> Self::Iter {
        let (front, back) = self.as_slices();
        Chain(front.into_par(), back.into_par())
    }
}

impl<'a, T: Send> IntoPar for &'a mut VecDeque<T> {
    type Item = &'a mut T;
    type Iter = Chain<Iter<Elements<&'a mut [T]>>, Iter<Elements<&'a mut [T]>>>;

    fn into_par(self) -> Self::Iter {
        let (front, back) = self.as_mut_slices();
        Chain(front.into_par(), back.into_par())
    }
}
