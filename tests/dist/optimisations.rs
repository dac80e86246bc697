//! Each optimisation does what it says, as its counters show, and changes no answer.

use crate::kit::{Log, many, ranks, run};
use serrano::dist::{Cluster, Distribution, Mode, Routing, Stats};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

/// With no timer, what is counted depends on sizes alone.
fn untimed(count: usize) -> Cluster {
    ranks(count).flush_after(Duration::MAX)
}

#[test]
#[cfg_attr(miri, ignore = "it needs many blocks of messages")]
fn messages_gather_in_blocks_and_blocks_in_buffers() {
    let counts = |cluster: Cluster| {
        let stats = run(cluster, async |rank| {
            let ignore = rank.plain_handler::<u64>("ignore");
            rank.on(ignore, |_, _| {});
            rank.lead(async |epoch| Ok(epoch.send_all(ignore, vec![(1, 0); 4096]).await)).await?;
            Ok(rank.stats())
        });
        assert_eq!((stats[0].messages, stats[1].handled), (4096, 4096));
        (stats[0].blocks, stats[0].buffers)
    };
    // Up to four ranks, messages are sorted before they are written.
    for ranks in [2, 5] {
        assert_eq!(counts(untimed(ranks).block_bytes(1024).buffer_bytes(8192)), (32, 4));
        assert_eq!(counts(untimed(ranks).block_bytes(1020).buffer_bytes(0)), (32, 32));
        assert_eq!(counts(untimed(ranks).block_bytes(0).buffer_bytes(0)), (4096, 4096));
    }
}

/// Every rank sends the keys 0 to 9 twice over to the last rank. Gives the sum of what arrived, and the counters.
fn reduce(cluster: Cluster, combines: bool) -> (u64, Vec<Stats>) {
    let results = run(cluster, async |rank| {
        let (count, (log, sink)) = (rank.handler::<(u64, u64)>("count"), Log::pair());
        rank.on(count, move |_, (_, amount)| sink.push(amount));
        if combines {
            rank.combine(count, |(key, _)| key, |a, b| (a.0, a.1 + b.1))
        } else {
            rank.dedup(count)
        }
        for _ in 0..2 {
            let messages: Vec<_> = (0..20).map(|n| (rank.ranks() - 1, (n % 10, 1))).collect();
            rank.epoch(async |epoch| Ok(epoch.send_all(count, messages).await)).await?;
        }
        Ok((log.take().iter().sum::<u64>(), rank.stats()))
    });
    (results.last().unwrap().0, results.into_iter().map(|(_, stats)| stats).collect())
}

#[test]
fn duplicates_are_dropped_at_the_sender_and_again_at_a_hop_but_not_across_epochs() {
    let (arrived, stats) = reduce(untimed(4), false);
    assert_eq!((arrived, stats[0].duplicates), (2 * 4 * 10, 2 * 10));
    // On the grid, rank 0 reaches rank 3 through rank 1, and rank 2 goes straight there.
    let (arrived, stats) = reduce(untimed(4).routing(Routing::Grid), false);
    assert_eq!((arrived, stats[1].forwarded, stats[1].duplicates), (2 * 3 * 10, 2 * 10, 2 * 20));
    assert_eq!(reduce(untimed(4).reductions(false), false).0, 2 * 4 * 20);
}

#[test]
fn combining_sends_fewer_messages_with_the_same_sum() {
    let (sum, stats) = reduce(untimed(4), true);
    assert_eq!((sum, stats[0].combined, stats[3].handled), (2 * 4 * 20, 2 * 10, 2 * 4 * 10));
    let (sum, stats) = reduce(untimed(4).reductions(false), true);
    assert_eq!((sum, stats[0].combined, stats[3].handled), (2 * 4 * 20, 0, 2 * 4 * 20));
}

#[test]
fn a_hop_combines_what_passes_through_with_its_own() {
    run(untimed(4).routing(Routing::Grid).mode(Mode::BulkSynchronous), async |rank| {
        let (add, (log, sink)) = (rank.plain_handler::<[u64; 2]>("add"), Log::pair());
        rank.combine(add, |[key, _]| key, |a, b| [a[0], a[1] + b[1]]);
        rank.on(add, move |_, [_, amount]| sink.push(amount));
        rank.epoch(async |epoch| {
            if rank.id() < 2 {
                epoch.send(add, 3, [0, 1]).await;
            }
            while rank.id() == 1 && rank.stats().forwarded == 0 {
                serrano::yield_now().await;
            }
            Ok(())
        })
        .await?;
        Ok(assert!(rank.id() != 3 || log.take() == [2]))
    });
}

