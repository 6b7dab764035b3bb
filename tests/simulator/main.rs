//! Runs the shipped reconciler against a model of the cluster, with faults. A seed decides everything.
//!
//! `SEED=n cargo test -p nfd-simulator many_seeds` replays one seed, and `SEEDS=n` sets how many run.
//! The same goes for `the_hold_keeps`, whose seeds are about `labelHold`, and for `seeds_with_pools`.

mod cache;
mod faults;
mod fields;
mod hold;
mod judgement;
mod model;
mod objections;
mod operator;
mod pools;
mod referee;
mod regressions;
mod rest;
mod seeds;
mod simulation;
mod specs;
mod story;

/// What went wrong, if an invariant does not hold.
type Check<T = ()> = Result<T, String>;

/// Fails the check with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}
use require;
