//! `#[task]` keeps the meaning of an `async fn`, and lets it recurse where `Send` is demanded.

#![deny(warnings)]

use serrano_macros::task;
use std::error::Error;
use std::fmt::Display;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return output;
        }
    }
}

/// Asks of its argument what starting a task asks.
fn start<F: Future + Send>(future: F) -> Pin<Box<F>> {
    Box::pin(future)
}

#[task]
async fn is_even(n: u32) -> bool {
    n == 0 || start(is_odd(n - 1)).await
}

#[task]
async fn is_odd(n: u32) -> bool {
    n != 0 && start(is_even(n - 1)).await
}

#[task]
async fn last<T, const STEP: usize>(items: &[T], keep: impl Fn(&T) -> bool + Send) -> Option<&T>
where
    T: Sync,
{
    let first = items.first().filter(|item| keep(item));
    if items.len() <= STEP { first } else { start(last::<T, STEP>(&items[STEP..], keep)).await.or(first) }
}

#[test]
fn recursion_may_be_mutual_or_generic() {
    assert!(block_on(is_even(10)) && !block_on(is_odd(10)));
    assert_eq!(block_on(last::<_, 2>(&[1, 2, 3, 4, 6], |n| n % 2 == 1)), Some(&3));
}

#[task]
async fn spell(n: u32) -> String {
    match n {
        0 => String::new(),
        1 => spell(0).await + "1",
        _ => format!("{}{n}", spell(n - 1).await),
    }
}

#[test]
fn a_self_call_may_be_awaited_directly() {
    assert_eq!(block_on(spell(4)), "1234");
}

#[derive(Clone)]
struct Tree(u32, Vec<Tree>);

impl Tree {
    #[task]
    async fn path(length: u32) -> Self {
        Self(length, if length == 1 { vec![] } else { vec![Self::path(length - 1).await] })
    }

    #[task]
    async fn deepest(&self, _unrelated: &str) -> &u32 {
        match self.1.first() {
            Some(child) => child.deepest("").await,
            None => &self.0,
        }
    }

    #[task]
    async fn double(&mut self) {
        self.0 *= 2;
        for child in &mut self.1 {
            start(child.double()).await;
        }
    }

    #[task]
    async fn into_leaf(mut self) -> Self {
        match self.1.pop() {
            Some(child) => child.into_leaf().await,
            None => self,
        }
    }

    #[task]
    async fn owners(self: Arc<Self>, more: usize) -> usize {
        if more == 0 { Arc::strong_count(&self) } else { Arc::clone(&self).owners(more - 1).await }
    }

    #[task]
    async fn label(self: Pin<&mut Self>) -> u32 {
        self.0
    }
}

#[test]
fn a_method_may_have_any_receiver() {
    let mut tree = block_on(Tree::path(3));
    block_on(tree.double());
    assert_eq!(block_on(tree.deepest("")), &2);
    assert_eq!(block_on(Pin::new(&mut tree).label()), 6);
    assert_eq!(block_on(Arc::new(tree.clone()).owners(2)), 3);
    assert_eq!(block_on(tree.into_leaf()).0, 2);
}

trait Sum: Sync {
    #[task]
    async fn sum(&self) -> u32;

    #[task]
    async fn times(&self, n: u32) -> u32 {
        start(self.sum()).await * n
    }
}

impl Sum for Tree {
    #[task]
    async fn sum(&self) -> u32 {
        let mut sum = self.0;
        for child in &self.1 {
            sum += start(child.sum()).await;
        }
        sum
    }
}

#[test]
fn a_trait_may_declare_provide_and_implement_tasks() {
    fn through_the_trait(summable: &impl Sum) -> u32 {
        block_on(start(summable.times(2)))
    }
    assert_eq!(through_the_trait(&block_on(Tree::path(4))), 20);
}

#[task]
async fn parse(text: &str) -> Result<Box<dyn Display + Send>, Box<dyn Error>> {
    if text.is_empty() {
        return Ok(Box::new("nothing"));
    }
    Ok(Box::new(text.parse::<u8>()?))
}

#[task]
async fn as_slice(short: bool, array: &[u8; 2]) -> &[u8] {
    if short {
        return &[0];
    }
    array
}

#[task]
async fn digits(text: &str) -> Result<impl Iterator<Item = char>, Box<dyn Error>> {
    text.parse::<u32>()?;
    Ok(text.chars())
}

#[task]
async fn opaque() -> impl Display {
    #![allow(unused_variables)]
    let unused = 0;
    7
}

