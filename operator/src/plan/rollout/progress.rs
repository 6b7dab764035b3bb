//! Says where a change stands.

use nfd_crds::RolloutStatus;
use nfd_operands::{Component, Pace};

use super::{Run, failure, gate};
use crate::plan::verdict::{Reason, Verdict};
use crate::plan::{Outcome, Scene};
use crate::state::{Change, Mode, Stage, State};
use crate::world::RETRY_ANNOTATION;

pub fn describe(scene: Scene, state: &State, outcome: &mut Outcome) {
    let change = state.change.as_ref();
    let is_overdue = Run::of(scene, state)
        .is_some_and(|run| run.change.mode != Mode::Rollout && failure::is_overdue(run, outcome));
    let verdict = match (&state.rejected, change.map(|change| (change.mode, change.stop))) {
        (Some(rejected), Some((Mode::Return, _))) => Verdict::degraded(
            Reason::RollingBack,
            format!("the spec is being rolled back, since {}", rejected.message),
        )
        .stalled_if(is_overdue),
        (Some(rejected), under_way) => {
            let (reason, what) = if under_way.is_some() {
                (Reason::Halted, "halted")
            } else {
                (Reason::RolledBack, "rolled back")
            };
            let way_out = format!(
                "Correct the spec, or set the annotation {RETRY_ANNOTATION} to a new value to try it again"
            );
            Verdict::stalled(reason, format!("the spec was {what}, since {}. {way_out}", rejected.message))
        }
        (None, Some((_, Some(_)))) => paused(),
        (None, Some((mode, None))) => {
            let waiting = gate::describe(change.and_then(Change::stage).unwrap_or(Stage::Settle), mode);
            match mode {
                _ if is_overdue => {
                    let message = format!(
                        "no progress for {:?} while {waiting}; see NFD's pods",
                        scene.policy().progress_deadline
                    );
                    Verdict::stalled(Reason::ProgressDeadlineExceeded, message)
                }
                Mode::Install => Verdict::working(Reason::Installing, waiting),
                Mode::Rollout | Mode::Return => Verdict::working(Reason::RollingOut, waiting),
            }
        }
        (None, None) => Verdict::ready(match state.current().and_then(|good| good.revision.version()) {
            Some(version) => format!("NFD {version} is running"),
            None => "every component is switched off".into(),
        }),
    };
    // A failed change explains the pods that it broke, where a slow one is explained by them.
    let place = if state.rejected.is_some() && scene.resource.desired.revision.is_some() {
        0
    } else {
        outcome.verdicts.len()
    };
    outcome.verdicts.insert(place, verdict);
    if Run::of(scene, state).is_some_and(is_pace_overruled) {
        let message = "a webhook keeps the workers' updateStrategy from being OnDelete, so a new worker reaches \
            other nodes than the canaries; exempt the DaemonSet from that webhook";
        outcome.warn("CanariesBypassed", message.into());
    }
    outcome.is_moving =
        !is_overdue && change.is_some_and(|change| change.mode != Mode::Install && change.stop.is_none());
    outcome.rollout = state.current().map(|current| RolloutStatus {
        revision: current.id.to_string(),
        stage: change.and_then(Change::stage).map(|stage| format!("{stage:?}")),
        canaries: change
            .iter()
            .flat_map(|change| &change.canaries)
            .map(|canary| canary.node.to_string())
            .collect(),
        history: state.history.clone(),
    });
}

fn is_pace_overruled(run: Run) -> bool {
    let is_canary_stage = run.change.stage() == Some(Stage::Canary);
    let workers = is_canary_stage.then(|| run.health(Component::Worker)?.observed).flatten();
    workers.is_some_and(|live| live.pace != Some(Pace::OnDelete))
}

pub fn paused() -> Verdict {
    Verdict::working(Reason::Paused, "the spec is not what runs; set spec.rollout.paused to false to go on")
}
