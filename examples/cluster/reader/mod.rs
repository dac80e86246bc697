//! Reads Matrix Market files and edge lists as people really have them, with each rank taking a share of the lines.

mod fields;
mod layout;

pub use fields::vertex_id;
pub use layout::Columns;

use fields::{Splitter, clip, is_comment, networkx_weight, weight};
use layout::Layout;
use serde::{Deserialize, Serialize};
use serrano::dist::{Error, Lines, Rank};
use std::path::PathBuf;

pub struct GraphFile {
    pub path: PathBuf,
    /// The user's choice, in place of the header's.
    pub columns: Option<Columns>,
    /// Whether weights are lengths of paths. If not, they are not even read.
    pub has_lengths: bool,
}

/// One rank's share of a file.
pub struct EdgeList {
    /// Two ids as the file writes them, and a length, which is 1 if it gives none.
    pub edges: Vec<(u64, u64, f64)>,
    /// A Matrix Market file also has every vertex from 1 to this, with or without edges.
    pub declared: u64,
    pub is_directed: bool,
    /// How many edges all ranks have read, and from which columns.
    pub summary: String,
}

impl GraphFile {
    /// Collective. An error names its line.
    pub async fn read(&self, rank: &Rank) -> Result<EdgeList, Error> {
        let mut lines = rank.lines([&self.path]).await?.lossy();
        let layout = Layout::read(Lines::open([&self.path])?.lossy(), self.columns)?;
        let (mut splitter, mut edges, mut shape) = (Splitter::new(layout.separator), Vec::new(), None);
        let mut read_share = || {
            while let Some(line) = lines.next().transpose()? {
                // Joined files have byte-order marks inside, and old DOS tools end one with a control character.
                let line = line.trim_matches([' ', '\u{feff}', '\x1a']);
                if lines.offset() < layout.body {
                    continue;
                }
                let row = match splitter.split(line) {
                    Ok(fields) if fields.is_empty() => continue,
                    Ok(fields) => self
                        .edge(&layout, line, &fields)
                        .map(|edge| (edge, Shape::of(edge, &fields, layout.columns))),
                    Err(cause) => Err(cause),
                };
                match row {
                    Ok(_) if is_comment(line) => {
                        let doubt = "this may be a comment, or an edge whose label starts like one";
                        return Err(lines.error(format!("{doubt}; delete the line, or quote the label")));
                    }
                    Ok((edge, row)) => {
                        edges.push(edge);
                        shape = Shape::join(shape, Some(row));
                    }
                    Err(_) if is_comment(line) => {}
                    Err(cause) => return Err(lines.error(cause)),
                }
            }
            Ok(shape)
        };
        // So every rank reports the first bad line of the file.
        let join = |before: Result<_, Error>, after: Result<_, Error>| Ok(Shape::join(before?, after?));
        let shape = rank.all_reduce(read_share(), join).await?;

        let refuse = |cause: String| Err(Error::program(format!("{}: {cause}", self.path.display())));
        let count = shape.map_or(0, |shape| shape.rows);
        if let Some(matrix) = layout.matrix.as_ref().filter(|matrix| matrix.entries != count) {
            return refuse(format!("it promises {} entries, but the file has {count}", matrix.entries));
        }
        if let Some(doubt) = shape.filter(|_| layout.ends_are_guessed).and_then(Shape::doubt) {
            return refuse(format!(
                "{doubt}; if each line is one edge, say where its ids are, as with --columns 1,2"
            ));
        }
        let column = |index: usize| match layout.header.get(index) {
            Some(name) => format!("{} ({:?})", index + 1, clip(name)),
            None => (index + 1).to_string(),
        };
        let [from, to] = layout.columns.ends.map(column);
        let weighted = shape.map_or(0, |shape| shape.weighted);
        let lengths = match layout.columns.weight.filter(|_| weighted > 0).map(column) {
            _ if !self.has_lengths => String::new(),
            None => ", each of length 1".into(),
            Some(column) if weighted == count => format!(", with lengths from column {column}"),
            Some(column) => {
                format!(
                    ", with lengths from column {column}, and of 1 for the {} that have none",
                    count - weighted
                )
            }
        };
        let is_directed = layout.matrix.as_ref().is_some_and(|matrix| matrix.symmetry == "general");
        let kind = if is_directed { "directed" } else { "undirected" };
        let summary = format!("{count} {kind} edges, from columns {from} and {to}{lengths}");
        Ok(EdgeList {
            edges,
            declared: layout.matrix.map_or(0, |matrix| matrix.vertices),
            is_directed,
            summary,
        })
    }

