//! Mistakes with arrays are errors at the caller, and every rank carries on.

use crate::kit::{assert_error, on_each, panic_quietly, ranks, run};
use serrano::dist::transport::Transport;
use serrano::dist::{Array, Cluster, Distribution, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};

scenarios! {
    async fn an_index_out_of_range_names_the_array_and_changes_nothing(rank) {
        let array = rank.allocate::<u8>("short", 5, Distribution::block(5)).await?;
        let here = format!("rank {}", rank.id());
        let refused = |outcome, index: &str| _ = assert_error(outcome, ErrorKind::OutOfRange, &[&here, "`short`", index]);
        rank.epoch(async |epoch| {
            refused(array.get(&epoch, 5).await.map(drop), "index 5 ");
            refused(array.put(&epoch, u64::MAX, 1).send().await, "index 18446744073709551615 ");
            refused(array.fetch_add(&epoch, 6, 1).post(), "index 6 ");
            refused(array.put_range(&epoch, 3, &[1; 3]).await, "index 5 ");
            refused(array.put_range(&epoch, u64::MAX, &[1; 2]).await, "index 1844");
            refused(array.scatter(&epoch, &[0, 9], &[1, 1]).post(), "index 9 ");
            refused(array.get_range(&epoch, 0..u64::MAX).start().get().await.clone().map(drop), "index 5 ");
            assert_eq!(array.get_range(&epoch, 5..5).await?, []);
            Ok(())
        })
        .await?;
        assert_eq!(rank.epoch(async |epoch| array.get_range(&epoch, 0..5).await).await?, [0; 5]);
        Ok(())
    }

    async fn a_freed_array_is_an_error_in_every_form(rank) {
        let array = rank.allocate::<u8>("gone", 5, Distribution::cyclic()).await?;
        rank.epoch(async |epoch| array.put(&epoch, 0, 1).await).await?;
        rank.free(array).await?;
        let other = rank.allocate::<u8>("other", 5, Distribution::cyclic()).await?;
        let here = format!("rank {}", rank.id());
        let refused = |outcome| _ = assert_error(outcome, ErrorKind::Freed, &[&here, "`gone`"]);
        refused(array.with_local(&rank, |_| ()));
        refused(rank.free(array).await);
        rank.epoch(async |epoch| {
            refused(array.put(&epoch, 1, 1).await);
            refused(array.put(&epoch, 1, 1).send().await);
            refused(array.scatter(&epoch, &[1], &[1]).post());
            Ok(assert_eq!(other.get_range(&epoch, 0..5).await?, [0; 5]))
        })
        .await
    }

    async fn a_free_that_races_with_operations_gives_errors_and_nothing_worse(rank) {
        let array = rank.allocate::<u64>("contested", 8, Distribution::cyclic()).await?;
        rank.epoch(async |epoch| {
            if rank.id() == 0 {
                array.get_range(&epoch, 0..8).await?;
                epoch.free(array).await?;
            }
            let use_it = async || {
                array.scatter_add(&epoch, &[0, 1, 2], &[1; 3]).send().await?;
                array.get_range(&epoch, 0..8).await
            };
            let error = loop {
                if let Err(error) = use_it().await {
                    break error;
                }
            };
            assert_error(Err::<(), _>(error), ErrorKind::Freed, &["`contested`"]);
            Ok(())
        })
        .await
    }

    async fn an_impossible_allocation_is_an_error_and_the_ranks_carry_on(rank) {
        let last = rank.ranks() - 1;
        if !cfg!(miri) {
            let huge = rank.allocate::<u64>("huge", 1 << 57, Distribution::on(last)).await;
            assert_error(huge, ErrorKind::Allocation, &[&format!("rank {last}"), "`huge`", "refused"]);
            let huge = rank.allocate::<u64>("huge", 1 << 57, Distribution::hashed()).await;
            assert_error(huge, ErrorKind::Allocation, &["`huge`"]);
        }
        rank.epoch(async |epoch| {
            let huge = epoch.allocate::<u64>("huge", u64::MAX, Distribution::on(last)).await;
            assert_error(huge, ErrorKind::Allocation, &[&format!("rank {last}"), "`huge`"]);
            assert_error(epoch.allocate::<u8>("a", 9, Distribution::block(8)).await, ErrorKind::Allocation, &["8 keys"]);
            assert_error(epoch.allocate::<u8>("a", 9, Distribution::on(99)).await, ErrorKind::Allocation, &["no rank 99"]);
            let empty = epoch.allocate::<u8>("empty", 0, Distribution::block(0)).await?;
            Ok(assert_eq!(empty.gather(&epoch, &[]).await?, []))
        })
        .await
    }
}

