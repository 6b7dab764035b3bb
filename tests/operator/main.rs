//! The operator on a real API server, under the RBAC that it ships with.
//!
//! A cluster takes seconds to start, so each module is one story on one cluster, told in steps.

mod config;
mod drift;
mod election;
mod facts;
mod faults;
mod fleet;
mod labels;
mod migrating;
mod monitoring;
mod neighbours;
mod others;
mod outages;
mod packaging;
mod predecessor;
mod process;
mod releases;
mod rollouts;
mod setbacks;
mod shell;
mod sparing;
mod stage;
mod takeover;
