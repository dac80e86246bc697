//! What each misuse is told, and which of the user's tokens it is told about.

use crate::entry::Kind;
use proc_macro2::TokenStream;

fn tokens(source: &str) -> TokenStream {
    source.parse().unwrap()
}

#[track_caller]
fn assert_refused(expansion: syn::Result<TokenStream>, culprit: &str, advice: &str) {
    let error = expansion.expect_err("the misuse was accepted");
    assert_eq!(error.span().source_text().as_deref(), Some(culprit), "{error}");
    assert!(error.to_string().contains(advice), "{error}");
}

#[test]
fn misuse_of_task_is_reported_at_its_cause() {
    for (options, item, culprit, advice) in [
        ("", "pub fn f() {}", "fn", "add `async`"),
        ("", "pub struct S;", "struct", "only to an `async fn`"),
        ("", "impl S { async fn f() {} }", "impl", "only to an `async fn`"),
        ("", "async fn f() -> ! { loop {} }", "!", "Infallible"),
        ("boxed", "async fn f() {}", "boxed", "takes no options"),
    ] {
        assert_refused(crate::task::expand(tokens(options), tokens(item)), culprit, advice);
    }
}

#[test]
fn misuse_of_main_and_test_is_reported_at_its_cause() {
    for (options, item, culprit, advice) in [
        ("", "fn f() {}", "fn", "add `async`"),
        ("", "async fn f();", "f", "needs a body"),
        ("", "async fn f<T>() {}", "<T>", "cannot be generic"),
        ("", "async fn f(&self) {}", "&self", "`cx: Cx<'_>`"),
        ("", "async fn f(cx: &Cx<'_>) {}", "cx: &Cx<'_>", "`cx: Cx<'_>`"),
        ("", "async fn f(cx: Cx<'_>, n: u8) {}", "n: u8", "`cx: Cx<'_>`"),
        ("", "#[test] async fn f() {}", "#[test]", "remove this"),
        ("workers = 0", "async fn f() {}", "0", "at least 1"),
        ("workers = \"2\"", "async fn f() {}", "\"2\"", "whole number"),
        ("workers = 1, workers = 2", "async fn f() {}", "workers", "twice"),
        ("threads = 2", "async fn f() {}", "threads", "`workers = N`"),
        ("policy = \"eager\"", "async fn f() {}", "\"eager\"", "\"work-first\""),
        ("policy = 3", "async fn f() {}", "3", "string literal"),
    ] {
        for kind in [Kind::Main, Kind::Test] {
            assert_refused(crate::entry::expand(kind, tokens(options), tokens(item)), culprit, advice);
        }
    }
}

#[test]
fn only_awaited_calls_of_the_function_itself_are_boxed() {
    for (body, boxes) in [
        ("read().await", 1),
        ("read::<u8>().await + Self::read().await + crate::files::read().await", 3),
        ("assert_eq!(read().await, 1)", 1),
        ("join(read(), read()).await", 0),
        ("fs::read().await + file.read().await + write().await", 0),
        ("async fn inner() { read().await }", 0),
    ] {
        let expansion = crate::task::expand(tokens(""), tokens(&format!("async fn read() {{ {body} }}")));
        assert_eq!(expansion.unwrap().to_string().matches("__recurse").count(), boxes, "{body}");
    }
}
