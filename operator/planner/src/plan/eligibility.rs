//! Which resources are served: those in an allowed namespace that no other has a better claim over.

use std::cmp::Reverse;

use nfd_operands::{Args, Component};

use super::PRUNE_FINALIZER;
use crate::plan::status::verdict::{Reason, Verdict};
use crate::world::{ALLOW_LABEL, Resource, World};

pub enum Eligibility {
    Served,
    Refused(Verdict),
}

pub fn of_all(world: &World) -> Vec<(&Resource, Eligibility)> {
    let mut resources: Vec<_> = world.resources.values().collect();
    resources.sort_by_cached_key(|resource| {
        (Reverse(claim(world, resource)), resource.created, &resource.key.name, &resource.key.namespace)
    });
    let mut judged: Vec<(&Resource, Eligibility)> = Vec::new();
    for resource in resources {
        let served = judged.iter().filter(|(_, eligibility)| matches!(eligibility, Eligibility::Served));
        let mut conflicts = served.filter_map(|(winner, _)| conflict(resource, winner));
        let refusal = not_allowed(world, resource).or_else(|| conflicts.next());
        judged.push((resource, refusal.map_or(Eligibility::Served, Eligibility::Refused)));
    }
    judged
}

/// How firmly a resource holds an install. Editing `instance` cannot take another's.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    None,
    /// Its workloads are gone, and its prune is not over.
    Pruning,
    Workloads,
    WorkloadsWithItsInstance,
}

fn claim(world: &World, resource: &Resource) -> Claim {
    let controlled = world.workloads().filter(|(_, live, _)| live.is_controlled_by(&resource.uid));
    let claims = controlled.map(|(_, live, component)| {
        if component == Component::Master
            && Args::of_workload(&live.body).instance() == resource.desired.instance
        {
            Claim::WorkloadsWithItsInstance
        } else {
            Claim::Workloads
        }
    });
    let is_pruning =
        resource.deleted.is_some() && resource.finalizers.iter().any(|name| name == PRUNE_FINALIZER);
    claims.max().unwrap_or(if is_pruning { Claim::Pruning } else { Claim::None })
}

fn not_allowed(world: &World, resource: &Resource) -> Option<Verdict> {
    let namespace = &resource.key.namespace;
    if world.allows(namespace) {
        return None;
    }
    let way_out = if world.settings.watch_namespaces.is_empty() {
        format!("run `kubectl label namespace {namespace} {ALLOW_LABEL}=true`")
    } else {
        "add it to the operator's WATCH_NAMESPACE".into()
    };
    let message = format!(
        "NFD can read every node and change its labels, so namespace {namespace} must be allowed first; {way_out}"
    );
    Some(Verdict::stalled(Reason::NamespaceNotAllowed, message))
}

fn conflict(resource: &Resource, winner: &Resource) -> Option<Verdict> {
    let message = if winner.key.namespace == resource.key.namespace {
        format!("{} already runs NFD in this namespace; delete one of the two", winner.key)
    } else if winner.desired.instance == resource.desired.instance
        && resource.spec.is_ok()
        && winner.spec.is_ok()
    {
        let instance = &winner.desired.instance;
        format!(
            "{} already runs NFD with spec.instance {instance:?}; delete one of the two, or give this one another instance",
            winner.key
        )
    } else {
        return None;
    };
    Some(Verdict::stalled(Reason::Conflict, message))
}
