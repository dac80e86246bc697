//! Global arrays and the map: their operations, and the memory model.

use crate::kit::{Log, Outcome, assert_error, many};
use futures::future::try_join_all;
use serrano::dist::{Array, Distribution, Epoch, Error, ErrorKind, Map, Op, Rank, Update};

fn layouts(rank: &Rank, len: u64) -> [Distribution; 5] {
    let custom = rank.distribution("threes, backwards", |key, ranks| ranks - 1 - (key / 3) as usize % ranks);
    [
        Distribution::block(len),
        Distribution::cyclic(),
        Distribution::hashed(),
        Distribution::on(rank.ranks() - 1),
        custom,
    ]
}

/// Issues `op` in a random one of its forms, so that it has taken effect. Two of the forms give its result.
async fn issue<R: Clone + Send + Sync + 'static>(
    epoch: &Epoch,
    op: Op<'_, R>,
    form: u8,
) -> Result<Option<R>, Error> {
    match form {
        0 => op.send().await?,
        1 => op.post()?,
        2 => return op.start().get().await.clone().map(Some),
        _ => return op.await.map(Some),
    }
    epoch.quiet().await;
    Ok(None)
}

/// Does the same random things to `array` and to a `Vec`, and gives the `Vec`.
async fn mimic(
    epoch: &Epoch,
    array: Array<u32>,
    triple: Update<u32, u8>,
    seed: u64,
) -> Result<Vec<u32>, Error> {
    let (mut random, len) = (fastrand::Rng::with_seed(seed), array.len() as usize);
    let mut model = vec![0_u32; len];
    let tripled = |old: u32, argument: u8| old.wrapping_mul(3).wrapping_add(argument.into());
    for step in 0..many(30) {
        let (at, value, form) = (random.usize(..len), random.u32(..), random.u8(..5));
        let (index, old, end) = (at as u64, model[at], random.usize(at..=len));
        let mut distinct: Vec<u64> = (0..len as u64).collect();
        random.shuffle(&mut distinct);
        distinct.truncate(end - at);
        let repeating: Vec<_> = (at..end).map(|_| random.u64(..len as u64)).collect();
        let values: Vec<_> = (at..end).map(|_| random.u32(..)).collect();
        let single = |found: Option<u32>| assert_eq!(found.unwrap_or(old), old, "seed {seed}, step {step}");
        let bulk = |found: Option<Vec<u32>>, wanted| {
            assert!(found.is_none_or(|found| found == wanted), "seed {seed}")
        };
        match random.u8(..11) {
            0 => single(issue(epoch, array.get(epoch, index), form).await?),
            1 => model[at] = issue(epoch, array.put(epoch, index, value), form).await.map(|_| value)?,
            2 => {
                single(issue(epoch, array.fetch_add(epoch, index, value), form).await?);
                model[at] = old.wrapping_add(value);
            }
            3 => {
                let expected = if random.bool() { old } else { !old };
                single(issue(epoch, array.compare_swap(epoch, index, expected, value), form).await?);
                model[at] = if expected == old { value } else { old };
            }
            4 => {
                single(issue(epoch, array.update(epoch, triple, index, value as u8), form).await?);
                model[at] = tripled(old, value as u8);
            }
            5 => bulk(
                issue(epoch, array.get_range(epoch, index..end as u64), form).await?,
                model[at..end].to_vec(),
            ),
            6 => {
                issue(epoch, array.put_range(epoch, index, &values), form).await?;
                model[at..end].copy_from_slice(&values);
            }
            7 => {
                let wanted = repeating.iter().map(|&index| model[index as usize]).collect();
                bulk(issue(epoch, array.gather(epoch, &repeating), form).await?, wanted);
            }
            8 => {
                issue(epoch, array.scatter(epoch, &distinct, &values), form).await?;
                distinct.iter().zip(values).for_each(|(&index, value)| model[index as usize] = value);
            }
            9 => {
                issue(epoch, array.scatter_add(epoch, &repeating, &values), form).await?;
                for (&index, value) in repeating.iter().zip(values) {
                    model[index as usize] = model[index as usize].wrapping_add(value);
                }
            }
            _ => {
                let arguments = vec![value as u8; repeating.len()];
                issue(epoch, array.scatter_update(epoch, triple, &repeating, &arguments), form).await?;
                repeating
                    .iter()
                    .for_each(|&index| model[index as usize] = tripled(model[index as usize], value as u8));
            }
        }
    }
    Ok(model)
}

