//! How a DaemonSet is to replace its pods now.

use nfd_operands::{Budget, Component, Kind, Pace};

use super::Run;
use crate::plan::{Scene, count};
use crate::state::{Stage, State};

/// The spec's budget, except while pods that have not proved themselves must not spread.
pub fn pace_of(scene: Scene, state: &State, component: Component) -> Pace {
    let budget = scene.policy().max_unavailable;
    let Some(run) = Run::of(scene, state).filter(|_| component.kind() == Kind::DaemonSet) else {
        return budget.pace();
    };
    let change = run.change;
    let is_waiting = change.waiting.contains_key(&component);
    let awaits_canaries = component == Component::Worker && change.stages.contains(&Stage::Canary);
    let is_held = is_waiting || awaits_canaries || change.stop.is_some() || scene.world.is_blind;
    if is_held && run.is_on_trial(component) || is_waiting && change.stage() == Some(Stage::StopMaster) {
        return Pace::OnDelete;
    }
    // Kubernetes counts pods on dead nodes against the budget. Where they use it up, one more may go.
    match run.health(component) {
        Some(health) if !health.old.is_empty() && health.stuck >= budget.of(health.desired).max(1) => {
            Budget::Pods(count(health.stuck + 1)).pace()
        }
        _ => budget.pace(),
    }
}
