//! Warnings about what else is in the cluster.

use std::collections::BTreeSet;

use nfd_operands::Kind;

use super::{Outcome, Scene};
use crate::state::State;
use crate::text::some_of;
use crate::world::POD_MONITOR_CRD;

pub fn warn(scene: Scene, state: &State, outcome: &mut Outcome) {
    let Some(current) = state.current() else { return };
    if current.revision.monitor.is_some() && !scene.world.serves(Kind::PodMonitor) {
        let message = format!(
            "spec.podMonitor: the cluster has no CRD {POD_MONITOR_CRD}; install the Prometheus Operator"
        );
        outcome.warn("NoEffect", message);
    }
    leftover_features(scene, outcome);
}

/// The master merges NodeFeatures of all namespaces, and those of others win over its own.
fn leftover_features(scene: Scene, outcome: &mut Outcome) {
    let in_use: BTreeSet<_> =
        scene.world.workloads().map(|(key, ..)| &key.namespace).chain([scene.namespace()]).collect();
    let left: BTreeSet<_> = scene
        .world
        .features
        .keys()
        .map(|key| &key.namespace)
        .filter(|namespace| !in_use.contains(namespace))
        .collect();
    if let Some(first) = left.first() {
        let message = format!(
            "an earlier NFD left NodeFeatures in {}, and their labels override ours; remove them with `kubectl -n {first} delete nodefeatures --all`",
            some_of(&left)
        );
        outcome.warn("LeftoverNodeFeatures", message);
    }
}
