//! The writes that make the cluster's objects what the state says they are to be.

use std::time::Duration;

use nfd_operands::{Component, Key, Kind, Object, Pace, marks};

use super::health::Health;
use super::verdict::{Reason, Verdict};
use super::{Action, Cause, Concern, Outcome, Scene, after, differences, rollout};
use crate::state::State;
use crate::world::{Live, POD_MONITOR_CRD};

const WORKERS_START: Duration = Duration::from_secs(120);
/// No watch reports the removal of someone else's object.
const RECHECK_TAKEN_NAME: Duration = Duration::from_secs(5);

/// How one object is to be.
pub struct Wanted<'a> {
    pub object: &'a Object,
    /// Only a DaemonSet has one.
    pub pace: Option<&'a Pace>,
    /// What a missing object means: that it is new, or that someone deleted it.
    pub if_missing: Cause,
}

/// Applies all that the state wants, each object after those that it needs, and deletes the rest.
pub fn all(scene: Scene, state: &State, outcome: &mut Outcome) {
    let Some(current) = state.current() else { return };
    let if_missing = if state.change.is_some() { Cause::Change } else { Cause::Drift };
    let want = |object| Wanted { object, pace: None, if_missing };
    let operands = Component::ALL
        .map(|component| Some((state.operand(component)?, rollout::pace_of(scene, state, component))));

    let mut wanted: Vec<_> = state.needs().into_iter().map(want).collect();
    wanted.sort_by_key(|wanted| wanted.object.key.kind);
    wanted.extend(
        operands
            .iter()
            .flatten()
            .map(|(operand, pace)| Wanted { pace: Some(pace), ..want(&operand.workload) }),
    );
    wanted.extend(operands.iter().flatten().flat_map(|(operand, _)| &operand.policies).map(want));
    match &current.revision.monitor {
        Some(_) if !scene.world.serves(Kind::PodMonitor) => {
            outcome.warn(Concern::NoEffect, format!("spec.podMonitor: the cluster has no CRD {POD_MONITOR_CRD}; install the Prometheus Operator"));
        }
        monitor => wanted.extend(monitor.iter().map(want)),
    }

    let held_back = master_to_hold_back(scene, state, outcome);
    for wanted in wanted.iter().filter(|wanted| Some(&wanted.object.key) != held_back) {
        apply(scene, wanted, outcome);
    }
    remove_others(scene, &wanted, outcome);
}

/// A master strips a node that has no NodeFeature. If it was deleted along with the workers, whose
/// NodeFeatures may have gone too, it waits for them to publish, but not for one that never does.
fn master_to_hold_back<'a>(scene: Scene, state: &'a State, outcome: &mut Outcome) -> Option<&'a Key> {
    let master = &state.operand(Component::Master)?.workload.key;
    let workers = state.operand(Component::Worker).filter(|_| !scene.world.objects.contains_key(master))?;
    let created = scene.world.objects.get(&workers.workload.key).map_or(scene.now, |live| live.created);
    let must_wait = scene.world.nodes.values().any(|node| !node.labels.is_empty())
        && !Health::of(scene, workers).is_complete()
        && !outcome.has_passed(scene, created, WORKERS_START);
    must_wait.then_some(master)
}

/// Says so if someone else's object has this one's name. An account of another's is simply used.
pub fn name_taken(scene: Scene, key: &Key) -> Option<Verdict> {
    let live =
        scene.world.objects.get(key).filter(|live| {
            key.kind != Kind::ServiceAccount && !scene.world.is_for(scene.resource, key, live)
        })?;
    let way_out = match live.helm_release() {
        Some(release) => format!("to take it over, set spec.adopt.helmRelease to {release}"),
        None if live.component.is_some() => {
            "it runs NFD, so deleting it may cost labels; see the migration guide".into()
        }
        None => "delete or rename it".into(),
    };
    Some(Verdict::stalled(Reason::NameTaken, format!("{key} exists and is not this resource's; {way_out}")))
}

