//! Cutting a line into fields, and reading a field as an id or a weight.

use csv_core::{ReadFieldResult, ReaderBuilder};

/// Cuts the lines of one file.
pub struct Splitter {
    /// `None` where runs of white space separate the fields.
    csv: Option<Box<csv_core::Reader>>,
    text: Vec<u8>,
}

impl Splitter {
    pub fn new(separator: Option<u8>) -> Self {
        let csv = separator.map(|separator| Box::new(ReaderBuilder::new().delimiter(separator).build()));
        Self { csv, text: Vec::new() }
    }

    /// The fields, without those that are empty at the end.
    pub fn split<'a>(&'a mut self, line: &'a str) -> Result<Vec<&'a str>, String> {
        let clean = |field: &'a str| field.trim().trim_matches(['"', '\'']).trim();
        let Some(csv) = &mut self.csv else {
            return Ok(without_comment(line).split_whitespace().map(clean).collect());
        };
        csv.reset();
        self.text.resize(line.len() + 2, 0);
        let (mut bounds, mut written, mut is_whole) = (vec![0], 0, line.is_empty());
        for mut rest in [line.as_bytes(), b"\n"] {
            while !rest.is_empty() {
                let (result, read, wrote) = csv.read_field(rest, &mut self.text[written..]);
                (rest, written) = (&rest[read..], written + wrote);
                if let ReadFieldResult::Field { record_end } = result {
                    bounds.push(written);
                    is_whole = record_end;
                }
            }
        }
        if !is_whole {
            return Err(
                "a quoted field does not end on its line, and ranks can share only whole lines".into()
            );
        }
        let field =
            |ends: &[usize]| str::from_utf8(&self.text[ends[0]..ends[1]]).expect("cut at ASCII bytes");
        let mut fields: Vec<_> =
            bounds.windows(2).map(field).map(without_comment_in_field).map(clean).collect();
        while fields.pop_if(|field| field.is_empty()).is_some() {}
        Ok(fields)
    }
}

/// What follows the first field, if that is not just white space. A file has one separator, so that `1;2;0,5` and
/// `1 2 0,5` keep their decimal commas.
pub fn separator_of(line: &str) -> Option<u8> {
    let after_first =
        line.trim_start().trim_start_matches(|c: char| !c.is_whitespace() && !",;|".contains(c));
    after_first.trim_start().bytes().next().filter(|byte| b",;|".contains(byte))
}

pub fn is_comment(line: &str) -> bool {
    ["#", "%", "//"].iter().any(|mark| line.trim_start().starts_with(mark))
}

fn without_comment_in_field(field: &str) -> &str {
    if is_comment(field) { field } else { without_comment(field) }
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

/// A whole number, which a numeric library may have written as `7.0` or `7e+00`.
pub fn vertex_id(field: &str) -> Result<u64, String> {
    // `1.000` may also be a thousand.
    let from_float = || field.parse::<f64>().ok().filter(|_| !is_grouped(field, '.'));
    let exact = |id: &f64| id.fract() == 0.0 && (0.0..9e15).contains(id);
    let id = field.parse().ok().or_else(|| from_float().filter(exact).map(|id| id as u64));
    id.ok_or_else(|| format!("{:?} is not a vertex id, which is a whole number from 0 up", clip(field)))
}

pub fn weight(field: &str) -> Result<f64, String> {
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
pub fn networkx_weight(line: &str) -> Result<f64, String> {
    let Some((_, rest)) = line.split_once("'weight':") else { return Ok(1.0) };
    weight(rest.split([',', '}']).next().unwrap_or_default().trim())
}

pub fn clip(text: &str) -> &str {
    text.char_indices().nth(60).map_or(text, |(end, _)| &text[..end])
}
