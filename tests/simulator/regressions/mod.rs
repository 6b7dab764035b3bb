//! Faults that the operator once had, each as a script that fails without its fix.
//!
//! A script waits for the situation that it is about, and fails if that never comes. It runs under many
//! seeds, so that it cannot depend on the model's random draws.

mod blame;
mod budget;
mod fleet;
mod guard;
mod pools;
mod rollout;
mod script;
mod state;
mod topology;
mod view;
