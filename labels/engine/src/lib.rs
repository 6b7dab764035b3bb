//! What NFD puts on a node, and why. No I/O.

pub mod template;