#[test]
#[cfg_attr(miri, ignore = "a thousand threads")]
fn with_256_ranks_routing_cuts_the_buffers_of_each() {
    for (routing, links) in
        [(Routing::Direct, 255), (Routing::Grid, 30), (Routing::Hypercube, 8), (Routing::Host, 30)]
    {
        let peaks = run(ranks(256).ranks_per_host(16).routing(routing), async |rank| {
            let (hello, (log, sink)) = (rank.plain_handler::<u8>("hello"), Log::pair());
            rank.on(hello, move |_, from| sink.push(from));
            // One rank of each row, column and host sends to all.
            let sends = rank.id().is_multiple_of(17);
            rank.epoch(async |epoch| {
                Ok(if sends {
                    epoch.broadcast(hello, rank.id() as u8).await
                })
            })
            .await?;
            assert!(log.take_sorted().into_iter().eq((0..=255).step_by(17)));
            Ok(rank.stats().peak_links)
        });
        assert!(peaks.iter().step_by(17).all(|&peak| peak == links), "{routing}: {peaks:?}");
        assert!(peaks.iter().all(|&peak| peak <= links), "{routing}: {peaks:?}");
    }
}

#[test]
fn a_superstep_ends_everywhere_before_the_next_one_handles_anything() {
    let order = Arc::new(Mutex::new(Vec::new()));
    let stats = run(
        ranks(5).workers(2).mode(Mode::BulkSynchronous).routing(Routing::Grid).shuffle(1),
        async |rank| {
            let (spread, order_seen) = (rank.plain_handler::<[u64; 2]>("spread"), order.clone());
            rank.on(spread, move |epoch, [step, key]| {
                order_seen.lock().unwrap().push(step);
                for key in (2 * key..2 * key + 2).filter(|_| step < 5) {
                    epoch.post(spread, Distribution::hashed().at(key), [step + 1, key]);
                }
            });
            rank.epoch(async |epoch| {
                epoch.send(spread, 0, [1, rank.id() as u64]).await;
                rank.barrier().await;
                Ok(order.lock().unwrap().push(0))
            })
            .await?;
            Ok(rank.stats())
        },
    );
    let order = order.lock().unwrap();
    assert!(order.is_sorted() && order.len() == 5 * 32, "{order:?}");
    assert!(stats.iter().all(|stats| stats.supersteps == 5));
}

#[test]
fn an_empty_epoch_takes_one_wave() {
    let waves = run(ranks(3), async |rank| rank.epoch(async |_| Ok(())).await.map(|()| rank.stats().waves));
    assert_eq!(waves, [1; 3]);
}

#[test]
fn a_lone_get_waits_for_no_timer_and_gets_of_many_tasks_share_buffers() {
    run(untimed(4).routing(Routing::Hypercube), async |rank| {
        let array = rank.allocate::<u64>("far", 1, Distribution::on(3)).await?;
        rank.lead(async |epoch| array.get(&epoch, 0).await).await?;
        rank.lead(async |epoch| {
            for epoch in std::iter::repeat_n(epoch, many(2000) as usize) {
                serrano::spawn(async move { assert_eq!(array.get(&epoch, 0).await, Ok(0)) });
            }
            Ok(())
        })
        .await?;
        // A tick may cut a batch short, and more often on a loaded machine, but not to a handful.
        Ok(assert!(cfg!(miri) || rank.stats().buffers < 500, "{:?}", rank.stats()))
    });
}

#[test]
fn the_timer_sends_what_a_busy_worker_has_left_in_a_block_or_a_cache() {
    for combines in [false, true] {
        let arrived = Arc::new(OnceLock::new());
        run(ranks(2), async |rank| {
            let (note, seen) = (rank.plain_handler::<u8>("note"), arrived.clone());
            rank.on(note, move |_, _| seen.set(()).unwrap());
            if combines {
                rank.combine(note, |key| key, u8::min);
            }
            // The only worker of rank 0 never yields.
            rank.lead(async |epoch| Ok(*(epoch.post(note, 1, 0), arrived.wait()).1)).await
        });
    }
}

