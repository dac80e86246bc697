//! What the first lines of a file say about the rest.

use super::fields::{Splitter, clip, is_comment, separator_of};
use serrano::dist::{Error, Lines};
use std::str::FromStr;

/// Titles may take this many lines before the first edge.
const MOST_TITLES: usize = 10;

/// What headers call the two ends of an edge.
const ENDS: [[&[&str]; 2]; 7] = [
    [
        &["source", "src", "from", "origin", "start", "u"],
        &["target", "tgt", "dst", "dest", "destination", "to", "end", "v"],
    ],
    [&["tail"], &["head"]],
    [&["row"], &["col", "column"]],
    [&["i"], &["j"]],
    [&["a"], &["b"]],
    [&["0"], &["1"]],
    [&["1"], &["2"]],
];
const WEIGHTS: [&str; 6] = ["weight", "w", "cost", "distance", "length", "value"];

/// Which fields of a line make an edge, counted from 0.
#[derive(Clone, Copy)]
pub struct Columns {
    pub ends: [usize; 2],
    pub weight: Option<usize>,
}

impl FromStr for Columns {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let column = |number: &str| number.trim().parse::<usize>().ok()?.checked_sub(1);
        match text.split(',').map(column).collect::<Option<Vec<_>>>().as_deref() {
            Some(&[from, to, ref weight @ ..]) if from != to && weight.len() < 2 => {
                Ok(Self { ends: [from, to], weight: weight.first().copied() })
            }
            _ => Err("give two or three different columns, counted from 1, such as 2,3"),
        }
    }
}

pub struct Layout {
    /// The byte at which the lines of edges start.
    pub body: u64,
    pub separator: Option<u8>,
    pub columns: Columns,
    pub header: Vec<String>,
    /// No header and no option says that the ends are in these columns.
    pub ends_are_guessed: bool,
    /// The header does not call that column a weight, so it may hold anything.
    pub weight_is_guessed: bool,
    pub matrix: Option<Matrix>,
}

/// What a Matrix Market file declares.
pub struct Matrix {
    pub vertices: u64,
    pub entries: u64,
    /// How many numbers follow the two ids.
    pub values: usize,
    pub symmetry: String,
}

impl Layout {
    pub fn read(mut lines: Lines, chosen: Option<Columns>) -> Result<Self, Error> {
        let (mut titles, mut named) = (Vec::new(), None::<Self>);
        while let Some(line) = lines.next().transpose()? {
            let line = line.trim_start_matches('\u{feff}');
            let banner = line
                .trim_start()
                .strip_prefix('%')
                .map(|rest| rest.trim_start_matches(['%', ' ']).to_lowercase());
            if let Some(banner) = banner.filter(|banner| banner.starts_with("matrixmarket")) {
                return Self::of_matrix(&banner, lines);
            }
            if named.is_none() && is_comment(line) || !line.contains(char::is_alphanumeric) {
                continue;
            }
            if let Some(layout) = named {
                let columns = chosen.unwrap_or(layout.columns);
                let weight_is_guessed = layout.weight_is_guessed && chosen.is_none();
                return Ok(Self { body: lines.offset(), columns, weight_is_guessed, ..layout });
            }
            named = [Some(b','), Some(b';'), Some(b'|'), Some(b'\t'), None]
                .into_iter()
                .find_map(|separator| Self::of_header(line, separator));
            if named.is_some() {
                continue;
            }
            let (separator, columns) =
                (separator_of(line), chosen.unwrap_or(Columns { ends: [0, 1], weight: Some(2) }));
            let mut splitter = Splitter::new(separator);
            let fields = splitter.split(line).map_err(|cause| lines.error(cause))?;
            let is_number = |field: &&str| field.starts_with(|c: char| c.is_ascii_digit() || c == '-');
            if !columns.ends.iter().any(|&column| fields.get(column).is_some_and(is_number))
                && titles.len() < MOST_TITLES
            {
                titles.push((line.to_owned(), lines.error("")));
                continue;
            }
            // A title that has fields may as well be an edge between names, or the header of other columns.
            let has_fields = |(title, _): &&(String, _)| {
                Splitter::new(separator).split(title).is_ok_and(|fields| fields.len() > 1)
            };
            if let Some((title, place)) = titles.iter().find(has_fields).filter(|_| chosen.is_none()) {
                return Err(Error::program(format!(
                    "{place}{:?} is no edge, since vertex ids are whole numbers, and no header that names a source and \
                     a target; to skip it, say where the ids are, as with --columns 1,2",
                    clip(title)
                )));
            }
            let (body, header) = (lines.offset(), Vec::new());
            return Ok(Self {
                body,
                separator,
                columns,
                header,
                ends_are_guessed: chosen.is_none(),
                weight_is_guessed: false,
                matrix: None,
            });
        }
        Err(lines.error("the file ends here with no edges; each line needs two whole numbers"))
    }

