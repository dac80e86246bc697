//! Counts the files of a walk into a table per worker. A large file is shared among several tasks.

use crate::count::{self, Counts};
use crate::walk::Visitor;
use serrano::Cx;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// About how many bytes of a file one task reads.
const PIECE: u64 = 4 << 20;

pub struct Tally<'a> {
    tables: Vec<Table>,
    report: &'a (dyn Fn(&Path, io::Error) + Sync),
    files_read: AtomicUsize,
}

/// One worker's counts, on cache lines of their own. Nobody else takes the lock.
#[derive(Default)]
#[repr(align(128))]
struct Table(Mutex<Counts>);

/// A file that several tasks read.
struct LargeFile {
    path: PathBuf,
    has_failed: AtomicBool,
}

impl<'a> Tally<'a> {
    /// `report` hears once of each path that cannot be read.
    pub fn new(workers: usize, report: &'a (dyn Fn(&Path, io::Error) + Sync)) -> Self {
        Self { tables: (0..workers).map(|_| Table::default()).collect(), report, files_read: 0.into() }
    }

    pub fn files_read(&self) -> usize {
        self.files_read.load(Relaxed)
    }

    /// Adds up the workers' tables, in parallel.
    pub fn into_counts(self) -> impl Future<Output = Counts> + Send + use<> {
        merge(self.tables)
    }

    fn count(&self, text: impl Read) -> io::Result<()> {
        let worker = serrano::worker_index().unwrap_or(0) % self.tables.len();
        self.tables[worker].0.lock().unwrap().add_all(text)
    }

    fn count_file<'env>(&'env self, cx: Cx<'env>, path: &Path) -> io::Result<()> {
        let file = File::open(path)?;
        let pieces = file.metadata()?.len() / PIECE;
        if pieces < 2 {
            self.count(file)?;
            self.files_read.fetch_add(1, Relaxed);
            return Ok(());
        }
        // The first piece to fail takes this back.
        self.files_read.fetch_add(1, Relaxed);
        let large = Arc::new(LargeFile { path: path.into(), has_failed: false.into() });
        for piece in 0..pieces {
            let end = if piece + 1 < pieces { (piece + 1) * PIECE } else { u64::MAX };
            let large = Arc::clone(&large);
            cx.spawn(async move {
                if let Err(error) = self.count_piece(&large.path, piece * PIECE..end)
                    && !large.has_failed.swap(true, Relaxed)
                {
                    self.files_read.fetch_sub(1, Relaxed);
                    self.unreadable(&large.path, error);
                }
            });
        }
        Ok(())
    }

    /// Counts `bytes` of a file, with both ends moved forward to the next byte that no word can contain.
    fn count_piece(&self, path: &Path, bytes: Range<u64>) -> io::Result<()> {
        // Each piece opens the file anew, so that queued pieces hold no descriptors.
        let mut file = File::open(path)?;
        let start = if bytes.start == 0 { 0 } else { next_break(&file, bytes.clone())? };
        if start == bytes.end {
            return Ok(());
        }
        let end = if bytes.end == u64::MAX { u64::MAX } else { next_break(&file, bytes.end..u64::MAX)? };
        file.seek(SeekFrom::Start(start))?;
        self.count(file.take(end - start))
    }
}

impl Visitor for Tally<'_> {
    fn file<'env>(&'env self, cx: Cx<'env>, path: PathBuf) {
        self.count_file(cx, &path).unwrap_or_else(|error| self.unreadable(&path, error));
    }

    fn unreadable(&self, path: &Path, error: io::Error) {
        (self.report)(path, error);
    }
}

/// The offset of the first break within `bytes`; without one, where they or the file end.
fn next_break(mut file: &File, bytes: Range<u64>) -> io::Result<u64> {
    let mut offset = file.seek(SeekFrom::Start(bytes.start))?;
    let mut reader = BufReader::new(file.take(bytes.end - bytes.start));
    loop {
        let block = reader.fill_buf()?;
        let skipped = block.iter().take_while(|&&byte| !count::is_break(byte)).count();
        offset += skipped as u64;
        if block.is_empty() || skipped < block.len() {
            return Ok(offset);
        }
        reader.consume(skipped);
    }
}

#[serrano::task]
async fn merge(mut tables: Vec<Table>) -> Counts {
    if tables.len() < 2 {
        return tables.pop().unwrap_or_default().0.into_inner().unwrap();
    }
    let half = tables.split_off(tables.len() / 2);
    let (mut counts, others) = serrano::join(merge(tables), merge(half)).await;
    counts.merge(others);
    counts
}
