//! Indexes some made-up documents, with three mistakes for a profile to find.

mod common;

use serrano::{Cx, Isolated, finish};
use std::collections::HashMap;
use std::process::ExitCode;

const HELP: &str = "\
Indexes some made-up documents, with three mistakes for a profile to find:
    SERRANO_PROFILE=report.html cargo run --release --features analysis --example indexer

Usage: indexer [OPTIONS]

Options:
  --documents N    how many (default: 2000)";

type Index = HashMap<String, Vec<u32>>;

fn document(number: u32) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(number.into());
    (0..500).map(|_| (0..3).map(|_| random.lowercase()).collect()).collect()
}

async fn build<'env>(cx: Cx<'env>, documents: u32, index: &'env Isolated<Index>) -> usize {
    let texts = cx.map(0..documents, document).await;

    // One worker sorts every word.
    let mut vocabulary: Vec<&String> = texts.iter().flatten().collect();
    vocabulary.sort_unstable();
    vocabulary.dedup();
    let words: Vec<String> = vocabulary.into_iter().cloned().collect();

    // A task for each word has next to nothing to do.
    let count = words.len();
    finish(async {
        for word in words {
            cx.spawn(async move { assert!(word.is_ascii()) });
        }
    })
    .await;

    // All the hashing is done under one lock.
    let add = |index: &mut Index, number, text: Vec<String>| {
        text.into_iter().for_each(|word| index.entry(word).or_default().push(number));
    };
    finish(async {
        for (number, text) in (0..).zip(texts) {
            cx.spawn(index.with(move |index| add(index, number, text)));
        }
    })
    .await;
    count
}

fn main() -> ExitCode {
    common::main(&[HELP, common::POOL_OPTIONS], |mut args, out| {
        let (runtime, documents) = (args.runtime()?, args.option("--documents")?.unwrap_or(2000));
        args.end()?;
        let index = Isolated::new(Index::new());
        let words = runtime.run(|cx| build(cx, documents, &index));
        let entries: usize = index.into_inner().values().map(Vec::len).sum();
        Ok(writeln!(out, "{words} words, {entries} entries")?)
    })
}
