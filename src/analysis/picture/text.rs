//! Keeps any label plain text in each format, and words numbers.

use crate::analysis::Cost;
use crate::raw::observe::Site;
use std::fmt::{self, Display, Write};

/// All that `write` writes.
pub(super) fn written(write: impl FnOnce(&mut String) -> fmt::Result) -> String {
    let mut text = String::new();
    write(&mut text).expect("writing to a string cannot fail");
    text
}

/// Text for an HTML element, or for a quoted attribute.
pub(super) struct Html<T>(pub(super) T);

/// Text for the inside of a quoted DOT label.
pub(super) struct Dot<'a>(pub(super) &'a str);

/// A JSON string, with its quotes.
pub(super) struct Json<'a>(pub(super) &'a str);

impl<T: Display> Display for Html<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            c if c.is_control() && c != '\n' => write!(f, "{}", c.escape_default()),
            c => f.write_char(c),
        })
    }
}

impl Display for Dot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '"' | '\\' => write!(f, "\\{c}"),
            // Graphviz reads entities even in a quoted label.
            '&' => f.write_str("&amp;"),
            '\n' => f.write_str("\\n"),
            c if c.is_control() => write!(f, "\\{}", c.escape_default()),
            c => f.write_char(c),
        })
    }
}

impl Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        self.0.chars().try_for_each(|c| match c {
            '"' | '\\' => write!(f, "\\{c}"),
            c if c.is_control() => write!(f, "\\u{:04x}", u32::from(c)),
            c => f.write_char(c),
        })?;
        f.write_char('"')
    }
}

/// The first `most` characters, the last of them an ellipsis if there were more.
pub(in crate::analysis) fn clipped(text: &str, most: usize) -> String {
    match text.chars().nth(most) {
        Some(_) => text.chars().take(most.saturating_sub(1)).chain(['…']).collect(),
        None => text.into(),
    }
}

/// A file's name without its folder, and the line.
pub(super) fn short_line(site: Site) -> String {
    format!("{}:{}", site.file().rsplit(['/', '\\']).next().unwrap_or_default(), site.line())
}

/// With a comma between thousands.
pub(in crate::analysis) fn count(number: impl Display) -> String {
    let mut digits = number.to_string();
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
    digits
}

pub(in crate::analysis) fn amount(cost: u64, unit: Cost) -> String {
    let scales = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    match (unit, scales.into_iter().find(|&(scale, _)| cost as f64 >= scale)) {
        (Cost::Abstract, _) => count(cost),
        (Cost::Time, None) => format!("{cost} ns"),
        (Cost::Time, Some((scale, name))) => {
            let value = cost as f64 / scale;
            format!("{value:.0$} {name}", usize::from(value < 100.0) + usize::from(value < 10.0))
        }
    }
}
