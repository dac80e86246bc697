use super::*;

/// The turns, counted from 1, on which the oldest task is due. `queued` is told the turn and how many were due.
fn oldest_turns(turns: usize, queued: impl Fn(usize, usize) -> usize) -> Vec<usize> {
    let (mut aging, mut due) = (Aging::new(), Vec::new());
    for turn in 1..=turns {
        if aging.is_oldest_due(|| queued(turn, due.len())) {
            due.push(turn);
        }
    }
    due
}

#[test]
fn a_queue_that_drains_is_checked_once_and_then_left_alone() {
    // The first check has no earlier length to compare with, so it starts one burst.
    let due = oldest_turns(10 * PATIENCE, |turn, _| 20 * PATIENCE - turn);
    assert_eq!(due, Vec::from_iter(PATIENCE..PATIENCE + BURST));
}

#[test]
fn tasks_under_one_that_respawns_are_served_in_bursts() {
    let due = oldest_turns(3 * PATIENCE, |_, served| 1000 - served);
    let bursts = [PATIENCE, 2 * PATIENCE + BURST].map(|start| start..start + BURST);
    assert_eq!(due, Vec::from_iter(bursts.into_iter().flatten()));
}

#[test]
fn each_old_task_that_leaves_work_behind_lengthens_the_wait() {
    let due = oldest_turns(4 * PATIENCE, |_, served| 10 + served);
    let waits: Vec<_> = due.windows(2).map(|pair| pair[1] - pair[0] - 1).collect();
    assert_eq!(waits, [PATIENCE + BACK_OFF, PATIENCE + 2 * BACK_OFF]);
}

/// How many tasks in a row must suspend, each shortening the queue, before the old end is preferred.
fn suspensions_until_oldest(waits: &mut Waits) -> Option<usize> {
    (1..1000).find(|turn| {
        waits.note(true, || 1000 - turn);
        waits.prefers_oldest()
    })
}

#[test]
fn the_old_end_is_served_while_that_helps_and_later_each_time_it_does_not() {
    let mut waits = Waits::new();
    assert_eq!(suspensions_until_oldest(&mut waits), Some(32));
    waits.note(false, || 500);
    assert!(waits.prefers_oldest());
    waits.note(true, || 499);
    assert_eq!(suspensions_until_oldest(&mut waits), Some(64));
}

#[test]
fn a_recursion_whose_tasks_spawn_and_then_wait_keeps_to_the_newest() {
    let mut waits = Waits::new();
    for queued in 1..1000 {
        waits.note(true, || queued);
        assert!(!waits.prefers_oldest());
    }
}

/// Runs one task that outlasts the tick, for each of 60 ticks. Gives a letter for the queue that each came from:
/// urgent, deferred, deferred of other jobs, woken or fresh. The queues never empty.
fn long_tasks(mut seen: impl FnMut(usize) -> Surroundings) -> String {
    let mut turns = Turns::default();
    let tick = |tick| {
        let seen = seen(tick);
        turns.tick(&seen);
        let letter = |due| match due {
            Due::Urgent => Some('u'),
            Due::Deferred => Some('d'),
            Due::DeferredOfOtherJobs => Some('o'),
        };
        let woken = || seen.has_other_own_tasks.then_some('w');
        turns.next_due(letter).or_else(|| turns.next_woken(woken)).unwrap_or('f')
    };
    (0..60).map(tick).collect()
}

fn longest_wait(order: &str, letters: &[char]) -> usize {
    order.split(letters).map(str::len).max().unwrap()
}

#[test]
fn a_task_that_yielded_waits_for_its_own_jobs_queue_only_while_that_shrinks() {
    let draining = long_tasks(|tick| Surroundings { deferred: 1, fresh: 100 - tick, ..Default::default() });
    assert_eq!(draining, "f".repeat(60));
    let stalled = long_tasks(|_| Surroundings { deferred: 1, fresh: 100, ..Default::default() });
    assert_eq!(stalled, "ffd".repeat(20));
}

