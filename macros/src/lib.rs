//! The attribute macros of serrano. Use them through that crate, as `#[serrano::task]`, `#[serrano::main]`
//! and `#[serrano::test]`.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod arguments;
mod base_case;
mod entry;
mod function;
mod manual;
mod self_calls;
mod task;
#[cfg(test)]
mod tests;

use proc_macro::TokenStream;

/// Lets an `async fn` start tasks that call it again.
///
/// The compiler cannot prove a recursive `async fn` to be `Send`. This attribute turns it into a function
/// that returns `impl Future<Output = T> + Send`, at no cost in time or space.
///
/// ```
/// #[serrano::task]
/// async fn fib(n: u32) -> u64 {
///     if n < 2 {
///         return n.into();
///     }
///     let (a, b) = serrano::join(fib(n - 1), fib(n - 2)).await;
///     a + b
/// }
///
/// assert_eq!(serrano::run(|_| fib(20)), 6765);
/// ```
///
/// It applies to free functions and methods, generic or not, and to the declarations and implementations
/// of trait methods. Put it on each of several functions that call one another. As in any `async fn`,
/// nothing runs before the first poll, and every argument lives until the future ends.
///
/// A future cannot contain itself, so a call that has the function's own name and is awaited on the spot,
/// such as `fib(n - 1).await` or `child.size().await`, is boxed. Such calls nest on the thread's stack,
/// whereas recursion through `join`, `spawn`, `fork` or `future` may go to any depth. Where functions await
/// one another directly, wrap one of the calls in [`Box::pin`].
///
/// The compiler refuses a trait's *provided* method that calls itself (error E0792). Have it call a generic
/// free function, and recurse there.
#[proc_macro_attribute]
pub fn task(options: TokenStream, item: TokenStream) -> TokenStream {
    match task::expand(options.into(), item.clone().into()) {
        Ok(expansion) => expansion.into(),
        // Keeping the item spares the user an error at each of its callers.
        Err(error) => TokenStream::from_iter([error.into_compile_error().into(), item]),
    }
}

/// Runs an `async fn main` to its end, with every task that it starts.
///
/// ```
/// #[serrano::main(workers = 2)]
/// async fn main(cx: serrano::Cx<'_>) -> Result<(), Box<dyn std::error::Error>> {
///     let answer = cx.future(async { "42".parse::<u32>() });
///     assert_eq!(answer.await?, 42);
///     Ok(())
/// }
/// ```
///
/// The `Cx` parameter is optional, and the result may be anything that `main` may return. The function runs
/// on a worker, so what it holds across an `.await` must be `Send`.
///
/// | Option | Meaning |
/// |---|---|
/// | `workers = 4` | the number of worker threads |
/// | `policy = "work-first"` | `"adaptive"`, `"help-first"`, `"work-first"` or `"work-sharing"` |
///
/// With no option the function runs on the default pool, and otherwise on a pool of its own.
///
/// # Panics
/// If the pool cannot start, and with the panic of any task that nothing else observed.
#[proc_macro_attribute]
pub fn main(options: TokenStream, item: TokenStream) -> TokenStream {
    entry::expand(entry::Kind::Main, options.into(), item.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Runs an `async fn` as a test, on a pool of its own.
///
/// ```no_run
/// #[serrano::test(workers = 1, policy = "help-first")]
/// async fn a_future_gives_its_value(cx: serrano::Cx<'_>) {
///     assert_eq!(cx.future(async { 6 * 7 }).await, 42);
/// }
/// ```
///
/// It takes the options, the parameter and the results that [`macro@main`] takes, and works with
/// `#[should_panic]` and `#[ignore]`. The test ends when all of its tasks have, and fails if one of them
/// panics.
///
/// With `explore = 1000`, and serrano's feature `testing`, it uses no pool. It runs under that many seeded schedules,
/// as `serrano::testing::explore` does.
#[proc_macro_attribute]
pub fn test(options: TokenStream, item: TokenStream) -> TokenStream {
    entry::expand(entry::Kind::Test, options.into(), item.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// The text of a page of serrano's manual, with links that work in rustdoc's output. Only serrano itself calls it.
#[doc(hidden)]
#[proc_macro]
pub fn __manual_page(file: TokenStream) -> TokenStream {
    let page = syn::parse(file).and_then(|file| manual::page(&file));
    page.map_or_else(syn::Error::into_compile_error, |page| quote::quote!(#page)).into()
}
