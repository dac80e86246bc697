//! A chunk is freed once, after every use of its frames. Other models allocate each frame by itself.

use super::chunk;
use crate::support::*;

#[test]
fn frames_against_each_other() {
    check(3, &["two were last", "one was last"], || {
        let (mut frames, released) = (chunk::cut(1024, 0), std::sync::Arc::new(Tally::default()));
        let (lone, tally) = (frames.next(), released.clone());
        loom::explore();
        loom::thread::spawn(move || {
            // SAFETY: the frame was just cut, and is not used again.
            unsafe { chunk::release(lone.into_iter()) };
            tally.bump();
        });
        // SAFETY: likewise.
        unsafe { chunk::release(frames) };
        saw(if released.get() == 1 { "two were last" } else { "one was last" });
    });
}