#[test]
fn results_convert_to_the_declared_type() {
    assert_eq!(block_on(parse("")).unwrap().to_string(), "nothing");
    assert_eq!(block_on(parse("12")).unwrap().to_string(), "12");
    assert!(block_on(parse("x")).is_err());
    assert_eq!([true, false].map(|short| block_on(as_slice(short, &[1, 2])).len()), [1, 2]);
    assert_eq!(block_on(digits("123")).unwrap().count(), 3);
    assert_eq!(block_on(opaque()).to_string(), "7");
}

struct Point {
    x: u8,
    y: u8,
}

#[task]
#[allow(clippy::toplevel_ref_arg)]
async fn add(
    (a, [b, mut c]): (u8, [u8; 2]),
    Point { x, y: ref mut bumped }: Point,
    &d: &u8,
    ref e: u8,
    #[cfg(any())] absent: u8,
    #[cfg(any())] _: u8,
) -> u8 {
    c += 1;
    *bumped += 1;
    a + b + c + x + *bumped + d + *e
}

#[test]
fn arguments_may_be_patterns() {
    assert_eq!(block_on(add((1, [2, 3]), Point { x: 4, y: 5 }, &6, 7)), 30);
}

/// Writes its letter to the log when dropped.
struct Noisy<'a>(char, &'a Mutex<String>);

impl Drop for Noisy<'_> {
    fn drop(&mut self) {
        self.1.lock().unwrap().push(self.0);
    }
}

/// Also checks that the attribute works on the output of a macro.
macro_rules! holder {
    ($(#[$attribute:meta])* $name:ident) => {
        impl Noisy<'_> {
            $(#[$attribute])*
            async fn $name(self, _: Self, _unused: Self, partly_used: (Self, u8), Noisy(letter, log): Self) {
                log.lock().unwrap().extend([letter.to_ascii_uppercase(), partly_used.1.into()]);
            }
        }
    };
}
holder!(plain);
holder!(
    #[task]
    rewritten
);

#[test]
fn arguments_live_and_die_as_in_an_async_fn() {
    let log = Mutex::default();
    let noisy = |letter| Noisy(letter, &log);
    let take_log = || std::mem::take(&mut *log.lock().unwrap());
    block_on(noisy('a').plain(noisy('b'), noisy('c'), (noisy('d'), b'!'), noisy('e')));
    let expected = take_log();

    let start = || noisy('a').rewritten(noisy('b'), noisy('c'), (noisy('d'), b'!'), noisy('e'));
    let future = start();
    assert_eq!(take_log(), "");
    block_on(future);
    assert_eq!(take_log(), expected);
    drop(start());
    assert_eq!(take_log().len(), 5);
}

#[test]
fn the_future_is_no_larger_than_a_hand_written_one() {
    #[task]
    async fn rewritten(mut bytes: [u8; 512], (a, b): (u64, u64)) -> [u64; 32] {
        bytes[0] = 1;
        std::future::ready(()).await;
        [u64::from(bytes[1]) + a + b; 32]
    }
    #[allow(clippy::manual_async_fn)]
    fn by_hand(mut bytes: [u8; 512], (a, b): (u64, u64)) -> impl Future<Output = [u64; 32]> + Send {
        async move {
            bytes[0] = 1;
            std::future::ready(()).await;
            [u64::from(bytes[1]) + a + b; 32]
        }
    }
    assert_eq!(size_of_val(&rewritten([0; 512], (1, 2))), size_of_val(&by_hand([0; 512], (1, 2))));
}

#[task]
async fn first_or_sum<'a>(numbers: &'a [u32], calls: &'a Mutex<u32>) -> Box<dyn Display + Send + 'a> {
    if count(calls) && numbers.len() == 1 {
        return Box::new(&numbers[0]);
    }
    Box::new(numbers.iter().sum::<u32>())
}

fn count(calls: &Mutex<u32>) -> bool {
    *calls.lock().unwrap() += 1;
    true
}

#[test]
fn an_opening_test_runs_once_at_the_first_poll_and_its_value_is_coerced() {
    for (numbers, expected) in [(&[7][..], "7"), (&[1, 2], "3")] {
        let calls = Mutex::new(0);
        let future = first_or_sum(numbers, &calls);
        assert_eq!(*calls.lock().unwrap(), 0);
        assert_eq!(block_on(future).to_string(), expected);
        assert_eq!(*calls.lock().unwrap(), 1);
    }
}

#[task]
async fn count_down(mut n: u32, _unused: bool) -> u32 {
    if n == 0 {
        return n;
    }
    n -= 1;
    count_down(n, true).await
}

#[test]
fn a_function_with_a_base_case_may_change_and_ignore_its_arguments() {
    assert_eq!(block_on(count_down(3, false)), 0);
}
