//! Starts a rank's threads, runs its program, and takes it all down again.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Barrier, OnceLock};
use std::task::Waker;
use std::{env, fmt, io, thread};

use super::engine::collective::{self, Collectives, Purpose};
use super::engine::comm_thread;
use super::engine::node::{ABORT, Node, notice};
use super::routing::Routes;
use super::settings::Settings;
use super::transport::{Idle, Loopback, Private, Transport};
use super::{Error, ErrorKind, Rank, global};
use crate::Runtime;
use crate::primitives::affinity;

/// Gives each end of a new loopback group a thread.
pub(super) fn in_process<T: Send>(
    settings: &Settings,
    run: impl Fn(Loopback) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    let ranks = settings.ranks.unwrap_or(1);
    let outcomes: Vec<_> = thread::scope(|threads| {
        let start = |end: Loopback| {
            let (rank, end) = (end.rank(), end.with_ranks_per_host(settings.ranks_per_host.unwrap_or(ranks)));
            let thread = thread::Builder::new().name(format!("rank{rank}-net"));
            affinity::unpinned(|| thread.spawn_scoped(threads, || run(end)))
                .map_err(|cause| cannot_start(rank, cause))
        };
        let started: Vec<_> = Loopback::group(ranks).into_iter().map(start).collect();
        started.into_iter().map(|thread| thread.map(|thread| thread.join())).collect()
    });
    // A thread that did not start, and then a panic, are the causes of the other ranks' errors.
    let joined = outcomes.into_iter().collect::<Result<Vec<_>, _>>()?;
    let results =
        joined.into_iter().collect::<Result<Vec<_>, _>>().unwrap_or_else(|panic| resume_unwind(panic));
    results.into_iter().collect()
}

fn cannot_start(rank: usize, cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Config, rank, format!("cannot start its threads: {cause}"))
}

pub(super) fn run_rank<T, Fut>(
    settings: &Settings,
    transport: &mut dyn Transport,
    program: impl FnOnce(Rank) -> Fut + Send,
) -> Result<T, Error>
where
    T: Send,
    Fut: Future<Output = Result<T, Error>> + Send,
{
    let id = transport.rank();
    let (node, threads) = start(settings, transport).inspect_err(|cause| withdraw(transport, cause))?;
    if node.comm_thread_needs_turns.get().is_some() {
        node.port.share(transport.hand_over(Private));
    }
    let outcome = thread::scope(|scope| {
        let main = || {
            let outcome =
                catch_unwind(AssertUnwindSafe(|| threads.workers.run(|_| run_program(&node, program))));
            if let Err(panic) = &outcome {
                node.abort(Error::panicked(id, &**panic));
            }
            node.end_program();
            outcome
        };
        let thread = thread::Builder::new().name(format!("rank{id}-main"));
        let main = affinity::unpinned(|| thread.spawn_scoped(scope, main));
        let pinned = threads.comm_thread_core.map_or(Ok(()), affinity::pin);
        if let Some(cause) = main.as_ref().err().or(pinned.as_ref().err()) {
            node.abort(cannot_start(id, cause));
        }
        if main.is_err() {
            node.end_program();
        }
        // If the transport panics, the program must still be stopped, or this scope would wait for ever.
        let served = catch_unwind(AssertUnwindSafe(|| comm_thread::serve(&node, transport)));
        if let Err(panic) = &served {
            node.abort(Error::panicked(id, &**panic));
        }
        let outcome = main.map_or(Ok(None), |main| main.join()?);
        served.and(outcome)
    });
    let mut shared = node.port.take_back();
    let transport: &mut dyn Transport = match &mut shared {
        Some(shared) => &mut **shared,
        None => transport,
    };
    let closed = transport.close(node.stop.cause()).map_err(|cause| Error::transport(id, cause));
    drop(threads);
    node.shut_down();
    let value = outcome.unwrap_or_else(|panic| resume_unwind(panic));
    match node.stop.cause() {
        Some(cause) => Err(cause.clone()),
        None => closed.map(|()| value.expect("only a failure cancels a program")),
    }
}

