//! Reads Matrix Market files and edge lists, as people really have them.

/// Titles and column names may take this many lines before the first edge.
const MOST_HEADER_LINES: usize = 3;

#[derive(Debug, Default, PartialEq)]
pub struct EdgeList {
    /// Two ids as the file writes them, and a weight, which is 1 if it gives none.
    pub edges: Vec<(u64, u64, f64)>,
    /// A Matrix Market file also has every vertex from 1 to this, with or without edges.
    pub declared: u64,
    /// The first line with a weight below zero.
    pub negative_weight: Option<usize>,
}

/// An error names its line.
pub fn read(bytes: &[u8]) -> Result<EdgeList, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // A lone carriage return also ends a line, and old DOS tools end a file with a control character.
    let lines = text.trim_end_matches('\x1a').lines().flat_map(|line| line.split('\r'));
    let mut parser = Parser::default();
    for (index, line) in lines.enumerate() {
        parser
            .line(index + 1, line.trim_matches(|c| c == ' ' || c == '\u{feff}'))
            .map_err(|cause| format!("line {}: {cause}", index + 1))?;
    }
    let found = parser.list.edges.len() as u64;
    match parser.matrix {
        Matrix::Entries { promised, line } if promised != found => {
            Err(format!("line {line}: it promises {promised} entries, but the file has {found}"))
        }
        Matrix::Banner => Err("the Matrix Market size line is missing".into()),
        Matrix::No if found == 0 => Err("it has no edges; each line needs two whole numbers".into()),
        _ => Ok(parser.list),
    }
}

#[derive(Default)]
struct Parser {
    list: EdgeList,
    matrix: Matrix,
    header_lines: usize,
    columns: Columns,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Matrix {
    #[default]
    No,
    /// The size line comes next.
    Banner,
    Entries {
        promised: u64,
        line: usize,
    },
}

struct Columns {
    ends: [usize; 2],
    weight: usize,
    /// The header does not call that column a weight, so it may hold anything.
    weight_is_a_guess: bool,
}

impl Default for Columns {
    fn default() -> Self {
        Self { ends: [0, 1], weight: 2, weight_is_a_guess: false }
    }
}

impl Parser {
    fn line(&mut self, number: usize, line: &str) -> Result<(), String> {
        let at_start = self.list.edges.is_empty() && self.matrix == Matrix::No;
        if at_start
            && line.starts_with('%')
            && line.trim_start_matches(['%', ' ']).to_lowercase().starts_with("matrixmarket")
        {
            self.matrix = Matrix::Banner;
            let sparse = line.to_lowercase().contains("coordinate");
            return if sparse {
                Ok(())
            } else {
                Err("only the `coordinate` form of Matrix Market is read".into())
            };
        }
        let content = without_comment(line);
        let fields = split(content);
        if fields.iter().all(|field| field.is_empty()) {
            return Ok(());
        }
        if self.matrix == Matrix::Banner {
            return self.size_line(number, &fields);
        }
        let has_number =
            fields.iter().take(2).any(|field| field.starts_with(|c: char| c.is_ascii_digit() || c == '-'));
        if at_start && !has_number && self.header_lines < MOST_HEADER_LINES {
            self.header_lines += 1;
            self.columns = Columns::named(&fields);
            return Ok(());
        }
        let [Some(from), Some(to)] = self.columns.ends.map(|column| fields.get(column)) else {
            return Err(format!("an edge needs two vertex ids, but this is {:?}", clip(line)));
        };
        let (from, to) = (vertex_id(from)?, vertex_id(to)?);
        let declared = self.list.declared;
        if let Some(id) =
            [from, to].into_iter().find(|&id| self.matrix != Matrix::No && !(1..=declared).contains(&id))
        {
            return Err(format!("vertex {id} is outside the matrix, whose vertices are 1 to {declared}"));
        }
        let weight = match fields.get(self.columns.weight).filter(|field| !field.is_empty()) {
            None => 1.0,
            Some(field) if field.starts_with('{') => networkx_weight(content)?,
            Some(field) if self.columns.weight_is_a_guess => weight(field).unwrap_or(1.0),
            Some(field) => weight(field)?,
        };
        if weight < 0.0 {
            self.list.negative_weight.get_or_insert(number);
        }
        self.list.edges.push((from, to, weight));
        Ok(())
    }

