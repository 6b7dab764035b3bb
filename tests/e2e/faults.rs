//! Faults that hit a running install. Each time no label is lost, the operator says what is wrong, it
//! does not retry in a busy loop, and it recovers by itself.
//!
//! A test causes one fault and checks what is said of it; [`with_fault`] checks the rest. How long
//! recovery takes is for the benchmark to say.

mod connection;
mod control_plane;
mod fault_test;
mod objects;
mod pod_list;

use self::fault_test::{FaultTest, with_fault};
