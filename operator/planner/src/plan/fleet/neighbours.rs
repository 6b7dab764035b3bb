//! Other NFDs, and what earlier ones left. GPU and network operators each bring one.

use std::collections::BTreeSet;

use nfd_operands::{Args, Component, Key, Kind};

use crate::plan::status::verdict::{Reason, Verdict};
use crate::plan::{PlanContext, ResourcePlan, WarningReason, status};
use crate::state::{State, StoredRevision};
use crate::text::some_of;
use crate::world::{LiveObject, World};

/// Two masters with one instance undo each other's labels. Ours never stops for one that comes later.
pub fn forbids_master(ctx: PlanContext, state: &State, goal: &StoredRevision) -> Option<Verdict> {
    let (_, master) = goal.revision.workloads_of(Component::Master).next()?;
    let has_one = state.current().is_some_and(|current| current.revision.runs(Component::Master))
        || ctx.world.objects.contains_key(&master.workload.key);
    if has_one || ctx.policy().allows_second_master {
        return None;
    }
    let message = rival_master(ctx.world, &ctx.resource.desired.instance)?;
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
fn is_running(key: &Key, live: &LiveObject) -> bool {
    !live.is_deleted && (key.kind == Kind::DaemonSet || live.progress.desired > 0)
}

/// Masters and workers that are not this revision's.
fn others<'a>(
    ctx: PlanContext<'a>,
    ours: &'a StoredRevision,
) -> impl Iterator<Item = (&'a Key, &'a LiveObject, Component)> {
    ctx.world.workloads().filter(move |(key, live, component)| {
        let is_listed = !ours.revision.runs(*component)
            || ours.revision.workloads_of(*component).any(|(_, operand)| operand.workload.key == **key);
        let is_ours =
            key.namespace == *ctx.namespace() && is_listed && ctx.world.may_manage(ctx.resource, key, live);
        matches!(component, Component::Master | Component::Worker) && is_running(key, live) && !is_ours
    })
}

pub fn warn(ctx: PlanContext, state: &State, plan: &mut ResourcePlan) {
    let Some(current) = state.current() else { return };
    let mut found = others(ctx, current).map(|(key, ..)| key).peekable();
    if found.peek().is_some() {
        let message = format!(
            "another NFD runs here, and each can overwrite or remove the other's labels: {}; keep one NFD",
            some_of(found)
        );
        plan.warn(WarningReason::OtherNfd, message);
    }
    leftover_features(ctx, plan);
}

/// The master merges NodeFeatures of all namespaces, and those of others win over its own.
fn leftover_features(ctx: PlanContext, plan: &mut ResourcePlan) {
    let in_use: BTreeSet<_> =
        ctx.world.workloads().map(|(key, ..)| &key.namespace).chain([ctx.namespace()]).collect();
    let left: BTreeSet<_> = ctx
        .world
        .features
        .keys()
        .map(|key| &key.namespace)
        .filter(|namespace| !in_use.contains(namespace))
        .collect();
    if let Some(first) = left.first() {
        // Third parties' NodeFeatures may be there too, so each is named.
        let names = ctx.world.features.keys().filter(|key| key.namespace == **first).take(10);
        let message = format!(
            "an earlier NFD left NodeFeatures in {}, and their labels override ours; remove them, starting with `kubectl -n {first} delete nodefeatures",
            some_of(&left)
        );
        plan.warn(
            WarningReason::LeftoverNodeFeatures,
            status::with_arguments(message, names.map(|key| &key.name)),
        );
    }
}
