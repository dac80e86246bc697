//! Runs a program on the library.

use crate::common::{caught, fail};
use crate::leaves::{isolate, pause, plain_loop, spin, spin_while};
use crate::program::{Construct, NO_VALUE, Node, PHASES, Panics, mix};
use crate::serial;
use crate::world::{Census, INJECTED, Resident, World};
use futures::future::{BoxFuture, FutureExt, select};
use futures::stream::{self, FuturesUnordered, StreamExt};
use futures::{join, poll};
use serrano::space::grain;
use serrano::*;
use std::future::pending;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;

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

    /// The two children of `node`, with values that the census counts too.
    fn both(&self, node: &'env Node) -> [BoxFuture<'env, Counted>; 2] {
        let census = &self.world.census;
        [0, 1]
            .map(|index| self.evaluate(&node.children[index]).map(|value| (value, census.resident())).boxed())
    }

    fn construct(self, node: &'env Node) -> BoxFuture<'env, u64> {
        let child = |index| self.evaluate(&node.children[index]);
        match node.construct {
            Construct::Pause => pause(node).map(|()| 0).boxed(),
            Construct::Spin => spin(node).map(|()| 0).boxed(),
            Construct::Isolate => isolate(self.world, node).map(|()| 0).boxed(),
            Construct::ReadLocal => async { LOCAL.try_with(|local| *local).unwrap_or(0) }.boxed(),
            Construct::PlainLoop | Construct::FailingLoop => plain_loop(self.cx, node).boxed(),
            Construct::Panic => async { fail(INJECTED) }.map(|()| 0).boxed(),
            Construct::Sequence => {
                let (a, b) = (child(0), child(1));
                async move { mix(a.await, b.await) }.boxed()
            }
            Construct::Join => with_join(self.cx, node.style, self.both(node)).map(mix_counted).boxed(),
            Construct::Future => with_future(self.cx, node.style, self.both(node)).boxed(),
            Construct::Dataflow => self.dataflow(node).map(|()| 0).boxed(),
            Construct::Spawn => self.spawn(node).map(|()| 0).boxed(),
            Construct::Finish => self.finish(&node.children[0]),
            Construct::Fail => self.fail(node).boxed(),
            Construct::Run => self.run(node).boxed(),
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
            4 | 5 if node.is_held => cx.spawn(self.put(child)),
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

    async fn run(self, node: &'env Node) -> u64 {
        let job = || serrano::run(|cx| in_finish(cx, self.world, &self.census, &node.children[0]));
        let call = async { if node.style.is_multiple_of(2) { job() } else { sync::join(|| (), job).1 } };
        match caught(call).await {
            Ok(value) => value,
            // The caller is about to be cancelled too.
            Err(message) if message.contains("shut down") => pending().await,
            Err(message) => {
                self.world.require(message == INJECTED, || format!("node {} raised: {message}", node.id));
                fail(INJECTED);
                unreachable!()
            }
        }
    }

    async fn fail(self, node: &'env Node) -> u64 {
        let (cx, (promise, never), value) = (self.cx, promise::<()>(), self.finish(&node.children[0]));
        let producer = async move {
            let _promise = promise;
            Err::<(), u64>(value.await)
        };
        let reader = move || {
            let never = never.clone();
            async move { never.get().map(|()| Ok(())).await }.boxed()
        };
        let outcome = match node.style % 4 {
            0 => cx.try_join(reader(), producer.boxed()).await.map(drop),
            1 => cx.try_join(producer.boxed(), finish(reader())).await.map(drop),
            2 => {
                let mut all: Vec<_> = (0..node.count).map(|_| reader()).collect();
                all.push(producer.boxed());
                cx.try_map_async(all, node.count + 1, std::convert::identity).await.map(drop)
            }
            _ => {
                let body = move |errors: Errors<u64>| {
                    (0..node.count).for_each(|_| cx.spawn(errors.catch(reader())));
                    cx.spawn(errors.catch(producer.boxed()));
                    reader()
                };
                try_finish(body).await
            }
        };
        outcome.unwrap_err()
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
        let idle = if (node.style / 32).is_multiple_of(8) {
            spin_while(node, || true).boxed()
        } else {
            pending().boxed()
        };
        let endless = self.finish(&node.children[0]).then(|_| idle).boxed();
        let was_ended = match node.style / 4 % 7 {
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
            3 => cx.try_join(endless.map(Ok), moment.map(|()| Err::<(), _>(node.id))).await == Err(node.id),
            4 => poll!(finish(async { cx.spawn(endless) }).boxed()).is_pending(),
            5 => select(endless, moment).map(|_| true).await,
            _ => select(pin!(cx.join(pending::<()>(), endless)), moment).map(|_| true).await,
        };
        self.world.require(was_ended, || format!("node {} did not report its early end", node.id));
    }

    fn repeat(self, node: &'env Node) -> BoxFuture<'env, u64> {
        let (cx, child, all) = (self.cx, &node.children[0], 0..node.count);
        let add = |total, value| std::future::ready(total + value);
        match node.style % 6 {
            5 => {
                cx.map_async(all, 2, move |_| self.evaluate(child)).map(|values| values.iter().sum()).boxed()
            }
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

/// A value, and a sign that it has not been dropped.
type Counted = (u64, Resident);

fn mix_counted((a, b): (Counted, Counted)) -> u64 {
    mix(a.0, b.0)
}

async fn with_join<'env>(
    cx: Cx<'env>,
    style: usize,
    [a, b]: [BoxFuture<'env, Counted>; 2],
) -> (Counted, Counted) {
    match style % 7 {
        0 => join!(a, b),
        1 => cx.try_join(a.map(Ok::<_, ()>), b.map(Ok)).await.unwrap(),
        2 => {
            let lent = cx.lend([None, None], |cx, [first, second]| {
                cx.spawn(async { *first = Some(a.await) });
                cx.spawn(async { *second = Some(b.await) });
            });
            let [a, b] = lent.await;
            (a.unwrap(), b.unwrap())
        }
        style => cx.join_seq(style == 3, a, b).await,
    }
}

async fn with_future<'env>(cx: Cx<'env>, style: usize, [a, b]: [BoxFuture<'env, Counted>; 2]) -> u64 {
    let is_seq = (style / 6).is_multiple_of(4);
    match style % 6 {
        0 => {
            let (a, b) = (cx.future_seq(is_seq, a).await.shared(), b.await);
            mix(a.get().await.0, b.0)
        }
        1 => mix_counted(join!(cx.future(a), cx.future_seq(is_seq, b).await)),
        // The handles outlive their finish.
        2 => {
            let (a, b) = finish(async { (cx.future(a), cx.future(b)) }).await;
            mix_counted((a.await, b.await))
        }
        _ => {
            let (a, b) = (cx.future_seq(is_seq, a).await, b.await);
            mix_counted((a.await, b))
        }
    }
}
