//! Every decision of the operator. No I/O, and no clock.
//!
//! [`plan::plan`] turns a [`world::World`] of facts into writes. What cannot be derived from those
//! facts is kept in a [`state::State`].

pub mod plan;
pub mod state;
pub mod text;
pub mod world;