/// Applies an object, unless the live one already is what it should be: a no-op is still a write.
pub fn apply(scene: Scene, &Wanted { object, pace, if_missing }: &Wanted, outcome: &mut Outcome) {
    let is_owned = || !object.key.namespace.is_empty() && !object.is_for_prune();
    let live = scene.world.objects.get(&object.key);
    let cause = match live {
        None => if_missing,
        Some(live) if !scene.world.is_for(scene.resource, &object.key, live) => {
            if let Some(verdict) = name_taken(scene, &object.key) {
                outcome.verdicts.push(verdict);
                outcome.wake_at(after(scene.now, RECHECK_TAKEN_NAME));
            }
            return;
        }
        Some(live) if live.is_deleted => {
            let message = format!("{} is being deleted, and is made again once it is gone", object.key);
            return outcome.verdicts.push(Verdict::working(Reason::Recovering, message));
        }
        Some(live) if live.digest.as_ref() != Some(&object.digest) => {
            let is_anothers = live.has_other_author || !live.is_marked && object.key.kind.is_workload();
            if is_anothers { Cause::TakeOver } else { Cause::Change }
        }
        Some(live) if live.pace.as_ref().zip(pace).is_some_and(|(live, wanted)| live != wanted) => {
            Cause::Change
        }
        Some(live) if !live.is_controlled_by(&scene.resource.uid) && is_owned() => Cause::Change,
        Some(live) if !differences(object, live).is_empty() => Cause::Drift,
        Some(_) => return,
    };
    let Some(object) = with_text(scene, object, live.is_some()) else {
        let message = format!(
            "{} was deleted, and its config is too long to be kept in the state; put that config back into the spec",
            object.key
        );
        return outcome.verdicts.push(Verdict::stalled(Reason::ConfigMapMissing, message));
    };
    let (owner, over) = (is_owned().then(|| scene.owner()), live.map(|live| live.uid.clone()));
    let action = Action::Apply { object, pace: pace.cloned().unwrap_or(Pace::OnDelete), owner, over, cause };
    if live.is_some_and(|live| scene.memory.is_futile(&action, live)) {
        let message = format!(
            "{} is not stored as the operator applies it; unless that is meant, exempt it from the mutating webhook or policy",
            action.key()
        );
        return outcome.warn(Concern::WriteMutated, message);
    }
    outcome.actions.push(action);
}

/// The state keeps a long config by name alone, so its text must come from the spec.
fn with_text(scene: Scene, object: &Object, exists: bool) -> Option<Object> {
    if exists || object.key.kind != Kind::ConfigMap || object.body.get("data").is_some() {
        return Some(object.clone());
    }
    let desired = scene.resource.desired.revision.as_ref()?;
    desired.revision.objects().into_iter().find(|desired| desired.key == object.key).cloned()
}

/// Deletes the resource's objects that are no longer wanted.
fn remove_others(scene: Scene, wanted: &[Wanted], outcome: &mut Outcome) {
    let is_the_resources = |key: &Key, live: &Live| match &*key.namespace {
        "" => live.is_marked && live.label(marks::NAMESPACE) == Some(scene.namespace()),
        _ => {
            key.namespace == *scene.namespace()
                && live.is_marked
                && scene.world.is_for(scene.resource, key, live)
        }
    };
    for (key, live) in scene.world.objects.iter().rev() {
        let is_unwanted = !live.is_deleted && !wanted.iter().any(|wanted| wanted.object.key == *key);
        if is_unwanted
            && is_the_resources(key, live)
            && live.label(marks::COMPONENT) != Some(marks::PRUNE)
            && !is_mounted(scene, key)
        {
            outcome.actions.push(Action::Delete { key: key.clone(), uid: live.uid.clone() });
        }
    }
}

fn is_mounted(scene: Scene, key: &Key) -> bool {
    let mut pods = scene.world.pods_in(scene.namespace());
    key.kind == Kind::ConfigMap && pods.any(|(_, pod)| pod.config_map.as_ref() == Some(&key.name))
}
