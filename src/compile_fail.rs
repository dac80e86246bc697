//! Each way of escaping a borrow, beside a twin that differs only in the mistake and compiles.
//!
//! Stable rustdoc ignores error codes, so `tests/core/escapes.rs` checks that each is refused for its reason.
//!
//! # A free function's task borrows a local
//! ```compile_fail,E0597
//! let name = String::new();
//! serrano::run(async |_| serrano::spawn(async { assert!(name.is_empty()) }));
//! ```
//! ```no_run
//! let name = String::new();
//! serrano::run(async |cx| cx.spawn(async { assert!(name.is_empty()) }));
//! ```
//!
//! # A task borrows a local of the task that starts it
//! ```compile_fail,E0373
//! serrano::run(async |cx| {
//!     let name = String::new();
//!     cx.spawn(async { assert!(name.is_empty()) });
//! });
//! ```
//! ```no_run
//! serrano::run(async |cx| {
//!     let name = String::new();
//!     cx.spawn(async move { assert!(name.is_empty()) });
//! });
//! ```
//!
//! # A task borrows a local from outside its finish, whose future could be forgotten
//! ```compile_fail,E0716
//! serrano::run(async |cx| {
//!     let name = &String::new();
//!     serrano::finish(async move { cx.spawn(async move { assert!(name.is_empty()) }) }).await;
//! });
//! ```
//! ```no_run
//! let name = &String::new();
//! serrano::run(async |cx| {
//!     serrano::finish(async move { cx.spawn(async move { assert!(name.is_empty()) }) }).await;
//! });
//! ```
//!
//! # A forked child borrows a local of its parent
//! ```compile_fail,E0373
//! serrano::run(async |cx| {
//!     let name = String::new();
//!     cx.fork(async { assert!(name.is_empty()) }).await;
//! });
//! ```
//! ```no_run
//! serrano::run(async |cx| {
//!     let name = String::new();
//!     cx.fork(async move { assert!(name.is_empty()) }).await;
//! });
//! ```
//!
//! # A future borrows a local of the task that awaits it
//! ```compile_fail,E0373
//! serrano::run(async |cx| {
//!     let name = String::new();
//!     cx.future(async { name.len() }).await;
//! });
//! ```
//! ```no_run
//! serrano::run(async |cx| {
//!     let name = String::new();
//!     cx.future(async move { name.len() }).await;
//! });
//! ```
//!
//! # A branch borrows a local of the task that joins it
//! ```compile_fail,E0373
//! serrano::run(async |cx| {
//!     let name = String::new();
//!     cx.join(async {}, async { name.len() }).await;
//! });
//! ```
//! ```no_run
//! serrano::run(async |cx| {
//!     let name = String::new();
//!     cx.join(async {}, async move { name.len() }).await;
//! });
//! ```
//!
//! # The body of a `seq` clause, which may become a task, borrows a local
//! ```compile_fail,E0373
//! serrano::run(async |cx| {
//!     let name = String::new();
//!     cx.fork_seq(true, async { assert!(name.is_empty()) }).await;
//! });
//! ```
//! ```no_run
//! serrano::run(async |cx| {
//!     let name = String::new();
//!     cx.fork_seq(true, async move { assert!(name.is_empty()) }).await;
//! });
//! ```
//!
//! # A submission borrows a local
//! ```compile_fail,E0373
//! let name = String::new();
//! let runtime = serrano::Runtime::builder().build().unwrap();
//! drop(runtime.submit(async { name.len() }));
//! ```
//! ```no_run
//! let name = String::new();
//! let runtime = serrano::Runtime::builder().build().unwrap();
//! drop(runtime.submit(async move { name.len() }));
//! ```
//!
//! # A token is passed off as one of a shorter region
//! ```compile_fail
//! fn start<'long: 'short, 'short>(cx: serrano::Cx<'long>, name: &'short str) {
//!     let cx: serrano::Cx<'short> = cx;
//!     cx.spawn(async move { assert!(name.is_empty()) });
//! }
//! // error: lifetime may not live long enough
//! ```
//! ```no_run
//! fn start<'long: 'short, 'short>(cx: serrano::Cx<'long>, name: &'long str) {
//!     let cx: serrano::Cx<'long> = cx;
//!     cx.spawn(async move { assert!(name.is_empty()) });
//! }
//! ```
//!
//! # Two tasks borrow one value mutably
//! ```compile_fail,E0499
//! let mut pair = (0, 0);
//! let (a, b) = (&mut pair.0, &mut pair.0);
//! serrano::run(|cx| cx.join(async move { *a += 1 }, async move { *b += 1 }));
//! ```
//! ```no_run
//! let mut pair = (0, 0);
//! let (a, b) = (&mut pair.0, &mut pair.1);
//! serrano::run(|cx| cx.join(async move { *a += 1 }, async move { *b += 1 }));
//! ```
//!
//! # A task takes a value that is not `Send`
//! ```compile_fail,E0277
//! let count = std::rc::Rc::new(0);
//! serrano::run(async |cx| drop(cx.future(std::future::ready(count))));
//! ```
//! ```no_run
//! let count = std::sync::Arc::new(0);
//! serrano::run(async |cx| drop(cx.future(std::future::ready(count))));
//! ```
//!
//! # Readers on two threads share a value that is not `Sync`
//! ```compile_fail,E0277
//! let (_, value) = serrano::promise::<std::cell::Cell<u8>>();
//! let reader = value.clone();
//! std::thread::spawn(move || drop(reader));
//! ```
//! ```no_run
//! let (_, value) = serrano::promise::<std::sync::Mutex<u8>>();
//! let reader = value.clone();
//! std::thread::spawn(move || drop(reader));
//! ```
//!
//! # A handle outlives what its result borrows
//! ```compile_fail,E0505
//! let name = String::new();
//! let borrowed = name.as_str();
//! let (handle,) = serrano::run(async |cx| (cx.future(async move { borrowed }),));
//! drop((name, handle));
//! ```
//! ```no_run
//! let name = String::new();
//! let borrowed = name.as_str();
//! let (handle,) = serrano::run(async |cx| (cx.future(async move { borrowed }),));
//! drop(handle);
//! ```
//!
//! # A promise's value outlives its last reader
//! ```compile_fail,E0505
//! let (_, value) = serrano::promise::<String>();
//! let read = value.try_get();
//! drop(value);
//! assert!(read.is_none());
//! ```
//! ```no_run
//! let (_, value) = serrano::promise::<String>();
//! let read = value.try_get();
//! drop(value.clone());
//! assert!(read.is_none());
//! ```
//!
//! # A promise is given a value that dies before its readers
//! ```compile_fail,E0597
//! fn put<'a>(promise: serrano::Promise<&'a str>, _: &'a str) {
//!     let local = String::new();
//!     let name = local.as_str();
//!     promise.put(name);
//! }
//! ```
//! ```no_run
//! fn put<'a>(promise: serrano::Promise<&'a str>, name: &'a str) {
//!     promise.put(name);
//! }
//! ```
//!
//! # A task under `lend` borrows a local of the lender
//! ```compile_fail,E0597
//! serrano::run(async |cx| {
//!     let name = String::new();
//!     let borrowed = name.as_str();
//!     cx.lend((), move |cx, _| cx.spawn(async move { assert!(borrowed.is_empty()) })).await;
//! });
//! ```
//! ```no_run
//! serrano::run(async |cx| {
//!     let name = String::new();
//!     let borrowed = name;
//!     cx.lend((), move |cx, _| cx.spawn(async move { assert!(borrowed.is_empty()) })).await;
//! });
//! ```
//!
//! # A task under `lend` borrows a local of the closure
//! ```compile_fail,E0373
//! serrano::run(|cx| {
//!     cx.lend((), |cx, _| {
//!         let name = String::new();
//!         cx.spawn(async { assert!(name.is_empty()) });
//!     })
//! });
//! ```
//! ```no_run
//! serrano::run(|cx| {
//!     cx.lend((), |cx, _| {
//!         let name = String::new();
//!         cx.spawn(async move { assert!(name.is_empty()) });
//!     })
//! });
//! ```
//!
//! # A loan goes to a task of the enclosing region
//! ```compile_fail,E0521
//! serrano::run(|outer| outer.lend(0, move |inner, count| outer.spawn(async move { *count += 1 })));
//! ```
//! ```no_run
//! serrano::run(|outer| outer.lend(0, move |inner, count| inner.spawn(async move { *count += 1 })));
//! ```
//!
//! # A loan is kept after its `lend`
//! ```compile_fail,E0521
//! let mut kept = None;
//! serrano::run(|cx| cx.lend(0, |_, count| kept = Some(&*count)));
//! ```
//! ```no_run
//! let mut kept = None;
//! serrano::run(|cx| cx.lend(0, |_, count| kept = Some(*count)));
//! ```
//!
//! # The token of a `lend` is kept after it
//! ```compile_fail,E0521
//! let mut kept = None;
//! serrano::run(|outer| {
//!     let kept = &mut kept;
//!     outer.lend((), move |inner, _| *kept = Some(*inner))
//! });
//! ```
//! ```no_run
//! let mut kept = None;
//! serrano::run(|outer| {
//!     let kept = &mut kept;
//!     outer.lend((), move |inner, _| *kept = Some(outer))
//! });
//! ```
//!
//! # A handle carries a loan out of its `lend`
//! ```compile_fail,E0521
//! fn keep<T: 'static>(_: serrano::Handle<T>) {}
//! serrano::run(|cx| cx.lend(0, |cx, count| keep(cx.future(std::future::ready(&*count)))));
//! ```
//! ```no_run
//! fn keep<T: 'static>(_: serrano::Handle<T>) {}
//! serrano::run(|cx| cx.lend(0, |cx, count| keep(cx.future(std::future::ready(*count)))));
//! ```
//!
//! # The closure of `lend` returns a type that implies that the loan lasts for ever
//! ```compile_fail,E0271
//! struct Implies<'short, 'long>(std::marker::PhantomData<&'short &'long ()>);
//! fn body<'s>(_: serrano::Scoped<'s, '_>, _: &'s mut u8) -> Implies<'static, 's> {
//!     panic!()
//! }
//! serrano::run(async |cx| drop(cx.lend(0, body)));
//! ```
//! ```no_run
//! struct Implies<'short, 'long>(std::marker::PhantomData<&'short &'long ()>);
//! fn body<'s>(_: serrano::Scoped<'s, '_>, _: &'s mut u8) {
//!     panic!()
//! }
//! serrano::run(async |cx| drop(cx.lend(0, body)));
//! ```
//!
//! # The closure of `lend` names a region that makes the loan last for ever
//! ```compile_fail
//! fn body(_: serrano::Scoped<'static, 'static>, _: &'static mut u8) {}
//! fn lend(cx: serrano::Cx<'static>) {
//!     drop(cx.lend(0, body));
//! }
//! // error: implementation of `FnOnce` is not general enough
//! ```
//! ```no_run
//! fn body<'s>(_: serrano::Scoped<'s, 'static>, _: &'s mut u8) {}
//! fn lend(cx: serrano::Cx<'static>) {
//!     drop(cx.lend(0, body));
//! }
//! ```
