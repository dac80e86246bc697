//! Conflicting sections never overlap and never deadlock, and a waiter that gives up holds nobody back.

use crate::support::*;
use loom::thread;
use serrano::{Isolated, isolated, isolated_global};
use std::pin::pin;
use std::sync::Arc;

/// The bodies use `count`, so that loom judges the isolation alone.
#[derive(Default)]
struct World {
    /// In one array, so that their order is the same in every execution.
    objects: [Isolated<()>; 2],
    count: Plain,
}

/// Runs two sections that each bump the count, and that each say whether they waited.
fn race(first: fn(&World) -> bool, second: fn(&World) -> bool) {
    check(2, &["they did not meet", "one waited"], move || {
        let world = Arc::new(World::default());
        let theirs = world.clone();
        // The first section of an execution makes the global lock.
        block_on(isolated_global(|_| ()));
        loom::explore();
        let other = thread::spawn(move || second(&theirs));
        let waited = first(&world) | other.join().unwrap();
        assert_eq!(world.count.get(), 2);
        saw(if waited { "one waited" } else { "they did not meet" });
    });
}

#[test]
fn objects_named_in_opposite_orders() {
    race(
        |World { objects: [a, b], count }| block_on(isolated((a, b), |_| count.bump())).1,
        |World { objects: [a, b], count }| block_on(isolated((b, a), |_| count.bump())).1,
    );
}

#[test]
fn global_section_against_an_object_section() {
    race(
        |world| block_on(isolated_global(|_| world.count.bump())).1,
        |world| block_on(isolated(&world.objects[0], |_| world.count.bump())).1,
    );
}

#[test]
fn reader_against_writer() {
    race(
        |world| block_on(isolated(world.objects[0].reading(), |_| world.count.bump())).1,
        |world| block_on(isolated(&world.objects[0], |_| world.count.bump())).1,
    );
}

/// A waiter that gave up and kept the lock would stop the last section for ever.
#[test]
fn grant_against_a_waiter_that_gives_up() {
    check(3, &["it ran", "it gave up"], || {
        let object = Arc::new(Isolated::new(()));
        let theirs = object.clone();
        block_on(isolated_global(|_| ()));
        loom::explore();
        let impatient = thread::spawn(move || poll_once(&mut pin!(theirs.with(|_| ()))).is_ready());
        block_on(object.with(|_| ()));
        let ran = impatient.join().unwrap();
        block_on(object.with(|_| ()));
        saw(if ran { "it ran" } else { "it gave up" });
    });
}
