//! Walks a directory tree, with a task per directory and per file.

use serrano::Cx;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// What a walk does with what it finds.
pub trait Visitor: Sync {
    /// Called for each file, in a task of its own. It may start more.
    fn file<'env>(&'env self, cx: Cx<'env>, path: PathBuf);

    /// Called for each path that cannot be examined. The walk goes on.
    fn unreadable(&self, path: &Path, error: io::Error);
}

/// Starts the walk, which belongs to the enclosing finish.
///
/// `root` was asked for by name, so it may be a link or a pipe. Beneath it only directories and regular files
/// count: a link may lead in a circle, and a pipe or a device may never end.
pub fn visit<'env>(cx: Cx<'env>, root: PathBuf, visitor: &'env impl Visitor) {
    match fs::metadata(&root) {
        Ok(metadata) if metadata.is_dir() => cx.spawn(directory(cx, root, visitor)),
        Ok(_) => cx.spawn(async move { visitor.file(cx, root) }),
        Err(error) => visitor.unreadable(&root, error),
    }
}

#[serrano::task]
async fn directory<'env>(cx: Cx<'env>, path: PathBuf, visitor: &'env impl Visitor) {
    let entries = match fs::read_dir(&path) {
        Ok(entries) => entries,
        Err(error) => return visitor.unreadable(&path, error),
    };
    for entry in entries {
        let (kind, child) = match entry {
            Ok(entry) => (entry.file_type(), entry.path()),
            Err(error) => return visitor.unreadable(&path, error),
        };
        match kind {
            Ok(kind) if kind.is_dir() => cx.spawn(directory(cx, child, visitor)),
            Ok(kind) if kind.is_file() => cx.spawn(async move { visitor.file(cx, child) }),
            Ok(_) => {}
            Err(error) => visitor.unreadable(&child, error),
        }
    }
}
