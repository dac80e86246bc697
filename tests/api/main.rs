//! What the public types and calls promise to the compiler. Most of these tests pass by compiling.

#![forbid(unsafe_code)]

mod generic;
mod layers;
mod types;
mod unnamed;
