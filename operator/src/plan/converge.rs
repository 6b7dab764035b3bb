//! The writes that make the cluster's objects what the state says they are to be.

use std::time::Duration;

use nfd_operands::{Key, Kind, Object, Pace, marks};

use super::verdict::{Reason, Verdict};
use super::{Action, Cause, Outcome, Scene, after, differences};
use crate::world::Live;

/// No watch reports the removal of someone else's object.
const RECHECK_TAKEN_NAME: Duration = Duration::from_secs(5);

/// How one object is to be.
pub struct Wanted<'a> {
    pub object: &'a Object,
    pub pace: &'a Pace,
    /// What a missing object means: that it is new, or that someone deleted it.
    pub if_missing: Cause,
}

/// Says so if someone else's object has this one's name. An account of another's is simply used.
pub fn name_taken(scene: Scene, key: &Key) -> Option<Verdict> {
    scene
        .world
        .objects
        .get(key)
        .filter(|live| key.kind != Kind::ServiceAccount && !scene.world.is_for(scene.resource, key, live))?;
    Some(Verdict::stalled(
        Reason::NameTaken,
        format!("{key} exists and is not this resource's; delete or rename it"),
    ))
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
        Some(live) if live.pace.as_ref().is_some_and(|live| live != pace) => Cause::Change,
        Some(live) if !live.is_controlled_by(&scene.resource.uid) && is_owned() => Cause::Change,
        Some(live) if !differences(object, live).is_empty() => Cause::Drift,
        Some(_) => return,
    };
    let Some(object) = with_text(scene, object, live.is_some()) else { return };
    let (owner, over) = (is_owned().then(|| scene.owner()), live.map(|live| live.uid.clone()));
    let action = Action::Apply { object, pace: pace.clone(), owner, over, cause };
    if !scene.memory.is_futile(&action, scene.world) {
        outcome.actions.push(action);
    }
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
pub fn remove_others(scene: Scene, wanted: &[Wanted], outcome: &mut Outcome) {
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
