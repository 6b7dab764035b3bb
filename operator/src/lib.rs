//! A Kubernetes operator for Node Feature Discovery.
//!
//! [`controller`] keeps a [`world::World`] of facts up to date, [`plan::plan`] turns it into writes, and
//! the shell makes them. Only the shell and the [`cli`] do I/O.

pub mod cli;
pub mod controller;
mod election;

use nfd_planner::text;
pub use nfd_planner::{plan, state, world};

#[doc(hidden)]
pub use self::controller as shell;
