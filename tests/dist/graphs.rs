//! The graph reader and the search of the examples.

use crate::cluster::Origin;
use crate::cluster::graph::{Graph, first_connected};
use crate::cluster::reader::GraphFile;
use crate::kit::{Scratch, ranks, run, try_run, variety};
use crate::search::Search;
use serrano::dist::Cluster;
use std::path::Path;

fn file(path: impl AsRef<Path>, has_lengths: bool) -> GraphFile {
    GraphFile { path: path.as_ref().into(), columns: None, has_lengths }
}

fn try_levels(cluster: Cluster, origin: &Origin, source: u64) -> Result<Vec<u64>, String> {
    let levels = try_run(cluster, async |rank| {
        let (input, source) = origin.load_search(&rank, source).await?;
        let graph = Graph::build(&rank, &input).await?;
        let search = Search::new(&rank, &graph);
        search.run(&rank, source).await?;
        assert_eq!(graph.count_errors(&rank, source, search.distances(), |_| 1.0).await?, 0);
        Ok(search.level_sizes(&rank).await)
    });
    levels.map(|mut levels| levels.remove(0)).map_err(|error| error.to_string())
}

fn levels(cluster: Cluster, origin: &Origin, source: u64) -> Vec<u64> {
    try_levels(cluster, origin, source).unwrap()
}

/// The edges of a file with their lengths, which three ranks have read.
fn read(contents: &[u8]) -> Result<Vec<(u64, u64, f64)>, String> {
    let scratch = Scratch::new(contents);
    let shares = try_run(ranks(3), async |rank| Ok(file(&scratch, true).read(&rank).await?.edges));
    shares.map(|shares| shares.concat()).map_err(|error| error.to_string())
}

#[test]
#[cfg_attr(miri, ignore = "reads files")]
fn real_graphs_have_their_published_levels_in_every_mode() {
    let Some(folder) = std::env::var_os("SERRANO_GRAPHS") else {
        return eprintln!("skipped: SERRANO_GRAPHS does not name a folder with karate.mtx and jagmesh7.mtx");
    };
    let jagmesh = "1 4 7 10 13 16 19 15 16 17 18 19 20 21 22 23 24 25 26 26 25 24 23 22 21 23 25 27 29 31 32 31 30 \
                   29 28 27 26 22 23 24 25 26 27 29 30 27 21 18 15 14 14 13 9 5 1";
    for (name, answer) in [("karate.mtx", "1 16 9 8"), ("jagmesh7.mtx", jagmesh)] {
        let input = Origin::File(file(Path::new(&folder).join(name), false));
        let answer: Vec<u64> = answer.split(' ').map(|size| size.parse().unwrap()).collect();
        for (index, cluster) in variety().into_iter().enumerate() {
            let cluster = cluster.ranks(1 + index % 5).reductions(index % 3 != 0);
            assert_eq!(levels(cluster, &input, 1), answer, "{name}");
        }
    }
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn a_kronecker_graph_has_the_same_valid_levels_in_every_mode() {
    let input = Origin::Kronecker { scale: 7 };
    let alone = levels(ranks(1), &input, first_connected(7).into());
    assert!(alone.len() > 2 && alone.iter().sum::<u64>() > 64, "{alone:?}");
    for cluster in variety() {
        assert_eq!(levels(cluster.ranks(3), &input, first_connected(7).into()), alone);
    }
}

#[test]
fn validation_rejects_each_kind_of_wrong_distance() {
    let scratch = Scratch::new("0 1\n1 2\n3 4");
    let far = f64::INFINITY;
    let errors = |distances: [f64; 5]| {
        run(ranks(1), async |rank| {
            let path = Origin::File(file(&scratch, true)).load(&rank, None).await?;
            Graph::build(&rank, &path).await?.count_errors(&rank, 0, distances.into(), |w| w).await
        })[0]
    };
    assert_eq!(errors([0.0, 1.0, 2.0, far, far]), 0);
    for wrong in [
        [0.0, 1.0, 3.0, far, far],
        [0.0, 1.0, 1.0, far, far],
        [0.0, 1.0, far, far, far],
        [0.0, 1.0, 2.0, 5.0, 6.0],
        [1.0, 2.0, 3.0, far, far],
    ] {
        assert!(errors(wrong) > 0, "{wrong:?}");
    }
}

#[test]
fn edge_lists_are_read_however_they_are_written() {
    let utf16: Vec<u8> =
        "\u{feff}10\t7\t0.5\r\n7\t900\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: &[&[u8]] = &[
        b"10 7 0.5\n7 900\n",
        b"# SNAP\n% KONECT\n// other\n\n  10\t7\t.5   # why\n7    900 1 1699999999",
        "\u{feff}source,target,weight\r\n10,7,0.5\r\n7, 900,\r\n,,\r\n".as_bytes(),
        b"My graph\r\"from\";\"to\";\"cost\"\r\"10\";\"7\";\"0,5\"\r7;900;1\r",
        b"Weight,Label,Target,Source\n0.5,\"a, b\",7,10\n1,c,900,7\n",
        b",a,b,c\n0,10,7,0.5\n1,7,900,1\n",
        b"1.0e+01 7.0 5e-1\n007 900.0 1D0\n",
        b"10 7 {'colour': 'red', 'weight': 0.5}\n7 900 {}\n",
        b"# caf\xe9\n10|7|0.5\n7|900\n",
        b"%%MatrixMarket matrix coordinate real general\n% about\n900 900 2\n10 7 0.5\n7 900 1\n",
        b"label\tFromNodeId\tToNodeId\tw\n\"#a b\"\t10\t7\t0.5\n# note\n\t7\t900\n",
        b",0,1,2\n0,10,7,0.5\n1,7,900,1\n",
        &utf16,
    ];
    for file in files {
        let edges = read(file);
        assert_eq!(edges, Ok(vec![(10, 7, 0.5), (7, 900, 1.0)]), "{}", String::from_utf8_lossy(file));
    }
    assert_eq!(read(b"Source,Target,Type\n1,2,Undirected\n").unwrap(), [(1, 2, 1.0)]);
}

