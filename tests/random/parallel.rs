//! Runs a program on the library.

use crate::common::{caught, fail};
use crate::program::{Construct, NO_VALUE, Node, PHASES, Panics, mix};
use crate::serial;
use crate::world::{ACCOUNTS, Census, INJECTED, World, foreign_wake};
use futures::future::{BoxFuture, FutureExt, select};
use futures::stream::{self, FuturesUnordered, StreamExt};
use serrano::space::{enumerate, grain};
use serrano::*;
use std::future::pending;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static LOCAL: TaskLocal<u64> = TaskLocal::new();

/// The value of the whole program.
pub fn run<'env>(cx: Cx<'env>, world: &'env World) -> BoxFuture<'env, u64> {
    in_finish(cx, world, &world.census, &world.program.root).boxed()
}

/// A finish with an accumulator. However it ends, short of being dropped, nothing under it may be left.
fn in_finish<'env>(
    cx: Cx<'env>,
    world: &'env World,
    outer: &Census,
    node: &'env Node,
) -> impl Future<Output = u64> + Send + use<'env> {
    let census = outer.nested();
    async move {
        let inner = census.clone();
        let total = finish_sum(move |sum| Env { cx, world, sum, census: inner }.put(node));
        let outcome = caught(total).await;
        world.require(census.residents() == 0, || format!("the finish around {} ended early", node.id));
        outcome.unwrap_or_else(|message| {
            world.require(message == INJECTED, || format!("under node {}: {message}", node.id));
            fail(INJECTED);
            unreachable!()
        })
    }
}

#[derive(Clone)]
struct Env<'env> {
    cx: Cx<'env>,
    world: &'env World,
    sum: Accumulator<u64>,
    census: Census,
}

