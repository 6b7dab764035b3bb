//! The plan for a resource that is served and not deleted.

use std::sync::Arc;

use nfd_crds::Warning;
use nfd_operands::{Component, Diagnostic, Key, Kind, Pace};

use super::converge::{self, Wanted};
use super::health::{Health, describe};
use super::verdict::{Reason, Verdict};
use super::{
    Action, Cause, Outcome, Scene, coverage, crds, finalizers, neighbours, orphans, rollout, takeover,
    topology,
};
use crate::state::{Kept, Mode, Stage, State, Unreadable};
use crate::text::some_of;
use crate::world::POD_MONITOR_CRD;

pub fn plan(scene: Scene) -> Outcome {
    let mut outcome = Outcome::new(scene);
    let Some(stored) = stored_state(scene, &mut outcome) else { return outcome };
    let mut state = State::clone(&stored);

    // Decide what is to be.
    hold_for_prune(scene, &mut outcome);
    let goal = feasible_goal(scene, &state, &mut outcome);
    if let Some(goal) = goal {
        takeover::begin(scene, &mut state, goal, &mut outcome);
    }
    let mut deletions = rollout::advance(scene, &mut state, goal, &mut outcome);
    deletions.extend(takeover::clear_leftovers(scene, &stored, &mut state, &mut outcome));
    deletions.extend(orphans::tend(scene, &mut state, &mut outcome));
    deletions.extend(topology::tend(scene, &mut state, &mut outcome));

    // Store that, and only then act on it.
    store(scene, &stored, &state, &mut outcome);
    converge(scene, &state, &mut outcome);
    outcome.actions.extend(deletions);

    // Say how things stand.
    judge(scene, &state, &mut outcome);
    rollout::describe(scene, &state, &mut outcome);
    neighbours::warn(scene, &state, &mut outcome);
    outcome.nodes = coverage::without_worker(scene, &state, &mut outcome);
    outcome
}

fn stored_state(scene: Scene, outcome: &mut Outcome) -> Option<Arc<State>> {
    let namespace = scene.namespace();
    outcome.basis.extend([State::key(namespace), Key::global(Kind::Namespace, namespace.clone())]);
    // A terminating namespace refuses every create, and takes the resource with it.
    if scene.world.namespaces.get(namespace).is_some_and(|facts| facts.is_terminating) {
        return None;
    }
    match scene.world.states.get(namespace).map(|stored| &stored.state) {
        Some(Ok(state)) => Some(state.clone()),
        None | Some(Err(Unreadable::Damaged)) => Some(Arc::default()),
        Some(Err(Unreadable::Newer(format))) => {
            let message = format!(
                "{} has format {format}, which a later operator wrote; upgrade the operator again, or delete that ConfigMap",
                State::key(namespace)
            );
            outcome.verdicts.push(Verdict::stalled(Reason::StateTooNew, message));
            None
        }
    }
}

fn hold_for_prune(scene: Scene, outcome: &mut Outcome) {
    let resource = scene.resource;
    if resource.spec.is_ok() {
        let has_or_gets_labels =
            resource.desired.revision.is_some() || scene.world.states.contains_key(scene.namespace());
        outcome.actions.extend(finalizers::set(resource, scene.policy().prune && has_or_gets_labels));
    }
}

/// The spec's revision, if nothing stands in its way. Otherwise what runs keeps running.
fn feasible_goal<'a>(scene: Scene<'a>, state: &State, outcome: &mut Outcome) -> Option<&'a Kept> {
    let desired = &scene.resource.desired;
    let (errors, warnings): (Vec<_>, Vec<_>) =
        desired.diagnostics.iter().partition(|diagnostic| diagnostic.is_error());
    outcome.verdicts.extend(invalid(&errors));
    let others = errors.iter().skip(1).chain(&warnings);
    outcome
        .warnings
        .extend(others.map(|found| Warning { reason: found.reason.into(), message: found.to_string() }));

    let revisions = desired.revision.iter().chain(state.current());
    let are_crds_usable = crds::ensure(
        scene,
        &revisions.flat_map(|kept| kept.revision.crds.iter().copied()).collect(),
        outcome,
    );
    let goal = desired.revision.as_ref()?;
    let workloads = goal.revision.operands.values().map(|operand| &operand.workload.key);
    outcome.basis.extend(workloads.clone().cloned());
    let taken = workloads
        .filter_map(|key| converge::name_taken(scene, key))
        .next()
        .or_else(|| neighbours::forbids_master(scene, state, goal));
    let is_feasible = are_crds_usable && taken.is_none();
    outcome.verdicts.extend(taken);
    is_feasible.then_some(goal)
}