/// Tells the other ranks that this one cannot start. Its neighbours pass the news on.
fn withdraw(transport: &mut dyn Transport, cause: &Error) {
    let (id, ranks) = (transport.rank(), transport.ranks());
    // The first failure is the one to report, and the transport may be what failed.
    if id < ranks {
        for neighbour in Collectives::new(id, ranks).neighbours() {
            let _ = transport.send(neighbour, notice(ABORT, &cause.clone().or_on(id)));
        }
    }
    let _ = transport.close(Some(cause));
}

async fn run_program<T, Fut>(node: &Arc<Node>, program: impl FnOnce(Rank) -> Fut) -> Option<T>
where
    Fut: Future<Output = Result<T, Error>>,
{
    let rank = Rank { node: node.clone() };
    global::install(&rank);
    let fail = |cause: Error| node.abort(cause.or_on(node.id));
    let work = async {
        let value = crate::finish(async { Box::pin(program(rank)).await.map_err(fail).ok() }).await?;
        node.collectives.say_goodbye(node);
        collective::all_reduce(node, Purpose::Exit, (), |(), ()| ()).await;
        Some(value)
    };
    node.stop.run(work).await.flatten()
}

struct Threads {
    workers: Runtime,
    _helpers: Option<Runtime>,
    comm_thread_core: Option<usize>,
}

fn start(settings: &Settings, transport: &mut dyn Transport) -> Result<(Arc<Node>, Threads), Error> {
    let (id, ranks) = (transport.rank(), transport.ranks());
    let settings = &settings.clone().with_variables()?;
    settings.check()?;
    if id >= ranks || settings.ranks.is_some_and(|asked| asked != ranks) {
        let asked = settings.ranks.unwrap_or(id + 1);
        let cause = format!("{asked} ranks were asked for, but the run was launched with {ranks}");
        return Err(Error::new(ErrorKind::Config, None, cause));
    }
    let sharers = |among: Range<usize>| among.filter(|&rank| transport.shares_cpus_with(rank)).count();
    let (before, after) = (sharers(0..id), sharers(id + 1..ranks));
    let share = (affinity::core_count() / (before + 1 + after)).max(1);
    let first_core = share * before;
    let core = |thread: usize| first_core + thread % share;
    let pool = |name: &str, threads: Option<usize>, cores_before: usize| {
        let mut builder = Runtime::builder().thread_name(format!("rank{id}{name}"));
        if let Some(threads) = threads {
            builder = builder.workers(threads);
        }
        if let Some(policy) = settings.policy {
            builder = builder.policy(policy);
        }
        let pool = builder.build().map_err(|cause| cannot_start(id, cause))?;
        if settings.pin {
            pin(&pool, |index| core(cores_before + index)).map_err(|cause| cannot_start(id, cause))?;
        }
        Ok::<_, Error>(pool)
    };
    let suited = || {
        env::var_os("SERRANO_WORKERS").is_none().then(|| share.saturating_sub(settings.helpers + 1).max(1))
    };
    let workers = pool("", settings.workers.or_else(suited), 0)?;
    let count = workers.workers();
    let helpers = (settings.helpers > 0).then(|| pool("-help", Some(settings.helpers), count)).transpose()?;
    let routes = Routes::new(settings.routing, id, ranks, |rank| transport.host(rank));
    let node = Node::new(id, ranks, routes, settings.clone(), count, helpers.as_ref().map(Runtime::handle));
    if share <= count + settings.helpers && transport.idle(Waker::noop()) == Idle::Poll {
        node.comm_thread_needs_turns.get_or_init(|| ());
    }
    let comm_thread_core = settings.pin.then_some(core(count + settings.helpers));
    Ok((Arc::new(node), Threads { workers, _helpers: helpers, comm_thread_core }))
}

/// Pins each worker to the `core` for its index. The barrier keeps a worker from taking two of the tasks.
fn pin(pool: &Runtime, core: impl Fn(usize) -> usize + Sync) -> io::Result<()> {
    let (all_here, failure) = (Barrier::new(pool.workers()), OnceLock::new());
    pool.run(async |cx| {
        for _ in 0..pool.workers() {
            cx.spawn(async {
                all_here.wait();
                if let Some(Err(cause)) = crate::worker_index().map(|index| affinity::pin(core(index))) {
                    failure.get_or_init(|| cause);
                }
            });
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}
