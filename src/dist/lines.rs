//! Reading the lines of files, with each rank taking its own bytes.

use std::collections::VecDeque;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::{Error, ErrorKind, Rank};

/// A file with no line ends must not take all memory.
const LONGEST_LINE: usize = 1 << 30;

/// How compressed files start.
const PACKED: [(&[u8], &str); 5] = [
    (b"\x1f\x8b", "gzip"),
    (b"BZh91AY&SY", "bzip2"),
    (b"\xfd7zXZ\0", "xz"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"PK\x03\x04", "zip"),
];

impl Rank {
    /// This rank's share of the lines of `paths`. The files are taken as one run of bytes, which is cut into equal
    /// parts in rank order, and a line belongs to the part in which it starts. Collective.
    ///
    /// ```no_run
    /// # serrano::dist::Cluster::new().ranks(4).run(async |rank| {
    /// let (mut lines, mut sum) = (rank.lines(["monday.txt", "tuesday.txt"]).await?, 0);
    /// while let Some(line) = lines.next() {
    ///     sum += line?.parse::<u64>().map_err(|cause| lines.error(cause))?;
    /// }
    /// Ok(rank.all_reduce(sum, |a, b| a + b).await)
    /// # }).unwrap();
    /// ```
    ///
    /// # Errors
    /// On every rank, if any cannot [open](Lines::open) the files or finds them of other sizes.
    ///
    /// # Cancel safety
    /// As for [`all_reduce`](Self::all_reduce).
    ///
    /// # Panics
    /// If another collective call is under way on this rank.
    pub fn lines(
        &self,
        paths: impl IntoIterator<Item: AsRef<Path>>,
    ) -> impl Future<Output = Result<Lines, Error>> + Send {
        self.share_lines(Lines::open(paths))
    }

    async fn share_lines(&self, lines: Result<Lines, Error>) -> Result<Lines, Error> {
        /// A rank, and the name and size of each of its files.
        type Sizes = Result<(usize, Vec<(String, u64)>), Error>;
        let size = |piece: &Piece| (piece.path.display().to_string(), piece.bytes.end);
        let sizes =
            lines.as_ref().map(|lines| (self.id(), lines.pieces.iter().map(size).collect::<Vec<_>>()));
        let compare = |left: Sizes, right: Sizes| {
            let ((rank, ours), (other, theirs)) = (left?, right?);
            let differs =
                |&index: &usize| ours.get(index).map(|file| file.1) != theirs.get(index).map(|file| file.1);
            let Some(index) = (0..ours.len().max(theirs.len())).find(differs) else {
                return Ok((rank, ours));
            };
            let [there, here] = [&ours, &theirs].map(|files| {
                files
                    .get(index)
                    .map_or("no more files".into(), |(path, size)| format!("{path} of {size} bytes"))
            });
            let cause =
                format!("it reads {here} where rank {rank} reads {there}; all ranks need the same files");
            Err(Error::new(ErrorKind::Mismatch, other, cause))
        };
        let sizes = sizes.map_err(|cause| cause.clone().or_on(self.id()));
        self.all_reduce_named("the opening of files", sizes, compare).await?;
        lines.map(|lines| lines.share(self.id(), self.ranks()))
    }
}

/// Lines of text, without their ends, from [`Rank::lines`]. It reads as it goes, on the calling thread.
///
/// A line ends with LF, CRLF or CR. A file is UTF-8, or UTF-16 if its byte-order mark says so, and the mark is dropped.
/// A line that is not valid text, or is longer than 1 GiB, is an error that names its file and its number.
pub struct Lines {
    /// The first is being read, or was the last to be.
    pieces: VecDeque<Piece>,
    reader: Option<Reader>,
    /// Where the latest line starts.
    offset: u64,
    lossy: bool,
    failed: bool,
}

/// The lines of one file that start within `bytes`.
struct Piece {
    path: PathBuf,
    bytes: Range<u64>,
    encoding: Encoding,
    /// The length of the byte-order mark.
    mark: u64,
}

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16(fn([u8; 2]) -> u16),
}

