//! Every decision of the operator. This crate does no I/O and reads no clock.
//!
//! [`plan::plan`] turns a [`world::World`] of cached facts into writes. What cannot be derived from those
//! facts is stored in a [`state::State`]. [`reconcile::Reconciler`] carries a plan out through a trait,
//! which the controller implements with kube and the simulator with a model.

mod aliases;
pub mod evaluation;
pub mod forecast;
pub mod plan;
pub mod reconcile;
pub mod state;
pub mod surveyor;
pub mod text;
pub mod usage;
pub mod world;
