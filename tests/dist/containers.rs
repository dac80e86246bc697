//! Collective calls and containers, on any number of ranks.

use crate::kit::{assert_panics, many};
use serrano::dist::{Bag, CountingSet, DisjointSet, Distribution, ErrorKind, Map};
use std::sync::Arc;

scenarios! {
    async fn collectives_reach_every_root_in_rank_order(rank) {
        let (id, all) = (rank.id(), Vec::from_iter(0..rank.ranks()));
        for root in 0..rank.ranks() {
            assert_eq!(rank.broadcast(root, id.to_string()).await, root.to_string());
            assert_eq!(rank.gather(root, id).await, (id == root).then(|| all.clone()));
            let joined = rank.reduce(root, vec![id], |a, b| [a, b].concat());
            assert_eq!(rank.epoch(async |_| Ok(joined.await)).await?, (id == root).then(|| all.clone()));
        }
        assert_eq!(rank.all_gather(id).await, all);
        assert_eq!(rank.prefix_sum(id + 1).await, id * (id + 1) / 2);
        assert_panics("there is no rank 99", || drop(rank.gather(99, ())));
        Ok(())
    }

    async fn arrays_are_filled_and_reduced(rank) {
        for (len, distribution) in [(0, Distribution::cyclic()), (3, Distribution::block(3)), (50, Distribution::hashed())] {
            let array = rank.allocate::<u32>("array", len, distribution).await?;
            array.fill(&rank, 7).await?;
            assert_eq!(array.reduce(&rank, |a, b| a + b).await?, (len > 0).then_some(7 * len as u32));
            rank.free(array).await?;
            assert_eq!(array.fill(&rank, 1).await.unwrap_err().kind(), ErrorKind::Freed);
        }
        Ok(())
    }

    async fn a_map_is_visited_walked_and_emptied(rank) {
        let (keys, ranks) = (many(700), rank.ranks() as u64);
        let (map, halves) = (Map::<u64, u64>::counting(&rank, "map"), CountingSet::counting(&rank, "halves"));
        let (touch, counted) = (map.visitor::<u64>("touch"), halves.clone());
        map.on_visit(touch, move |epoch, &key, value, amount| {
            *value = (amount > 0).then(|| value.unwrap_or(0) + amount);
            counted.post_update(epoch, key % 2, 1);
        });
        rank.epoch(async |epoch| Ok((0..keys).for_each(|key| touch.post(&epoch, key, key + 1)))).await?;
        assert_eq!(halves.top(5).await, [(0, ranks * keys / 2), (1, ranks * keys / 2)]);
        assert_eq!((map.len().await, map.top(1).await), (keys, vec![(keys - 1, keys * ranks)]));

        map.for_each_local(|_, value| *value /= ranks);
        let found = rank.epoch(async |epoch| Ok(map.get_many(&epoch, (0..=keys).rev()).await)).await?;
        assert!(found.into_iter().eq((0..=keys).rev().map(|key| (key < keys).then_some(key + 1))));

        let removed = rank.epoch(async |epoch| {
            assert_panics("`take_local` was called in an epoch", || drop(map.take_local()));
            Ok(map.remove(&epoch, 3).await)
        });
        assert_eq!(rank.all_gather(removed.await?).await.into_iter().flatten().collect::<Vec<_>>(), [4]);
        let drop_the_even = |epoch: &_, &key: &u64, _: &mut u64| if key % 2 == 0 { touch.post(epoch, key, 0) };
        rank.epoch(async |epoch| Ok(map.for_each(&epoch, drop_the_even).await)).await?;
        Ok(assert_eq!(map.len().await, keys / 2 - 1))
    }

    async fn a_map_serves_until_the_last_rank_drops_it_and_is_then_freed(rank) {
        let token = Arc::new(());
        for ends_with_barrier in [false, true] {
            let held = token.clone();
            let map = Map::<u8, u8>::new(&rank, "map", move |_, _| drop(held.clone()));
            let visit = map.visitor::<()>("visit");
            map.on_visit(visit, |_, &key, value, ()| *value = Some(key));
            let map = (rank.id() == 0).then_some(map);
            rank.barrier().await;
            rank.lead(async |epoch| Ok((0..20).for_each(|key| visit.post(&epoch, key, ())))).await?;
            let found = rank.lead(async |epoch| Ok(map.as_ref().unwrap().get_many(&epoch, 0..20).await)).await?;
            assert!(found.is_none_or(|found| found.into_iter().eq((0..20).map(Some))));
            assert_eq!(Arc::strong_count(&token), 2);
            drop(map);
            if ends_with_barrier { rank.barrier().await } else { rank.epoch(async |_| Ok(())).await? }
            // The communication thread may hold the last epoch for a moment more.
            while Arc::strong_count(&token) > 1 {
                serrano::yield_now().await;
            }
            rank.epoch(async |epoch| Ok(assert_panics("has been released", || visit.post(&epoch, 0, ())))).await?;
        }
        Ok(())
    }

    async fn a_bag_spreads_what_one_rank_makes(rank) {
        let (bag, count) = (Bag::<usize>::new(&rank, "bag"), 10 * rank.ranks());
        rank.lead(async |epoch| Ok((0..count).for_each(|item| bag.post_insert(&epoch, item)))).await?;
        assert_eq!((bag.len().await, bag.with_local(|items| items.len())), (count as u64, 10));
        let mut all = rank.all_gather(bag.take_local()).await.concat();
        all.sort();
        Ok(assert!(all.into_iter().eq(0..count) && bag.len().await == 0))
    }

    async fn a_disjoint_set_agrees_with_serial_relabelling(rank) {
        let (mut random, items) = (fastrand::Rng::with_seed(5), many(300) as usize);
        // A path, which makes a deep tree, and then random pairs.
        let path = (items - 15..items - 1).map(|item| (item, item + 1));
        let pairs: Vec<_> = path.chain((0..items / 2).map(|_| (random.usize(..items), random.usize(..items)))).collect();
        let mut labels = Vec::from_iter(0..items);
        for &(a, b) in &pairs {
            let (low, high) = (labels[a].min(labels[b]), labels[a].max(labels[b]));
            labels.iter_mut().filter(|label| **label == high).for_each(|label| *label = low);
        }
        let named = |&(item, _): &(usize, usize)| pairs.iter().any(|&(a, b)| a == item || b == item);
        let wanted: Vec<_> = labels.iter().copied().enumerate().filter(named).collect();

        let sets = DisjointSet::new(&rank, "sets");
        let own = pairs.iter().skip(rank.id()).step_by(rank.ranks());
        rank.epoch(async |epoch| Ok(own.for_each(|&(a, b)| sets.post_union(&epoch, a, b)))).await?;
        assert_eq!(sets.count_sets().await, wanted.iter().filter(|(item, root)| item == root).count() as u64);
        let found = rank.epoch(async |epoch| Ok([sets.find(&epoch, items - 1).await, sets.find(&epoch, items).await]));
        assert_eq!(found.await?, [Some(labels[items - 1]), None]);
        let mut roots = rank.all_gather(sets.local_roots().await?).await.concat();
        roots.sort();
        Ok(assert_eq!(roots, wanted))
    }
}
