//! The examples that share a file among ranks, against serial code.

use crate::common::{Finished, each_seed, example};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Display;

/// Checks that `name` prints `title`, the number of `counts` and the ten greatest, on one rank and on several.
fn assert_counts(name: &str, option: &str, file: &str, title: &str, counts: BTreeMap<impl Display, usize>) {
    let mut ranked = Vec::from_iter(&counts);
    ranked.sort_by_key(|&(_, count)| Reverse(count));
    let lines: String = ranked.iter().take(10).map(|(key, count)| format!("{count} {key}\n")).collect();
    let path =
        std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{}", std::process::id()));
    std::fs::write(&path, file).unwrap();
    for ranks in ["1", "5"] {
        let run = Finished::of(example(name).arg(&path).args([option, "--ranks", ranks]));
        run.assert_prints(&format!("{title}: {}\n{lines}", counts.len()));
    }
    std::fs::remove_file(path).unwrap();
}

#[test]
fn components_agrees_with_relabelling() {
    each_seed(3, |mut random| {
        let edges: Vec<_> = (0..300).map(|_| [(); 2].map(|()| random.u64(..600) << 40)).collect();
        let mut labels: BTreeMap<_, _> = edges.iter().flatten().map(|&id| (id, id)).collect();
        for [from, to] in &edges {
            let (low, high) = (labels[from].min(labels[to]), labels[from].max(labels[to]));
            labels.values_mut().filter(|label| **label == high).for_each(|label| *label = low);
        }
        let mut sizes = BTreeMap::new();
        labels.into_values().for_each(|label| *sizes.entry(label).or_default() += 1);
        let file: String = edges.iter().map(|[from, to]| format!("{from} {to}\n")).collect();
        assert_counts("components", "--routing=grid", &file, "components", sizes);
    });
}

#[test]
fn kmers_span_lines_and_ranks_but_not_records() {
    each_seed(3, |mut random| {
        let (k, width) = (random.usize(1..=12), random.usize(1..30));
        let (mut file, mut counts) = (String::new(), BTreeMap::new());
        for _ in 0..3 {
            let record: Vec<_> =
                (0..random.usize(..200)).map(|_| b"AAAACCGGTTacgtN"[random.usize(..15)]).collect();
            file += ">a cat\r\n";
            file.extend(record.chunks(width).map(|line| format!("{}\r\n", line.escape_ascii())));
            for kmer in record.to_ascii_uppercase().windows(k).filter(|kmer| !kmer.contains(&b'N')) {
                *counts.entry(kmer.escape_ascii().to_string()).or_default() += 1;
            }
        }
        assert_counts("kmers", &format!("--k={k}"), &file, "distinct", counts);
    });
}
