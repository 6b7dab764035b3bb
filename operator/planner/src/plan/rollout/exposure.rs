//! Where a program that was on trial, and has been given up, can still take labels. What it does there
//! is not the next change's fault.

use std::collections::BTreeSet;

use nfd_operands::{Component, Name, Pace};

use super::pace_of;
use crate::plan::Scene;
use crate::plan::health::Health;
use crate::state::{Kept, Stage, State};
use crate::world::Pod;

pub enum Exposure {
    Everywhere,
    Nodes(BTreeSet<Name>),
}

impl Exposure {
    /// A program is given up if it is in neither of the `kept` revisions.
    pub fn of(scene: Scene, state: &State, kept: [&Kept; 2]) -> Self {
        let master = GivenUp::of(scene, state, kept, Component::Master);
        let is_master_on_trial =
            state.change.as_ref().is_some_and(|change| change.stages.contains(&Stage::Master));
        if is_master_on_trial && (master.is_set || !master.pods.is_empty()) {
            return Self::Everywhere;
        }
        let worker = GivenUp::of(scene, state, kept, Component::Worker);
        if worker.is_set && are_workers_spreading(scene, state) {
            return Self::Everywhere;
        }
        let canaries = state.change.iter().flat_map(|change| &change.canaries).filter(|_| worker.is_set);
        let running = worker.pods.iter().filter_map(|pod| pod.node.clone());
        Self::Nodes(running.chain(canaries.map(|canary| canary.node.clone())).collect())
    }

    pub fn covers(&self, node: &Name) -> bool {
        match self {
            Self::Everywhere => true,
            Self::Nodes(nodes) => nodes.contains(node),
        }
    }
}

/// What is left of one component's programs that are given up.
#[derive(Default)]
struct GivenUp<'a> {
    /// Whether its workload still makes such pods.
    is_set: bool,
    pods: Vec<&'a Pod>,
}

impl<'a> GivenUp<'a> {
    fn of(scene: Scene<'a>, state: &State, kept: [&Kept; 2], component: Component) -> Self {
        let Some(set) = state.operand(component) else { return Self::default() };
        let kept =
            kept.map(|kept| kept.revision.operands.get(&component).map(|operand| operand.template_hash()));
        let is_given_up = |template: &str| !kept.contains(&Some(template));
        let pods = scene.roster.pods_of(&set.workload.key.name).iter().map(|entry| entry.pod);
        Self {
            is_set: is_given_up(set.template_hash()),
            pods: pods.filter(|pod| is_given_up(&pod.template)).collect(),
        }
    }
}

/// Whether a webhook overrules the OnDelete that should hold them.
fn are_workers_spreading(scene: Scene, state: &State) -> bool {
    let live = state.operand(Component::Worker).and_then(|set| Health::of(scene, set).observed);
    live.is_some_and(|live| live.pace != Some(Pace::OnDelete))
        && pace_of(scene, state, Component::Worker) == Pace::OnDelete
}
