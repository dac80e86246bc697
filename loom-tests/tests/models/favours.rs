//! The lock that favours one thread.

use crate::primitives::biased::Biased;
use crate::support::*;
use loom::thread;
use std::sync::Arc;

#[test]
fn favoured_thread_against_another() {
    check(3, &["favoured", "locked"], || {
        let lock = Arc::new(Biased::new(0));
        let add = |count: &mut usize| *count += 1;
        (0..2).for_each(|_| lock.with(add));
        loom::explore();
        let other = lock.clone();
        // Enough turns to earn the favour, if a second thread could.
        let other = thread::spawn(move || (0..3).for_each(|_| other.with(add)));
        match lock.if_favoured(add) {
            Some(()) => saw("favoured"),
            None => (saw("locked"), lock.with(add)).1,
        }
        lock.with(add);
        other.join().unwrap();
        assert_eq!(lock.with(|count| *count), 7);
    });
}