#[test]
fn edges_that_are_given_a_length_of_one_are_counted_in_the_summary() {
    for (contents, end) in [
        ("1,2,0.5\n2,3,\n3,4,2\n", "from column 3, and of 1 for the 1 that have none"),
        ("1,2,0.5\n2,3,1\n", "with lengths from column 3"),
        ("from,to,weight\n1,2,\n", "each of length 1"),
    ] {
        let scratch = Scratch::new(contents.as_bytes());
        let summary =
            run(ranks(2), async |rank| Ok(file(&scratch, true).read(&rank).await?.summary)).remove(0);
        assert!(summary.ends_with(end), "{summary}");
    }
}

#[test]
fn a_bad_line_is_an_error_with_its_number() {
    let banner = "%%MatrixMarket matrix coordinate pattern symmetric\n";
    for (file, error) in [
        ("1 2\n3\n".into(), "line 2: an edge needs two"),
        ("1 2\r\n\r\n3 x\r\n".into(), "line 3: \"x\" is not a vertex id"),
        ("1 2\nfrom to\n".into(), "line 2: \"from\" is not a vertex id"),
        ("x 2\n".into(), "line 1: \"x\""),
        ("-1 2\n".into(), "line 1: \"-1\""),
        ("1.5 2\n".into(), "line 1: \"1.5\""),
        ("1.000 2\n".into(), "line 1: \"1.000\""),
        ("1,,2\n".into(), "line 1: \"\""),
        ("1 99999999999999999999\n".into(), "line 1: \"9999"),
        ("1 2 heavy\n".into(), "line 1: \"heavy\" is not a weight"),
        ("1,2,#N/A\n".into(), "line 1: \"#N/A\" is not a weight"),
        ("1 2 nan\n".into(), "line 1: \"nan\" is not a weight"),
        ("1;2;1,234\n".into(), "line 1: the comma in the weight \"1,234\" is ambiguous"),
        ("a b\nb c\n".into(), "line 2: \"b\" is not a vertex id"),
        ("ann ben\nben cy\n".into(), "no edges"),
        ("label,from,to\n#a,1,2\n".into(), "line 2: this may be a comment"),
        ("1 2\n\n2 3 -4\n".into(), "line 3: with a negative weight"),
        ("1,2,3\n2,3,\"two\nlines\"\n".into(), "line 2: a quoted field"),
        (banner.replace("pattern", "real") + "3 3 1\n1 2\n", "line 3: the matrix's field promises a value"),
        (banner.replace("pattern", "complex") + "3 3 1\n1 2 1 1\n", "are not lengths"),
        ("# nothing\n".into(), "no edges"),
        (format!("{banner}3 3 2\n1 2\n"), "it promises 2 entries, but the file has 1"),
        (format!("{banner}3 3 1\n0 2\n"), "line 3: vertex 0 is outside"),
        (format!("{banner}3 4 1\n1 2\n"), "line 2: a graph needs a square matrix"),
        (format!("{banner}3 3\n"), "line 2: expected the numbers"),
        (banner.replace("coordinate", "array"), "line 1: only the `coordinate`"),
    ] {
        let found = read(String::as_bytes(&file)).unwrap_err();
        assert!(found.contains(error), "{file:?} gave: {found}");
    }
}

