//! The distributed layer on real MPI ranks. `.ci/mpi` launches this, once for each case that it names.

#![allow(
    dead_code,
    unused_imports,
    reason = "the shared modules also hold tests that only `tests/dist` runs"
)]
#![allow(clippy::unit_arg, reason = "`Ok(send(..).await)` keeps a body to one line")]

#[macro_use]
#[path = "../dist/kit.rs"]
mod kit;

#[path = "../dist/array_faults.rs"]
mod array_faults;
#[path = "../dist/arrays.rs"]
mod arrays;
#[path = "../dist/cascade.rs"]
mod cascade;
#[path = "../dist/containers.rs"]
mod containers;
#[path = "../dist/loops.rs"]
mod loops;
#[path = "../dist/messages.rs"]
mod messages;

use kit::{Outcome, assert_error};
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use serrano::dist::transport::{Mpi, Transport, mpi};
use serrano::dist::{Cluster, Distribution, Error, ErrorKind, Rank, Routing};
use std::process::ExitCode;

fn main() -> ExitCode {
    let Some(case) = std::env::args().nth(1).filter(|_| Cluster::is_launched()) else {
        println!("skipped: these tests need a launcher, and `.ci/mpi` runs them under one");
        return ExitCode::SUCCESS;
    };
    let outcome = match &*case {
        "scenarios" => scenarios(),
        "twice" => twice(),
        "hosts" => hosts(),
        "round-trip" => round_trip(),
        "unable" => unable(),
        "endless" => Cluster::new().run(endless).map(drop),
        "defaults" => Cluster::new().run(async |rank| Ok(println!("workers: {}", rank.workers()))).map(drop),
        _ => Cluster::new().run(|rank| fault(rank, &case)).map(drop),
    };
    outcome.map_or_else(|error| (eprintln!("failed: {error}"), ExitCode::FAILURE).1, |()| ExitCode::SUCCESS)
}

/// Plays an application that has its own use for MPI, and hands over communicators.
fn scenarios() -> Outcome {
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Serialized).unwrap();
    let world = universe.world();
    let (id, size) = (world.rank(), world.size());
    // A message of the application's, with our tag, that stays unreceived throughout.
    world.process_at_rank((id + 1) % size).send_with_tag(&id, 0);

    let all = [
        messages::SCENARIOS,
        arrays::SCENARIOS,
        array_faults::SCENARIOS,
        loops::SCENARIOS,
        containers::SCENARIOS,
    ]
    .concat();
    let variety = kit::variety();
    for (index, &(name, scenario)) in all.iter().enumerate() {
        for cluster in [&Cluster::new(), &variety[index % variety.len()]] {
            let outcome = cluster.run_on(Mpi::from_communicator(&world)?, scenario);
            outcome.map_err(|error| Error::program(format!("{name}: {error}")))?;
        }
    }
    for seed in 0..4 {
        cascade::settings(seed, 2)
            .run_on(Mpi::from_communicator(&world)?, |rank| cascade::cascades(rank, seed))?;
    }

    let half = world.split_by_color(mpi::topology::Color::with_value(id % 2)).unwrap();
    let gather = async |rank: Rank| Ok(rank.all_reduce(vec![id], |a, b| [a, b].concat()).await);
    let members = Cluster::new().run_on(Mpi::from_communicator(&half)?, gather)?;
    assert!(members.into_iter().eq((id % 2..size).step_by(2)));

    // SAFETY: both communicators are alive, each half's leader names the other's, and the new handle is ours.
    let across = unsafe {
        use mpi::raw::{AsRaw, FromRaw};
        let mut raw = mpi::ffi::RSMPI_COMM_NULL;
        mpi::ffi::MPI_Intercomm_create(half.as_raw(), 0, world.as_raw(), 1 - id % 2, 77, &mut raw);
        mpi::topology::InterCommunicator::from_raw(raw)
    };
    assert_error(Mpi::from_communicator(&across).map(drop), ErrorKind::Config, &["intercommunicator"]);

    let elsewhere =
        std::thread::spawn(|| Mpi::from_communicator(&mpi::topology::SimpleCommunicator::world()).map(drop));
    assert_error(elsewhere.join().unwrap(), ErrorKind::Config, &["the thread that started MPI"]);
    assert_eq!(world.any_process().receive::<i32>().0, (id + size - 1) % size);
    world.barrier();
    if id == 0 {
        println!("{} scenarios passed on {size} ranks", all.len());
    }
    // Over TCP, MPICH 4.0 hangs in `MPI_Finalize` if one rank gets there while another is still in an earlier call.
    // Any gate would be such a call.
    std::thread::sleep(std::time::Duration::from_millis(300));
    Ok(())
}

