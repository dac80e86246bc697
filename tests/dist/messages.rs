//! The model: handlers, addressing, epochs, requests, collectives and fences.

use crate::kit::{Log, assert_error, many, panic_quietly};
use serrano::dist::{Distribution, Epoch, Error, ErrorKind, To};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

scenarios! {
    async fn plain_and_serde_messages_arrive_once_and_unchanged(rank) {
        type Rich = (String, Option<Vec<i32>>, BTreeMap<u8, bool>);
        let rich = |from: usize| (format!("from {from} 🌶"), Some(vec![-1; from]), BTreeMap::from([(7, true)]));
        let (plain, serde, empty) = (rank.plain_handler::<[u8; 3]>("a"), rank.handler::<Rich>("b"), rank.handler::<()>("c"));
        let ((plains, on_plain), (riches, on_rich), (empties, on_empty)) = (Log::pair(), Log::pair(), Log::pair());
        rank.on(plain, move |_, message| on_plain.push(message));
        rank.on(serde, move |_, message| on_rich.push(message));
        rank.on(empty, move |_, ()| on_empty.push(()));
        rank.epoch(async |epoch| {
            for to in 0..rank.ranks() {
                epoch.send(plain, to, [rank.id() as u8, to as u8, 9]).await;
                epoch.send(serde, to, rich(rank.id())).await;
                epoch.post(empty, to, ());
            }
            Ok(())
        })
        .await?;
        let senders = || 0..rank.ranks();
        assert_eq!(plains.take_sorted(), senders().map(|from| [from as u8, rank.id() as u8, 9]).collect::<Vec<_>>());
        assert_eq!(riches.take_sorted(), senders().map(rich).collect::<Vec<_>>());
        assert_eq!(empties.take().len(), rank.ranks());
        Ok(())
    }

    async fn keys_reach_their_owners_under_a_new_distribution_in_each_epoch(rank) {
        let (keys, ranks, last) = (many(1500), rank.ranks() as u64, rank.ranks() - 1);
        let (plain, serde) = (rank.plain_handler::<u64>("plain"), rank.handler::<u64>("serde"));
        let (log, sink) = Log::pair();
        let other = log.clone();
        rank.on_batch(plain, move |_, keys| keys.into_iter().for_each(|key| sink.push(key)));
        rank.on(serde, move |_, key| other.push(key));
        let squares = rank.distribution("squares", |key, ranks| (key * key) as usize % ranks);
        let hashed = |key| rank.owner(Distribution::hashed().at(key)) as u64;
        let layouts: [(_, &(dyn Fn(u64) -> u64 + Sync)); 5] = [
            (Distribution::block(keys), &|key| key / keys.div_ceil(ranks)),
            (Distribution::cyclic(), &|key| key % ranks),
            (Distribution::on(last), &|_| last as u64),
            (squares, &|key| key * key % ranks),
            (Distribution::hashed(), &hashed),
        ];
        for (round, (owners, owner)) in layouts.into_iter().enumerate() {
            let messages: Vec<_> = (0..keys).map(|key| (owners.at(key), key)).collect();
            rank.lead(async |epoch| Ok(epoch.send_all([plain, serde][round % 2], messages).await)).await?;
            let own: Vec<_> = (0..keys).filter(|&key| owner(key) == rank.id() as u64).collect();
            assert_eq!(log.take_sorted(), own, "{owners:?}");
        }
        let strided = (0..keys).filter(|&key| hashed(key * ranks) == rank.id() as u64).count() as u64;
        assert!(cfg!(miri) || strided > keys / ranks / 2, "hashing left this rank only {strided} keys");
        let owners = rank.all_reduce(vec![rank.owner(To::hashed("word"))], |a, b| [a, b].concat()).await;
        assert!(owners.iter().all(|&owner| owner == owners[0]));
        Ok(())
    }

    async fn send_all_takes_any_iterator_and_any_mix_of_addresses(rank) {
        let (keys, (log, sink)) = (many(1100), Log::pair());
        let odd_size = rank.plain_handler::<[u16; 3]>("odd size");
        rank.on(odd_size, move |_, [key, ..]| sink.push(u64::from(key)));
        let rules = [Distribution::block(keys), Distribution::block(3 * keys), Distribution::cyclic(), Distribution::on(0)];
        let to = move |key: u64| rules[key as usize / 7 % 4].at(key);
        let all = (0..2 * keys).filter(move |&key| key < keys);
        rank.lead(async |epoch| Ok(epoch.send_all(odd_size, all.map(move |key| (to(key), [key as u16; 3]))).await)).await?;
        assert!(log.take_sorted().into_iter().eq((0..keys).filter(|&key| rank.owner(to(key)) == rank.id())));
        Ok(())
    }

    async fn an_epoch_waits_for_what_handlers_send_spawn_and_await(rank) {
        let hops = many(30);
        let (spawning, awaiting) = (rank.plain_handler::<u64>("spawning"), rank.plain_handler::<u64>("awaiting"));
        let next = |epoch: &Epoch| (epoch.rank().id() + 1) % epoch.rank().ranks();
        let arrivals = Arc::new(AtomicU64::new(0));
        let counted = arrivals.clone();
        rank.on(spawning, move |epoch, left| {
            let (epoch, counted) = (epoch.clone(), counted.clone());
            serrano::spawn(async move {
                serrano::yield_now().await;
                counted.fetch_add(1, SeqCst);
                epoch.post(awaiting, next(&epoch), left);
            });
        });
        rank.on_async(awaiting, move |epoch, left| async move {
            serrano::yield_now().await;
            if left > 1 {
                epoch.send(spawning, next(&epoch), left - 1).await;
            }
        });
        let body = async |epoch: Epoch| {
            serrano::spawn(async move { epoch.send(spawning, 0, hops).await });
            Ok(())
        };
        let total = rank.epoch_reduce(body, |()| arrivals.load(SeqCst), |a, b| a + b).await?;
        assert_eq!(total, hops * rank.ranks() as u64);
        Ok(())
    }

    async fn a_broadcast_reaches_every_rank_once(rank) {
        let (plain, serde) = (rank.plain_handler::<u32>("plain"), rank.handler::<String>("serde"));
        let ((numbers, on_number), (texts, on_text)) = (Log::pair(), Log::pair());
        rank.on(plain, move |_, from| on_number.push(from));
        rank.on(serde, move |_, text| on_text.push(text));
        rank.epoch(async |epoch| {
            epoch.broadcast(plain, rank.id() as u32).await;
            Ok(epoch.broadcast(serde, "all".into()).await)
        })
        .await?;
        assert_eq!(numbers.take_sorted(), (0..rank.ranks() as u32).collect::<Vec<_>>());
        assert_eq!(texts.take(), vec!["all"; rank.ranks()]);
        Ok(())
    }

    async fn requests_bring_replies_from_one_rank_or_all_and_may_recurse(rank) {
        let (fib, name) = (rank.procedure::<u64, u64>("fib"), rank.procedure::<String, String>("name"));
        rank.on_request(fib, move |epoch, n| async move {
            if n < 2 {
                return n;
            }
            let [a, b] = [n - 1, n - 2].map(|n| epoch.request(fib, Distribution::hashed().at(n), n));
            a.await + b.await
        });
        rank.on_request(name, async |epoch, prefix| format!("{prefix}{}", epoch.rank().id()));
        rank.epoch(async |epoch| {
            assert_eq!(epoch.request(fib, 0, 7).await, 13);
            let names: Vec<_> = (0..rank.ranks()).map(|id| format!("r{id}")).collect();
            assert_eq!(epoch.request_all(name, "r".into()).await, names);
            Ok(())
        })
        .await
    }

    async fn a_dropped_request_still_runs_and_its_reply_goes_to_no_other(rank) {
        let (echo, (log, sink)) = (rank.procedure::<u64, u64>("echo"), Log::pair());
        rank.on_request(echo, move |_, n| {
            sink.push(n);
            async move { n }
        });
        let next = (rank.id() + 1) % rank.ranks();
        rank.epoch(async |epoch| {
            for n in 0..10 {
                drop(epoch.request(echo, next, 2 * n));
                assert_eq!(epoch.request(echo, next, 2 * n + 1).await, 2 * n + 1);
            }
            Ok(())
        })
        .await?;
        assert_eq!(log.take_sorted(), (0..20).collect::<Vec<_>>());
        Ok(())
    }

    async fn a_message_of_many_buffers_arrives_whole(rank) {
        let bytes: Vec<u8> = (0..many(140_000)).map(|n| (n % 251) as u8).collect();
        let reverse = rank.procedure::<Vec<u8>, Vec<u8>>("reverse");
        rank.on_request(reverse, async |_, bytes| bytes.into_iter().rev().collect());
        let reply = rank.lead(async |epoch| Ok(epoch.request(reverse, rank.ranks() - 1, bytes.clone()).await)).await?;
        assert!(reply.is_none_or(|reply| reply.iter().rev().eq(&bytes)));
        Ok(())
    }

    async fn all_reduce_keeps_rank_order_in_and_between_epochs(rank) {
        let everyone: Vec<_> = (0..rank.ranks()).collect();
        let gather = || rank.all_reduce(vec![rank.id()], |a, b| [a, b].concat());
        assert_eq!(gather().await, everyone);
        assert_eq!(rank.epoch(async |_| Ok(gather().await)).await?, everyone);
        Ok(())
    }

    async fn after_quiet_and_a_barrier_every_message_has_been_handled(rank) {
        let (add, total) = (rank.plain_handler::<[u64; 2]>("add"), Arc::new(AtomicU64::new(0)));
        let sum = total.clone();
        rank.combine(add, |[key, _]| key, |a, b| [a[0], a[1] + b[1]]);
        rank.on(add, move |_, [_, amount]| _ = sum.fetch_add(amount, SeqCst));
        rank.epoch(async |epoch| {
            let (each, ranks) = (many(100), rank.ranks() as u64);
            for round in 1..=3 {
                for n in 0..each * ranks {
                    epoch.send(add, (n % ranks) as usize, [n % 11, 1]).await;
                }
                epoch.quiet().await;
                rank.barrier().await;
                assert_eq!(total.load(SeqCst), round * each * ranks);
                rank.barrier().await;
            }
            Ok(())
        })
        .await
    }

    async fn what_follows_a_fence_is_handled_after_what_precedes_it(rank) {
        let handlers = [rank.plain_handler::<u64>("even"), rank.handler::<u64>("odd")];
        let (log, _) = Log::pair();
        for handler in handlers {
            let sink = log.clone();
            rank.on(handler, move |_, round| sink.push(round));
        }
        let opposite = rank.ranks() - 1 - rank.id();
        rank.epoch(async |epoch| {
            for round in 0..8 {
                epoch.send_all(handlers[round as usize % 2], vec![(opposite, round); many(200) as usize]).await;
                epoch.fence(opposite).await;
            }
            Ok(())
        })
        .await?;
        let seen = log.take();
        assert!(seen.is_sorted() && seen.len() as u64 == 8 * many(200));
        Ok(())
    }

    async fn a_handlers_panic_comes_out_on_every_rank_and_the_next_epoch_is_clean(rank) {
        let last = rank.ranks() - 1;
        let (kinds, (log, sink)) = ([0, 1, 2].map(|kind| rank.plain_handler::<u8>(&format!("kind {kind}"))), Log::pair());
        let note = rank.plain_handler::<u8>("note");
        rank.on(kinds[0], |_, _| panic_quietly("too hot"));
        rank.on(kinds[1], |_, _| serrano::spawn(async { panic_quietly("too hot") }));
        rank.on_async(kinds[2], async |_, _| panic_quietly("too hot"));
        rank.on(note, move |_, round| sink.push(round));
        for kind in kinds {
            let failed = rank.epoch(async |epoch| {
                epoch.broadcast(note, 0).await;
                epoch.send(kind, last, 0).await;
                epoch.quiet().await;
                // Some ranks wait for ever, and the others in a barrier that those never reach.
                if rank.id().is_multiple_of(2) { std::future::pending().await } else { Ok(rank.barrier().await) }
            });
            let error = assert_error(failed.await, ErrorKind::Panicked, &[&format!("rank {last}"), "too hot"]);
            assert_eq!(error.rank(), Some(last));
            log.take();
            rank.epoch(async |epoch| Ok(epoch.broadcast(note, 1).await)).await?;
            assert_eq!(log.take(), vec![1; rank.ranks()]);
        }
        Ok(())
    }

    async fn when_several_bodies_fail_all_ranks_get_the_same_error(rank) {
        let outcome = rank.epoch(async |_| Err::<(), _>(Error::program(format!("cause {}", rank.id())))).await;
        let error = assert_error(outcome, ErrorKind::Program, &["cause"]);
        let all = rank.all_reduce(vec![error.clone()], |a, b| [a, b].concat()).await;
        assert_eq!(all, vec![error; rank.ranks()]);
        Ok(())
    }

    async fn tables_that_differ_are_named_before_any_handler_runs(rank) {
        let odd_one_out = rank.id() == 1;
        let (log, sink) = Log::pair();
        let handler = rank.plain_handler::<u32>(if odd_one_out { "pear" } else { "apple" });
        rank.on(handler, move |_, from| sink.push(from));
        for sends in [true, false] {
            let outcome = rank.epoch(async |epoch| Ok(if sends { epoch.broadcast(handler, rank.id() as u32).await })).await;
            if rank.ranks() > 1 {
                assert_error(outcome, ErrorKind::Mismatch, &["rank 1: handler tables differ", "`pear`", "`apple`"]);
            }
        }
        assert!(log.take().into_iter().all(|from| (from == 1) == odd_one_out));
        Ok(())
    }
}