async fn read_all<T: bytemuck::Pod + Send>(rank: &Rank, array: Array<T>) -> Result<Vec<T>, Error> {
    rank.epoch(async |epoch| array.get_range(&epoch, 0..array.len()).await).await
}

async fn in_tasks<Fut: Future<Output = Outcome> + Send + 'static>(
    count: u64,
    task: impl Fn(u64) -> Fut,
) -> Outcome {
    for handle in (0..count).map(|index| serrano::future(task(index))).collect::<Vec<_>>() {
        handle.await?;
    }
    Ok(())
}

scenarios! {
    async fn random_operations_match_a_vec(rank) {
        let triple = rank.update("triple", |old: u32, argument: u8| old.wrapping_mul(3).wrapping_add(argument.into()));
        for (round, layout) in layouts(&rank, 300).into_iter().enumerate() {
            let len = many([297, 3, 300, 41, 64][round]);
            let seed = (100 * rank.ranks() + round) as u64;
            let array = rank.allocate("model", len, layout).await?;
            let acts = rank.id() == round % rank.ranks();
            let body = async |epoch| if acts { mimic(&epoch, array, triple, seed).await } else { Ok(Vec::new()) };
            let model = rank.epoch_reduce(body, |model| model, |a, b| [a, b].concat()).await?;
            let own: Vec<_> = array.local_indices(&rank)?.collect();
            assert!((0..len).filter(|&index| rank.owner(array.at(index)) == rank.id()).eq(own.iter().copied()));
            let wanted: Vec<_> = own.iter().map(|&index| model[index as usize]).collect();
            assert_eq!(array.with_local(&rank, |part| part.to_vec())?, wanted, "seed {seed}");
            rank.free(array).await?;
        }
        Ok(())
    }

    async fn operations_of_many_records_keep_their_order(rank) {
        let len = many(12_000);
        let backwards: Vec<_> = (0..len).rev().collect();
        for layout in [Distribution::block(len), Distribution::cyclic()] {
            let array = rank.allocate::<u64>("long", len, layout).await?;
            rank.lead(async |epoch| {
                array.put_range(&epoch, 0, &backwards).await?;
                assert!(array.gather(&epoch, &backwards).await?.into_iter().eq(0..len));
                assert_eq!(array.get_range(&epoch, 1..len).await?, backwards[1..]);
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    async fn concurrent_fetch_adds_and_updates_lose_nothing(rank) {
        let (tasks, ranks) = (many(40), rank.ranks() as u64);
        let counters = rank.allocate::<u64>("counters", 4, Distribution::cyclic()).await?;
        let add = rank.update("add", |old: u64, more: u64| old + more);
        let (tickets, _) = Log::pair();
        rank.epoch(async |epoch| {
            in_tasks(tasks, |_| {
                let (epoch, tickets) = (epoch.clone(), tickets.clone());
                async move {
                    tickets.push(counters.fetch_add(&epoch, 0, 1).await?);
                    counters.fetch_add(&epoch, 1, 1).send().await?;
                    counters.scatter_update(&epoch, add, &[2, 1, 2], &[1, 1, 1]).send().await?;
                    counters.update(&epoch, add, 3, 1).await.map(drop)
                }
            })
            .await
        })
        .await?;
        let mut all = rank.all_reduce(tickets.take(), |a, b| [a, b].concat()).await;
        all.sort();
        assert!(all.into_iter().eq(0..tasks * ranks), "two tasks got one ticket");
        assert_eq!(read_all(&rank, counters).await?, [1, 2, 2, 1].map(|each| each * tasks * ranks));
        Ok(())
    }

    async fn operations_that_share_a_block_each_get_their_own_answer(rank) {
        let (len, last) = (many(90), rank.ranks() - 1);
        let words = rank.allocate::<u64>("words", len, Distribution::on(last)).await?;
        let triples = rank.allocate::<[u8; 3]>("triples", len, Distribution::on(last)).await?;
        rank.epoch(async |epoch| {
            let own = || (rank.id() as u64..len).step_by(rank.ranks());
            let swap = |index| triples.compare_swap(&epoch, index, [0; 3], [index as u8; 3]).into_future();
            let puts = try_join_all(own().map(|index| words.put(&epoch, index, !index).into_future()));
            let (puts, swaps) = (puts, try_join_all(own().map(swap)));
            assert!(swaps.await?.iter().all(|old| *old == [0; 3]));
            puts.await?;
            rank.barrier().await;
            // Runs of alike operations, with others in between.
            let both = |index| {
                let triple = (index % 5 == 0).then(|| triples.get(&epoch, index).into_future());
                (index, words.get(&epoch, index).into_future(), triple)
            };
            for (index, word, triple) in (0..len).map(both).collect::<Vec<_>>() {
                assert_eq!(word.await?, !index);
                if let Some(triple) = triple {
                    assert_eq!(triple.await?, [index as u8; 3]);
                }
            }
            Ok(())
        })
        .await
    }

    async fn every_kind_of_number_adds_in_its_own_way(rank) {
        async fn sum<T: serrano::dist::Number + Send + Sync>(rank: &Rank, amounts: [T; 2]) -> Result<T, Error> {
            let array = rank.allocate::<T>("sum", 2, Distribution::cyclic()).await?;
            rank.lead(async |epoch| array.scatter_add(&epoch, &[1, 1], &amounts).send().await).await?;
            Ok(read_all(rank, array).await?[1])
        }
        assert_eq!(sum(&rank, [200_u8, 100]).await?, 44);
        assert_eq!(sum(&rank, [-300_i16, 1]).await?, -299);
        assert_eq!(sum(&rank, [i64::MAX, 1]).await?, i64::MIN);
        assert_eq!(sum(&rank, [0.5_f32, 0.25]).await?, 0.75);
        assert_eq!(sum(&rank, [-1.5_f64, 0.25]).await?, -1.25);
        Ok(())
    }

    async fn a_lock_made_of_compare_swap_excludes_and_publishes(rank) {
        let words = rank.allocate::<u64>("lock and count", 2, Distribution::cyclic()).await?;
        rank.epoch(async |epoch| {
            for _ in 0..3 {
                while words.compare_swap(&epoch, 0, 0, 1).await? != 0 {}
                let count = words.get(&epoch, 1).await?;
                words.put(&epoch, 1, count + 1).await?;
                words.put(&epoch, 0, 0).await?;
            }
            Ok(())
        })
        .await?;
        assert_eq!(read_all(&rank, words).await?, [0, 3 * rank.ranks() as u64]);
        Ok(())
    }

    // Store buffering: under sequential consistency, at least one of two tasks sees the other's flag.
    async fn awaited_operations_are_sequentially_consistent(rank) {
        let pairs = many(60);
        let flags = rank.allocate::<u8>("flags", 2 * pairs, Distribution::hashed()).await?;
        let saw = rank.allocate::<u8>("saw", pairs, Distribution::cyclic()).await?;
        rank.epoch(async |epoch| {
            in_tasks(2 * pairs, |flag| {
                let epoch = epoch.clone();
                async move {
                    if flag as usize % epoch.rank().ranks() != epoch.rank().id() {
                        return Ok(());
                    }
                    flags.put(&epoch, flag, 1).await?;
                    let other = flags.get(&epoch, flag ^ 1).await?;
                    saw.fetch_add(&epoch, flag / 2, other).send().await
                }
            })
            .await
        })
        .await?;
        assert!(!read_all(&rank, saw).await?.contains(&0));
        Ok(())
    }

    // Message passing: data sent one-way before a quiet is there once the flag is.
    async fn quiet_orders_one_way_operations_before_a_flag(rank) {
        let data = rank.allocate::<u64>("data", 16, Distribution::cyclic()).await?;
        let flag = rank.allocate::<u8>("flag", 1, Distribution::on(rank.ranks() / 2)).await?;
        rank.epoch(async |epoch| {
            if rank.id() == 0 {
                for index in 0..16 {
                    data.put(&epoch, index, 7).send().await?;
                }
                epoch.quiet().await;
                flag.put(&epoch, 0, 1).await?;
            }
            while flag.get(&epoch, 0).await? == 0 {}
            assert_eq!(data.get_range(&epoch, 0..16).await?, [7; 16]);
            Ok(())
        })
        .await
    }

    async fn wide_elements_are_never_torn(rank) {
        let wide = rank.allocate::<[u64; 9]>("wide", 1, Distribution::on(0)).await?;
        rank.epoch(async |epoch| {
            in_tasks(many(30), |task| {
                let epoch = epoch.clone();
                async move {
                    wide.put(&epoch, 0, [100 * task + epoch.rank().id() as u64; 9]).await?;
                    let seen = wide.get(&epoch, 0).await?;
                    Ok(assert_eq!(seen, [seen[0]; 9]))
                }
            })
            .await
        })
        .await
    }

    async fn a_counter_starts_a_task_once_its_data_has_arrived(rank) {
        let ranks = rank.ranks() as u64;
        let halos = rank.allocate::<u64>("halos", 4 * ranks, Distribution::block(4 * ranks)).await?;
        let arrived = rank.counter("arrived");
        let (own, next) = (4 * rank.id() as u64, 4 * ((rank.id() as u64 + 1) % ranks));
        for round in 1..=2 {
            assert!(arrived.reaches(&rank, 4 * round).try_get().is_none());
            rank.epoch(async |epoch| {
                let (ready, reader) = (arrived.reaches(&rank, 4 * round), epoch.clone());
                let consumer = serrano::future(async move {
                    ready.get().await;
                    halos.get_range(&reader, own..own + 4).await
                });
                halos.put_range(&epoch, next, &[round; 3]).signal(arrived).send().await?;
                halos.put(&epoch, next + 3, round).signal(arrived).await?;
                Ok(assert_eq!(consumer.await?, [round; 4]))
            })
            .await?;
        }
        assert_eq!(arrived.value(&rank), 8);
        assert!(arrived.reaches(&rank, 8).try_get().is_some());
        Ok(())
    }

    async fn one_task_allocates_and_code_runs_where_an_element_lives(rank) {
        let mark = rank.procedure::<(Array<u64>, u64), Result<(), Error>>("mark");
        rank.on_request(mark, async |epoch, (array, index)| array.put(&epoch, index, epoch.rank().id() as u64).await);
        rank.epoch(async |epoch| {
            let array = epoch.allocate("marks", 9, Distribution::cyclic()).await?;
            for index in 0..9 {
                epoch.request(mark, array.at(index), (array, index)).await?;
            }
            assert!(array.get_range(&epoch, 0..9).await?.into_iter().eq((0..9).map(|index| index % rank.ranks() as u64)));
            epoch.free(array).await?;
            let last = rank.ranks() - 1;
            let late = epoch.request(mark, last, (array, 0)).await;
            assert_error(late, ErrorKind::Freed, &[&format!("rank {last}"), "`marks`"]);
            Ok(())
        })
        .await
    }

    async fn a_map_inserts_updates_and_looks_up(rank) {
        let (keys, ranks) = (many(200), rank.ranks() as u64);
        let map = Map::<String, u64>::new(&rank, "sums", |sum, more| *sum += more);
        rank.epoch(async |epoch| {
            if rank.id() == 0 {
                map.insert(&epoch, "0".into(), 5).await;
                epoch.quiet().await;
                map.insert(&epoch, "0".into(), 1000).await;
                epoch.quiet().await;
            }
            rank.barrier().await;
            in_tasks(3, |_| {
                let (epoch, map) = (epoch.clone(), map.clone());
                async move {
                    for key in 0..keys {
                        map.update(&epoch, key.to_string(), key + 1).await;
                    }
                    Ok(())
                }
            })
            .await
        })
        .await?;
        let wanted = |key: u64| 3 * ranks * (key + 1) + if key == 0 { 1000 } else { 0 };
        rank.epoch(async |epoch| {
            assert_eq!(map.get(&epoch, "0".into()).await, Some(wanted(0)));
            Ok(assert_eq!(map.get(&epoch, "absent".into()).await, None))
        })
        .await?;
        let own = map.take_local();
        assert!(own.iter().all(|(key, sum)| *sum == wanted(key.parse().unwrap())));
        assert_eq!(rank.all_reduce(own.len() as u64, |a, b| a + b).await, keys);
        Ok(())
    }
}
