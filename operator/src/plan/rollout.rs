//! Moves an install from the revision that runs to the one that the spec asks for.

use std::collections::BTreeMap;

use nfd_operands::{Component, Pace, changes};

use super::health::Health;
use super::verdict::{Reason, Verdict};
use super::{Outcome, Scene};
use crate::state::{Change, Kept, State};

/// Where the workloads depart from the state for now.
#[derive(Default)]
pub struct Course {
    pub paces: BTreeMap<Component, Pace>,
    /// A component that is not to be started yet.
    pub held_back: Option<Component>,
}

pub fn advance(scene: Scene, state: &mut State, goal: Option<&Kept>, outcome: &mut Outcome) -> Course {
    if let Some(goal) = goal.filter(|goal| state.current() != Some(*goal)) {
        let needs = changes::needs_of_both(state.needs(), &goal.revision);
        state.notices = state
            .good
            .as_ref()
            .map(|good| changes::warnings(&good.revision, &goal.revision))
            .unwrap_or_default();
        state.change = Some(Change { goal: goal.clone(), waiting: BTreeMap::new(), needs, since: scene.now });
    }
    let Some(change) = state.change.clone() else { return Course::default() };
    let is_complete =
        |component| state.operand(component).is_none_or(|operand| Health::of(scene, operand).is_complete());
    if Component::ALL.into_iter().all(is_complete) {
        (state.good, state.change) = (Some(change.goal), None);
        return Course::default();
    }
    let is_first = state.good.is_none();
    let held = is_first
        && !is_complete(Component::Worker)
        && scene.world.nodes.values().any(|node| !node.labels.is_empty());
    let master_exists = state
        .operand(Component::Master)
        .is_some_and(|master| scene.world.objects.contains_key(&master.workload.key));
    outcome.verdicts.push(Verdict::working(
        if is_first { Reason::Installing } else { Reason::RollingOut },
        "waiting for the pods",
    ));
    Course { held_back: (held && !master_exists).then_some(Component::Master), ..Course::default() }
}
