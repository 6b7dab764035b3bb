//! Which nodes a DaemonSet leaves out. Its controller decides that; this only reads the verdict.

use std::collections::BTreeSet;
use std::time::Duration;

use nfd_crds::NodesStatus;
use nfd_operands::{Component, Name, Operand};
use serde_json::Value;

use super::{Outcome, Scene, count};
use crate::state::State;
use crate::text::some_of;
use crate::world::{Node, Taint};

/// A node this young may be news to the controller.
const NEW_NODE: Duration = Duration::from_secs(5);

/// The nodes that have one of a component's pods, in whatever state.
pub struct Coverage<'a> {
    operand: Option<&'a Operand>,
    covered: BTreeSet<&'a Name>,
    /// Whether every pod that should exist does, so that a node without one is not just between pods.
    pub is_settled: bool,
}

impl<'a> Coverage<'a> {
    pub fn of(scene: Scene<'a>, state: &'a State, component: Component) -> Self {
        let operand = state.operand(component).map(|operand| &**operand);
        let name = operand.map_or(component.name(), |operand| &operand.workload.key.name);
        let pods = scene.roster.pods_of(name);
        let covered = pods.iter().filter_map(|entry| entry.pod.node.as_ref()).collect();
        let is_whole = operand.is_none_or(|operand| {
            let present = pods.iter().filter(|entry| !entry.pod.is_deleted || entry.is_stranded).count();
            scene.world.objects.get(&operand.workload.key).is_some_and(|live| {
                let progress = &live.progress;
                live.digest.as_ref() == Some(&operand.workload.digest)
                    && progress.is_observed
                    && progress.scheduled >= progress.desired
                    && present >= progress.desired + progress.misscheduled
            })
        });
        Self { operand, covered, is_settled: is_whole && state.change.is_none() && !scene.world.is_blind }
    }

    pub fn is_switched_off(&self) -> bool {
        self.operand.is_none()
    }

    pub fn lacks(&self, node: &Name) -> bool {
        !self.covered.contains(node)
    }

    /// A taint of the node that the pods do not tolerate.
    pub fn repelling(&self, node: &'a Node) -> Option<&'a Taint> {
        let tolerations = self.operand?.tolerations();
        node.taints.iter().find(|taint| !is_tolerated(taint, tolerations))
    }

    /// Whether a taint or label of NFD's own may be what keeps the pod away. Removing it would bring
    /// the pod back, which would bring it back, for ever.
    pub fn is_nfds_doing(&self, node: &'a Node) -> bool {
        let Some(operand) = self.operand else { return false };
        let (pod, tolerations) = (&operand.template()["spec"], operand.tolerations());
        let required = &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let terms = required["nodeSelectorTerms"].as_array().into_iter().flatten();
        let tested = terms
            .flat_map(|term| term["matchExpressions"].as_array().into_iter().flatten())
            .filter_map(|test| test["key"].as_str());
        let selected = pod["nodeSelector"].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        tested.chain(selected).any(|key| node.labels.get(key).is_some())
            || node.taints.iter().any(|taint| taint.is_nfds && !is_tolerated(taint, tolerations))
    }
}

/// Counts the Linux nodes that have no worker, and says why. While pods come and go, the last count stays.
pub(super) fn without_worker(scene: Scene, state: &State, outcome: &mut Outcome) -> Option<NodesStatus> {
    state.current()?;
    let workers = state.change.is_none().then(|| Coverage::of(scene, state, Component::Worker));
    let Some(workers) = workers.filter(|workers| workers.is_settled) else {
        return scene.resource.status.nodes.clone();
    };
    let bare = scene.world.nodes.iter().filter(|(name, node)| node.is_linux && workers.lacks(name));
    let bare: Vec<_> = bare.filter(|(_, node)| outcome.has_passed(scene, node.created, NEW_NODE)).collect();
    let why = |(name, node): &(&Name, &Node)| match (workers.operand, workers.repelling(node)) {
        (None, _) => format!("{name} (the workers are switched off)"),
        (_, Some(taint)) => format!("{name} (taint {}:{} is not tolerated)", taint.key, taint.effect),
        (_, None) => format!("{name} (excluded by nodeSelector or affinity)"),
    };
    Some(NodesStatus {
        without_worker: count(bare.len()),
        why: (!bare.is_empty()).then(|| some_of(bare.iter().map(why))),
        ..NodesStatus::default()
    })
}

/// A NoSchedule taint leaves a running pod alone but keeps its successor away, which the DaemonSet's
/// controller does not show until the pod is gone.
pub fn is_tolerated(taint: &Taint, tolerations: &[Value]) -> bool {
    // The controller adds tolerations for most of Kubernetes' own taints.
    taint.key.starts_with("node.kubernetes.io/") && !taint.key.ends_with("network-unavailable")
        || tolerations.iter().any(|toleration| {
            let field = |name: &str| toleration[name].as_str().unwrap_or_default();
            ["", &taint.effect].contains(&field("effect"))
                && ["", &taint.key].contains(&field("key"))
                && (field("operator") == "Exists" || *field("value") == *taint.value)
        })
}
