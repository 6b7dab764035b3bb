//! The operator on a real API server, under the RBAC that it ships with.
//!
//! A cluster takes seconds to start, so each module is one story on one cluster, told in steps.

mod config;
mod drift;
mod election;
mod faults;
mod labels;
mod monitoring;
mod neighbours;
mod outages;
mod packaging;
mod process;
mod releases;
mod rollouts;
mod stage;
