//! The plan for a deleted resource. Kubernetes collects its objects, and labels stay, unless it
//! asks for a prune: then stop the operands, prune, delete what they published, and let go.

use jiff::Timestamp;
use nfd_operands::{Component, Key, Kind, Object};

use super::apply::{self, DesiredObject, finalizers};
use super::fleet::orphans;
use super::{Action, Cause, MAX_DELETIONS, PlanContext, ResourcePlan};
use crate::plan::fleet::health::{fault_of, refusal_of};
use crate::plan::status::verdict::{Reason, Verdict};
use crate::state::State;

pub fn plan(ctx: PlanContext) -> ResourcePlan {
    let mut plan = ResourcePlan::new(ctx);
    let resource = ctx.resource;
    let (Some(deleted), true) = (resource.deleted, finalizers::is_held(resource)) else { return plan };
    plan.basis.push(State::key(ctx.namespace()));

    let objects = prune_objects(ctx);
    let can_prune = ctx.policy().prune && !objects.is_empty() && !ctx.world.is_terminating(ctx.namespace());
    let step = if can_prune && !plan.has_passed(ctx, deleted, ctx.policy().progress_deadline) {
        stop_operands(ctx, &mut plan)
            .or_else(|| run_job(ctx, objects, deleted, &mut plan))
            .or_else(|| delete_published(ctx, &mut plan))
    } else {
        None
    };
    match step {
        Some(step) => {
            let message = format!(
                "{step}; the resource goes when that is done, after spec.rollout.progressDeadline, or when you set spec.prunerOnDelete to false"
            );
            plan.verdicts.push(Verdict::working(Reason::Pruning, message));
        }
        None => plan.actions.extend(finalizers::set(resource, false)),
    }
    plan
}

/// From the revision that last ran well, whose image is known to work. Foreground deletion takes the
/// state early, and then the spec must do.
fn prune_objects<'a>(ctx: PlanContext<'a>) -> &'a [Object] {
    let state = ctx.world.state(ctx.namespace());
    let revisions =
        state.and_then(|state| state.good.as_ref()).into_iter().chain(&ctx.resource.desired.revision);
    revisions
        .map(|kept| kept.revision.prune.as_slice())
        .find(|objects| !objects.is_empty())
        .unwrap_or_default()
}

/// A live master would put the labels back.
fn stop_operands(ctx: PlanContext, plan: &mut ResourcePlan) -> Option<&'static str> {
    let world = ctx.world;
    plan.basis.extend(
        Component::ALL.map(|component| Key::new(component.kind(), ctx.namespace().clone(), component.name())),
    );
    let workloads: Vec<_> =
        world.workloads().filter(|(_, live, _)| live.is_controlled_by(&ctx.resource.uid)).collect();
    for (key, live, _) in workloads.iter().filter(|(_, live, _)| !live.is_deleted) {
        plan.actions.push(Action::Delete { key: Key::clone(key), uid: live.uid.clone() });
    }
    let has_pods =
        world.pods_in(ctx.namespace()).any(|(_, pod)| !pod.template.is_empty() && !world.is_stranded(pod));
    (has_pods || !workloads.is_empty()).then_some("stopping NFD's pods")
}

fn run_job(
    ctx: PlanContext,
    objects: &[Object],
    deleted: Timestamp,
    plan: &mut ResourcePlan,
) -> Option<&'static str> {
    let job = &objects.iter().find(|object| object.key.kind == Kind::Job)?.key;
    plan.basis.push(job.clone());
    let live = ctx.world.objects.get(job).filter(|live| ctx.world.may_manage(ctx.resource, job, live));
    match live {
        Some(earlier) if earlier.created < deleted => {
            plan.actions.push(Action::Delete { key: job.clone(), uid: earlier.uid.clone() });
        }
        Some(live) if live.progress.has_succeeded => return None,
        // A Job's template cannot be changed, so one that exists is left as it is.
        _ => objects.iter().filter(|object| live.is_none() || object.key != *job).for_each(|object| {
            apply::apply(ctx, &DesiredObject { object, strategy: None, if_missing: Cause::Change }, plan);
        }),
    }
    let fault = match ctx.pods.pods_of(&job.name) {
        [] => refusal_of(ctx, job, deleted),
        pods => pods.iter().find_map(|entry| fault_of(entry.key, entry.pod)),
    };
    if let Some(fault) = fault {
        let way_out = "Set spec.prunerOnDelete to false to let go and keep the labels";
        let message = format!("the prune fails: {}. {way_out}", fault.message);
        plan.verdicts.push(Verdict { message, ..fault });
    }
    Some("removing NFD's labels from the nodes")
}

fn delete_published(ctx: PlanContext, plan: &mut ResourcePlan) -> Option<&'static str> {
    let published = Component::ALL.into_iter().flat_map(|component| orphans::published(ctx, component));
    let deletions = published.take(MAX_DELETIONS).map(|(key, uid)| Action::Delete { key, uid: uid.clone() });
    plan.actions.extend(deletions);
    (!plan.actions.is_empty()).then_some("deleting NodeFeatures and topology objects")
}
