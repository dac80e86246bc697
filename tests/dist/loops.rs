//! The parallel loop over the cluster.

use crate::kit::{Log, assert_error, many, ranks, run};
use serrano::dist::{Array, Distribution, Error, ErrorKind, Placement};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

scenarios! {
    async fn each_iteration_runs_once_where_it_was_placed(rank) {
        let (note, (log, sink)) = (rank.parallel_loop::<String>("note"), Log::pair());
        rank.on_iteration(note, move |_, index, argument| {
            sink.push((index, argument));
            async { Ok(()) }
        });
        let custom = rank.distribution("pairs", |key, ranks| (key / 2) as usize % ranks);
        let owners = [Distribution::block(50), Distribution::cyclic(), Distribution::hashed(), custom];
        for placement in owners.map(Placement::Owner).into_iter().chain([Placement::Here, Placement::Spread]) {
            let (calls, range) = (rank.id() == rank.ranks() - 1, 5..42);
            let mut ran = rank.epoch(async |epoch| {
                if calls {
                    epoch.forall(note, 7..7, placement, "never".into()).await?;
                    epoch.forall(note, range.clone(), placement, "x".into()).await?;
                }
                // The loop itself has waited for them, not only the epoch.
                rank.barrier().await;
                Ok(log.take_sorted())
            })
            .await?;
            assert!(ran.iter().all(|(_, argument)| argument == "x"));
            match placement {
                Placement::Owner(owners) => assert!(ran.iter().all(|&(index, _)| rank.owner(owners.at(index)) == rank.id())),
                Placement::Here => assert_eq!(ran.is_empty(), !calls),
                _ => assert!(ran.len().abs_diff(37 / rank.ranks()) <= 1),
            }
            ran = rank.all_reduce(ran, |a, b| [a, b].concat()).await;
            ran.sort();
            assert!(ran.into_iter().map(|(index, _)| index).eq(range), "{placement:?}");
        }
        Ok(())
    }

    async fn loops_nest_under_one_main_task(rank) {
        let (rows, cells) = (rank.parallel_loop::<Array<u64>>("rows"), rank.parallel_loop::<Array<u64>>("cells"));
        rank.on_iteration(rows, move |epoch, row, table| async move {
            epoch.forall(cells, 6 * row..6 * row + 6, Placement::Owner(table.distribution()), table).await
        });
        rank.on_iteration(cells, async |epoch, cell, table| table.fetch_add(&epoch, cell, cell).await.map(drop));
        let main = rank.lead(async |epoch| {
            let table = epoch.allocate("table", 42, Distribution::cyclic()).await?;
            epoch.forall(rows, 0..7, Placement::Spread, table).await?;
            table.get_range(&epoch, 0..42).await
        });
        assert!(main.await?.is_none_or(|cells| cells.into_iter().eq(0..42)));
        Ok(())
    }

    async fn an_iterations_error_reaches_the_caller_and_the_epoch_goes_on(rank) {
        let check = rank.parallel_loop::<()>("check");
        rank.on_iteration(check, async |_, index, ()| if index == 19 { Err(Error::program("nineteen")) } else { Ok(()) });
        rank.epoch(async |epoch| {
            let error = assert_error(epoch.forall(check, 0..20, Placement::Spread, ()).await, ErrorKind::Program, &["nineteen"]);
            assert_eq!(error.rank(), Some(rank.ranks() - 1));
            epoch.forall(check, 0..19, Placement::Spread, ()).await
        })
        .await
    }
}

/// The most iterations that were ever under way at once on rank 0, with each waiting for rank 1.
fn peak_iterations(limit: usize, depth: u8, width: u64) -> u64 {
    run(ranks(2).workers(2).max_loop_tasks(limit), async |rank| {
        let remote = rank.allocate::<u64>("remote", 1, Distribution::on(1)).await?;
        let (nest, gauge) = (rank.parallel_loop::<u8>("nest"), Arc::new([0, 0].map(AtomicU64::new)));
        let shared = gauge.clone();
        rank.on_iteration(nest, move |epoch, _, depth| {
            let gauge = shared.clone();
            async move {
                if depth > 1 {
                    return epoch.forall(nest, 0..width, Placement::Here, depth - 1).await;
                }
                gauge[1].fetch_max(gauge[0].fetch_add(1, SeqCst) + 1, SeqCst);
                remote.fetch_add(&epoch, 0, 1).await?;
                gauge[0].fetch_sub(1, SeqCst);
                Ok(())
            }
        });
        rank.lead(async |epoch| {
            epoch.forall(nest, 0..width, Placement::Here, depth).await?;
            Ok(assert_eq!(remote.get(&epoch, 0).await?, width.pow(depth.into())))
        })
        .await?;
        Ok(gauge[1].load(SeqCst))
    })[0]
}

#[test]
fn tasks_in_flight_are_bounded_at_any_depth() {
    assert!((2..=17).contains(&peak_iterations(16, 1, many(2000))));
    assert!((2..=17).contains(&peak_iterations(16, 3, if cfg!(miri) { 3 } else { 9 })));
    assert_eq!(peak_iterations(0, 2, 4), 1);
}