#[test]
fn ids_with_gaps_cost_nothing_and_a_declared_vertex_needs_no_edge() {
    let sparse = Scratch::new("5 18446744073709551615\n5 5\n70 5\n");
    let sparse = Origin::File(file(&sparse, false));
    assert_eq!(levels(ranks(2), &sparse, u64::MAX), [1, 1, 1]);
    assert!(try_levels(ranks(2), &sparse, 6).unwrap_err().contains("no vertex 6"));
    let lonely =
        Scratch::new("%%MatrixMarket matrix coordinate pattern general\n9999999999 9999999999 1\n1 2\n");
    assert_eq!(levels(ranks(4), &Origin::File(file(&lonely, false)), 77), [1]);
}

#[test]
fn a_file_that_is_no_plain_edge_list_gives_its_true_levels_or_the_cause() {
    let matrix =
        |symmetry| format!("%%MatrixMarket matrix coordinate integer {symmetry}\n3 3 2\n1 2 -5\n3 1 4\n");
    /// A file, its `--columns`, and its levels or the cause.
    type Case<'a> = (&'a str, Option<&'a str>, Result<&'a [u64], &'a str>);
    let cases: [Case<'_>; 13] = [
        ("edge_id,source_id,target_id\n7,1,5\n8,1,6\n9,6,7\n", None, Ok(&[1, 2, 1])),
        (",0,1\n0,1,5\n1,1,6\n", None, Ok(&[1, 2])),
        ("1,5,1999-12-31\n5,6,\"a, #b\"\n", None, Ok(&[1, 1, 1])),
        (&matrix("general"), None, Ok(&[1, 1])),
        (&matrix("skew-symmetric"), None, Ok(&[1, 2])),
        ("7,1,5\n8,1,6\n9,6,7\n", None, Err("counts the lines")),
        ("7,1,5\n8,1,6\n9,6,7\n", Some("2,3"), Ok(&[1, 2, 1])),
        ("no,left,right\n7,1,5\n9,1,6\n", None, Err("line 1: \"no,left,right\"")),
        ("no,left,right\n7,1,5\n9,1,6\n", Some("2,3"), Ok(&[1, 2])),
        ("1 5 6\n5 7\n", None, Err("adjacency list")),
        ("3 3\n2 3\n1 3\n1 2\n", None, Err("METIS")),
        ("4 3\n2 3\n1 4\n1 4\n2 3\n", None, Err("METIS")),
        ("ann ben\n1 2\n", None, Err("line 1: \"ann ben\" is no edge")),
    ];
    for (contents, columns, wanted) in cases {
        let (scratch, columns) = (Scratch::new(contents), columns.map(|text| text.parse().unwrap()));
        match (try_levels(ranks(3), &Origin::File(GraphFile { columns, ..file(&scratch, false) }), 1), wanted)
        {
            (Ok(levels), Ok(wanted)) => assert_eq!(levels, wanted, "{contents:?}"),
            (Err(error), Err(cause)) if error.contains(cause) => {}
            (found, _) => panic!("{contents:?} gave {found:?}"),
        }
    }
}