fn input_error(place: impl fmt::Display, cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Input, None, format!("{place}: {cause}"))
}

impl Lines {
    /// All the lines of `paths`, as for a look at a file's header before the ranks share the rest.
    ///
    /// # Errors
    /// If a file cannot be read, is compressed, or is not an ordinary file, since only those can be cut into parts.
    pub fn open(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self, Error> {
        let piece = |path: &Path| Piece::whole(path).map_err(|cause| input_error(path.display(), cause));
        let pieces = paths.into_iter().map(|path| piece(path.as_ref())).collect::<Result<_, _>>()?;
        Ok(Self { pieces, reader: None, offset: 0, lossy: false, failed: false })
    }

    /// Puts U+FFFD in place of what is not valid text, which is otherwise an error.
    #[must_use]
    pub fn lossy(self) -> Self {
        Self { lossy: true, ..self }
    }

    /// The byte of its file at which the latest line starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// An error that gives `cause` after the file and the number of the latest line. It reads the file up to that
    /// line in order to count.
    pub fn error(&self, cause: impl fmt::Display) -> Error {
        let Some(piece) = self.pieces.front() else { return input_error("no file", cause) };
        let count = || {
            let (mut reader, mut number) = (Reader::at(piece, 0)?, 1);
            while reader.position < self.offset && reader.advance()? {
                number += 1;
            }
            io::Result::Ok(number)
        };
        let place =
            count().map_or_else(|_| format!("byte {}", self.offset), |number: u64| format!("line {number}"));
        input_error(format_args!("{}: {place}", piece.path.display()), cause)
    }

    fn share(mut self, rank: usize, ranks: usize) -> Self {
        let total: u128 = self.pieces.iter().map(|piece| u128::from(piece.bytes.end)).sum();
        let [start, end] = [rank, rank + 1].map(|rank| total * rank as u128 / ranks as u128);
        let mut before = 0;
        self.pieces.retain_mut(|piece| {
            let size = u128::from(piece.bytes.end);
            let within = |place: u128| place.saturating_sub(before).min(size) as u64;
            piece.bytes = within(start)..within(end);
            before += size;
            !piece.bytes.is_empty()
        });
        self
    }

    fn read(&mut self) -> io::Result<Option<String>> {
        while let Some(piece) = self.pieces.front() {
            let reader = match &mut self.reader {
                Some(reader) => reader,
                none => none.insert(Reader::at(piece, piece.bytes.start)?),
            };
            if reader.position < piece.bytes.end {
                self.offset = reader.position;
                if !reader.advance()? {
                    return Err(io::Error::other("the file became shorter while it was read"));
                }
                return reader.text(self.lossy).map(Some);
            }
            if self.pieces.len() == 1 {
                break;
            }
            self.pieces.pop_front();
            (self.reader, self.offset) = (None, 0);
        }
        Ok(None)
    }
}

impl Iterator for Lines {
    type Item = Result<String, Error>;

    /// An error is the last item.
    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let line = self.read();
        self.failed = line.is_err();
        line.map_err(|cause| self.error(cause)).transpose()
    }
}

impl fmt::Debug for Lines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.pieces.iter().map(|piece| (&piece.path, &piece.bytes))).finish()
    }
}

impl Piece {
    fn whole(path: &Path) -> io::Result<Self> {
        let (metadata, mut start) = (fs::metadata(path)?, Vec::new());
        if !metadata.is_file() {
            return Err(io::Error::other(
                "it is a directory, a pipe or a device, and ranks can share only a file",
            ));
        }
        File::open(path)?.take(16).read_to_end(&mut start)?;
        if let Some((_, format)) = PACKED.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Err(io::Error::other(format!(
                "it is a {format} file, which ranks cannot share; unpack it first"
            )));
        }
        if metadata.len() < start.len() as u64 {
            return Err(io::Error::other("its size is not known, so ranks cannot share it; copy it first"));
        }
        let (encoding, mark) = match start[..] {
            [0xef, 0xbb, 0xbf, ..] => (Encoding::Utf8, 3),
            [0xff, 0xfe, ..] => (Encoding::Utf16(u16::from_le_bytes), 2),
            [0xfe, 0xff, ..] => (Encoding::Utf16(u16::from_be_bytes), 2),
            _ => (Encoding::Utf8, 0),
        };
        Ok(Self { path: path.to_owned(), bytes: 0..metadata.len(), encoding, mark })
    }
}

