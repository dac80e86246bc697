//! Any file gives an error or edges, and those edges survive being written out and read again.

#![no_main]

#[path = "../../examples/cluster/reader.rs"]
mod reader;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Ok(list) = reader::read(file) else { return };
    assert!(list.edges.iter().all(|edge| edge.2.is_finite()));
    assert_eq!(list.negative_weight.is_some(), list.edges.iter().any(|edge| edge.2 < 0.0));
    if !list.edges.is_empty() {
        let text: String = list.edges.iter().map(|(from, to, weight)| format!("{from} {to} {weight:e}\n")).collect();
        assert_eq!(reader::read(text.as_bytes()).unwrap().edges, list.edges);
    }
});
