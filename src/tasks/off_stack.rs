//! Keeping a large body from multiplying as it passes through our `async` functions.

use std::pin::Pin;

/// Boxes `body`, and then the future that it makes.
///
/// Each `async` function or block that takes a value and passes it on has room for it twice, and a debug build copies
/// all of that on the stack at every move. A few such layers turn 256 KiB into more than a thread has.
pub(crate) fn off_stack<A, F: Future>(body: impl FnOnce(A) -> F) -> impl FnOnce(A) -> Pin<Box<F>> {
    let body = Box::new(body);
    move |argument| Box::pin(body(argument))
}