/// Rank 1 cannot start, on a communicator whose owner carries on and so kills nobody.
fn unable() -> Outcome {
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).unwrap();
    let world = universe.world();
    let cluster = Cluster::new().workers(usize::from(world.rank() != 1));
    let outcome = cluster.run_on(Mpi::from_communicator(&world)?, async |rank| Ok(rank.barrier().await));
    assert_error(outcome, ErrorKind::Config, &["rank 1", "`workers` is 0"]);
    world.barrier();
    Ok(println!("all ranks were told"))
}

/// Prints the shortest round trip between any two ranks, by MPI alone.
fn round_trip() -> Outcome {
    let universe = mpi::initialize().unwrap();
    let (world, mut shortest) = (universe.world(), u64::MAX);
    for (asker, answerer) in (0..world.size()).flat_map(|asker| (0..asker).map(move |other| (asker, other))) {
        for _ in 0..20 {
            if world.rank() == asker {
                let (other, start) = (world.process_at_rank(answerer), std::time::Instant::now());
                other.send(&0_u8);
                other.receive::<u8>();
                shortest = shortest.min(start.elapsed().as_micros() as u64);
            } else if world.rank() == answerer {
                let other = world.process_at_rank(asker);
                other.send(&other.receive::<u8>().0);
            }
        }
    }
    let mut least = 0_u64;
    world.all_reduce_into(&shortest, &mut least, mpi::collective::SystemOperation::min());
    if world.rank() == 0 {
        println!("{least}");
    }
    Ok(())
}

/// Every rank keeps sending to every other, until something outside interferes.
async fn endless(rank: Rank) -> Outcome {
    let hello = rank.handler::<()>("hello");
    rank.on(hello, |_, ()| {});
    for round in 0_u64.. {
        rank.epoch(async |epoch| Ok(epoch.broadcast(hello, ()).await)).await?;
        if (round, rank.id()) == (0, 0) {
            println!("running");
        }
    }
    Ok(())
}

/// Two ranks on each of several hosts, with the routes that make use of that.
fn hosts() -> Outcome {
    let transport = Mpi::init()?;
    let hosts =
        std::collections::BTreeSet::from_iter((0..transport.ranks()).map(|rank| transport.host(rank))).len();
    Cluster::new().routing(Routing::Host).run_on(transport, async |rank| {
        for (_, scenario) in containers::SCENARIOS {
            scenario(rank.clone()).await?;
        }
        // One link to its neighbour, and one to each other host.
        let stats = rank.stats();
        assert!(stats.forwarded > 0 && stats.peak_links <= hosts as u64, "{stats:?}");
        Ok(println!("routes cross {hosts} hosts"))
    })
}

fn twice() -> Outcome {
    let run = || Cluster::new().run(async |rank| Ok(rank.ranks()));
    assert_eq!(run()?.len(), 1);
    assert_error(run(), ErrorKind::Config, &["starts only once"]);
    Ok(())
}

/// Rank 1 goes wrong in the way that `case` names, while the others wait in an epoch.
async fn fault(rank: Rank, case: &str) -> Outcome {
    let explode = rank.handler::<()>("explode");
    rank.on(explode, |_, ()| panic!("too hot"));
    let (flag, stuck) = (rank.allocate::<u8>("flag", 1, Distribution::on(1)).await?, rank.counter("stuck"));
    match (case, rank.id()) {
        ("return", 1) => return Ok(()),
        ("exit", 1) => std::process::exit(0),
        ("die", 1) => std::process::abort(),
        ("panic", 1) => panic!("in main"),
        ("stuck", 1) => return Err(Error::program("gave up")),
        ("stuck", _) => loop {
            std::thread::park();
        },
        ("stopped", 1) => {
            std::process::Command::new("sh").args(["-c", "kill -STOP $PPID"]).status().unwrap();
        }
        _ => {}
    }
    rank.epoch(async |epoch| {
        if case == "handler" {
            epoch.send(explode, 1, ()).await;
        }
        if case == "stuck-epoch" {
            if rank.id() == 1 {
                stuck.reaches(&rank, 1).get().await;
                return Err(Error::program("no shard"));
            }
            flag.put(&epoch, 0, 1).signal(stuck).post()?;
            loop {
                std::thread::park();
            }
        }
        std::future::pending().await
    })
    .await
}
