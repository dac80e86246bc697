//! A promise releases every reader, whoever comes first and whoever gives up.

use crate::support::*;
use loom::thread;
use serrano::ErrorKind;
use std::pin::pin;
use std::sync::Arc;

#[test]
fn put_against_two_readers() {
    check(2, &["neither waited", "one waited", "both waited"], || {
        let ((promise, value), written) = (serrano::promise(), Arc::new(Plain::default()));
        loom::explore();
        let readers = [(value.clone(), written.clone()), (value, written.clone())].map(|(value, written)| {
            thread::spawn(move || {
                let (&got, waited) = block_on(value.get());
                assert_eq!((got, written.get()), (7, 1));
                usize::from(waited)
            })
        });
        written.bump();
        promise.put(7);
        let waited: usize = readers.into_iter().map(|reader| reader.join().unwrap()).sum();
        saw(["neither waited", "one waited", "both waited"][waited]);
    });
}

#[test]
fn broken_promise_against_a_reader_that_gives_up() {
    check(2, &["it was broken already", "the reader waited"], || {
        let (promise, value) = serrano::promise::<()>();
        let impatient = value.clone();
        loom::explore();
        thread::spawn(move || _ = poll_once(&mut pin!(impatient.result())));
        thread::spawn(move || drop(promise));
        let (result, waited) = block_on(value.result());
        assert_eq!(result.unwrap_err().kind(), ErrorKind::BrokenPromise);
        saw(if waited { "the reader waited" } else { "it was broken already" });
    });
}
