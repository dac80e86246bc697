//! Where in the user's program something was started: a line, or for a call that rayon made, a function.

use super::is_ours;
use crate::raw::observe::{Construct, Site};
use std::any::TypeId;
use std::fmt;

/// The crates whose names mean nothing to the reader of a report.
const LIBRARIES: [&str; 6] = ["alloc", "core", "rayon", "rayon_core", "serrano", "std"];

#[derive(Clone, Debug, Default)]
pub(super) struct Source {
    pub(super) site: Option<Site>,
    pub(super) function: Option<String>,
    /// The closures of a rayon iterator, which tell two chains in one function apart.
    chain: Option<TypeId>,
}

/// Equal for sources that share a row of a report.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum SourceKey {
    Line(&'static str, u32),
    Function(Option<String>, Option<TypeId>),
}

impl Source {
    pub(super) fn at(site: Site) -> Source {
        Source { site: Some(site).filter(|site| !is_ours(site)), ..Source::default() }
    }

    pub(super) fn of(construct: Construct) -> Source {
        let source = Source::at(construct.site);
        let Some((id, name)) = construct.closure.map(|describe| describe()) else { return source };
        let is_iterator = source.site.is_none() && name.contains("rayon::iter::plumbing::");
        let function = users_function(name).or_else(|| {
            let is_sort = name.contains("rayon::slice::sort");
            source.site.is_none().then(|| if is_sort { "a rayon sort" } else { "a rayon iterator" }.into())
        });
        Source { function, chain: is_iterator.then_some(id), ..source }
    }

    /// Whether it is a rayon iterator, which cuts its items into a few pieces for each thread that there is.
    pub(super) fn is_split_by_threads(&self) -> bool {
        self.chain.is_some()
    }

    pub(super) fn is_only_a_function(&self) -> bool {
        self.site.is_none() && self.function.is_some()
    }

    pub(super) fn key(&self) -> SourceKey {
        match self.site {
            Some(site) => SourceKey::Line(site.file(), site.line()),
            None => SourceKey::Function(self.function.clone(), self.chain),
        }
    }

    /// Without the file's folder.
    pub(super) fn short(&self) -> String {
        let file = |site: Site| site.file().rsplit(['/', '\\']).next().unwrap_or_default();
        self.site.map_or_else(|| self.to_string(), |site| format!("{}:{}", file(site), site.line()))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.site, &self.function) {
            (Some(site), None) => write!(f, "{}:{}", site.file(), site.line()),
            (Some(site), Some(function)) => write!(f, "{}:{} ({function})", site.file(), site.line()),
            (None, Some(function)) => f.write_str(function),
            (None, None) => f.write_str("an unknown line"),
        }
    }
}

/// The function of the user's that the name of a closure's type points to: the first that has written a closure in it.
/// Failing that it is the last that is passed by name, as far as its case tells it from a type.
fn users_function(type_name: &str) -> Option<String> {
    let is_users = |path: &&String| path.split_once("::").is_some_and(|(root, _)| !LIBRARIES.contains(&root));
    let is_function = |path: &&String| !path.contains(char::is_uppercase);
    let paths = paths_in(type_name);
    let closure = paths.iter().filter(is_users).find_map(|path| path.split_once("::{{closure}}"));
    closure
        .map(|(function, _)| function.into())
        .or_else(|| paths.iter().filter(is_users).rfind(is_function).cloned())
}

/// The paths in the name of a type, in the order in which they begin, and without their generic arguments.
fn paths_in(type_name: &str) -> Vec<String> {
    let (mut paths, mut open, mut current) = (vec![String::new()], Vec::<(usize, usize)>::new(), 0);
    for c in type_name.replace("->", " ").chars() {
        if c.is_alphanumeric() || "_:{}".contains(c) {
            paths[current].push(c);
        } else if c == '>'
            && let Some((outer, first)) = open.pop()
        {
            current = outer;
            // `<Type as Trait>::method` goes on from the type.
            if paths[outer].is_empty() {
                let is_primitive = !paths[first].contains("::");
                paths[outer] = if is_primitive { "core".into() } else { paths[first].clone() };
            }
        } else {
            open.extend((c == '<').then_some((current, paths.len())));
            current = paths.len();
            paths.push(String::new());
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::users_function;

    #[test]
    fn a_closure_is_named_by_the_function_that_wrote_it() {
        let in_rayon = |inner: &str| {
            users_function(&format!(
                "rayon::iter::plumbing::helper<rayon::slice::Iter<{inner}>::{{{{closure}}}}"
            ))
        };
        assert_eq!(in_rayon("app::Row>, app::load<u8>::{{closure}}::{{closure}}").unwrap(), "app::load");
        assert_eq!(in_rayon("u8>, <app::Grid as app::Step>::step::{{closure}}").unwrap(), "app::Grid::step");
        assert_eq!(in_rayon("&app::Row>, rayon::Each<(u8, app::parse)>").unwrap(), "app::parse");
        assert_eq!(in_rayon("app::Row>, <u64 as core::cmp::PartialOrd>::lt"), None);
        assert_eq!(in_rayon("fn(u8) -> u8>, core::ops::Add"), None);
    }
}
