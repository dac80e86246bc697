//! The futures that have no name. Their auto traits follow from their code, so an edit could lose one unnoticed.

use serrano::{Accumulator, Address, Errors, Handle, Isolated, Limit, Phaser, Search, Shared, TaskLocal};
use std::cell::Cell;
use std::future::ready;

/// Can be sent, but not shared.
type Value = Cell<u8>;

fn is_send(_: impl Future + Send) {}

fn is_send_and_unpin(_: impl Future + Send + Unpin) {}

#[test]
fn every_kind_of_finish_can_be_awaited_in_a_task() {
    let put = |all: Accumulator<u8>| async move { all.put(1) };
    let fallible = |_: Errors<Value>| ready(Ok(Value::new(0)));
    is_send(serrano::finish(ready(Value::new(0))));
    is_send(serrano::cancellable(|_| ready(Value::new(0))));
    is_send(serrano::finish_phased(|_| ready(Value::new(0))));
    is_send(serrano::finish_search(|_: Search<Value>| ready(())));
    is_send(serrano::finish_reduce(Value::new(0), |a, _| a, |_| ready(())));
    is_send(serrano::finish_sum(put));
    is_send(serrano::finish_product(put));
    is_send(serrano::finish_min(put));
    is_send(serrano::finish_max(put));
    is_send(serrano::try_finish(fallible));
    is_send(serrano::try_finish_all(fallible));
}

#[test]
fn every_wait_for_a_value_can_be_awaited_in_a_task() {
    let _ = |handle: Handle<Value>, shared: &Shared<u8>| {
        is_send_and_unpin(handle.result());
        is_send_and_unpin(shared.get());
        is_send(shared.result());
        is_send_and_unpin(serrano::wait_all((shared, [shared], vec![Some(shared)])));
        is_send_and_unpin(serrano::wait_any([shared]));
    };
}

#[test]
fn every_wait_for_another_task_can_be_awaited_in_a_task() {
    let _ = |phaser: &mut Phaser, object: &Isolated<u8>, address: &Address<Value>, value: Value| {
        is_send(phaser.next_single(move || value.set(1)));
        is_send(object.with(|_| Value::new(0)));
        is_send(object.read(|_| Value::new(0)));
        is_send(serrano::isolated((object, object.reading()), |_| Value::new(0)));
        is_send(serrano::isolated_global(|_| Value::new(0)));
        is_send_and_unpin(address.send(Value::new(0)));
        is_send(address.ask::<Value>(|_| Value::new(0)));
    };
}

#[test]
fn what_a_service_wraps_around_a_task_can_be_spawned() {
    static LOCAL: TaskLocal<u8> = TaskLocal::new();
    let _ = |errors: &Errors<Value>, limit: &Limit| {
        serrano::spawn(errors.catch(ready(Ok(()))));
        serrano::spawn(LOCAL.scope(0, ready(())));
        serrano::spawn(serrano::spawn_limited(limit, ready(())));
        serrano::spawn(serrano::UnblockPool::new(1).unblock(|| ()));
        let results = serrano::map_stream(futures::stream::iter([Value::new(0)]), 1, ready);
        serrano::spawn(futures::StreamExt::for_each(results, |_| ready(())));
    };
}
