//! Lays out a change: its stages, who waits, and what it guards.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nfd_operands::{Component, Name, Operand, Pace, changes};

use super::{guard, is_proven};
use crate::plan::health::Health;
use crate::plan::{Outcome, Scene};
use crate::state::{Baseline, Change, Kept, Mode, Stage, State};

/// Bounds the state. With more failing nodes than this, a rollout cannot tell good from bad anyway.
const MOST_EXCUSED: usize = 200;

/// Replaces whatever change is under way. Returns false if it cannot start yet.
pub fn begin(scene: Scene, state: &mut State, goal: &Kept, outcome: &mut Outcome) -> bool {
    // An install that serves some nodes is worth guarding, even if it never finished.
    let good = state.good.clone().or_else(|| state.current().filter(|_| is_serving(scene, state)).cloned());
    match good {
        None => install(scene, state, goal),
        Some(good) if good.id == goal.id => go_back(scene, state, goal),
        Some(_) if scene.policy().paused => {
            outcome.verdicts.push(super::progress::paused());
            return false;
        }
        Some(good) => {
            let is_risky = [Component::Master, Component::Worker].into_iter().any(|component| {
                let template = |kept: &Kept| {
                    kept.revision.operands.get(&component).map(|operand| operand.template_hash().to_owned())
                };
                template(goal) != template(&good)
            });
            let earlier = state.change.as_ref().map(|change| &*change.baseline);
            // What an earlier change is about to take must stay guarded, although this one is harmless.
            let baseline = if is_risky || earlier.is_some_and(|earlier| !earlier.groups.is_empty()) {
                guard::take_baseline(scene, earlier, exposure(scene, state, [&good, goal]), outcome)
            } else {
                Some(Baseline::default())
            };
            let Some(baseline) = baseline else { return false };
            state.notices = changes::warnings(&good.revision, &goal.revision);
            state.good = Some(good);
            roll_out(scene, state, goal, baseline);
        }
    }
    true
}

/// Tells whether a node is within reach of a program that is on trial and has been given up, being in
/// neither of these revisions. What such a program does is not the next change's fault.
fn exposure<'a>(scene: Scene<'a>, state: &State, kept: [&Kept; 2]) -> impl Fn(&Name) -> bool + use<'a> {
    let is_given_up = |component: Component, template: &str| {
        let mut operands = kept.iter().filter_map(|kept| kept.revision.operands.get(&component));
        !operands.any(|operand| operand.template_hash() == template)
    };
    let pods_of = |component: Component| {
        let pods = scene.world.pods_in(scene.namespace()).map(|(_, pod)| pod);
        let workload = state.operand(component).map(|operand| &operand.workload.key.name);
        pods.filter(move |pod| Some(&pod.workload) == workload && is_given_up(component, &pod.template))
    };
    let change = state.change.as_ref();
    let is_set =
        |component| state.operand(component).is_some_and(|set| is_given_up(component, set.template_hash()));
    let has_bad_master = change.is_some_and(|change| change.stages.contains(&Stage::Master))
        && (is_set(Component::Master) || pods_of(Component::Master).next().is_some());
    // Where a webhook overrules OnDelete, the workers that were given up go on spreading.
    let workers = state.operand(Component::Worker).and_then(|set| Health::of(scene, set).observed);
    let is_spreading = is_set(Component::Worker)
        && workers.is_some_and(|live| live.pace != Some(Pace::OnDelete))
        && super::pace_of(scene, state, Component::Worker) == Pace::OnDelete;
    let canaries = change.iter().flat_map(|change| &change.canaries).filter(|_| is_set(Component::Worker));
    let workers = pods_of(Component::Worker).filter_map(|pod| pod.node.clone());
    let nodes: BTreeSet<_> = workers.chain(canaries.map(|canary| canary.node.clone())).collect();
    move |node| has_bad_master || is_spreading || nodes.contains(node)
}

fn is_serving(scene: Scene, state: &State) -> bool {
    let has_ready_pod = |component| {
        state.operand(component).is_some_and(|operand| Health::of(scene, operand).ready_new() > 0)
    };
    has_ready_pod(Component::Master) && has_ready_pod(Component::Worker)
}

fn install(scene: Scene, state: &mut State, goal: &Kept) {
    let mut change = new(scene, state, goal, Mode::Install);
    // A master strips a node that has no NodeFeature, so it waits for the workers to publish.
    let master = goal.revision.operands.get(&Component::Master);
    let is_new = master.is_some_and(|master| !scene.world.objects.contains_key(&master.workload.key));
    if is_new && scene.world.nodes.values().any(|node| !node.labels.is_empty()) {
        change.waiting.insert(Component::Master, None);
        change.stages.swap(0, 1);
    }
    state.change = Some(change);
}

