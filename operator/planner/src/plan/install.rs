//! The plan for a resource that is served and not deleted.

use std::sync::Arc;

use nfd_crds::Warning;
use nfd_operands::{Diagnostic, Key, Kind};

use super::verdict::{Reason, Verdict};
use super::{
    Action, Concern, Outcome, Scene, components, converge, coverage, crds, finalizers, neighbours, orphans,
    rollout, takeover, topology,
};
use crate::state::{Kept, State, Unreadable};

pub fn plan(scene: Scene) -> Outcome {
    let mut outcome = Outcome::new(scene);
    let Some(stored) = stored_state(scene, &mut outcome) else { return outcome };
    let mut state = State::clone(&stored);

    // Decide what is to be.
    let goal = feasible_goal(scene, &state, &mut outcome);
    finalizers::hold_for_prune(scene, goal.is_some() || state.current().is_some(), &mut outcome);
    if let Some(goal) = goal {
        takeover::begin(scene, &mut state, goal, &mut outcome);
    }
    let mut deletions = rollout::advance(scene, &mut state, goal, &mut outcome);
    deletions.extend(takeover::clear_leftovers(scene, &stored, &mut state, &mut outcome));
    deletions.extend(orphans::tend(scene, &mut state, &mut outcome));
    deletions.extend(topology::tend(scene, &mut state, &mut outcome));

    // Store that, and only then act on it.
    let store = store(scene, &stored, &state);
    let is_refused = store.as_ref().is_some_and(|store| scene.memory.has_failed(store));
    outcome.actions.extend(store);
    converge::all(scene, &state, &mut outcome);
    outcome.actions.extend(deletions);

    // Say how things stand. What could not be stored has not happened.
    let state = if is_refused { &*stored } else { &state };
    components::judge(scene, state, &mut outcome);
    rollout::describe(scene, state, &mut outcome);
    neighbours::warn(scene, state, &mut outcome);
    outcome.nodes = coverage::without_worker(scene, state, &mut outcome);
    outcome
}

fn stored_state(scene: Scene, outcome: &mut Outcome) -> Option<Arc<State>> {
    let namespace = scene.namespace();
    outcome.basis.extend([State::key(namespace), Key::global(Kind::Namespace, namespace.clone())]);
    if scene.world.is_terminating(namespace) {
        return None;
    }
    match scene.world.states.get(namespace).map(|stored| &stored.state) {
        Some(Ok(state)) => Some(state.clone()),
        None => Some(Arc::default()),
        Some(Err(Unreadable::Damaged)) => {
            let message = format!(
                "{} could not be read, so what ran then counts as the last good revision; do not edit it",
                State::key(namespace)
            );
            Some(Arc::new(State { notices: vec![Concern::StateDamaged.about(message)], ..State::default() }))
        }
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
        .or_else(|| neighbours::forbids_master(scene, state, goal))
        .or_else(|| takeover::cannot_tell_what_is_good(scene, state));
    let is_feasible = are_crds_usable && taken.is_none();
    outcome.verdicts.extend(taken);
    is_feasible.then_some(goal)
}

fn invalid(errors: &[&Diagnostic]) -> Option<Verdict> {
    let first = errors.first()?;
    let named = Reason::ALL.iter().copied().find(|reason| reason.as_str() == first.reason);
    let reason =
        named.unwrap_or(if first.is_in_config { Reason::InvalidConfig } else { Reason::InvalidSpec });
    Some(Verdict::stalled(reason, first.to_string()))
}

fn store(scene: Scene, stored: &State, state: &State) -> Option<Action> {
    let live = scene.world.states.get(scene.namespace());
    let is_disowned = live.is_some_and(|live| live.owner.as_ref() != Some(&scene.resource.uid));
    (state != stored || is_disowned).then(|| Action::Store {
        namespace: scene.namespace().clone(),
        state: Arc::new(state.clone()),
        owner: scene.owner(),
        over: live.map(|live| live.version.clone()),
    })
}
