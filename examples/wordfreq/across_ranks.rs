//! The same count on many ranks. Each reads its share of the files, and a distributed map adds up their words.

use crate::common::{self, Args};
use crate::count::Counts;
use crate::tally::Tally;
use crate::walk::{self, Visitor};
use serrano::Cx;
use serrano::dist::{Cluster, CountingSet, Error, Rank, To};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub fn wordfreq(mut args: Args, ranks: Option<usize>, top: usize, out: &mut dyn Write) -> common::Result {
    let mut cluster = ranks.into_iter().fold(Cluster::new(), Cluster::ranks);
    cluster = args.option("--workers")?.into_iter().fold(cluster, Cluster::workers);
    cluster = args.option("--policy")?.into_iter().fold(cluster, Cluster::policy);
    let root = PathBuf::from(args.operand()?.unwrap_or(".".into()));
    match cluster.run(|rank| count(rank, root.clone(), top))?.swap_remove(0) {
        Some(Summary { total, leaders, unreadable }) => crate::print(out, total, &leaders, top, unreadable),
        None => Ok(()),
    }
}

struct Summary {
    total: u64,
    /// The most frequent words.
    leaders: Counts,
    unreadable: usize,
}

async fn count(rank: Rank, root: PathBuf, top: usize) -> Result<Option<Summary>, Error> {
    // A tally borrows its reporter, and tasks under a rank's program borrow only what lives for ever.
    let unreadable: &AtomicUsize = Box::leak(Box::default());
    let report = Box::leak(Box::new(move |path: &Path, error: io::Error| {
        common::complain(format_args!("{}: {error}", path.display()));
        unreadable.fetch_add(1, Relaxed);
    }));
    let share = Share { tally: Tally::new(rank.workers(), report), rank: rank.clone() };
    let Share { tally, .. } = serrano::lend(share, |cx, share| walk::visit(*cx, root, share)).await;
    let files = tally.files_read();
    let read = tally.into_counts().await;

    let words = CountingSet::counting(&rank, "words");
    rank.epoch(async |epoch| {
        for (count, word) in read.iter() {
            words.update(&epoch, word.to_owned(), count).await;
        }
        Ok(())
    })
    .await?;

    let leaders = collect(words.top(top).await);
    let own = (read.total(), files, unreadable.load(Relaxed));
    let (total, files, unreadable) = rank.all_reduce(own, |a, b| (a.0 + b.0, a.1 + b.1, a.2 + b.2)).await;
    Ok((rank.id() == 0).then(|| {
        common::note(format_args!("files read: {files}\nranks: {}", rank.ranks()));
        Summary { total, leaders, unreadable }
    }))
}

fn collect(words: Vec<(String, u64)>) -> Counts {
    let mut counts = Counts::default();
    words.into_iter().for_each(|(word, count)| counts.add(&word, count));
    counts
}

/// Every rank walks the whole tree, and attends only to the paths that hash to it.
struct Share {
    rank: Rank,
    tally: Tally<'static>,
}

impl Share {
    fn owns(&self, path: &Path) -> bool {
        self.rank.owner(To::hashed(path)) == self.rank.id()
    }
}

impl Visitor for Share {
    fn file<'env>(&'env self, cx: Cx<'env>, path: PathBuf) {
        if self.owns(&path) {
            self.tally.file(cx, path);
        }
    }

    fn unreadable(&self, path: &Path, error: io::Error) {
        if self.owns(path) {
            self.tally.unreadable(path, error);
        }
    }
}
