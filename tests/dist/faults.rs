//! Failures of a whole job, bad input from a transport, and misuse.

use crate::kit::{Outcome, assert_error, assert_panics, on_each, panic_quietly, ranks, run, try_run};
use futures::FutureExt;
use serrano::dist::transport::{Idle, Loopback, Transport};
use serrano::dist::{Cluster, Distribution, Epoch, Error, ErrorKind, Mode, Rank, Routing};
use std::future::pending;
use std::io;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::task::Waker;

#[test]
fn a_rank_that_ends_early_ends_the_job_whatever_the_others_wait_for() {
    for (leaver, waits_in_body) in [(0, true), (2, true), (3, false), (4, false)] {
        let outcome = try_run(ranks(5).shuffle(leaver as u64), async |rank| {
            rank.barrier().await;
            match rank.id() {
                id if id == leaver => Ok(()),
                _ if waits_in_body => rank.epoch(|_| pending()).await,
                _ => Ok(rank.barrier().await),
            }
        });
        assert_eq!(assert_error(outcome, ErrorKind::RankLeft, &["its program ended"]).rank(), Some(leaver));
    }
}

#[test]
fn a_programs_error_cancels_the_other_ranks() {
    let outcome = try_run(ranks(4), async |rank| {
        if rank.id() == 3 { Err::<(), _>(Error::program("no disk")) } else { pending().await }
    });
    assert_eq!(outcome.unwrap_err().to_string(), "rank 3: no disk");
}

#[test]
fn a_programs_panic_is_raised_by_run_once_all_ranks_have_stopped() {
    let program = async |rank: Rank| {
        if rank.id() == 2 { Ok(panic_quietly("in main")) } else { rank.epoch(|_| pending()).await }
    };
    let panic = catch_unwind(|| try_run(ranks(3), program)).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"in main"));
}

#[test]
fn collective_calls_that_differ_are_named() {
    let outcome = try_run(ranks(2), async |rank| match rank.id() {
        0 => Ok(rank.barrier().await),
        _ => rank.epoch(async |_| Ok(())).await,
    });
    assert_error(outcome, ErrorKind::Mismatch, &["a barrier", "an epoch"]);
    let outcome = try_run(ranks(3), async |rank| match rank.id() {
        1 => Ok(_ = rank.all_reduce(1_u8, u8::max).await),
        _ => Ok(_ = rank.all_reduce(1_i8, i8::max).await),
    });
    assert_error(outcome, ErrorKind::Mismatch, &["another type"]);
    let outcome = try_run(ranks(3), async |rank| {
        rank.epoch(async |_| {
            Ok(if rank.id() == 1 {
                rank.barrier().await
            })
        })
        .await
    });
    assert_error(outcome, ErrorKind::Mismatch, &["inside an epoch"]);
}

#[test]
fn dropping_an_epoch_or_a_barrier_fails_the_job_and_does_not_hang_it() {
    let outcome = try_run(ranks(2), async |rank| {
        let epoch = rank.epoch(|_| pending::<Outcome>());
        if rank.id() == 1 { Ok(assert!(epoch.now_or_never().is_none())) } else { epoch.await }
    });
    assert_error(outcome, ErrorKind::RankLeft, &["rank 1", "an epoch was dropped"]);
    let outcome = try_run(ranks(2), async |rank| {
        if rank.id() == 1 { Ok(assert!(rank.barrier().now_or_never().is_none())) } else { pending().await }
    });
    assert_error(outcome, ErrorKind::RankLeft, &["rank 1", "a collective call was dropped"]);
}

