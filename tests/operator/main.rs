//! The operator on a real API server, under the RBAC that it ships with.
//!
//! A cluster takes seconds to start, so each module is one story on one cluster, told in steps.

mod config;
mod drift;
mod election;
mod first_install;
mod fleet;
mod labels;
mod migrating;
mod monitoring;
mod neighbours;
mod other_nfds;
mod outages;
mod packaging;
mod predecessor;
mod process;
mod releases;
mod rollouts;
mod shell;
mod stage;
mod takeover;