impl<'env> Env<'env> {
    fn evaluate(&self, node: &'env Node) -> BoxFuture<'env, u64> {
        let (resident, env) = (self.census.resident(), self.clone());
        Box::pin(async move {
            let _resident = resident;
            env.world.runs[node.id].fetch_add(1, Relaxed);
            mix(node.id as u64, env.construct(node).await)
        })
    }

    /// Gives the value of `node` to the enclosing accumulator.
    fn put(&self, node: &'env Node) -> BoxFuture<'env, ()> {
        let sum = self.sum;
        self.evaluate(node).map(move |value| sum.put(value)).boxed()
    }

    fn finish(&self, node: &'env Node) -> BoxFuture<'env, u64> {
        in_finish(self.cx, self.world, &self.census, node).boxed()
    }

    fn construct(self, node: &'env Node) -> BoxFuture<'env, u64> {
        let child = |index| self.evaluate(&node.children[index]);
        match node.construct {
            Construct::Pause => pause(node).map(|()| 0).boxed(),
            Construct::Isolate => isolate(self.world, node).map(|()| 0).boxed(),
            Construct::ReadLocal => async { LOCAL.try_with(|local| *local).unwrap_or(0) }.boxed(),
            Construct::PlainLoop | Construct::FailingLoop => plain_loop(self.cx, node).boxed(),
            Construct::Panic => async { fail(INJECTED) }.map(|()| 0).boxed(),
            Construct::Sequence => {
                let (a, b) = (child(0), child(1));
                async move { mix(a.await, b.await) }.boxed()
            }
            Construct::Join => match node.style % 4 {
                0 => futures::future::join(child(0), child(1)).map(|(a, b)| mix(a, b)).boxed(),
                style => self.cx.join_seq(style == 1, child(0), child(1)).map(|(a, b)| mix(a, b)).boxed(),
            },
            Construct::Future => with_future(self.cx, node.style, child(0), child(1)).boxed(),
            Construct::Dataflow => self.dataflow(node).map(|()| 0).boxed(),
            Construct::Spawn => self.spawn(node).map(|()| 0).boxed(),
            Construct::Finish => self.finish(&node.children[0]),
            Construct::SetLocal => LOCAL.scope(node.id as u64, child(0)).boxed(),
            Construct::Catch => self.catch(&node.children[0]).boxed(),
            Construct::Cancel => self.cancel(node).map(|()| NO_VALUE).boxed(),
            Construct::Repeat => self.repeat(node),
            Construct::Phased => self.phased(node).boxed(),
            Construct::Actor => self.actor(node).boxed(),
        }
    }

    async fn spawn(self, node: &'env Node) {
        let (cx, child) = (self.cx, &node.children[0]);
        match node.style % 7 {
            0 => cx.spawn(self.put(child)),
            1 | 2 => cx.fork(self.put(child)).await,
            3 => cx.fork_seq(node.count.is_multiple_of(2), self.put(child)).await,
            4 => cx.spawn_at(node.count % places(), self.put(child)),
            5 => cx.spawn_limited(&self.world.limit, self.put(child)).await,
            _ => cx.forasync(0..1, move |_| self.put(child)),
        }
    }

    async fn dataflow(self, node: &'env Node) {
        let inputs = [0, 1].map(|index| {
            let ((put, input), value) = (promise(), self.evaluate(&node.children[index]));
            self.cx.spawn(async move { put.put(value.await) });
            input
        });
        let ([a, b], sum) = (inputs.clone(), self.sum);
        self.cx.spawn_after(&inputs, async move { sum.put(mix(*a.get().await, *b.get().await)) });
        match node.style % 3 {
            0 => wait_all(inputs).await,
            1 => _ = wait_any(inputs).await,
            _ => {}
        }
    }

    async fn catch(self, child: &'env Node) -> u64 {
        let (outcome, panics) = (caught(self.finish(child)).await, serial::panics(child));
        let impossible = if outcome.is_ok() { Panics::Surely } else { Panics::Never };
        let is_escaped = outcome.is_err() && serial::has_panic(child) && is_cancelled();
        self.world
            .require(panics != impossible || is_escaped, || format!("node {} gave {outcome:?}", child.id));
        outcome.ok().filter(|_| panics == Panics::Never).unwrap_or(NO_VALUE)
    }

    async fn cancel(self, node: &'env Node) {
        let (cx, moment) = (self.cx, pause(node).boxed());
        let endless = self.finish(&node.children[0]).then(|_| pending::<()>()).boxed();
        let was_ended = match node.style / 4 % 5 {
            0 => {
                let body = move |canceller: Canceller| {
                    cx.spawn(moment.map(move |()| canceller.cancel()));
                    endless
                };
                cancellable(body).await.is_none()
            }
            1 => {
                let body = move |search: Search<usize>| {
                    cx.spawn(endless);
                    moment.map(move |()| search.put(node.id))
                };
                finish_search(body).await == Some(node.id)
            }
            2 => {
                let body = move |errors: Errors<usize>| {
                    cx.spawn(errors.catch(moment.map(move |()| Err(node.id))));
                    endless.map(Ok)
                };
                try_finish(body).await == Err(node.id)
            }
            3 => select(endless, moment).map(|_| true).await,
            _ => select(pin!(cx.join(pending::<()>(), endless)), moment).map(|_| true).await,
        };
        self.world.require(was_ended, || format!("node {} did not report its early end", node.id));
    }

    fn repeat(self, node: &'env Node) -> BoxFuture<'env, u64> {
        let (cx, child, all) = (self.cx, &node.children[0], 0..node.count);
        let add = |total, value| std::future::ready(total + value);
        match node.style % 5 {
            0 => cx.map_stream(stream::iter(all), 2, move |_| self.evaluate(child)).fold(0, add).boxed(),
            1 => all.map(|_| self.evaluate(child)).collect::<FuturesUnordered<_>>().fold(0, add).boxed(),
            2 => {
                let lent = cx.lend(vec![0; node.count], move |cx, values| {
                    let env = Env { cx: *cx, world: self.world, sum: self.sum, census: self.census };
                    cx.forasync(values, move |cell| env.evaluate(child).map(move |value| *cell = value));
                });
                lent.map(|values| values.iter().sum()).boxed()
            }
            style => {
                let body = move |values: Accumulator<u64>| {
                    let iteration = move |_| self.evaluate(child).map(move |value| values.put(value));
                    cx.forall(grain(all, style - 2), iteration).boxed()
                };
                finish_sum(body).boxed()
            }
        }
    }

    /// Each task sees every phase's total, and folds them in order.
    async fn phased(self, node: &'env Node) -> u64 {
        let (cx, shared) = (self.cx, std::sync::OnceLock::new());
        let body = move |results: Accumulator<u64>| {
            let task = move |_, mut ph: Phaser| {
                let total = shared.get_or_init(|| ph.accumulator(0, |a: u64, b| a + b)).clone();
                let env = self.clone();
                let phases = async move {
                    let mut folded = 0;
                    for _ in 0..PHASES {
                        total.put(&ph, env.evaluate(&node.children[0]).await);
                        match node.style % 3 {
                            0 => ph.next().await,
                            1 => ph.next_single(|| {}).await,
                            _ => {
                                ph.signal();
                                yield_now().await;
                                ph.wait().await;
                            }
                        }
                        folded = mix(folded, total.get(&ph));
                    }
                    results.put(folded);
                };
                phases.boxed()
            };
            cx.forall_phased(0..node.count, task).boxed()
        };
        finish_sum(body).await
    }

    async fn actor(self, node: &'env Node) -> u64 {
        let inbox = if node.style.is_multiple_of(2) { Inbox::new() } else { Inbox::bounded(1) };
        let address = self.cx.start_with(inbox, Folder { env: self.clone(), node, state: 0 });
        for message in 0..node.count as u64 {
            address.send(Request::Fold(message)).await;
        }
        // With no reply the actor has failed, and so has its finish.
        address.ask(Request::State).await.unwrap_or(0)
    }
}

struct Folder<'env> {
    env: Env<'env>,
    node: &'env Node,
    state: u64,
}

enum Request {
    Fold(u64),
    State(Reply<u64>),
}

impl Actor for Folder<'_> {
    type Message = Request;

    async fn handle(&mut self, request: Request, me: &mut Control<Request>) {
        match request {
            Request::Fold(message) => {
                self.state = mix(self.state + message, self.env.evaluate(&self.node.children[0]).await);
                if self.node.style.is_multiple_of(3) {
                    let pause = me.pause();
                    spawn(async move { pause.resume() });
                }
            }
            Request::State(reply) => {
                reply.send(self.state);
                me.exit();
            }
        }
    }
}

async fn pause(node: &Node) {
    match node.style % 4 {
        0 => foreign_wake().await,
        1 if node.count == 1 => unblock(|| {}).await,
        _ => {
            for _ in 1..node.count * (node.style % 4) {
                yield_now().await;
            }
        }
    }
}

async fn with_future<'env>(
    cx: Cx<'env>,
    style: usize,
    a: BoxFuture<'env, u64>,
    b: BoxFuture<'env, u64>,
) -> u64 {
    let handle = cx.future_seq(style.is_multiple_of(4), a).await;
    if style % 4 == 1 {
        let (a, b) = (handle.shared(), b.await);
        mix(*a.get().await, b)
    } else {
        let b = b.await;
        mix(handle.await, b)
    }
}

async fn isolate(world: &World, node: &Node) {
    let ends = [node.count % ACCOUNTS, (node.count + 1 + node.style / 3 % 2) % ACCOUNTS];
    let occupy = move |used: &[usize]| {
        let was_free = used.iter().all(|&account| !world.in_use[account].swap(true, Relaxed));
        world.require(was_free, || format!("the section of node {} overlapped another", node.id));
        std::thread::yield_now();
        used.iter().for_each(|&account| world.in_use[account].store(false, Relaxed));
    };
    let [from, to] = ends.map(|account| &world.accounts[account]);
    let transfer = move |section: &Section<'_>| {
        *section.write(from) -= 1;
        occupy(&ends);
        *section.write(to) += 1;
    };
    match node.style % 3 {
        0 => isolated((from, to), transfer).await,
        1 => isolated_global(transfer).await,
        _ => from.with(move |_| occupy(&ends[..1])).await,
    }
}

async fn plain_loop<'env>(cx: Cx<'env>, node: &'env Node) -> u64 {
    let all = 0..node.count;
    let item = move |index| {
        if node.construct == Construct::FailingLoop && index + 1 == node.count {
            fail(INJECTED);
        }
        node.item(index)
    };
    match node.style % 8 {
        0 => cx.map_reduce(all, item, |a, b| a + b).await.unwrap(),
        1 => cx.map(grain(all, node.count.div_ceil(5)), item).await.into_iter().sum(),
        2 => cx.forall_with(all, || 0, move |sum, index| *sum += item(index)).await.into_iter().sum(),
        3 => finish_sum(move |sum| cx.forall((0..1, all), move |(_, index)| sum.put(item(index)))).await,
        4 => {
            let values = cx.lend(vec![0; node.count], move |cx, values| {
                cx.forasync(enumerate(values), move |(index, value)| *value = item(index));
            });
            values.await.into_iter().sum()
        }
        5 => cx.try_map(all, move |index| Ok::<_, ()>(item(index))).await.unwrap().into_iter().sum(),
        6 => sync::map_reduce(all, item, |a, b| a + b).unwrap(),
        _ => {
            let sum = &AtomicU64::new(0);
            sync::scope(|scope| {
                for first in 0..3 {
                    let third = all.clone().skip(first).step_by(3);
                    scope.spawn(move |_| _ = sum.fetch_add(third.map(item).sum(), Relaxed));
                }
            });
            sum.load(Relaxed)
        }
    }
}