fn invalid(errors: &[&Diagnostic]) -> Option<Verdict> {
    let first = errors.first()?;
    let reason = match first.reason {
        "UnsupportedVersion" => Reason::UnsupportedVersion,
        "ConfigMapMissing" => Reason::ConfigMapMissing,
        "InvalidValue" | "InvalidFeatureGate" | "InternalError" => Reason::InvalidSpec,
        _ => Reason::InvalidConfig,
    };
    Some(Verdict::stalled(reason, first.to_string()))
}

fn store(scene: Scene, stored: &State, state: &State, outcome: &mut Outcome) {
    let live = scene.world.states.get(scene.namespace());
    let is_disowned = live.is_some_and(|live| live.owner.as_ref() != Some(&scene.resource.uid));
    if state != stored || is_disowned {
        outcome.actions.push(Action::Store {
            namespace: scene.namespace().clone(),
            state: Arc::new(state.clone()),
            owner: scene.owner(),
            over: live.map(|live| live.version.clone()),
        });
    }
}

fn converge(scene: Scene, state: &State, outcome: &mut Outcome) {
    let Some(current) = state.current() else { return };
    let if_missing = if state.change.is_some() { Cause::Change } else { Cause::Drift };
    let want = |object| Wanted { object, pace: &Pace::OnDelete, if_missing };
    let operands = Component::ALL
        .map(|component| Some((state.operand(component)?, rollout::pace_of(scene, state, component))));

    let mut wanted: Vec<_> = state.needs().into_iter().map(want).collect();
    wanted.sort_by_key(|wanted| wanted.object.key.kind);
    wanted
        .extend(operands.iter().flatten().map(|(operand, pace)| Wanted { pace, ..want(&operand.workload) }));
    wanted.extend(operands.iter().flatten().flat_map(|(operand, _)| &operand.policies).map(want));
    match &current.revision.monitor {
        Some(_) if !scene.world.serves(Kind::PodMonitor) => {
            outcome.warn("NoEffect", format!("spec.podMonitor: the cluster has no CRD {POD_MONITOR_CRD}; install the Prometheus Operator"));
        }
        monitor => wanted.extend(monitor.iter().map(want)),
    }

    for wanted in &wanted {
        converge::apply(scene, wanted, outcome);
    }
    converge::remove_others(scene, &wanted, outcome);
}

/// Adds what the pods say. A first install is Stalled by a fault only once the deadline has passed.
fn judge(scene: Scene, state: &State, outcome: &mut Outcome) {
    let deadline = scene.policy().progress_deadline;
    let mut down = std::collections::BTreeSet::new();
    for component in Component::ALL {
        let Some(operand) = state.operand(component) else { continue };
        let health = Health::of(scene, operand);
        outcome.components.insert(component.field().into(), health.status());
        outcome.verdicts.extend(health.refusal(scene, jiff::Timestamp::MIN));
        let is_at_rest =
            state.change.as_ref().is_none_or(|change| change.mode == Mode::Install || change.stop.is_some());
        if let Some((fault, since)) = health.fault() {
            let is_overdue = is_at_rest && outcome.has_passed(scene, since, deadline);
            outcome.verdicts.push(fault.stalled_if(is_overdue));
        }
        // A pod that is only starting, as on a new node, leaves the resource Ready.
        if let Some((key, pod)) =
            health.new.iter().filter(|(_, pod)| !pod.is_ready).min_by_key(|(_, pod)| pod.since)
            && is_at_rest
            && outcome.has_passed(scene, pod.since, deadline)
        {
            let message = format!(
                "{} has not been Ready for {deadline:?}; see `kubectl -n {} describe pod {}`",
                describe(key, pod),
                key.namespace,
                key.name
            );
            outcome.verdicts.push(Verdict::stalled(Reason::ProgressDeadlineExceeded, message));
        }
        if state.change.is_none()
            && (health.observed.is_none() || health.ready() == 0 && health.expected() > 0)
        {
            outcome.verdicts.push(Verdict::working(
                Reason::Recovering,
                format!("waiting for a Ready pod of {component}"),
            ));
        }
        let is_canary_stage = state.change.as_ref().is_some_and(|change| {
            change.stage() == Some(Stage::Canary) && !change.waiting.contains_key(&Component::Master)
        });
        if component == Component::Master && is_canary_stage && health.ready() == 0 {
            let message = "the canaries cannot be judged while nfd-master has no Ready pod";
            outcome.verdicts.push(Verdict::degraded(Reason::Recovering, message));
        }
        down.extend(health.down);
    }
    if !down.is_empty() {
        outcome.warn(
            "NodesDown",
            format!("NFD's pods are not waited for on nodes that are down: {}", some_of(down)),
        );
    }
    outcome.warnings.extend(state.notices.iter().cloned());
    outcome.version = state.good.as_ref().and_then(|good| good.revision.version()).map(Into::into);
}
