//! Runs the seeds, and shows the trace of one that fails.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::story::Story;

const SEEDS: u64 = 10_000;
const THREADS: usize = 2;

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok()?.parse().ok()
}

/// Runs one seed, and prints all that happens.
fn replay(seed: u64) {
    let mut story = Story::new(seed, true);
    let outcome = story.run();
    println!("{}", story.sim.cluster.trace.unwrap_or_default().join("\n"));
    assert_eq!(outcome, Ok(()), "SEED={seed} replays this");
}

#[test]
fn many_seeds_keep_every_invariant() {
    if let Some(seed) = variable("SEED") {
        return replay(seed);
    }
    let (next, end, failures) =
        (AtomicU64::new(0), variable("SEEDS").unwrap_or(SEEDS), Mutex::new(Vec::new()));
    let work = || {
        for seed in
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < end)
        {
            if let Err(violation) = Story::new(seed, false).run() {
                failures.lock().unwrap().push((seed, violation));
            }
        }
    };
    std::thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));

    let mut failures = failures.into_inner().unwrap();
    failures.sort();
    failures.iter().take(100).for_each(|(seed, violation)| println!("seed {seed} fails: {violation}"));
    if let Some((seed, _)) = failures.first() {
        println!("{} of {end} seeds fail. The first:", failures.len());
        replay(*seed);
    }
    assert_eq!(failures, [], "these did not fail again, so the simulator is not deterministic");
}

#[test]
fn a_seed_always_tells_the_same_story() {
    let trace = |seed| {
        let mut story = Story::new(seed, true);
        (story.run(), story.sim.cluster.trace)
    };
    assert_eq!(trace(1), trace(1));
    assert_ne!(trace(1), trace(2));
}

/// Seeds that fail without the fix that they name. A change to the model's draws gives them other stories.
macro_rules! regressions {
    ($($name:ident: $seed:literal,)*) => {$(
        #[test]
        fn $name() {
            replay($seed);
        }
    )*};
}

regressions! {
    a_restart_does_not_unstall_a_rollback: 12,
    a_sound_spec_is_not_blamed_for_workers_that_a_webhook_lets_spread: 1612,
    a_harmless_spec_between_two_others_keeps_the_guard: 1248,
    a_pod_that_a_taint_would_keep_away_counts_in_the_budget: 0,
    a_spec_is_not_blamed_for_what_the_one_before_takes: 49,
    a_label_is_not_owed_where_no_worker_runs: 171,
    a_late_topology_event_restarts_no_updater: 948,
    taking_over_half_an_install_deletes_no_workers: 1128,
    a_new_master_on_the_old_ones_node_is_seen_to_lead: 1435,
    replacing_an_excused_pod_does_not_widen_the_budget: 6413,
}