    fn edge(&self, layout: &Layout, line: &str, fields: &[&str]) -> Result<(u64, u64, f64), String> {
        let [Some(from), Some(to)] = layout.columns.ends.map(|column| fields.get(column)) else {
            return Err(format!("an edge needs two vertex ids, but this is {:?}", clip(line)));
        };
        let (from, to) = (vertex_id(from)?, vertex_id(to)?);
        if let Some(matrix) = &layout.matrix {
            if let Some(id) = [from, to].into_iter().find(|id| !(1..=matrix.vertices).contains(id)) {
                return Err(format!(
                    "vertex {id} is outside the matrix, whose vertices are 1 to {}",
                    matrix.vertices
                ));
            }
            if fields.len() < 2 + matrix.values {
                return Err("the matrix's field promises a value, and this entry has none".into());
            }
            if self.has_lengths && (matrix.values == 2 || matrix.symmetry == "skew-symmetric") {
                return Err("the values of a complex or skew-symmetric matrix are not lengths".into());
            }
        }
        let field = layout.columns.weight.filter(|_| self.has_lengths).and_then(|column| fields.get(column));
        let length = match field.filter(|field| !field.is_empty()) {
            None => 1.0,
            Some(field) if field.starts_with('{') => networkx_weight(line)?,
            Some(field) if layout.weight_is_guessed => weight(field).unwrap_or(1.0),
            Some(field) => weight(field)?,
        };
        if length < 0.0 {
            Err("with a negative weight, no path is the shortest".into())
        } else {
            Ok((from, to, length))
        }
    }
}

/// Enough about a run of lines to tell whether they could be something else than an edge list.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Shape {
    rows: u64,
    /// How many have something in the column of weights.
    weighted: u64,
    /// The fewest fields in a line, and the most.
    widths: [usize; 2],
    all_whole_numbers: bool,
    first: (u64, u64),
    /// The first field of the last line.
    last: u64,
    /// Whether the first column rises by one from each line to the next.
    counts_up: bool,
    /// Whether each line joins a vertex to the next.
    is_path: bool,
    /// The greatest id after the first line.
    greatest: u64,
}

impl Shape {
    fn of((from, to, _): (u64, u64, f64), fields: &[&str], columns: Columns) -> Self {
        let weight = columns.weight.and_then(|column| fields.get(column));
        Self {
            rows: 1,
            weighted: weight.is_some_and(|field| !field.is_empty()).into(),
            widths: [fields.len(); 2],
            all_whole_numbers: fields.iter().skip(2).all(|field| field.parse::<u64>().is_ok()),
            first: (from, to),
            last: from,
            counts_up: true,
            is_path: to.checked_sub(from) == Some(1),
            greatest: 0,
        }
    }

    fn join(before: Option<Self>, after: Option<Self>) -> Option<Self> {
        let (Some(a), Some(b)) = (before, after) else { return before.or(after) };
        Some(Self {
            rows: a.rows + b.rows,
            weighted: a.weighted + b.weighted,
            widths: [a.widths[0].min(b.widths[0]), a.widths[1].max(b.widths[1])],
            all_whole_numbers: a.all_whole_numbers && b.all_whole_numbers,
            first: a.first,
            last: b.last,
            counts_up: a.counts_up && b.counts_up && b.first.0.checked_sub(a.last) == Some(1),
            is_path: a.is_path && b.is_path,
            greatest: a.greatest.max(b.greatest).max(b.first.0).max(b.first.1),
        })
    }

    fn doubt(self) -> Option<String> {
        let (Self { rows, widths: [fewest, most], first: (vertices, edges), .. }, rest) =
            (self, self.rows - 1);
        // After `n m`, METIS has a line for each vertex, and other formats one for each edge.
        let is_sized = rows > 1 && self.greatest <= vertices;
        if is_sized && (rest == vertices || rest == edges) {
            Some(format!(
                "its first line looks like the sizes of a METIS file or the like, {vertices} vertices and {edges} edges"
            ))
        } else if self.all_whole_numbers && fewest != most {
            Some(format!("its lines have {fewest} to {most} ids, as in an adjacency list or a METIS file"))
        } else if self.counts_up && !self.is_path && fewest > 2 && rows > 2 && self.all_whole_numbers {
            Some("its first column counts the lines, as an edge id or an adjacency list does".into())
        } else {
            None
        }
    }
}
