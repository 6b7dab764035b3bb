//! The operator on a real API server, under the RBAC that it ships with.
//!
//! A cluster takes seconds to start, so each module is one story on one cluster, told in steps.

mod process;
#[expect(dead_code, reason = "the other stories follow")]
mod stage;
