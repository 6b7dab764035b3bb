//! The `NodeFeatureDiscovery` API, the shapes of NFD's own resources, and the CRDs made from both.
//!
//! Doc comments on the API's fields become the text of `kubectl explain`.

mod components;
pub mod definitions;
mod nfd;
mod operations;
mod schema;
mod spec;
mod status;

pub use components::*;
pub use operations::*;
pub use spec::*;
pub use status::*;
