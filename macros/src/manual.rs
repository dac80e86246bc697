//! Turns a page of serrano's `docs/` into the documentation of a module.
//!
//! The pages link to each other by file name, which works in the repository and not in rustdoc's output.

use std::path::Path;
use std::{env, fs};

pub(crate) fn page(file: &syn::LitStr) -> syn::Result<String> {
    let package = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default();
    let path = Path::new(&package).join("docs").join(file.value());
    let text = fs::read_to_string(&path)
        .map_err(|error| syn::Error::new(file.span(), format!("cannot read {}: {error}", path.display())))?;
    Ok(relink(&text))
}

fn relink(page: &str) -> String {
    // Between backticks, be they one or three, is code.
    let parts = page.split('`').scan(true, |in_code, part| {
        *in_code = !*in_code;
        Some((*in_code, part))
    });
    let mut out = String::new();
    let mut open = None;
    for (in_code, mut rest) in parts {
        while let Some(at) = rest.find(['[', ']']).filter(|_| !in_code) {
            out += &rest[..at];
            let bracket = &rest[at..=at];
            rest = &rest[at + 1..];
            let link = rest.strip_prefix('(').and_then(|rest| rest.split_once(')'));
            match (bracket, open.take(), link) {
                ("]", Some(start), Some((target, after))) => {
                    close_link(&mut out, start, target);
                    rest = after;
                }
                _ => {
                    open = (bracket == "[").then_some(out.len());
                    out += bracket;
                }
            }
        }
        out += rest;
        out.push('`');
    }
    out.pop();
    out
}

/// Ends the link whose `[` is at `start` of `out`.
fn close_link(out: &mut String, start: usize, target: &str) {
    let (file, anchor) = target.split_at(target.find('#').unwrap_or(target.len()));
    if file.is_empty() || file.contains("://") {
        *out += &format!("]({target})");
    } else if let Some(page) = file.strip_suffix(".md").filter(|page| !page.contains('/')) {
        *out += &format!("](crate::manual::{}{anchor})", page.replace('-', "_"));
    } else {
        // Any other file is only in the repository, so the reader gets its path.
        let text = out.split_off(start);
        if out.ends_with('!') {
            out.pop();
        }
        let path = file.strip_prefix("../").map_or_else(|| format!("docs/{file}"), str::to_owned);
        *out += &format!("{} (`{path}` in the repository)", &text[1..]);
    }
}

#[cfg(test)]
mod tests {
    use super::relink;

    #[test]
    fn a_link_to_a_page_leads_to_its_module() {
        assert_eq!(relink("[a](guide.md), é"), "[a](crate::manual::guide), é");
        assert_eq!(relink("[`b`\nc](task-locals.md#x)"), "[`b`\nc](crate::manual::task_locals#x)");
    }

    #[test]
    fn another_file_is_named() {
        assert_eq!(relink("![a](report.png)"), "a (`docs/report.png` in the repository)");
        assert_eq!(relink("[a](../CONTRIBUTING.md#x)"), "a (`CONTRIBUTING.md` in the repository)");
    }

    #[test]
    fn code_and_other_links_stay() {
        let page = "[a](#b) [c](https://example.org/d.md) [e] `f[0](g.md)`\n```rust\nh[1](i)\n```\n";
        assert_eq!(relink(page), page);
    }
}