#[test]
fn another_jobs_task_that_yielded_gets_every_other_tick() {
    let seen =
        |tick| Surroundings { deferred: 1, fresh: 100 - tick, has_several_jobs: true, ..Default::default() };
    assert_eq!(long_tasks(seen), "of".repeat(30));
}

#[test]
fn under_work_sharing_an_urgent_hog_leaves_the_ordinary_queue_a_turn() {
    let seen = |_| Surroundings { urgent: 1, deferred: 9, shares_new_tasks: true, ..Default::default() };
    assert_eq!(long_tasks(seen), "uud".repeat(20));
}

#[test]
fn with_several_jobs_no_flood_keeps_another_queue_waiting_for_long() {
    for floods in 0..16 {
        let length = |bit: usize| (floods >> bit & 1) * 10_000;
        let (urgent, deferred, has_other_own_tasks) = (length(0), length(1), length(2) > 0);
        let order = long_tasks(|tick| Surroundings {
            urgent,
            deferred,
            fresh: 100 - tick * (floods >> 3),
            has_other_own_tasks,
            has_several_jobs: true,
            ..Default::default()
        });
        assert!(urgent == 0 || longest_wait(&order, &['u']) <= 1, "{order}");
        assert!(deferred == 0 || longest_wait(&order, &['d', 'o']) <= 5, "{order}");
        assert!(longest_wait(&order, &['w', 'f']) <= 5, "{order}");
        assert!(!has_other_own_tasks || longest_wait(&order, &['w']) <= 11, "{order}");
        assert!(longest_wait(&order, &['f']) <= 11, "{order}");
    }
}

#[test]
fn only_the_tasks_that_were_urgent_at_the_tick_are_due() {
    let mut turns = Turns::default();
    turns.tick(&Surroundings { urgent: 3, ..Default::default() });
    assert_eq!(std::iter::from_fn(|| turns.next_due(Some)).collect::<Vec<_>>(), [Due::Urgent; 3]);
    assert!(!turns.is_on_fresh_tasks());
    assert_eq!(turns.next_woken(|| None::<()>), None);
    assert!(turns.is_on_fresh_tasks());
}

#[test]
fn woken_tasks_let_a_fresh_one_in() {
    let mut turns = Turns::default();
    let fresh_turns: Vec<_> = (1..=40).filter(|_| turns.next_woken(|| Some(())).is_none()).collect();
    assert_eq!(fresh_turns, [WOKEN_IN_A_ROW + 1, 2 * WOKEN_IN_A_ROW + 2]);
}

#[test]
fn a_slice_starts_when_its_job_comes_on_top_and_grows_with_the_queue() {
    let (mut slices, start) = (Slices::new(), Instant::now());
    let mut is_over = |job, queued, ms| slices.is_over(job, queued, start + Duration::from_millis(ms));
    assert_eq!([is_over('a', 0, 0), is_over('b', 0, 1), is_over('b', 0, 2)], [false, false, true]);
    assert_eq!([3, 4, 5, 6].map(|ms| is_over('b', 20_000, ms)), [false, false, false, true]);
}

#[test]
fn jobs_take_turns_and_each_keeps_its_order() {
    let mut lists = RoundRobin::default();
    "aaabcb".chars().zip(1..).for_each(|(job, task)| lists.push(job, task));
    assert_eq!((lists.pop(Some('a')), lists.len()), (Some(4), 5));
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| lists.pop(None))), [1, 5, 6, 2, 3]);
    lists.push('a', 7);
    assert_eq!((lists.pop(Some('a')), lists.len()), (None, 1));
}

#[test]
fn a_woken_queue_is_a_backlog_only_if_its_end_is_reached_slowly() {
    let start = Instant::now();
    let is_ever_slow = |queued: usize, resumed_per_tick: u64| {
        let mut backlog = WokenBacklog::default();
        (0..10)
            .any(|tick| backlog.is_slow(queued, tick * resumed_per_tick, start + Duration::from_millis(tick)))
    };
    assert!(is_ever_slow(1000, 100));
    assert!(!is_ever_slow(1000, 500));
    assert!(!is_ever_slow(0, 0));
}
