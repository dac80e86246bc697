//! Any file gives an error or edges with proper lengths, and the same on one rank as on three.

#![no_main]

#[allow(dead_code, unused_imports, reason = "the examples use more of it")]
#[path = "../../examples/cluster/reader/mod.rs"]
mod reader;

use reader::GraphFile;
use serrano::dist::Cluster;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = std::env::temp_dir().join(format!("serrano-fuzz-{}", std::process::id()));
    std::fs::write(&path, bytes).unwrap();
    let file = &GraphFile { path, columns: None, has_lengths: true };
    let edges_on = |ranks: usize| {
        let shares = Cluster::new().ranks(ranks).workers(1).run(|rank| async move {
            Ok(file.read(&rank).await.map(|list| list.edges).ok())
        });
        Some(shares.unwrap().into_iter().collect::<Option<Vec<_>>>()?.concat())
    };
    let edges = edges_on(1);
    assert!(edges.iter().flatten().all(|edge| edge.2.is_finite() && edge.2 >= 0.0));
    assert_eq!(edges_on(3), edges);
    std::fs::remove_file(&file.path).unwrap();
});
