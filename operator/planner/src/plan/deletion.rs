//! The plan for a deleted resource. Kubernetes collects its objects, and labels stay, unless it
//! asks for a prune: then stop the operands, prune, delete what they published, and let go.

use jiff::Timestamp;
use nfd_operands::{Component, Key, Kind, Object};

use super::converge::{self, Wanted};
use super::health::{fault_of, refusal_of};
use super::verdict::{Reason, Verdict};
use super::{Action, Cause, DELETIONS_A_PASS, Outcome, Scene, finalizers, orphans};
use crate::state::State;

pub fn plan(scene: Scene) -> Outcome {
    let mut outcome = Outcome::new(scene);
    let resource = scene.resource;
    let (Some(deleted), true) = (resource.deleted, finalizers::is_held(resource)) else { return outcome };
    outcome.basis.push(State::key(scene.namespace()));

    let objects = prune_objects(scene);
    let can_prune =
        scene.policy().prune && !objects.is_empty() && !scene.world.is_terminating(scene.namespace());
    let step = if can_prune && !outcome.has_passed(scene, deleted, scene.policy().progress_deadline) {
        stop_operands(scene, &mut outcome)
            .or_else(|| run_job(scene, objects, deleted, &mut outcome))
            .or_else(|| delete_published(scene, &mut outcome))
    } else {
        None
    };
    match step {
        Some(step) => {
            let message = format!(
                "{step}; the resource goes when that is done, after spec.rollout.progressDeadline, or when you set spec.prunerOnDelete to false"
            );
            outcome.verdicts.push(Verdict::working(Reason::Pruning, message));
        }
        None => outcome.actions.extend(finalizers::set(resource, false)),
    }
    outcome
}

/// From the revision that last ran well, whose image is known to work. Foreground deletion takes the
/// state early, and then the spec must do.
fn prune_objects<'a>(scene: Scene<'a>) -> &'a [Object] {
    let state = scene.world.state(scene.namespace());
    let revisions =
        state.and_then(|state| state.good.as_ref()).into_iter().chain(&scene.resource.desired.revision);
    revisions
        .map(|kept| kept.revision.prune.as_slice())
        .find(|objects| !objects.is_empty())
        .unwrap_or_default()
}

/// A live master would put the labels back.
fn stop_operands(scene: Scene, outcome: &mut Outcome) -> Option<&'static str> {
    let world = scene.world;
    outcome.basis.extend(
        Component::ALL
            .map(|component| Key::new(component.kind(), scene.namespace().clone(), component.name())),
    );
    let workloads: Vec<_> =
        world.workloads().filter(|(_, live, _)| live.is_controlled_by(&scene.resource.uid)).collect();
    for (key, live, _) in workloads.iter().filter(|(_, live, _)| !live.is_deleted) {
        outcome.actions.push(Action::Delete { key: Key::clone(key), uid: live.uid.clone() });
    }
    let has_pods =
        world.pods_in(scene.namespace()).any(|(_, pod)| !pod.template.is_empty() && !world.is_stranded(pod));
    (has_pods || !workloads.is_empty()).then_some("stopping NFD's pods")
}

fn run_job(
    scene: Scene,
    objects: &[Object],
    deleted: Timestamp,
    outcome: &mut Outcome,
) -> Option<&'static str> {
    let job = &objects.iter().find(|object| object.key.kind == Kind::Job)?.key;
    outcome.basis.push(job.clone());
    let live = scene.world.objects.get(job).filter(|live| scene.world.is_for(scene.resource, job, live));
    match live {
        Some(earlier) if earlier.created < deleted => {
            outcome.actions.push(Action::Delete { key: job.clone(), uid: earlier.uid.clone() });
        }
        Some(live) if live.progress.has_succeeded => return None,
        // A Job's template cannot be changed, so one that exists is left as it is.
        _ => objects.iter().filter(|object| live.is_none() || object.key != *job).for_each(|object| {
            converge::apply(scene, &Wanted { object, pace: None, if_missing: Cause::Change }, outcome);
        }),
    }
    let fault = match scene.roster.pods_of(&job.name) {
        [] => refusal_of(scene, job, deleted),
        pods => pods.iter().find_map(|entry| fault_of(entry.key, entry.pod)),
    };
    if let Some(fault) = fault {
        let way_out = "Set spec.prunerOnDelete to false to let go and keep the labels";
        let message = format!("the prune fails: {}. {way_out}", fault.message);
        outcome.verdicts.push(Verdict { message, ..fault });
    }
    Some("removing NFD's labels from the nodes")
}

fn delete_published(scene: Scene, outcome: &mut Outcome) -> Option<&'static str> {
    let published = Component::ALL.into_iter().flat_map(|component| orphans::published(scene, component));
    let deletions =
        published.take(DELETIONS_A_PASS).map(|(key, uid)| Action::Delete { key, uid: uid.clone() });
    outcome.actions.extend(deletions);
    (!outcome.actions.is_empty()).then_some("deleting NodeFeatures and topology objects")
}
