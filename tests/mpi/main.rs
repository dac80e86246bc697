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
#[path = "../dist/loops.rs"]
mod loops;
#[path = "../dist/messages.rs"]
mod messages;

use kit::{Outcome, assert_error};
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use serrano::dist::transport::{Mpi, mpi};
use serrano::dist::{Cluster, Error, ErrorKind, Rank};
use std::process::ExitCode;

fn main() -> ExitCode {
    let Some(case) = std::env::args().nth(1).filter(|_| Cluster::is_launched()) else {
        println!("skipped: these tests need a launcher, and `.ci/mpi` runs them under one");
        return ExitCode::SUCCESS;
    };
    let outcome = match &*case {
        "scenarios" => scenarios(),
        "twice" => twice(),
        "defaults" => Cluster::new().run(async |rank| Ok(println!("workers: {}", rank.workers()))).map(drop),
        _ => Cluster::new().run(|rank| fault(rank, &case)).map(drop),
    };
    outcome.map_or_else(|error| (eprintln!("failed: {error}"), ExitCode::FAILURE).1, |()| ExitCode::SUCCESS)
}

/// Plays an application that has its own use for MPI, and hands over communicators.
fn scenarios() -> Outcome {
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).unwrap();
    let world = universe.world();
    let (id, size) = (world.rank(), world.size());
    // A message of the application's, with our tag, that stays unreceived throughout.
    world.process_at_rank((id + 1) % size).send_with_tag(&id, 0);

    let all = [messages::SCENARIOS, arrays::SCENARIOS, array_faults::SCENARIOS, loops::SCENARIOS].concat();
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
    Ok(())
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
    rank.barrier().await;
    match (case, rank.id()) {
        ("return", 1) => return Ok(()),
        ("exit", 1) => std::process::exit(0),
        ("die", 1) => std::process::abort(),
        ("panic", 1) => panic!("in main"),
        ("stuck", 1) => return Err(Error::program("gave up")),
        ("stuck", _) => loop {
            std::thread::park();
        },
        _ => {}
    }
    rank.epoch(async |epoch| {
        if case == "handler" {
            epoch.send(explode, 1, ()).await;
        }
        std::future::pending().await
    })
    .await
}