    fn size_line(&mut self, line: usize, fields: &[&str]) -> Result<(), String> {
        let numbers: Result<Vec<u64>, _> =
            fields.iter().filter(|field| !field.is_empty()).map(|field| field.parse()).collect();
        let Ok(&[rows, columns, promised]) = numbers.as_deref() else {
            return Err("expected the numbers of rows, columns and entries".into());
        };
        if rows != columns {
            return Err(format!("a graph needs a square matrix, but this is {rows} by {columns}"));
        }
        self.list.declared = rows;
        self.matrix = Matrix::Entries { promised, line };
        Ok(())
    }
}

impl Columns {
    fn named(header: &[&str]) -> Self {
        let find = |names: &[&str]| header.iter().position(|field| names.contains(&&*field.to_lowercase()));
        let ends = match (
            find(&["source", "src", "from", "u"]),
            find(&["target", "dst", "dest", "destination", "to", "v"]),
        ) {
            (Some(from), Some(to)) => [from, to],
            // A data frame writes its row numbers first, in a column with no name.
            _ if header.len() > 2 && header[0].is_empty() => [1, 2],
            _ => [0, 1],
        };
        let weight = find(&["weight", "w", "cost", "distance", "length", "value"])
            .filter(|column| !ends.contains(column));
        let next = ends[0].max(ends[1]) + 1;
        Self {
            ends,
            weight: weight.unwrap_or(next),
            weight_is_a_guess: weight.is_none() && header.len() > next,
        }
    }
}

/// A comment starts a line, or has a space beside its mark. So a spreadsheet's `#N/A`, or `5%`, is a bad field.
fn without_comment(line: &str) -> &str {
    let marks = line.match_indices(['#', '%']).chain(line.match_indices("//"));
    let is_comment = |&(at, mark): &(usize, &str)| {
        let (before, after) = (&line[..at], &line[at + mark.len()..]);
        before.trim().is_empty() || before.ends_with(' ') || before.ends_with('\t') && after.starts_with(' ')
    };
    &line[..marks.filter(is_comment).map(|(at, _)| at).min().unwrap_or(line.len())]
}

/// A line has one kind of separator, so that `1;2;0,5` and `1 2 0,5` keep their decimal commas.
fn split(line: &str) -> Vec<&str> {
    let after_first =
        line.trim_start().trim_start_matches(|c: char| !c.is_whitespace() && !",;|".contains(c));
    let separator = after_first.trim_start().chars().next().filter(|c| ",;|".contains(*c));
    let clean = |field| str::trim(field).trim_matches(['"', '\'']).trim();
    let Some(separator) = separator else {
        let unnamed_column = line.starts_with('\t') && !line.contains(|c: char| c.is_ascii_digit());
        return unnamed_column.then_some("").into_iter().chain(line.split_whitespace().map(clean)).collect();
    };
    let mut quoted = false;
    let ends_field = move |c| {
        quoted ^= c == '"';
        c == separator && !quoted
    };
    line.split(ends_field).map(clean).collect()
}

/// A whole number, which a numeric library may have written as `7.0` or `7e+00`.
pub fn vertex_id(field: &str) -> Result<u64, String> {
    // `1.000` may also be a thousand.
    let from_float = || field.parse::<f64>().ok().filter(|_| !is_grouped(field, '.'));
    let exact = |id: &f64| id.fract() == 0.0 && (0.0..9e15).contains(id);
    let id = field.parse().ok().or_else(|| from_float().filter(exact).map(|id| id as u64));
    id.ok_or_else(|| format!("{:?} is not a vertex id, which is a whole number from 0 up", clip(field)))
}

fn weight(field: &str) -> Result<f64, String> {
    if is_grouped(field, ',') {
        return Err(format!(
            "the comma in the weight {field:?} is ambiguous; write it with a point or with neither"
        ));
    }
    // Fortran writes an exponent with a D.
    let parsed = field.parse().or_else(|_| field.replace(',', ".").replace(['d', 'D'], "e").parse::<f64>());
    parsed
        .ok()
        .filter(|weight| weight.is_finite())
        .ok_or_else(|| format!("{:?} is not a weight", clip(field)))
}

/// Whether `mark` could be separating thousands.
fn is_grouped(field: &str, mark: char) -> bool {
    field.split_once(mark).is_some_and(|(whole, rest)| {
        (1..=3).contains(&whole.len())
            && whole != "0"
            && rest.len() == 3
            && rest.bytes().all(|b| b.is_ascii_digit())
    })
}

/// NetworkX ends each edge with its attributes: `1 2 {'weight': 4}`.
fn networkx_weight(line: &str) -> Result<f64, String> {
    let Some((_, rest)) = line.split_once("'weight':") else { return Ok(1.0) };
    weight(rest.split([',', '}']).next().unwrap_or_default().trim())
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(60)]
}
