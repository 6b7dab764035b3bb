//! Chooses the nodes that get a new worker first, and replaces their pods.
//!
//! The DaemonSet has the new template and replaces nothing by itself, so deleting a pod is all it takes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nfd_operands::{Key, Kind, Name, UpdateStrategy, WorkloadId};

use super::Rollout;
use crate::plan::fleet::coverage::tolerates;
use crate::plan::fleet::health::Health;
use crate::plan::{Action, ResourcePlan};
use crate::state::Canary;
use crate::world::{Labels, Pod};

/// How long a pod that is not Ready counts as starting.
const START_UP: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct CanaryProgress<'a> {
    pub canaries: Vec<Canary>,
    /// Those of their new pods that are Ready.
    pub ready: Vec<(&'a Key, &'a Pod)>,
    pub deletions: Vec<Action>,
}

/// Each workload has canaries of its own.
pub fn advance<'a>(
    rollout: Rollout,
    workloads: &[(WorkloadId, Health<'a>)],
    plan: &mut ResourcePlan,
) -> CanaryProgress<'a> {
    let mut progress = CanaryProgress::default();
    for (id, workers) in workloads {
        replace_pods(rollout, workers, choose(rollout, id, workers), &mut progress, plan);
    }
    progress
}

fn replace_pods<'a>(
    rollout: Rollout,
    workers: &Health<'a>,
    canaries: Vec<Canary>,
    progress: &mut CanaryProgress<'a>,
    plan: &mut ResourcePlan,
) {
    let pod_on = |pods: &[(&'a Key, &'a Pod)], node: &Name| {
        pods.iter().copied().find(|(_, pod)| pod.node.as_ref() == Some(node))
    };
    let new: Vec<_> = canaries
        .iter()
        .filter_map(|canary| pod_on(&workers.new, &canary.node))
        .filter(|(_, pod)| pod.is_ready)
        .collect();
    let old: Vec<_> = canaries
        .iter()
        .filter_map(|canary| pod_on(&workers.old, &canary.node))
        .filter(|(_, pod)| !pod.is_deleted)
        .collect();
    plan.basis.extend(new.iter().chain(&old).map(|(key, _)| Key::clone(key)));
    plan.basis.extend(canaries.iter().map(|canary| Key::global(Kind::Node, canary.node.clone())));

    // Canaries keep within the budget too, so a worker that crashes at once hits few of them.
    let budget = rollout.ctx.policy().max_unavailable.of(workers.desired).max(1);
    let room = budget.saturating_sub(unavailable(rollout, workers, &canaries, plan));
    let (serving, broken): (Vec<_>, Vec<_>) = old.iter().partition(|(_, pod)| pod.is_ready);
    let due = broken.into_iter().chain(serving.into_iter().take(room));
    // Where a webhook has overruled OnDelete, the controller is already spending the budget,
    // unless dead nodes have used that up.
    let is_held =
        workers.stuck > 0 || workers.observed.is_some_and(|live| live.pace == Some(UpdateStrategy::OnDelete));
    let delete = |(key, pod): (&Key, &Pod)| Action::Delete { key: key.clone(), uid: pod.uid.clone() };
    progress.deletions.extend(due.filter(|_| is_held).map(delete));
    progress.ready.extend(new);
    progress.canaries.extend(canaries);
}

/// The workers that are on their way, also from an earlier change. An old one that stays broken is not
/// waited for, since this change may be its cure.
fn unavailable(rollout: Rollout, workers: &Health, canaries: &[Canary], plan: &mut ResourcePlan) -> usize {
    let mut is_broken = |pod: &Pod| {
        !pod.is_deleted && (pod.fault.is_some() || plan.has_passed(rollout.ctx, pod.since, START_UP))
    };
    let is_serving = |pod: &Pod| pod.is_ready && !pod.is_deleted;
    let old = workers.old.iter().filter(|(_, pod)| !is_serving(pod) && !is_broken(pod));
    let starting = old.chain(workers.new.iter().filter(|(_, pod)| !is_serving(pod)));
    let mut nodes: BTreeSet<_> = starting.filter_map(|(_, pod)| pod.node.as_ref()).collect();

    let pods = || workers.new.iter().chain(&workers.old).map(|(_, pod)| *pod);
    let mut absent = 0;
    for Canary { node, .. } in canaries {
        let pod = pods().find(|pod| pod.node.as_ref() == Some(node));
        absent += usize::from(pod.is_none());
        nodes.extend(pod.is_some_and(|pod| !is_serving(pod)).then_some(node));
    }
    nodes.len() + absent.max(workers.expected().saturating_sub(pods().count()))
}

/// Keeps the canaries that can still tell something, and adds one for each kind of hardware that has none.
fn choose(rollout: Rollout, id: &WorkloadId, workers: &Health) -> Vec<Canary> {
    let has_pod =
        |node: &Name| workers.new.iter().chain(&workers.old).any(|(_, pod)| pod.node.as_ref() == Some(node));
    let are_pods_missing = workers.new.len() + workers.old.len() < workers.expected();
    let can_tell = |canary: &&Canary| {
        canary.pool == id.pool
            && rollout.ctx.world.nodes.get(&canary.node).is_some_and(|node| node.is_ready)
            && (has_pod(&canary.node) || are_pods_missing)
    };
    let mut canaries: Vec<_> = rollout.change.canaries.iter().filter(can_tell).cloned().collect();
    if !canaries.is_empty() && workers.old.is_empty() {
        return canaries;
    }
    for Candidate { node, labels, .. } in candidates(rollout, workers) {
        if canaries.len() >= rollout.ctx.policy().max_canaries {
            break;
        }
        if !canaries.iter().any(|canary| canary.node == *node || canary.labels == *labels) {
            canaries.push(Canary { node: node.clone(), labels: labels.clone(), pool: id.pool.clone() });
        }
    }
    canaries
}

/// A node that could be a canary. Its fields are in the order in which they count.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate<'a> {
    /// Whether a label is owed to it, and how many of its labels are guarded.
    stake: Reverse<(bool, usize)>,
    /// Of nodes that are alike, one whose worker is down anyway costs nothing.
    is_serving: bool,
    node: &'a Name,
    labels: &'a Labels,
}

/// The best come first.
fn candidates<'a>(Rollout { ctx, change, .. }: Rollout<'a>, workers: &Health) -> Vec<Candidate<'a>> {
    let groups = change.baseline.groups.iter().filter(|group| group.is_owed || !group.guarded.is_empty());
    let stakes: BTreeMap<_, _> = groups
        .flat_map(|group| group.nodes.iter().map(|node| (node, (group.is_owed, group.guarded.len()))))
        .collect();
    let candidate = |(_, pod): &(&Key, &Pod)| {
        let (name, node) = ctx.world.nodes.get_key_value(pod.node.as_ref()?)?;
        let admits_a_new_pod = node.taints.iter().all(|taint| tolerates(workers.operand, taint));
        (admits_a_new_pod && !pod.is_deleted).then(|| Candidate {
            stake: Reverse(stakes.get(name).copied().unwrap_or_default()),
            is_serving: pod.is_ready,
            node: name,
            labels: &node.labels,
        })
    };
    // A node that already has a new pod, as after a pre-emption, serves without another restart.
    let is_telling =
        |Candidate { stake: Reverse((is_owed, _)), .. }: &Candidate| *is_owed || workers.old.is_empty();
    let new = workers.new.iter().filter_map(candidate).filter(is_telling);
    let mut candidates: Vec<_> = workers.old.iter().filter_map(candidate).chain(new).collect();
    candidates.sort_unstable();
    candidates
}
