//! Other NFDs, and what earlier ones left. GPU and network operators each bring one.

use std::collections::BTreeSet;

use nfd_operands::{Args, Component, Key, Kind};

use super::verdict::{Reason, Verdict};
use super::{Concern, Outcome, Scene, status};
use crate::state::{Kept, State};
use crate::text::some_of;
use crate::world::{Live, World};

/// Two masters with one instance undo each other's labels. Ours never stops for one that comes later.
pub fn forbids_master(scene: Scene, state: &State, goal: &Kept) -> Option<Verdict> {
    let master = goal.revision.operands.get(&Component::Master)?;
    let has_one =
        state.current().is_some_and(|current| current.revision.operands.contains_key(&Component::Master))
            || scene.world.objects.contains_key(&master.workload.key);
    if has_one || scene.policy().allows_second_master {
        return None;
    }
    let message = rival_master(scene.world, &scene.resource.desired.instance)?;
    Some(Verdict::stalled(Reason::OtherMaster, message))
}

/// For an install that has no master yet: names one that runs with its instance, and the ways out.
pub fn rival_master(world: &World, instance: &str) -> Option<String> {
    let (key, live, _) = world.workloads().find(|(key, live, component)| {
        *component == Component::Master
            && is_running(key, live)
            && Args::of_workload(&live.body).instance() == instance
    })?;
    let take_over = match live.helm_release() {
        Some(release) => format!(
            "To take it over, put this resource in namespace {} and set spec.adopt.helmRelease to {release}",
            key.namespace
        ),
        None => "Remove it".into(),
    };
    Some(format!(
        "{key} is another nfd-master with the same instance, and two would undo each other's labels. {take_over}; to run beside it, set spec.instance or spec.allowSecondMaster"
    ))
}

/// One that is scaled to nothing does no harm.
fn is_running(key: &Key, live: &Live) -> bool {
    !live.is_deleted && (key.kind == Kind::DaemonSet || live.progress.desired > 0)
}

/// Masters and workers that are not this revision's.
fn others<'a>(scene: Scene<'a>, ours: &'a Kept) -> impl Iterator<Item = (&'a Key, &'a Live, Component)> {
    scene.world.workloads().filter(move |(key, live, component)| {
        let is_listed =
            ours.revision.operands.get(component).is_none_or(|operand| operand.workload.key == **key);
        let is_ours =
            key.namespace == *scene.namespace() && is_listed && scene.world.is_for(scene.resource, key, live);
        matches!(component, Component::Master | Component::Worker) && is_running(key, live) && !is_ours
    })
}

pub fn warn(scene: Scene, state: &State, outcome: &mut Outcome) {
    let Some(current) = state.current() else { return };
    let mut found = others(scene, current).map(|(key, ..)| key).peekable();
    if found.peek().is_some() {
        let message = format!(
            "another NFD runs here, and each can overwrite or remove the other's labels: {}; keep one NFD",
            some_of(found)
        );
        outcome.warn(Concern::OtherNfd, message);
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
        // Third parties' NodeFeatures may be there too, so each is named.
        let names = scene.world.features.keys().filter(|key| key.namespace == **first).take(10);
        let message = format!(
            "an earlier NFD left NodeFeatures in {}, and their labels override ours; remove them, starting with `kubectl -n {first} delete nodefeatures",
            some_of(&left)
        );
        outcome
            .warn(Concern::LeftoverNodeFeatures, status::with_arguments(message, names.map(|key| &key.name)));
    }
}
