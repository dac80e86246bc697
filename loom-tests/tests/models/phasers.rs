//! A phase ends exactly when its last signaller has signalled or left, and its waiters see what those did.

use crate::support::*;
use loom::thread;
use serrano::Mode::*;
use serrano::Phaser;
use std::sync::Arc;

const EITHER: &[&str] = &["it passed at once", "it waited"];

fn note(((), waited): ((), bool)) {
    saw(EITHER[usize::from(waited)]);
}

/// The child joins, and its parent leaves, while the creator signals and waits.
#[test]
fn phase_change_against_joining() {
    check(2, EITHER, || {
        let (mut creator, written) = (Phaser::new(), Arc::new(Plain::default()));
        let (parent, theirs) = (creator.register(SignalWait), written.clone());
        loom::explore();
        thread::spawn(move || {
            let mut child = parent.register(SignalOnly);
            thread::spawn(move || {
                theirs.bump();
                child.signal();
            });
        });
        creator.signal();
        note(block_on(creator.wait()));
        assert_eq!(written.get(), 1);
    });
}

#[test]
fn phase_change_against_leaving() {
    check(3, EITHER, || {
        let (mut creator, written) = (Phaser::new(), Arc::new(Plain::default()));
        let (leaver, theirs) = (creator.register(SignalWait), written.clone());
        loom::explore();
        thread::spawn(move || {
            theirs.bump();
            drop(leaver);
        });
        note(block_on(creator.next()));
        assert_eq!(written.get(), 1);
    });
}

/// Passes are taken from the second phase on, and only with three signallers or more.
#[test]
fn passes_against_the_last_signal_and_leaving() {
    check(1, &["all stayed", "one left"], || {
        let (creator, written) = (Phaser::new(), Arc::new([(); 3].map(|()| Plain::default())));
        let all = [creator.register(SignalWait), creator.register(SignalWait), creator];
        let stays = Arc::new(Tally::default());
        loom::explore();
        let members = all.into_iter().enumerate().map(|(index, mut ph)| {
            let (written, stays) = (written.clone(), stays.clone());
            thread::spawn(move || {
                block_on(async {
                    ph.next().await;
                    written[index].bump();
                    // The last member leaves instead if it is the last to get here.
                    if index < 2 || stays.get() < 2 {
                        stays.bump();
                        ph.next().await;
                        assert!(written.iter().all(|each| each.get() == 1));
                    }
                });
            })
        });
        members.collect::<Vec<_>>().into_iter().for_each(|member| member.join().unwrap());
        saw(if stays.get() == 3 { "all stayed" } else { "one left" });
    });
}

#[test]
fn single_statement_against_its_participants() {
    check(2, &["the creator ran it", "the child ran it"], || {
        let (creator, runs) = (Phaser::new(), Arc::new(Plain::default()));
        let take_part = |mut ph: Phaser, runs: Arc<Plain>, outcome| {
            block_on(ph.next_single(|| {
                runs.bump();
                saw(outcome);
            }));
            assert_eq!(runs.get(), 1);
        };
        let (child, theirs) = (creator.register(SignalWaitSingle), runs.clone());
        loom::explore();
        thread::spawn(move || take_part(child, theirs, "the child ran it"));
        take_part(creator, runs, "the creator ran it");
    });
}

#[test]
fn room_against_a_bounded_signaller() {
    check(3, EITHER, || {
        let (creator, written) = (Phaser::bounded(1), Arc::new(Plain::default()));
        let (mut producer, mut consumer) = (creator.register(SignalOnly), creator.register(WaitOnly));
        drop(creator);
        block_on(producer.next());
        let theirs = written.clone();
        loom::explore();
        thread::spawn(move || {
            theirs.bump();
            block_on(consumer.wait());
            block_on(consumer.wait());
        });
        note(block_on(producer.next()));
        assert_eq!(written.get(), 1);
    });
}
