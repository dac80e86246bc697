//! Attribute macros of serrano.
