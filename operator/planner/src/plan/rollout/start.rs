//! Lays out a change: its stages, who waits, and what it guards.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nfd_operands::{Component, Kind, Name, Operand, changes};

use super::baseline::{self, Taken};
use super::exposure::Exposure;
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
            let Some(taken) = baseline_for(scene, state, &good, goal, outcome) else { return false };
            state.notices = changes::warnings(&good.revision, &goal.revision);
            state.notices.extend(taken.warning);
            state.good = Some(good);
            roll_out(scene, state, goal, taken.baseline);
        }
    }
    true
}

/// None while the survey that it needs is missing.
fn baseline_for(
    scene: Scene,
    state: &State,
    good: &Kept,
    goal: &Kept,
    outcome: &mut Outcome,
) -> Option<Taken> {
    let is_risky = [Component::Master, Component::Worker].iter().any(|component| {
        let [old, new] = [good, goal]
            .map(|kept| kept.revision.operands.get(component).map(|operand| operand.template_hash()));
        old != new
    });
    let earlier = state.change.as_ref().map(|change| &*change.baseline);
    // What an earlier change is about to take must stay guarded, although this one is harmless.
    if !is_risky && earlier.is_none_or(|earlier| earlier.groups.is_empty()) {
        return Some(Taken::default());
    }
    let survey = guard::survey(scene, outcome)?;
    outcome.basis.extend(earlier.into_iter().flat_map(|earlier| guard::samples(scene.world, earlier)));
    Some(baseline::take(scene, survey, earlier, &Exposure::of(scene, state, [good, goal])))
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
        change.move_after_workers(Stage::Master);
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
    let failing =
        pods.into_iter().filter(|(_, pod)| pod.fault.is_some() && component.kind() == Kind::DaemonSet);
    failing.filter_map(|(_, pod)| pod.node.clone()).take(MOST_EXCUSED).collect()
}

/// Before NFD 0.16.2 a worker's NodeFeature goes with its pod, and over gRPC there is none. A master
/// that ran while such workers come or go would strip their nodes.
fn stop_master_for_old_workers(state: &State, change: &mut Change) {
    let has_old_workers = |kept: &Kept| {
        kept.revision
            .operands
            .get(&Component::Worker)
            .is_some_and(|worker| worker.loses_labels_with_its_pod())
    };
    if !state.good.iter().chain([&change.goal]).any(has_old_workers)
        || !change.stages.contains(&Stage::Workers)
    {
        return;
    }
    change.waiting.insert(
        Component::Master,
        state.operand(Component::Master).and_then(|master| master.stopped()).map(Arc::new),
    );
    change.waiting.insert(Component::Worker, state.operand(Component::Worker).cloned());
    change.move_after_workers(Stage::Master);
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
        .filter(|object| object.key.kind != Kind::ConfigMap || in_use.contains(&object.key));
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
