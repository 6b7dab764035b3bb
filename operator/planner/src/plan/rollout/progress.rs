//! Says where a change stands.

use nfd_crds::RolloutStatus;
use nfd_operands::{Component, Pace};

use super::{Run, failure, gate};
use crate::plan::verdict::{Reason, Verdict};
use crate::plan::{Concern, Outcome, Scene};
use crate::state::{Change, Mode, Rejected, Stage, State};
use crate::world::RETRY_ANNOTATION;

pub fn describe(scene: Scene, state: &State, outcome: &mut Outcome) {
    let change = state.change.as_ref();
    let is_overdue = Run::of(scene, state)
        .is_some_and(|run| run.change.mode != Mode::Rollout && failure::is_overdue(run, outcome));
    let desired = scene.resource.desired.revision.as_ref();
    match state.rejected.as_ref().filter(|rejected| desired.is_some_and(|desired| desired.id == rejected.id))
    {
        // A failed change explains the pods that it broke, where a slow one is explained by them.
        Some(rejected) => outcome.verdicts.insert(0, failed(rejected, change, is_overdue)),
        None => outcome.verdicts.push(under_way(scene, state, is_overdue)),
    }
    if Run::of(scene, state).is_some_and(is_pace_overruled) {
        let message = "a webhook keeps the workers' updateStrategy from being OnDelete, so a new worker reaches \
            other nodes than the canaries; exempt the DaemonSet from that webhook";
        outcome.warn(Concern::CanariesBypassed, message);
    }
    outcome.is_moving = !is_overdue
        && !scene.world.is_blind
        && change.is_some_and(|change| change.mode != Mode::Install && change.stop.is_none());
    outcome.rollout = state.current().map(|current| RolloutStatus {
        revision: current.id.to_string(),
        stage: change.and_then(Change::stage).map(|stage| stage.to_string()),
        canaries: change
            .iter()
            .flat_map(|change| &change.canaries)
            .map(|canary| canary.node.to_string())
            .collect(),
        history: state.history.clone(),
    });
}

fn failed(Rejected { message: cause, .. }: &Rejected, change: Option<&Change>, is_overdue: bool) -> Verdict {
    let way_out =
        format!("Correct the spec, or set the annotation {RETRY_ANNOTATION} to a new value to try it again");
    match change.map(|change| change.mode) {
        None => Verdict::stalled(
            Reason::RolledBack,
            format!("the spec was rolled back, since {cause}. {way_out}"),
        ),
        Some(Mode::Return) => {
            Verdict::degraded(Reason::RollingBack, format!("the spec is being rolled back, since {cause}"))
                .stalled_if(is_overdue)
        }
        Some(_) => Verdict::stalled(Reason::Halted, format!("the spec was halted, since {cause}. {way_out}")),
    }
}

fn under_way(scene: Scene, state: &State, is_overdue: bool) -> Verdict {
    let Some(change) = &state.change else {
        let version = state.current().and_then(|good| good.revision.version());
        return Verdict::ready(version.map_or("every component is switched off".into(), |version| {
            format!("NFD {version} is running")
        }));
    };
    let waiting = gate::describe(change.stage().unwrap_or(Stage::Settle), change.mode);
    match change.mode {
        _ if change.stop.is_some() => paused(),
        _ if is_overdue => {
            let message = format!(
                "no progress for {:?} while {waiting}; see NFD's pods",
                scene.policy().progress_deadline
            );
            Verdict::stalled(Reason::ProgressDeadlineExceeded, message)
        }
        Mode::Rollout if scene.world.is_blind => Verdict::degraded(
            Reason::ReadFailed,
            "the rollout is held while the operator cannot watch nodes, pods or workloads; its /readyz and log say why",
        ),
        Mode::Install => Verdict::working(Reason::Installing, waiting),
        Mode::Rollout | Mode::Return => Verdict::working(Reason::RollingOut, waiting),
    }
}

fn is_pace_overruled(run: Run) -> bool {
    let is_canary_stage = run.change.stage() == Some(Stage::Canary);
    let workers = is_canary_stage.then(|| run.health(Component::Worker)?.observed).flatten();
    workers.is_some_and(|live| live.pace != Some(Pace::OnDelete))
}

pub fn paused() -> Verdict {
    Verdict::working(Reason::Paused, "the spec is not what runs; set spec.rollout.paused to false to go on")
}