#[test]
fn a_message_request_or_reply_past_the_limit_fails_the_epoch_on_every_rank() {
    run(ranks(2).max_message_bytes(1000), async |rank| {
        let (text, plain) = (rank.handler::<String>("text"), rank.plain_handler::<[u8; 1001]>("plain"));
        let repeat = rank.procedure::<String, String>("repeat");
        rank.on(text, |_, _| {});
        rank.on(plain, |_, _| {});
        rank.on_request(repeat, async |_, text| text.repeat(2));
        rank.lead(async |epoch| Ok(epoch.send(text, 1, "x".repeat(998)).await)).await?;
        let refused = |outcome, rank, what| {
            _ = assert_error(outcome, ErrorKind::Message, &[rank, what, "limit of 1000"])
        };
        refused(
            rank.lead(async |epoch| Ok(epoch.send(text, 1, "x".repeat(999)).await)).await,
            "rank 0",
            "`text` message of 1001",
        );
        refused(
            rank.lead(async |epoch| Ok(epoch.send_all(plain, [(1, [0; 1001])]).await)).await,
            "rank 0",
            "`plain`",
        );
        refused(
            rank.lead(async |epoch| Ok(_ = epoch.request(repeat, 1, "x".repeat(2000)).await)).await,
            "rank 0",
            "`repeat`",
        );
        refused(
            rank.lead(async |epoch| Ok(_ = epoch.request(repeat, 1, "x".repeat(600)).await)).await,
            "rank 1",
            "`repeat`",
        );
        Ok(())
    });
}

/// Passes each large buffer that rank 0 sends through a function.
struct Tampering(Loopback, fn(Vec<u8>) -> io::Result<Vec<Vec<u8>>>);

impl Transport for Tampering {
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn ranks(&self) -> usize {
        self.0.ranks()
    }

    fn send(&mut self, to: usize, buffer: Vec<u8>) -> io::Result<()> {
        let buffers = if self.rank() == 0 && buffer.len() > 500 { self.1(buffer)? } else { vec![buffer] };
        buffers.into_iter().try_for_each(|buffer| self.0.send(to, buffer))
    }

    fn receive(&mut self) -> io::Result<Option<(usize, Vec<u8>)>> {
        self.0.receive()
    }

    fn close(&mut self, failure: Option<&Error>) -> io::Result<()> {
        self.0.close(failure)
    }

    fn idle(&mut self, waker: &Waker) -> Idle {
        self.0.idle(waker)
    }
}

#[track_caller]
fn assert_tampering_gives(tamper: fn(Vec<u8>) -> io::Result<Vec<Vec<u8>>>, kind: ErrorKind, words: &[&str]) {
    let program = async |rank: Rank| {
        let text = rank.handler::<String>("text");
        rank.on(text, |_, _| {});
        rank.lead(async |epoch| Ok(epoch.send(text, 1, "x".repeat(600)).await)).await
    };
    for outcome in on_each(3, |end| Cluster::new().run_on(Tampering(end, tamper), program)) {
        assert_error(outcome, kind, words);
    }
}

#[test]
fn a_damaged_buffer_or_a_failed_send_is_a_clear_error_on_every_rank() {
    use ErrorKind::{Corrupt, Transport};
    assert_tampering_gives(
        |buffer| Ok(vec![buffer[..300].to_vec()]),
        Corrupt,
        &["rank 1", "from rank 0", "truncated"],
    );
    assert_tampering_gives(|buffer| Ok(vec![buffer[..7].to_vec()]), Corrupt, &["truncated to 7 bytes"]);
    assert_tampering_gives(|buffer| Ok(vec![[&[9], &buffer[1..]].concat()]), Corrupt, &["version 9"]);
    assert_tampering_gives(|buffer| Ok(vec![buffer.clone(), buffer]), Corrupt, &["twice"]);
    assert_tampering_gives(
        |buffer| Ok(vec![[&buffer[..buffer.len() - 1], &[0xff]].concat()]),
        Corrupt,
        &["cannot decode"],
    );
    assert_tampering_gives(|_| Err(io::Error::other("cable cut")), Transport, &["rank 0", "cable cut"]);
}

