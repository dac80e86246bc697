//! Which rank a message visits next.
//!
//! A rank that forwards a buffer keeps its sender's credit until the next link has room. That cannot
//! deadlock, because every topology here uses its links in one fixed order of classes.

use std::fmt;
use std::str::FromStr;

use super::{Error, ErrorKind};

/// The path that messages take. More hops mean fewer and fuller buffers per rank. Each works for any number
/// of ranks, and coalesces and reduces again at every hop.
///
/// ```
/// use serrano::dist::Routing;
///
/// assert_eq!("grid".parse(), Ok(Routing::Grid));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Routing {
    /// One hop, and a buffer for each of the P − 1 other ranks.
    #[default]
    Direct,
    /// Along a row and then a column: two hops, and about 2√P buffers.
    Grid,
    /// One bit of the rank number at a time: at most ⌈log₂ P⌉ hops, and as many buffers.
    Hypercube,
    /// All ranks of a host reach a remote rank through the same one of them: two hops, of which one leaves
    /// the host.
    Host,
}

impl Routing {
    /// Every topology.
    pub const ALL: &[Self] = &[Self::Direct, Self::Grid, Self::Hypercube, Self::Host];
}

/// One rank's next hop to each other. Only host-aware routes need a table, whose size grows with the run.
pub(super) enum Routes {
    Direct,
    Grid { here: usize, ranks: usize, width: usize },
    Hypercube { here: usize },
    Listed(Vec<u32>),
}

impl Routes {
    pub fn new(routing: Routing, here: usize, ranks: usize, host: impl Fn(usize) -> usize) -> Self {
        match routing {
            Routing::Direct => Self::Direct,
            Routing::Grid => Self::Grid { here, ranks, width: (ranks - 1).isqrt() + 1 },
            Routing::Hypercube => Self::Hypercube { here },
            Routing::Host => Self::Listed(through_gateways(here, ranks, |rank| host(rank) == host(here))),
        }
    }

    pub fn next_hop(&self, to: usize) -> usize {
        match *self {
            Self::Direct => to,
            Self::Grid { here, ranks, width } => across_grid(here, to, ranks, width),
            Self::Hypercube { here } if here == to => to,
            Self::Hypercube { here } => across_cube(here, to),
            Self::Listed(ref hops) => hops[to] as usize,
        }
    }
}

fn through_gateways(here: usize, ranks: usize, is_near: impl Fn(usize) -> bool) -> Vec<u32> {
    let gateways: Vec<_> = (0..ranks).filter(|&rank| is_near(rank)).collect();
    // Remote ranks are dealt out in turn, so that the gateways share the load evenly.
    let mut turns = gateways.into_iter().cycle();
    let mut next_hop = |to| if is_near(to) { None } else { turns.next().filter(|&gateway| gateway != here) };
    (0..ranks).map(|to| next_hop(to).unwrap_or(to) as u32).collect()
}

fn across_grid(here: usize, to: usize, ranks: usize, width: usize) -> usize {
    let corner = here / width * width + to % width;
    if corner == here {
        to
    } else if corner < ranks {
        corner
    } else {
        // The last row is short and lacks that column, so take the other corner.
        to / width * width + here % width
    }
}

/// Clears bits before it sets any, so no hop is larger than both ends and every hop exists.
fn across_cube(here: usize, to: usize) -> usize {
    let to_clear = here & !to;
    let bits = if to_clear == 0 { to & !here } else { to_clear };
    here ^ (1 << bits.trailing_zeros())
}

impl fmt::Display for Routing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Direct => "direct",
            Self::Grid => "grid",
            Self::Hypercube => "hypercube",
            Self::Host => "host",
        })
    }
}

impl FromStr for Routing {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        choose("routing", Self::ALL, name)
    }
}

/// The one of `all` that displays as `name`.
pub(super) fn choose<T: Copy + fmt::Display>(what: &str, all: &[T], name: &str) -> Result<T, Error> {
    all.iter().copied().find(|choice| choice.to_string().eq_ignore_ascii_case(name)).ok_or_else(|| {
        let names: Vec<_> = all.iter().map(T::to_string).collect();
        Error::new(
            ErrorKind::Config,
            None,
            format!("unknown {what} `{name}`; use one of {}", names.join(", ")),
        )
    })
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    type Link = (usize, usize);

    /// The links of the path between every two ranks, with three ranks to a host.
    fn paths(routing: Routing, ranks: usize) -> Vec<Vec<Link>> {
        let tables: Vec<_> =
            (0..ranks).map(|rank| Routes::new(routing, rank, ranks, |rank| rank / 3)).collect();
        let path = |mut here: usize, to: usize| {
            let mut links = Vec::new();
            while here != to {
                links.push((here, tables[here].next_hop(to)));
                here = tables[here].next_hop(to);
                assert!(links.len() <= ranks, "{routing} loops on {ranks} ranks");
            }
            links
        };
        (0..ranks * ranks).map(|pair| path(pair / ranks, pair % ranks)).collect()
    }

    const MOST_RANKS: usize = if cfg!(miri) { 6 } else { 40 };

    #[test]
    fn every_route_arrives_within_its_stated_hops() {
        for ranks in 1..=MOST_RANKS {
            let cube = ranks.next_power_of_two().ilog2() as usize;
            for (&routing, most) in Routing::ALL.iter().zip([1, 2, cube, 2]) {
                assert!(paths(routing, ranks).iter().all(|path| path.len() <= most), "{routing} on {ranks}");
            }
        }
    }

    #[test]
    fn links_never_wait_on_each_other_in_a_cycle() {
        for ranks in 1..=MOST_RANKS {
            for &routing in Routing::ALL {
                let mut waits: BTreeMap<Link, BTreeSet<Link>> = BTreeMap::new();
                for pair in paths(routing, ranks).iter().flat_map(|path| path.windows(2)) {
                    waits.entry(pair[0]).or_default().insert(pair[1]);
                }
                while !waits.is_empty() {
                    let waiting: BTreeSet<_> = waits.keys().copied().collect();
                    waits.retain(|_, on| !on.is_disjoint(&waiting));
                    assert!(waits.len() < waiting.len(), "{routing} on {ranks} ranks has a cycle");
                }
            }
        }
    }

    #[test]
    fn ranks_of_one_host_share_one_link_to_each_remote_rank() {
        let links: BTreeSet<_> = paths(Routing::Host, 8).into_iter().flatten().collect();
        for to in 3..8 {
            assert_eq!(links.iter().filter(|link| link.0 < 3 && link.1 == to).count(), 1);
        }
    }
}
