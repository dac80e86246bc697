//! A chunk is freed once, after every use of its frames. Other models allocate each frame by itself.

use super::chunk::{self, Bin, Next};
use crate::support::*;
use std::ptr::NonNull;
use std::sync::Arc;

/// A chunk has three frames of this size, and is reused as soon as one is back.
const SIZE: usize = 1024;

fn take(bin: &Bin) -> Vec<NonNull<u8>> {
    // SAFETY: the size is always the same, each model keeps its bin to the end, and the list is ours.
    unsafe { std::iter::successors(Some(bin.take(SIZE)), |frame| frame.cast::<Next>().read()).collect() }
}

fn release(frames: impl IntoIterator<Item = NonNull<u8>>) {
    let mut list: Next = None;
    // SAFETY: the models release each frame that they took, once.
    unsafe {
        frames.into_iter().for_each(|frame| frame.cast::<Next>().write(list.replace(frame)));
        chunk::release(&mut list, usize::MAX);
    }
}

#[test]
fn frames_against_each_other() {
    check(3, &["two were last", "one was last"], || {
        let (bin, released) = (Bin::default(), Arc::new(Tally::default()));
        let mut frames = take(&bin);
        let (lone, tally) = (frames.pop(), released.clone());
        loom::explore();
        let other = loom::thread::spawn(move || {
            release(lone);
            tally.bump();
        });
        release(frames);
        saw(if released.get() == 1 { "two were last" } else { "one was last" });
        other.join().unwrap();
    });
}

/// The bin hands out a chunk's free frames while another thread brings back the last of the others.
#[test]
fn reuse_against_release() {
    check(3, &["it was reused", "it was freed first"], || {
        let bin = Bin::default();
        let mut frames = take(&bin);
        let survivor = frames.pop();
        release(frames);
        loom::explore();
        let other = loom::thread::spawn(move || release(survivor));
        let frames = take(&bin);
        saw(if frames.len() == 2 { "it was reused" } else { "it was freed first" });
        release(frames);
        other.join().unwrap();
    });
}
