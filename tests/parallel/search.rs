//! Early exit.

use crate::common::*;
use serrano::{Search, finish, finish_search};

#[serrano::task]
async fn descend(path: u32, goal: u32, search: Search<u32>, drops: DropCounter) {
    let _token = drops.token();
    if path == goal {
        search.put(path);
    }
    finish(async {
        for child in [2 * path, 2 * path + 1].into_iter().filter(|&child| child < 32) {
            serrano::spawn(descend(child, goal, search.clone(), drops.clone()));
        }
        if goal < 32 {
            std::future::pending().await
        }
    })
    .await;
}

#[test]
fn a_result_cancels_the_rest_and_arrives_once_they_are_gone() {
    everywhere(|runtime, depth| {
        let drops = &DropCounter::new();
        depth.run(runtime, async |_| {
            assert_eq!(finish_search(|search| descend(1, 21, search, drops.clone())).await, Some(21));
            drops.assert_all_dropped();
        });
    });
}

#[test]
fn a_search_that_finds_nothing_runs_to_its_end() {
    each_runtime(|runtime| {
        let drops = DropCounter::new();
        assert_eq!(runtime.run(|_| finish_search(|search| descend(1, 99, search, drops.clone()))), None);
        assert_eq!((drops.made(), drops.dropped()), (31, 31));
    });
}

#[test]
fn the_first_result_wins_and_later_ones_are_dropped() {
    let drops = DropCounter::new();
    let mut escaped = None;
    let found = futures::executor::block_on(finish_search(async |search| {
        assert!(!search.is_found());
        search.put((1, drops.token()));
        assert!(search.is_found() && serrano::is_cancelled());
        escaped.insert(search).put((2, drops.token()));
    }));
    escaped.as_ref().unwrap().put((3, drops.token()));
    assert_eq!(found.map(|(number, _)| number), Some(1));
    drops.assert_all_dropped();
}

#[test]
fn a_result_from_another_thread_ends_a_suspended_search_and_nothing_outside_it() {
    each_runtime(|runtime| {
        let ended = &Gate::new();
        let found = runtime.run(async |cx| {
            let outside = cx.future(ended.wait());
            let found = finish_search(async |search| {
                std::thread::spawn(move || search.put(5));
                std::future::pending().await
            });
            let found = found.await;
            ended.open();
            outside.await;
            found
        });
        assert_eq!(found, Some(5));
    });
}

#[test]
fn a_result_hides_no_panic() {
    each_runtime(|runtime| {
        let body = async |search: Search<u32>| {
            search.put(1);
            fail("after the put");
        };
        assert_eq!(panic_message(|| runtime.run(|_| finish_search(body))), "after the put");
    });
}
