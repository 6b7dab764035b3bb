//! What each component's pods say about the resource.

use std::collections::BTreeSet;

use jiff::Timestamp;
use nfd_operands::Component;

use super::health::{Health, describe};
use super::verdict::{Reason, Verdict};
use super::{Concern, Outcome, Scene};
use crate::state::{Mode, Stage, State};
use crate::text::some_of;

pub fn judge(scene: Scene, state: &State, outcome: &mut Outcome) {
    let change = state.change.as_ref();
    // A rollout that is moving has its own deadline, and is undone rather than Stalled.
    let may_stall = change.is_none_or(|change| change.mode == Mode::Install || change.stop.is_some());
    let mut down = BTreeSet::new();
    for component in Component::ALL {
        let Some(operand) = state.operand(component) else { continue };
        let health = Health::of(scene, operand);
        outcome.components.insert(component.field().into(), health.status());
        let since = change.filter(|_| !may_stall).map_or(Timestamp::MIN, |change| change.since);
        outcome.verdicts.extend(health.refusal(scene, since));
        failing_pods(scene, &health, may_stall, outcome);
        outcome.verdicts.extend(absence(state, component, &health));
        down.extend(health.down);
    }
    if !down.is_empty() {
        outcome.warn(
            Concern::NodesDown,
            format!("NFD's pods are not waited for on nodes that are down: {}", some_of(down)),
        );
    }
    outcome.warnings.extend(state.notices.iter().cloned());
    outcome.version = state.good.as_ref().and_then(|good| good.revision.version()).map(Into::into);
}

/// A pod that is only starting, as on a new node, leaves the resource Ready.
fn failing_pods(scene: Scene, health: &Health, may_stall: bool, outcome: &mut Outcome) {
    let deadline = scene.policy().progress_deadline;
    if let Some((fault, pod)) = health.fault() {
        let is_overdue = may_stall && outcome.has_passed(scene, scene.world.unchanged_since(pod), deadline);
        outcome.verdicts.push(fault.stalled_if(is_overdue));
    }
    let unready = health.new.iter().filter(|(_, pod)| may_stall && !pod.is_ready);
    if let Some((key, pod)) = unready.min_by_key(|(_, pod)| scene.world.unchanged_since(pod))
        && outcome.has_passed(scene, scene.world.unchanged_since(pod), deadline)
    {
        let look = format!("kubectl -n {} describe pod {}", key.namespace, key.name);
        let message = format!("{} has not been Ready for {deadline:?}; see `{look}`", describe(key, pod));
        outcome.verdicts.push(Verdict::stalled(Reason::ProgressDeadlineExceeded, message));
    }
}

/// Says so if a component has no Ready pod, and no change explains that.
fn absence(state: &State, component: Component, health: &Health) -> Option<Verdict> {
    let has_none = health.ready() == 0 && health.expected() > 0;
    match &state.change {
        None if has_none || health.observed.is_none() => {
            Some(Verdict::working(Reason::Recovering, format!("waiting for a Ready pod of {component}")))
        }
        Some(change)
            if has_none && component == Component::Master && change.stage() == Some(Stage::Canary) =>
        {
            Some(Verdict::degraded(
                Reason::Recovering,
                "the canaries cannot be judged while nfd-master has no Ready pod",
            ))
        }
        _ => None,
    }
}
