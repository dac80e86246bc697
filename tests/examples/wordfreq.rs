//! `wordfreq` on real directory trees.

use crate::common::{Finished, each_seed, example};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A directory that is removed with its contents.
struct Scratch(PathBuf);

impl Scratch {
    fn new(name: &str) -> Self {
        let path =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("wordfreq-{}-{name}", std::process::id()));
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    fn write(&self, name: impl AsRef<Path>, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// The command, with this as its current directory.
    fn command(&self, arguments: &str) -> Command {
        let mut command = example("wordfreq");
        command.current_dir(&self.0).args(arguments.split_whitespace());
        command
    }

    fn wordfreq(&self, arguments: &str) -> Finished {
        Finished::of(&mut self.command(arguments))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// The whole output for `text`, by the plainest reading of the rules.
fn expected_output(text: &[u8]) -> String {
    let mut counts = BTreeMap::<String, usize>::new();
    let text = String::from_utf8_lossy(text);
    for word in text.split(|character: char| !character.is_alphabetic()).filter(|word| !word.is_empty()) {
        *counts.entry(word.to_lowercase()).or_default() += 1;
    }
    let mut ranked = Vec::from_iter(&counts);
    ranked.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let lines: String = ranked.iter().map(|(word, count)| format!("{count} {word}\n")).collect();
    format!("words: {}\n{lines}", counts.values().sum::<usize>())
}

#[track_caller]
fn assert_counts(scratch: &Scratch, text: &[u8]) {
    scratch.write("text", text);
    let run = scratch.wordfreq("--top 999999999 --workers 3");
    assert!(run.code == Some(0) && run.stdout == expected_output(text), "{}", run.stderr);
    assert!(run.stderr.contains("files read: 1\n"), "{}", run.stderr);
}

#[test]
fn combining_marks_stay_in_their_words() {
    let scratch = Scratch::new("marks");
    scratch.write("text", "cafe\u{301}s CAF\u{c9}S nai\u{308}ve \u{301} हिन्दी");
    scratch.wordfreq("").assert_prints("words: 4\n2 caf\u{e9}s\n1 na\u{ef}ve\n1 हिन्दी\n");
}

#[test]
fn words_are_ranked_by_count_and_then_by_spelling() {
    let scratch = Scratch::new("ranks");
    scratch.write("a.txt", "The cat's hat, the CAT_2 and\r\nthe end");
    scratch.write("deep/er/.hidden", "zebra and");
    scratch.write("deep/empty", "");
    for policy in serrano::Policy::ALL {
        let run = scratch.wordfreq(&format!("--policy {policy} --workers 2"));
        run.assert_prints("words: 11\n3 the\n2 and\n2 cat\n1 end\n1 hat\n1 s\n1 zebra\n");
        assert!(["files read: 3\n", "time: ", "workers: 2"].iter().all(|fact| run.stderr.contains(fact)));
    }
    scratch.wordfreq("--top 2 .").assert_prints("words: 11\n3 the\n2 and\n");
    scratch.wordfreq(". --top 0").assert_prints("words: 11\n");
    scratch.wordfreq("deep/er/.hidden").assert_prints("words: 2\n1 and\n1 zebra\n");
}

#[test]
fn ten_words_are_listed_by_default_and_none_for_an_empty_tree() {
    let scratch = Scratch::new("ten");
    scratch.wordfreq("").assert_prints("words: 0\n");
    scratch.write("-dashed", "l k j i h g f e d c b a");
    let listed: String = ('a'..='j').map(|letter| format!("1 {letter}\n")).collect();
    scratch.wordfreq("-- -dashed").assert_prints(&format!("words: 12\n{listed}"));
}

#[test]
fn letters_of_any_script_join_words_and_invalid_bytes_part_them() {
    let scratch = Scratch::new("unicode");
    scratch
        .write("text", ["\u{feff}ÉTÉ été—ΟΔΟΣ οδος 東京。a😀b ".as_bytes(), b"a\xffb\xc3 caf\xe9"].concat());
    scratch.wordfreq("").assert_prints("words: 10\n2 a\n2 b\n2 été\n2 οδος\n1 caf\n1 東京\n");
}

/// Letters of every width, separators next to letters in ASCII, and broken sequences.
const FRAGMENTS: [&[u8]; 20] = [
    b"a",
    b"Z",
    b"Abcdefg",
    b"abcdefgh",
    "É".as_bytes(),
    "Σ".as_bytes(),
    "\u{212a}".as_bytes(),
    "İ".as_bytes(),
    "語".as_bytes(),
    "𐐀".as_bytes(),
    "—".as_bytes(),
    "😀".as_bytes(),
    b"\xff",
    b"\xe8\xaa",
    b"\x80",
    b" ",
    b"@",
    b"[",
    b"`{",
    b"\0",
];

#[test]
fn random_bytes_are_counted_alike_wherever_a_block_ends() {
    let scratch = Scratch::new("random");
    each_seed(4, |mut random| {
        let fragments = (0..200_000).flat_map(|_| FRAGMENTS[random.usize(..FRAGMENTS.len())]);
        assert_counts(&scratch, &fragments.copied().collect::<Vec<u8>>());
    });
}

#[test]
fn a_large_file_is_shared_out_without_cutting_or_repeating_a_word() {
    const PIECE: usize = 4 << 20;
    let scratch = Scratch::new("large");
    let mut text = vec![b' '; 5 * PIECE + 9];
    let mut place = |offset: usize, word: &str| text[offset..][..word.len()].copy_from_slice(word.as_bytes());
    place(0, "first");
    place(PIECE - 2, "a語cross");
    // One word covers the third piece and more, and ends just where the fifth begins.
    place(2 * PIECE - 1, &"x".repeat(2 * PIECE + 1));
    place(4 * PIECE + 1, "after");
    place(5 * PIECE + 5, "last");
    assert_counts(&scratch, &text);
}

#[test]
fn a_missing_path_is_named_and_fails_the_run() {
    Scratch::new("missing").wordfreq("no-such-place").assert_fails(1, "no-such-place");
}

#[test]
fn a_reader_that_has_left_is_no_error() {
    let scratch = Scratch::new("closed");
    scratch.write("text", "word");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let run = Finished::of(scratch.command("").stdout(writer.try_clone().unwrap()).stderr(writer));
    assert_eq!(run.code, Some(0));
}

#[cfg(target_os = "linux")]
mod on_linux {
    use super::*;
    use std::io::Write;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::symlink;

    #[test]
    fn links_and_pipes_in_the_tree_are_skipped() {
        let scratch = Scratch::new("special");
        scratch.write(std::ffi::OsStr::from_bytes(b"tree/not-utf-8-\xff"), "once");
        scratch.write("outside/text", "never");
        for (target, link) in
            [("../outside", "directory"), ("../outside/text", "file"), (".", "loop"), ("x", "y")]
        {
            symlink(target, scratch.0.join("tree").join(link)).unwrap();
        }
        assert!(Command::new("mkfifo").arg(scratch.0.join("tree/pipe")).status().unwrap().success());
        scratch.wordfreq("tree").assert_prints("words: 1\n1 once\n");
    }

    #[test]
    fn a_pipe_that_is_asked_for_by_name_is_read() {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b"piped in").unwrap();
        drop(writer);
        let run = Finished::of(example("wordfreq").arg("/dev/stdin").stdin(reader));
        run.assert_prints("words: 2\n1 in\n1 piped\n");
    }

    /// Permissions do not stop the superuser, but a path longer than the system allows stops anyone.
    #[test]
    fn an_unreadable_file_is_named_and_the_rest_is_counted() {
        let scratch = Scratch::new("unreadable");
        let (directory, file) = ("d".repeat(249), "f".repeat(250));
        scratch.write(format!("{directory}/{file}"), "lost");
        for _ in 1..16 {
            fs::create_dir(scratch.0.join("next")).unwrap();
            fs::rename(scratch.0.join(&directory), scratch.0.join("next").join(&directory)).unwrap();
            fs::rename(scratch.0.join("next"), scratch.0.join(&directory)).unwrap();
        }
        scratch.write("text", "found");
        let run = scratch.wordfreq("");
        run.assert_fails(1, &file);
        assert_eq!(run.stdout, "words: 1\n1 found\n");
    }

    #[test]
    fn output_that_cannot_be_written_fails_the_run() {
        let (scratch, full) =
            (Scratch::new("full"), fs::File::options().write(true).open("/dev/full").unwrap());
        Finished::of(scratch.command("").stdout(full)).assert_fails(1, "cannot write");
    }
}
