//! `try_join`.

use crate::common::*;
use futures::FutureExt;
use serrano::{is_cancelled, try_join};
use std::future::{pending, ready};

#[serrano::task]
async fn leaves(height: u32, first: u32, bad: u32) -> Result<u32, u32> {
    if height == 0 {
        return if first == bad { Err(bad) } else { Ok(1) };
    }
    let half = 1 << (height - 1);
    let (a, b) = try_join(leaves(height - 1, first, bad), leaves(height - 1, first + half, bad)).await?;
    Ok(a + b)
}

#[test]
fn a_recursion_gives_its_value_or_its_one_error() {
    everywhere(|rt, depth| {
        assert_eq!(depth.run(rt, |_| leaves(5, 0, 99)), Ok(32));
        for bad in [0, 13, 31] {
            assert_eq!(depth.run(rt, |_| leaves(5, 0, bad)), Err(bad));
        }
    });
}

#[test]
fn an_error_in_either_branch_ends_the_other_before_it_is_given() {
    everywhere(|rt, depth| {
        depth.run(rt, async |cx| {
            let drops = DropCounter::new();
            let endless = || drops.track(pending::<Result<(), u8>>());
            assert_eq!(cx.try_join(ready(Err::<(), _>(1)), endless()).await, Err(1));
            drops.assert_all_dropped();
            assert_eq!(cx.try_join(endless(), ready(Err::<(), _>(2))).await, Err(2));
            drops.assert_all_dropped();
            assert!(cx.try_join(ready(Ok(drops.token())), ready(Err::<(), _>(3))).await.is_err());
            drops.assert_all_dropped();
        });
    });
}

#[test]
fn a_branch_that_never_suspends_hears_of_the_error() {
    each_parallel_runtime(|rt| {
        let started = Gate::new();
        let busy = async {
            started.open();
            eventually(is_cancelled);
            Ok(())
        };
        let failing = async {
            started.block();
            Err::<(), _>(1)
        };
        assert_eq!(Depth::Task.run(rt, |cx| cx.try_join(busy, failing)), Err(1));
    });
}

#[test]
fn a_panic_wins_over_an_error() {
    each_parallel_runtime(|rt| {
        let both = Gate::after(2);
        let failing = async { both.meet() }.map(Err::<(), _>);
        let panicking = async {
            both.meet();
            fail("boom");
            Ok(())
        };
        assert_eq!(Depth::Task.run(rt, |cx| caught(cx.try_join(failing, panicking))), Err("boom".into()));
    });
}
