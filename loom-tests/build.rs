//! Selects `primitives::loom` for this package alone, so that no other crate sees the flag.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cfg=serrano_core_model");
}