#[test]
fn an_allocation_that_fails_on_one_rank_leaves_nothing_on_the_others() {
    let program = async |rank: serrano::dist::Rank| {
        for _ in 0..3 {
            let outcome = rank.allocate::<u8>("wide", 1800, Distribution::cyclic()).await;
            assert_error(outcome, ErrorKind::Allocation, &["rank 1", "`wide`", "max_array_bytes"]);
            let outcome =
                rank.lead(async |epoch| Ok(epoch.allocate::<u8>("wide", 1800, Distribution::cyclic()).await));
            assert!(outcome.await?.is_none_or(|outcome| outcome.is_err_and(|error| error.rank() == Some(1))));
            rank.free(rank.allocate::<u8>("fits", 1000, Distribution::on(0)).await?).await?;
        }
        Ok(())
    };
    on_each(2, |end| Cluster::new().max_array_bytes([1000, 100][end.rank()]).run_on(end, program).unwrap());
}

#[test]
fn another_clusters_distribution_is_an_error_of_the_allocation() {
    let foreign = run(ranks(1), async |rank| Ok(rank.distribution("foreign", |_, _| 0)))[0];
    run(ranks(2), async |rank| {
        assert_error(rank.allocate::<u8>("a", 1, foreign).await, ErrorKind::Allocation, &["another cluster"]);
        Ok(())
    });
}

#[test]
fn ranks_that_allocate_different_arrays_together_are_told() {
    run(ranks(2), async |rank| {
        let outcome = rank.allocate::<u8>("uneven", 10 + rank.id() as u64, Distribution::cyclic()).await;
        assert_error(outcome, ErrorKind::Mismatch, &["rank 1", "`uneven` of 11", "`uneven` of 10"]);
        Ok(())
    });
}

#[test]
fn a_local_slice_is_refused_in_an_epoch_and_returned_after_a_panic() {
    run(ranks(1), async |rank| {
        let array = rank.allocate::<u8>("lent", 1, Distribution::cyclic()).await?;
        let outcome = rank.epoch(async |_| array.with_local(&rank, |_| ())).await;
        assert_error(outcome, ErrorKind::Panicked, &["between epochs"]);
        let write_and_panic = |part: &mut [u8]| {
            part[0] = 4;
            panic_quietly("while lent");
        };
        assert!(catch_unwind(AssertUnwindSafe(|| array.with_local(&rank, write_and_panic))).is_err());
        assert_eq!(array.with_local(&rank, |part| part[0])?, 4);
        Ok(())
    });
}

#[test]
fn a_panic_in_an_update_or_a_merge_fails_the_epoch_and_leaves_the_data_usable() {
    run(ranks(2), async |rank| {
        let array: Array<u8> = rank.allocate("a", 1, Distribution::on(1)).await?;
        let explode = rank.update("explode", |old: u8, (): ()| (panic_quietly("in an update"), old).1);
        let map = serrano::dist::Map::<u8, u8>::new(&rank, "m", |_, _| panic_quietly("in a merge"));
        let outcome = rank.lead(async |epoch| array.update(&epoch, explode, 0, ()).await).await;
        assert_error(outcome, ErrorKind::Panicked, &["rank 1", "in an update"]);
        let outcome = rank.epoch(async |epoch| Ok(map.update(&epoch, 0, 5).await)).await;
        assert_error(outcome, ErrorKind::Panicked, &["in a merge"]);
        rank.epoch(async |epoch| {
            Ok(assert_eq!((array.get(&epoch, 0).await?, map.get(&epoch, 0).await), (0, Some(5))))
        })
        .await
    });
}
