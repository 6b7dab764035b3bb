//! The operator's pure modules, compiled from the same files, but optimised.
//!
//! The simulator needs that speed. Optimising the operator's own crate would bring it too, but would
//! also optimise its HTTP client, and slow down every build.

#[path = "../../operator/src/plan/mod.rs"]
pub mod plan;
#[path = "../../operator/src/state/mod.rs"]
pub mod state;
#[path = "../../operator/src/text.rs"]
mod text;
#[path = "../../operator/src/world/mod.rs"]
pub mod world;
