//! The operator on a real API server, under the RBAC that it ships with.
//!
//! A cluster takes seconds to start, so each test is one story on one cluster, told in steps.

mod config;
mod drift;
mod election;
mod faults;
mod first_install;
mod fleet;
mod freeze;
mod labels;
mod migrating;
mod monitoring;
mod neighbours;
mod other_nfds;
mod packaging;
mod predecessor;
mod process;
mod releases;
mod rollouts;
mod shell;
mod stage;
mod takeover;

const OPERATOR_BINARY: &str = env!("CARGO_BIN_EXE_nfd-operator-under-test");
