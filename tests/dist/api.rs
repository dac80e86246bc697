//! Traits that users rely on, and that a change of a private field could take away unseen.

use serrano::dist::transport::{Idle, Loopback};
use serrano::dist::*;
use std::fmt::Debug;
use std::rc::Rc;

fn plain<T: Send + Sync + Unpin + Debug>() {}
fn handle<T: Copy + Send + Sync + Unpin + Debug + 'static>() {}
fn movable<T: Send + Unpin + Debug>() {}
fn error<T: std::error::Error + Clone + Send + Sync + 'static>() {}
fn spawnable(_: impl Future + Send) {}

const _: &[fn()] = &[
    plain::<(Cluster, Rank, Epoch, Map<String, u8>, Loopback, Op<'static, u8>)>,
    handle::<(Distribution, To, Placement, Mode, Routing, Stats, ErrorKind, Idle, Counter)>,
    handle::<(Handler<Rc<u8>>, Procedure<Rc<u8>, Rc<u8>>, Loop<Rc<u8>>, Array<u8>, Update<u8, u8>)>,
    movable::<OpFuture<'static, Vec<u8>>>,
    error::<Error>,
];

#[allow(dead_code, reason = "it only has to compile")]
fn futures(
    epoch: &Epoch,
    handler: Handler<u8>,
    procedure: Procedure<u8, u8>,
    each: Loop<u8>,
    array: Array<u8>,
    map: Map<u8, u8>,
) {
    let rank = epoch.rank();
    spawnable(rank.epoch(async |_| Ok(())));
    spawnable(rank.lead(async |_| Ok(())));
    spawnable(rank.epoch_reduce(async |_| Ok(0), |n| n, u8::max));
    spawnable(rank.barrier());
    spawnable(rank.allocate::<u8>("", 0, Distribution::cyclic()));
    spawnable(rank.free(array));
    spawnable(epoch.send(handler, 0, 0));
    spawnable(epoch.send_all(handler, [(0, 0)]));
    spawnable(epoch.broadcast(handler, 0));
    spawnable(epoch.quiet());
    spawnable(epoch.request_all(procedure, 0));
    spawnable(epoch.forall(each, 0..0, Placement::Here, 0));
    spawnable(epoch.allocate::<u8>("", 0, Distribution::cyclic()));
    spawnable(epoch.free(array));
    spawnable(array.put(epoch, 0, 0).send());
    let futures = (map.insert(epoch, 0, 0), map.update(epoch, 0, 0), map.get(epoch, 0));
    drop(map);
    drop(futures);
}