#[test]
fn plain_duplicates_are_dropped_for_each_destination_and_nothing_else_is() {
    fn check<const WORDS: usize>() {
        let results = run(untimed(4).routing(Routing::Grid).block_bytes(100), async |rank| {
            let (note, (log, sink)) = (rank.plain_handler::<[u32; WORDS]>("note"), Log::pair());
            rank.on(note, move |_, words| sink.push(words));
            rank.dedup(note);
            // All zeroes, which is what an empty slot has, and then each word set in turn.
            let messages: Vec<[u32; WORDS]> =
                (0..=WORDS).rev().map(|set| std::array::from_fn(|word| u32::from(word == set))).collect();
            let all = [2, 3].map(|to| messages.iter().map(move |&words| (to, words)).cycle().take(50));
            rank.lead(async |epoch| Ok(epoch.send_all(note, all.into_iter().flatten()).await)).await?;
            assert_eq!(log.take_sorted(), if rank.id() < 2 { Vec::new() } else { messages });
            Ok(rank.stats().duplicates)
        });
        assert_eq!(results, [2 * (49 - WORDS as u64), 0, 0, 0]);
    }
    check::<1>();
    check::<2>();
    check::<3>();
    check::<4>();
}

#[test]
fn a_lone_array_operation_is_answered_while_its_owners_workers_are_busy() {
    let (busy, answered) = (OnceLock::new(), OnceLock::new());
    run(ranks(2), async |rank| {
        let array = rank.allocate::<u64>("array", 1, Distribution::on(1)).await?;
        rank.epoch(async |epoch| {
            if rank.id() == 1 {
                busy.set(()).unwrap();
                return Ok(*answered.wait());
            }
            busy.wait();
            array.put(&epoch, 0, 7).await?;
            assert_eq!(array.get(&epoch, 0).await?, 7);
            Ok(answered.set(()).unwrap())
        })
        .await
    });
}

#[test]
fn a_sieve_that_grows_drops_no_message_that_is_new() {
    let count = if cfg!(miri) { 100 } else { 40_000_u32 };
    let results = run(ranks(3), async |rank| {
        let (note, (log, sink)) = (rank.plain_handler::<u32>("note"), Log::pair());
        rank.on(note, move |_, n| sink.push(n));
        rank.dedup(note);
        // Small numbers last, since the large table starts out with some in its slots.
        let all = (0..count).rev().flat_map(|n| [0, 1, 2, 0, 1, 2].map(|to| (to, n)));
        rank.lead(async |epoch| Ok(epoch.send_all(note, all).await)).await?;
        let mut arrived = log.take_sorted();
        arrived.dedup();
        assert!(arrived.into_iter().eq(0..count));
        Ok(rank.stats().duplicates)
    });
    assert!(results[0] > 2 * u64::from(count), "{results:?}");
}

#[test]
fn send_all_takes_exactly_its_items_wherever_they_end_in_a_chunk() {
    let lengths = if cfg!(miri) { 1535..1538 } else { 1530..1542 };
    for (count, owners) in
        [(4, Distribution::cyclic()), (3, Distribution::block(3 << 10)), (3, Distribution::hashed())]
    {
        run(ranks(count), async |rank| {
            let (note, (log, sink)) = (rank.plain_handler::<u64>("note"), Log::pair());
            rank.on(note, move |_, n| sink.push(n));
            for length in lengths.clone().chain([511, 512, 513, 514, 515, 3000]) {
                let mut next = 0..;
                let items = std::iter::from_fn(|| {
                    let n = next.next()?;
                    assert!(n <= length, "the iterator was used after its end");
                    (n < length).then(|| (owners.at(n), n))
                });
                rank.lead(async |epoch| Ok(epoch.send_all(note, items).await)).await?;
                let own = (0..length).filter(|&n| rank.owner(owners.at(n)) == rank.id());
                assert!(log.take_sorted().into_iter().eq(own), "{length} items by {owners:?}");
            }
            Ok(())
        });
    }
}

#[test]
fn long_runs_of_sends_lose_nothing_to_the_flushes_of_other_threads() {
    let count = if cfg!(miri) { 50 } else { 100_000_u64 };
    let results = run(ranks(2).workers(3).flush_after(Duration::from_micros(50)), async |rank| {
        let (note, (log, sink)) = (rank.plain_handler::<u64>("note"), Log::pair());
        rank.on_batch(note, move |_, numbers| sink.push(numbers.iter().sum::<u64>()));
        rank.epoch(async |epoch| {
            for epoch in [epoch.clone(), epoch.clone(), epoch] {
                serrano::spawn(async move {
                    for n in 0..count {
                        epoch.send(note, n as usize % 2, n).await;
                        if n % 20_000 == 0 {
                            epoch.quiet().await;
                        }
                    }
                });
            }
            Ok(())
        })
        .await?;
        Ok(log.take().iter().sum::<u64>())
    });
    assert_eq!(results.iter().sum::<u64>(), 3 * count * (count - 1));
}