struct Reader {
    file: BufReader<File>,
    encoding: Encoding,
    /// Where the next line starts.
    position: u64,
    line: Vec<u8>,
}

impl Reader {
    /// At the first line that starts at `start` or later.
    fn at(piece: &Piece, start: u64) -> io::Result<Self> {
        let unit = if let Encoding::Utf8 = piece.encoding { 1 } else { 2 };
        // The line that has the character before `start` is another rank's.
        let skips = start > piece.mark;
        let position = if skips { start.next_multiple_of(unit) - unit } else { piece.mark };
        let mut file = BufReader::with_capacity(64 << 10, File::open(&piece.path)?);
        file.seek(SeekFrom::Start(position))?;
        let mut reader = Self { file, encoding: piece.encoding, position, line: Vec::new() };
        if skips {
            reader.advance()?;
        }
        Ok(reader)
    }

    /// Reads a line, and says whether there was one.
    fn advance(&mut self) -> io::Result<bool> {
        let start = self.position;
        self.line.clear();
        let end = loop {
            if self.line.len() > LONGEST_LINE {
                return Err(io::Error::other("the line is longer than 1 GiB"));
            }
            if let Encoding::Utf8 = self.encoding {
                let ahead = self.file.fill_buf()?;
                let plain =
                    ahead.iter().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(ahead.len());
                self.line.extend_from_slice(&ahead[..plain]);
                self.file.consume(plain);
                self.position += plain as u64;
            }
            let length = self.line.len();
            match self.take_unit()? {
                Some(end @ (0x0a | 0x0d)) => break (length, end),
                Some(_) => {}
                None => return Ok(self.position > start),
            }
        };
        if end.1 == 0x0d {
            let before = self.position;
            if self.take_unit()? != Some(0x0a) {
                self.file.seek_relative(-((self.position - before) as i64))?;
                self.position = before;
            }
        }
        self.line.truncate(end.0);
        Ok(true)
    }

    /// Moves a byte, or a pair of them in UTF-16, to the line. Gives `None` if the file ends first.
    fn take_unit(&mut self) -> io::Result<Option<u16>> {
        let mut byte = || {
            let byte = self.file.fill_buf()?.first().copied();
            self.line.extend(byte);
            self.file.consume(usize::from(byte.is_some()));
            self.position += u64::from(byte.is_some());
            io::Result::Ok(byte)
        };
        Ok(match self.encoding {
            Encoding::Utf8 => byte()?.map(u16::from),
            Encoding::Utf16(join) => byte()?.zip(byte()?).map(|pair| join(pair.into())),
        })
    }

    fn text(&self, lossy: bool) -> io::Result<String> {
        let text = match self.encoding {
            Encoding::Utf8 if lossy => Some(String::from_utf8_lossy(&self.line).into_owned()),
            Encoding::Utf8 => str::from_utf8(&self.line).ok().map(str::to_owned),
            Encoding::Utf16(join) => {
                let (pairs, odd) = self.line.as_chunks();
                // Half a pair becomes half a surrogate, which is as invalid.
                let units: Vec<_> =
                    pairs.iter().map(|&pair| join(pair)).chain(odd.iter().map(|_| 0xd800)).collect();
                if lossy { Some(String::from_utf16_lossy(&units)) } else { String::from_utf16(&units).ok() }
            }
        };
        text.ok_or_else(|| io::Error::other("it is not valid text; save the file as UTF-8"))
    }
}
