//! Ranks that share the lines of files.

use crate::kit::{Scratch, assert_error, ranks, run, try_run};
use serrano::dist::{ErrorKind, Lines};

#[test]
fn every_line_is_read_once_wherever_the_cuts_fall() {
    let text = "\u{feff}one\r\n\r\n\u{a0d}é\rthree\n\n\r\u{1f600}\r\nlast";
    let lines = ["one", "", "\u{a0d}é", "three", "", "", "\u{1f600}", "last"];
    let utf16 = |bytes: fn(u16) -> [u8; 2]| Scratch::new(Vec::from_iter(text.encode_utf16().flat_map(bytes)));
    let files = [
        Scratch::new(text),
        Scratch::new(""),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        Scratch::new("end\r"),
    ];
    let read = |count, files: &[Scratch]| {
        run(ranks(count), async |rank| rank.lines(files).await?.collect::<Result<Vec<_>, _>>()).concat()
    };
    for count in [1, 2, 3, 7] {
        assert_eq!(read(count, &files), [&lines[..], &lines, &lines, &["end"]].concat());
    }
    // A rank for each byte, or more.
    assert_eq!(read(60, &files[..1]), lines);
    assert_eq!(read(60, &files[3..4]), lines);
}

#[test]
fn ranks_get_equal_shares() {
    let file = Scratch::new("123456789\n".repeat(400));
    assert_eq!(run(ranks(4), async |rank| Ok(rank.lines([&file]).await?.count())), [100; 4]);
}

#[test]
fn what_cannot_be_read_is_named() {
    let read = |files: [&Scratch; 2]| {
        try_run(ranks(2), async |rank| rank.lines([files[rank.id()]]).await?.collect::<Result<Vec<_>, _>>())
    };
    let (latin, gzip) = (Scratch::new(b"one\ntwo\r\nthree\ncaf\xe9\n"), Scratch::new(b"\x1f\x8b\x08"));
    assert_error(read([&latin; 2]), ErrorKind::Input, &["rank 1", "line 4", "UTF-8"]);
    assert_error(read([&latin, &gzip]), ErrorKind::Input, &["rank 1", "gzip"]);
    assert_error(
        read([&latin, &Scratch::new("short")]),
        ErrorKind::Mismatch,
        &["of 5 bytes", "the same files"],
    );
    assert_error(Lines::open(["."]), ErrorKind::Input, &["directory"]);
    assert_error(Lines::open(["no such file"]), ErrorKind::Input, &["no such file: "]);
    assert_eq!(Lines::open([&latin]).unwrap().lossy().last(), Some(Ok("caf\u{fffd}".into())));
}
