//! Slow receivers, and what cannot wait for credit.

use crate::kit::{Log, assert_error, many, ranks, run};
use futures::FutureExt;
use serrano::dist::{Cluster, Epoch, ErrorKind, Mode, Routing};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

const WINDOW: usize = 4096;

fn tight(count: usize) -> Cluster {
    ranks(count).block_bytes(128).buffer_bytes(512).window_bytes(WINDOW)
}

/// Rank 0 floods the last rank, whose handler is stuck until rank 0 has been held back. Gives the most bytes
/// that were ever sent and not yet handled.
fn most_in_flight(cluster: Cluster, suspends: bool) -> usize {
    let (handled, gate) = (Arc::new(AtomicU64::new(0)), Arc::new(OnceLock::new()));
    let (open, opened) = futures::channel::oneshot::channel::<()>();
    let (open, opened) = (std::sync::Mutex::new(Some(open)), opened.shared());
    let peaks = run(cluster, async |rank| {
        let (slow, count, stuck, opened) =
            (rank.plain_handler::<u64>("slow"), handled.clone(), gate.clone(), opened.clone());
        if suspends {
            rank.on_async(slow, move |_, _| {
                let (count, opened) = (count.clone(), opened.clone());
                async move { _ = (opened.await, count.fetch_add(1, SeqCst)) }
            });
        } else {
            rank.on(slow, move |_, _| _ = (stuck.wait(), count.fetch_add(1, SeqCst)));
        }
        let flood = async |epoch: Epoch| {
            let mut peak = 0;
            for sent in 1..=20_000 {
                let send = epoch.send(slow, rank.ranks() - 1, 0);
                peak = peak.max(sent - handled.load(SeqCst));
                let mut send = std::pin::pin!(send);
                std::future::poll_fn(|cx| {
                    let poll = send.as_mut().poll(cx);
                    if rank.stats().credit_waits > 0 || sent == 20_000 {
                        gate.get_or_init(|| drop(open.lock().unwrap().take()));
                    }
                    poll
                })
                .await;
            }
            Ok(peak)
        };
        rank.lead(flood).await
    });
    assert_eq!(handled.load(SeqCst), 20_000);
    8 * peaks[0].unwrap() as usize
}

#[test]
#[cfg_attr(miri, ignore = "it needs several windows of messages")]
fn a_slow_receiver_holds_its_sender_to_a_window_on_each_hop() {
    assert!(most_in_flight(tight(2), false) < 2 * WINDOW);
    assert!(most_in_flight(tight(2), true) < 3 * WINDOW);
    assert!(most_in_flight(tight(4).routing(Routing::Grid), false) < 6 * WINDOW);
    assert!(most_in_flight(tight(8).routing(Routing::Hypercube), false) < 9 * WINDOW);
}

#[test]
fn ranks_that_flood_each_other_through_tiny_windows_never_deadlock() {
    for &routing in Routing::ALL {
        let counts = run(tight(7).window_bytes(1).ranks_per_host(3).routing(routing), async |rank| {
            let (echo, (log, sink)) = (rank.plain_handler::<[u64; 2]>("echo"), Log::pair());
            rank.on(echo, move |epoch, [from, bounces]| match bounces {
                0 => sink.push(()),
                _ => epoch.post(echo, from as usize, [from, 0]),
            });
            let messages: Vec<_> = (0..many(1400) as usize).map(|n| (n % 7, [rank.id() as u64, 1])).collect();
            rank.epoch(async |epoch| Ok(epoch.send_all(echo, messages).await)).await?;
            Ok(log.take().len() as u64)
        });
        assert_eq!(counts, [many(1400); 7]);
    }
}

#[test]
fn handlers_that_wait_for_a_later_message_do_not_deadlock_their_sender() {
    run(ranks(2).block_bytes(0).buffer_bytes(0).window_bytes(1024), async |rank| {
        let (wait, release) = (rank.plain_handler::<u64>("wait"), rank.plain_handler::<u8>("release"));
        let (promise, released) = serrano::promise();
        let promise = std::sync::Mutex::new(Some(promise));
        rank.on_async(wait, move |_, _| {
            let released = released.clone();
            async move { *released.get().await }
        });
        rank.on(release, move |_, _| promise.lock().unwrap().take().unwrap().put(()));
        rank.lead(async |epoch| {
            for _ in 0..24 {
                epoch.send(wait, 1, 0).await;
            }
            Ok(epoch.send(release, 1, 0).await)
        })
        .await?;
        assert!(rank.id() == 0 || rank.stats().peak_backlog_bytes >= 1024, "the loan counts as backlog");
        Ok(())
    });
}

/// A handler on rank 0 posts `count` messages to itself, so none is handled until it returns.
fn burst(limit: usize, count: u64) -> Vec<(Result<(), serrano::dist::Error>, u64)> {
    run(tight(2).max_backlog_bytes(limit), async |rank| {
        let burst = rank.plain_handler::<u64>("burst");
        rank.on(burst, move |epoch, count| (0..count).for_each(|_| epoch.post(burst, 0, 0)));
        let outcome = rank.lead(async |epoch| Ok(epoch.send(burst, 0, count).await)).await;
        Ok((outcome.map(drop), rank.stats().peak_backlog_bytes))
    })
}

#[test]
#[cfg_attr(miri, ignore = "it needs several windows of messages")]
fn what_handlers_send_has_a_high_water_mark_and_a_limit() {
    let (outcome, peak) = burst(1 << 20, 10_000).swap_remove(0);
    assert!(outcome.is_ok() && (75_000..110_000).contains(&peak), "{outcome:?}, {peak}");
    for (outcome, peak) in burst(20_000, 100_000) {
        assert_error(outcome, ErrorKind::Backlog, &["rank 0", "limit of 20000", "max_backlog_bytes"]);
        assert!(peak < 22_000, "the backlog went on growing to {peak}");
    }
}

#[test]
#[cfg_attr(miri, ignore = "it needs several windows of messages")]
fn what_a_superstep_holds_has_a_high_water_mark_and_a_limit() {
    run(tight(2).mode(Mode::BulkSynchronous).max_backlog_bytes(50_000), async |rank| {
        let held = rank.plain_handler::<u64>("held");
        rank.on(held, |_, _| {});
        let flood = |count| {
            rank.lead(move |epoch| async move { Ok(epoch.send_all(held, vec![(1, 0); count]).await) })
        };
        flood(4000).await?;
        assert!(rank.id() == 0 || (32_000..50_000).contains(&rank.stats().peak_backlog_bytes));
        assert_error(flood(8000).await, ErrorKind::Backlog, &["rank 1", "superstep"]);
        flood(4000).await
    });
}