    /// Gives `None` unless `line` names the ends of an edge.
    fn of_header(line: &str, separator: Option<u8>) -> Option<Self> {
        let header: Vec<String> =
            Splitter::new(separator).split(line).ok()?.into_iter().map(String::from).collect();
        // So `source_id`, `FromNodeId` and `vertex 1` are `source`, `from` and `1`.
        let gist = |name: &String| {
            let name = name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
            ["node", "vertex", "user", "id"].iter().fold(name, |name, filler| name.replace(filler, ""))
        };
        let gists: Vec<_> = header.iter().map(gist).collect();
        let find = |names: &[&str]| gists.iter().position(|gist| names.contains(&&**gist));
        // A data frame writes its row numbers first, in a column with no name. By default it numbers the others.
        let is_frame = header.len() > 2 && header[0].is_empty();
        let is_numbered =
            is_frame && header[1..].iter().zip(0..).all(|(name, index)| name.parse() == Ok(index));
        let is_text = |name: &String| !name.starts_with(|c: char| c.is_ascii_digit() || c == '-');
        if !is_numbered && !header.iter().all(is_text) {
            return None;
        }
        let named = ENDS.iter().find_map(|[from, to]| Some([find(from)?, find(to)?]));
        let ends = named.or((is_frame && header.len() == 3).then_some([1, 2]))?;
        let (weight, next) = (find(&WEIGHTS), ends[0].max(ends[1]) + 1);
        Some(Self {
            body: 0,
            separator,
            columns: Columns { ends, weight: weight.or((next < header.len()).then_some(next)) },
            header,
            ends_are_guessed: false,
            weight_is_guessed: weight.is_none(),
            matrix: None,
        })
    }

    fn of_matrix(banner: &str, mut lines: Lines) -> Result<Self, Error> {
        let [_, _, "coordinate", field, symmetry] = banner.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(lines
                .error("only the `coordinate` form of Matrix Market is read, with a field and a symmetry"));
        };
        let values = match field {
            "pattern" => 0,
            "real" | "double" | "integer" => 1,
            "complex" => 2,
            _ => return Err(lines.error(format!("{field:?} is not a Matrix Market field"))),
        };
        if !["general", "symmetric", "skew-symmetric", "hermitian"].contains(&symmetry) {
            return Err(lines.error(format!("{symmetry:?} is not a Matrix Market symmetry")));
        }
        let has_content = |line: &Result<String, Error>| {
            !line.as_ref().is_ok_and(|line| is_comment(line) || line.trim().is_empty())
        };
        let line = lines
            .find(has_content)
            .unwrap_or_else(|| Err(lines.error("the Matrix Market size line is missing")))?;
        let separator = separator_of(&line);
        let sizes = Splitter::new(separator)
            .split(&line)
            .ok()
            .and_then(|fields| fields.iter().map(|field| field.parse().ok()).collect::<Option<Vec<u64>>>());
        let Some(&[rows, columns, entries]) = sizes.as_deref() else {
            return Err(lines.error("expected the numbers of rows, columns and entries"));
        };
        if rows != columns {
            return Err(
                lines.error(format!("a graph needs a square matrix, but this is {rows} by {columns}"))
            );
        }
        Ok(Self {
            body: lines.offset() + 1,
            separator,
            columns: Columns { ends: [0, 1], weight: (values > 0).then_some(2) },
            header: Vec::new(),
            ends_are_guessed: false,
            weight_is_guessed: false,
            matrix: Some(Matrix { vertices: rows, entries, values, symmetry: symmetry.into() }),
        })
    }
}
