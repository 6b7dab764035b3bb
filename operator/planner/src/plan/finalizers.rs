//! A resource has a finalizer only while it asks for a prune, so that deletion cannot hang by default.

use super::verdict::Verdict;
use super::{Action, Outcome, Scene};
use crate::world::Resource;

/// Holds a deleted resource until its labels are pruned.
pub const PRUNE_FINALIZER: &str = "nfd.kubernetes.io/prune";

/// Ours, then those of the Go operator after and before its rewrite.
const KNOWN: [&str; 3] = [PRUNE_FINALIZER, "nfd-finalizer", "foreground-deletion"];

pub fn is_held(resource: &Resource) -> bool {
    resource.finalizers.iter().any(|name| KNOWN.contains(&name.as_str()))
}

/// Leaves the resource with our finalizer or with none that we know. Others' stay.
pub(super) fn set(resource: &Resource, holds: bool) -> Option<Action> {
    let stays = |name: &&String| !KNOWN.contains(&name.as_str()) || holds && *name == PRUNE_FINALIZER;
    let mut finalizers: Vec<_> = resource.finalizers.iter().filter(stays).cloned().collect();
    if holds && !finalizers.iter().any(|name| name == PRUNE_FINALIZER) {
        finalizers.push(PRUNE_FINALIZER.into());
    }
    (finalizers != resource.finalizers).then(|| Action::SetFinalizers {
        key: resource.key.clone(),
        version: resource.version.clone(),
        finalizers,
    })
}

/// A resource that never ran has no labels, and its prune would remove another NFD's.
pub(super) fn hold_for_prune(scene: Scene, runs: bool, outcome: &mut Outcome) {
    if scene.resource.spec.is_ok() {
        outcome.actions.extend(set(scene.resource, scene.policy().prune && runs));
    }
}

/// All that is done for a resource that is not served.
pub(super) fn release(scene: Scene, verdict: Verdict) -> Outcome {
    let mut outcome = Outcome::new(scene);
    outcome.actions.extend(set(scene.resource, false));
    outcome.verdicts.extend(scene.resource.deleted.is_none().then_some(verdict));
    outcome
}
