//! Moves an install from the revision that runs to the one that the spec asks for.
//!
//! This module changes only the state, which says what each workload is to be. Progress is read from
//! the cluster on every pass, so nothing is lost when the operator restarts.

mod baseline;
mod canaries;
mod exposure;
mod failure;
mod gate;
pub mod guard;
mod pace;
mod progress;
mod start;

use nfd_crds::PastRollout;
use nfd_operands::{Component, Operand, Revision};

pub use self::pace::pace_of;
pub use self::progress::describe;
use super::health::Health;
use super::verdict::Verdict;
use super::words::words;
use super::{Action, Concern, Outcome, Scene};
use crate::state::{Change, Kept, Mode, Rejected, Stage, State, Stop};
use crate::text::clipped;

const HISTORY: usize = 5;

words! {
    /// How a change ended.
    Ending:
    /// Its goal runs.
    Succeeded,
    /// It failed, and was undone.
    RolledBack,
    /// It failed, and was left as it was.
    Halted,
}

/// Takes the state as far as the gates allow. Returns the canaries' pods that are to be deleted.
pub fn advance(scene: Scene, state: &mut State, goal: Option<&Kept>, outcome: &mut Outcome) -> Vec<Action> {
    if let Some(goal) = goal {
        take_up(scene, state, goal, outcome);
    }
    follow_pause(scene, state);
    let mut deletions = Vec::new();
    match Run::of(scene, state).and_then(|run| failure::find(run, outcome)) {
        Some(cause) => fail(scene, state, cause),
        None => pass_gates(scene, state, &mut deletions, outcome),
    }
    deletions
}

/// Starts a change, unless the goal already is the goal or has been rejected.
fn take_up(scene: Scene, state: &mut State, goal: &Kept, outcome: &mut Outcome) {
    let retry = &scene.resource.retry;
    if state
        .rejected
        .as_ref()
        .is_some_and(|rejected| rejected.id == goal.id && (retry.is_none() || *retry == rejected.retry))
    {
        return;
    }
    let is_halted = state.change.as_ref().is_some_and(|change| change.stop == Some(Stop::Halted));
    // Roles and the prune Job restart nothing, so alone they change without a rollout.
    for kept in state.good.iter_mut().chain(state.change.as_mut().map(|change| &mut change.goal)) {
        if kept.id == goal.id && kept != goal {
            *kept = goal.clone();
        }
    }
    let is_the_goal = state.current().is_some_and(|current| current.id == goal.id) && !is_halted;
    if is_the_goal || start::begin(scene, state, goal, outcome) {
        state.rejected = None;
    }
}

fn follow_pause(scene: Scene, state: &mut State) {
    let Some(change) = state.change.as_mut().filter(|change| change.mode == Mode::Rollout) else { return };
    match (change.stop, scene.policy().paused) {
        (None, true) => change.stop = Some(Stop::Paused),
        (Some(Stop::Paused), false) => (change.stop, change.since) = (None, scene.now),
        _ => {}
    }
}

fn pass_gates(scene: Scene, state: &mut State, deletions: &mut Vec<Action>, outcome: &mut Outcome) {
    let good = state.good.as_ref().map(|good| &*good.revision);
    let Some(change) = state.change.as_mut().filter(|change| change.stop.is_none()) else { return };
    while let Some(stage) = change.stage() {
        if let Some(component) = stage.component() {
            change.waiting.remove(&component);
        }
        let gate = gate::check(Run { scene, good, change }, stage, outcome);
        (change.soak, change.old_leader, change.canaries) = (gate.soak, gate.old_leader, gate.canaries);
        deletions.extend(gate.deletions);
        if !gate.is_open {
            return;
        }
        // A cache of nodes that lags would show no loss.
        outcome.basis.extend(guard::samples(scene.world, &change.baseline));
        change.stages.remove(0);
        (change.since, change.soak, change.old_leader) = (scene.now, None, None);
    }
    finish(scene, state);
}

fn finish(scene: Scene, state: &mut State) {
    let Some(change) = state.change.take() else { return };
    if change.mode == Mode::Rollout {
        let gone = guard::unwanted_losses(scene.world, &change.baseline);
        state.notices.extend(gone.map(|message| Concern::LabelsChanged.about(message)));
    }
    if change.mode != Mode::Return {
        record(scene, state, &change.goal, Ending::Succeeded, None);
    }
    state.good = Some(change.goal);
}

fn fail(scene: Scene, state: &mut State, cause: Verdict) {
    let (Some(change), Some(good)) = (state.change.as_mut(), state.good.clone()) else { return };
    let (goal, stage) = (change.goal.clone(), change.stage().unwrap_or(Stage::Settle));
    let message = format!("it failed at stage {stage}: {}", cause.message);
    state.rejected = Some(Rejected { id: goal.id.clone(), retry: scene.resource.retry.clone(), message });
    if scene.policy().halts_on_failure {
        change.stop = Some(Stop::Halted);
        record(scene, state, &goal, Ending::Halted, Some(cause));
    } else {
        start::go_back(scene, state, &good);
        record(scene, state, &goal, Ending::RolledBack, Some(cause));
    }
}

fn record(scene: Scene, state: &mut State, goal: &Kept, ending: Ending, cause: Option<Verdict>) {
    let entry = PastRollout {
        revision: goal.id.to_string(),
        version: goal.revision.version().unwrap_or_default().into(),
        result: ending.as_str().into(),
        time: super::whole_seconds(scene.now),
        reason: cause.as_ref().map(|cause| cause.reason.as_str().into()),
        message: cause.map(|cause| clipped(&cause.message, 500)),
    };
    state.history.insert(0, entry);
    state.history.truncate(HISTORY);
}

/// A change, and what it is judged against.
#[derive(Clone, Copy)]
struct Run<'a> {
    scene: Scene<'a>,
    good: Option<&'a Revision>,
    change: &'a Change,
}

impl<'a> Run<'a> {
    fn of(scene: Scene<'a>, state: &'a State) -> Option<Self> {
        Some(Self {
            scene,
            good: state.good.as_ref().map(|good| &*good.revision),
            change: state.change.as_ref()?,
        })
    }

    /// The pods of a component as it is set now, less those that are excused.
    fn health(self, component: Component) -> Option<Health<'a>> {
        Some(Health::excusing(
            self.scene,
            self.change.operand(component)?,
            self.change.excused.get(&component),
        ))
    }

    /// Whether a component's pods, as it is set now, have yet to prove themselves.
    fn is_on_trial(self, component: Component) -> bool {
        self.change.mode == Mode::Rollout
            && self.change.operand(component).is_some_and(|operand| !is_proven(self.good, component, operand))
    }
}

/// Whether the last good revision has the same pods.
fn is_proven(good: Option<&Revision>, component: Component, operand: &Operand) -> bool {
    good.and_then(|good| good.operands.get(&component))
        .is_some_and(|good| good.template_hash() == operand.template_hash())
}
