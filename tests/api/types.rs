//! The traits of each public type. No feature may take one away.

use serrano::{
    Accumulator, Address, Builder, Canceller, Claim, Control, Cx, Error, ErrorKind, Errors, Failures, Finish,
    Fork, Handle, Inbox, Isolated, Join, Lend, Limit, Mode, Panic, Pause, Phaser, PhaserAccumulator, Policy,
    Promise, Reply, Runtime, RuntimeHandle, Scoped, Search, Section, Shared, Stats, Submission, TaskLocal,
    UnblockPool, Waiting, sync,
};
use std::cell::Cell;
use std::fmt::Debug;
use std::future::Ready;
use std::hash::Hash;
use std::marker::PhantomPinned;
use std::panic::{RefUnwindSafe, UnwindSafe, catch_unwind, resume_unwind};

macro_rules! assert_all_are {
    ($bounds:tt: $($type:ty),+ $(,)?) => {
        assert_all_are!(@define $bounds);
        $(has_bounds::<$type>();)+
    };
    (@define [$($bound:tt)+]) => {
        fn has_bounds<T: $($bound)+>() {}
    };
}

#[test]
fn what_tasks_share_can_cross_threads_and_panics() {
    assert_all_are!([Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe]:
        Runtime, RuntimeHandle, Builder, Submission<u8>, Policy, Waiting, Stats, Error, ErrorKind,
        Cx<'_>, Scoped<'_, '_>, Handle<u8>, Promise<u8>, Shared<u8>, Canceller,
        Accumulator<u8>, Search<u8>, Mode, Phaser, PhaserAccumulator<u8>, Isolated<u8>, Claim<'_>, Section<'_>,
        Address<u8>, Inbox<u8>, Control<u8>, Pause<u8>, Reply<u8>,
        Errors<u8>, Failures<u8>, Panic, Limit, TaskLocal<u8>, UnblockPool,
    );
}

#[test]
fn what_only_moves_a_value_does_not_need_it_to_be_sync() {
    type Value = Cell<u8>;
    assert_all_are!([Send + Sync]:
        Handle<Value>, Submission<Value>, Accumulator<Value>, Search<Value>, Errors<Value>,
        Address<Value>, Inbox<Value>, Pause<Value>,
    );
}

#[test]
fn what_has_one_owner_can_move_with_a_value_that_is_not_sync() {
    assert_all_are!([Send]: Control<Cell<u8>>, Reply<Cell<u8>>, Isolated<Cell<u8>>);
}

#[test]
fn the_named_futures_and_scopes_can_cross_threads() {
    type Task = Ready<()>;
    assert_all_are!([Debug + Send + Sync + Unpin]:
        Finish<Task>, Fork<Task>, Join<Task, Task>, Lend<'_, u8, fn()>, sync::Scope<'_>,
    );
}

#[test]
fn a_handle_is_unpin_whatever_its_value() {
    assert_all_are!([Unpin]: Handle<PhantomPinned>, Submission<PhantomPinned>, Shared<PhantomPinned>);
}

/// It has no trait at all.
enum Bare {}

#[test]
fn a_handle_is_cloned_and_shown_without_its_value() {
    assert_all_are!([Clone + Debug]:
        RuntimeHandle, Builder, Canceller, Limit, UnblockPool,
        Accumulator<Bare>, Search<Bare>, PhaserAccumulator<Bare>, Address<Bare>, Errors<Bare>,
    );
}

#[test]
fn tokens_are_copied() {
    assert_all_are!([Copy]: Cx<'_>, Scoped<'_, '_>, Accumulator<Bare>, Claim<'_>, Stats);
}

#[test]
fn settings_and_kinds_can_be_keys() {
    assert_all_are!([Copy + Eq + Hash]: Policy, Waiting, Mode, ErrorKind);
}

#[test]
fn errors_can_be_boxed_and_sent() {
    assert_all_are!([std::error::Error + Send + Sync + 'static]: Error, Panic, Failures<Error>, Failures<String>);
}

#[test]
fn a_panic_can_be_caught_around_a_runtime_which_then_goes_on() {
    let runtime = Runtime::builder().workers(1).build().unwrap();
    let caught = catch_unwind(|| runtime.run(async |cx| cx.spawn(async { resume_unwind(Box::new(7)) })));
    assert_eq!(caught.unwrap_err().downcast_ref(), Some(&7));
    assert_eq!(runtime.run(|_| async { 8 }), 8);
}