/// Returns every component to the last good revision at once.
pub fn go_back(scene: Scene, state: &mut State, good: &Kept) {
    let mut change = new(scene, state, good, Mode::Return);
    if let Some(earlier) = &state.change {
        (change.baseline, change.excused) = (earlier.baseline.clone(), earlier.excused.clone());
    }
    stop_master_for_old_workers(state, &mut change);
    state.notices.clear();
    state.change = Some(change);
}

fn roll_out(scene: Scene, state: &mut State, goal: &Kept, baseline: Baseline) {
    let good = state.good.as_ref().map(|good| &*good.revision);
    let mut change = Change { baseline: Arc::new(baseline), ..new(scene, state, goal, Mode::Rollout) };
    for component in Component::ALL {
        let (set, wanted) = (state.operand(component), goal.revision.operands.get(&component));
        let was = good.and_then(|good| good.operands.get(&component));
        let workload =
            |operand: Option<&Arc<Operand>>| operand.map(|operand| operand.workload.digest.clone());
        if workload(wanted) == workload(set) && workload(wanted) == workload(was) {
            change.stages.retain(|stage| stage.component() != Some(component));
        } else if !wanted.is_some_and(|wanted| is_proven(good, component, wanted)) {
            change.waiting.insert(component, set.cloned());
        }
        let failing = was.map(|was| failing_nodes(scene, component, was)).unwrap_or_default();
        change.excused.extend((!failing.is_empty()).then_some((component, failing)));
    }
    if change.waiting.contains_key(&Component::Worker)
        && goal.revision.operands.contains_key(&Component::Worker)
    {
        let workers = change.stages.iter().position(|stage| *stage == Stage::Workers).unwrap_or_default();
        change.stages.insert(workers, Stage::Canary);
    }
    stop_master_for_old_workers(state, &mut change);
    state.change = Some(change);
}

fn failing_nodes(scene: Scene, component: Component, good: &Operand) -> BTreeSet<Name> {
    let pods = Health::of(scene, good).new;
    let failing = pods
        .into_iter()
        .filter(|(_, pod)| pod.fault.is_some() && component.kind() == nfd_operands::Kind::DaemonSet);
    failing.filter_map(|(_, pod)| pod.node.clone()).take(MOST_EXCUSED).collect()
}

/// Before NFD 0.16.2 a worker's NodeFeature goes with its pod, and over gRPC there is none. A master
/// that ran while such workers come or go would strip their nodes.
fn stop_master_for_old_workers(state: &State, change: &mut Change) {
    let workers = [state.good.as_ref(), Some(&change.goal)].into_iter().flatten();
    let mut workers = workers.filter_map(|kept| kept.revision.operands.get(&Component::Worker));
    if !workers.any(|worker| worker.loses_labels_with_its_pod()) || !change.stages.contains(&Stage::Workers) {
        return;
    }
    change.waiting.insert(
        Component::Master,
        state.operand(Component::Master).and_then(|master| master.stopped()).map(Arc::new),
    );
    change.waiting.insert(Component::Worker, state.operand(Component::Worker).cloned());
    change.stages.retain(|stage| *stage != Stage::Master);
    let after_workers =
        change.stages.iter().position(|stage| *stage == Stage::Workers).map_or(0, |workers| workers + 1);
    change.stages.insert(after_workers, Stage::Master);
    change.stages.insert(0, Stage::StopMaster);
}

fn new(scene: Scene, state: &State, goal: &Kept, mode: Mode) -> Change {
    // What a goal that never ran has left behind is dropped, or a string of bad edits would pile up.
    let good = state.good.iter().flat_map(|good| good.revision.operands.values());
    let set = Component::ALL.into_iter().filter_map(|component| state.operand(component));
    let in_use: BTreeSet<_> =
        good.chain(set).flat_map(|operand| &operand.needs).map(|object| &object.key).collect();
    let still_needed = state
        .needs()
        .into_iter()
        .filter(|object| object.key.kind != nfd_operands::Kind::ConfigMap || in_use.contains(&object.key));
    Change {
        goal: goal.clone(),
        mode,
        stages: vec![Stage::Master, Stage::Workers, Stage::TopologyUpdater, Stage::Gc, Stage::Settle],
        waiting: BTreeMap::new(),
        needs: changes::needs_of_both(still_needed, &goal.revision),
        since: scene.now,
        stop: None,
        soak: None,
        canaries: Vec::new(),
        old_leader: None,
        excused: BTreeMap::new(),
        baseline: Arc::default(),
    }
}