#[test]
fn a_rank_that_never_starts_ends_the_job() {
    let outcomes = on_each(3, |end| {
        (end.rank() != 2).then(|| Cluster::new().run_on(end, async |rank| Ok(rank.barrier().await)))
    });
    for outcome in outcomes.into_iter().flatten() {
        assert_error(outcome, ErrorKind::RankLeft, &["rank 2"]);
    }
}

#[test]
fn settings_that_differ_between_ranks_are_named() {
    let cluster = |rank: usize| Cluster::new().mode(Mode::ALL[rank]);
    for outcome in
        on_each(2, |end| cluster(end.rank()).run_on(end, async |rank| rank.epoch(async |_| Ok(())).await))
    {
        assert_error(outcome, ErrorKind::Mismatch, &["mode async", "mode bsp"]);
    }
}

#[test]
fn unusable_settings_are_errors() {
    let attempt = |cluster: Cluster| cluster.run(async |_| Ok(()));
    assert_error(attempt(ranks(0)), ErrorKind::Config, &["`ranks` is 0"]);
    assert_error(attempt(ranks(2).workers(0)), ErrorKind::Config, &["`workers` is 0"]);
    assert_error(attempt(ranks(2).window_bytes(0)), ErrorKind::Config, &["`window_bytes`"]);
    assert_error(attempt(ranks(2).max_message_bytes(1 << 31)), ErrorKind::Config, &["`max_message_bytes`"]);
    assert_error("ring".parse::<Routing>(), ErrorKind::Config, &["`ring`", "direct, grid, hypercube, host"]);
    assert_error(
        on_each(1, |end| ranks(2).run_on(end, async |_| Ok(()))).remove(0),
        ErrorKind::Config,
        &["launched with 1"],
    );
}

#[test]
fn misuse_panics_with_the_mistake() {
    let foreign = run(ranks(1), async |rank| Ok(rank.plain_handler::<u8>("foreign")))[0];
    let leaked = Mutex::new(None::<Epoch>);
    run(ranks(1), async |rank| {
        let handler = rank.plain_handler::<u8>("own");
        assert_panics("`own` was declared but has no code", || drop(rank.epoch(async |_| Ok(()))));
        rank.on(handler, |_, _| {});
        assert_panics("`own` has code already", || rank.on(handler, |_, _| {}));
        rank.epoch(async |epoch| {
            assert_panics("there is no rank 1", || epoch.post(handler, 1, 0));
            assert_panics("key 4 is outside", || epoch.post(handler, Distribution::block(4).at(4), 0));
            assert_panics("another cluster", || epoch.post(foreign, 0, 0));
            assert_panics("during an epoch", || _ = rank.handler::<()>("late"));
            assert_panics("inside another", || drop(rank.epoch(async |_| Ok(()))));
            epoch.post(handler, 0, 0);
            Ok(*leaked.lock().unwrap() = Some(epoch))
        })
        .await?;
        let stale = leaked.lock().unwrap().take().unwrap();
        assert_panics("outside that epoch", || stale.post(handler, 0, 0));
        Ok(())
    });
}

#[test]
fn handlers_are_dropped_when_the_job_ends_even_if_they_hold_their_rank() {
    let token = std::sync::Arc::new(());
    for fails in [false, true] {
        let outcome = try_run(ranks(3).helpers(1), async |rank| {
            let (handler, held) = (rank.plain_handler::<u8>("holder"), (rank.clone(), token.clone()));
            rank.on_async(handler, move |epoch, _| {
                let held = (held.clone(), epoch);
                async move {
                    if fails {
                        _ = (pending::<()>().await, held)
                    }
                }
            });
            rank.epoch(async |epoch| {
                epoch.broadcast(handler, 0).await;
                epoch.quiet().await;
                if fails { Err(Error::program("stop")) } else { Ok(()) }
            })
            .await
        });
        assert_eq!((outcome.is_err(), std::sync::Arc::strong_count(&token)), (fails, 1));
    }
}
