//! A chunk is freed once, after every use of its frames. Other models allocate each frame by itself.

#[path = "../../../src/task/chunk.rs"]
mod chunk;

use crate::support::*;
use chunk::{Cutter, GRAIN};

#[test]
fn chunk_claims_against_the_cutter() {
    check(3, &["the cutter was last", "a frame was last"], || {
        let (mut cutter, released) = (Cutter::new(), std::sync::Arc::new(Tally::default()));
        loom::explore();
        for _ in 0..2 {
            let (frame, released) = (cutter.cut(GRAIN).unwrap(), released.clone());
            loom::thread::spawn(move || {
                // SAFETY: the frame was just cut, with one claim, and is not used again.
                unsafe { chunk::release(frame, 1) };
                released.bump();
            });
        }
        drop(cutter);
        saw(if released.get() == 2 { "the cutter was last" } else { "a frame was last" });
    });
}
