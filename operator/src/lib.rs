//! A Kubernetes operator for Node Feature Discovery.
//!
//! The [`controller`] keeps a [`world::World`] of cached facts up to date, [`plan::plan`] turns it into
//! writes, and the controller makes them. Only the controller and the [`cli`] do I/O.

pub mod cli;
pub mod controller;
mod election;

use nfd_planner::text;
pub use nfd_planner::{plan, state, world};

#[doc(hidden)]
pub use self::controller as shell;
