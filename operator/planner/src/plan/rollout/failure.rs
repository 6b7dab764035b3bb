//! Whether a rollout has failed.

use std::time::Duration;

use nfd_operands::{Component, Key, Version};

use super::{Run, gate, guard};
use crate::plan::Outcome;
use crate::plan::health::{self, fault_of};
use crate::plan::verdict::{Reason, Severity, Verdict};
use crate::state::{Mode, Stage, Stop};
use crate::world::{Pod, PodFault};

/// By then a kubelet has started a container again after its first exit.
const SECOND_START: Duration = Duration::from_secs(15);

/// The cause, if it has. A pause stops the clock, but not the guard.
pub fn find(run: Run, outcome: &mut Outcome) -> Option<Verdict> {
    let Run { scene, change, .. } = run;
    if change.mode != Mode::Rollout || change.stop == Some(Stop::Halted) {
        return None;
    }
    let on_trial = Component::ALL
        .into_iter()
        .filter(|component| run.is_on_trial(*component) && !change.waiting.contains_key(component));
    guard::overdue_loss(run, outcome)
        .or_else(|| drops_all_labels(run).then(|| guard::certain_loss(scene, change)).flatten())
        .or_else(|| on_trial.into_iter().find_map(|component| failing_pod(run, component, outcome)))
        .or_else(|| (change.stop.is_none() && is_overdue(run, outcome)).then(|| overdue(run)))
}

fn drops_all_labels(Run { change, .. }: Run) -> bool {
    let is_removed = !change.goal.revision.operands.contains_key(&Component::Worker);
    let running = change.operand(Component::Worker).and_then(|worker| Version::of_tag(worker.version()));
    is_removed && running.is_some_and(|version| !version.has_node_owner())
}

fn failing_pod(run: Run, component: Component, outcome: &mut Outcome) -> Option<Verdict> {
    let (scene, health) = (run.scene, run.health(component)?);
    let mut is_fatal = |pod: &Pod| match pod.fault.as_deref() {
        Some(PodFault::OutOfMemory | PodFault::CannotStart(_)) => true,
        // A sound worker exits once if the collector updates its NodeFeature at the same moment.
        Some(PodFault::Crash(_)) => pod.restarts > 1 || outcome.has_passed(scene, pod.since, SECOND_START),
        // A registry may stumble once. Where some node has pulled the image, only the deadline counts.
        Some(PodFault::ImagePull(_)) => {
            health.ready_new() == 0 && outcome.has_passed(scene, pod.created, scene.policy().soak)
        }
        Some(PodFault::Unschedulable(_)) | None => false,
    };
    let failing = health.new.iter().find(|(_, pod)| is_fatal(pod)).and_then(|(key, pod)| fault_of(key, pod));
    failing.or_else(|| {
        health.refusal(scene, run.change.since).filter(|refusal| refusal.severity == Severity::Stalled)
    })
}

/// Whether the stage has gone without a new Ready pod for longer than the deadline.
pub fn is_overdue(run: Run, outcome: &mut Outcome) -> bool {
    let Run { scene, change, .. } = run;
    let health = change.stage().and_then(Stage::component).and_then(|component| run.health(component));
    let ready = health
        .iter()
        .flat_map(|health| &health.new)
        .filter(|(_, pod)| pod.is_ready)
        .map(|(_, pod)| pod.created);
    // An install or a rollback that is already Stalled gains nothing by a restart of the operator.
    let is_stalled = change.mode != Mode::Rollout && scene.resource.status.condition("Stalled").is_some();
    let progress =
        ready.chain(scene.world.watching_since.filter(|_| !is_stalled)).fold(change.since, Ord::max);
    let policy = scene.policy();
    let soaks = change.mode == Mode::Rollout && matches!(change.stage(), Some(Stage::Master | Stage::Canary));
    let allowed = policy.progress_deadline
        + if soaks && change.soak.is_some() { policy.soak } else { Default::default() };
    change.stage() != Some(Stage::Settle)
        && !scene.world.is_blind
        && outcome.has_passed(scene, progress, allowed)
}

fn overdue(run: Run) -> Verdict {
    let stage = run.change.stage().unwrap_or(Stage::Settle);
    let health = stage.component().and_then(|component| run.health(component));
    let culprit = |(key, pod): &(&Key, &Pod)| {
        fault_of(key, pod)
            .map_or_else(|| format!("{} is not Ready", health::describe(key, pod)), |fault| fault.message)
    };
    let unready = health.iter().flat_map(|health| &health.new).find(|(_, pod)| !pod.is_ready);
    let message = format!(
        "there was no progress for {:?} while {}{}",
        run.scene.policy().progress_deadline,
        gate::describe(stage, Mode::Rollout),
        unready.map_or(String::new(), |pod| format!(": {}", culprit(pod))),
    );
    Verdict::stalled(Reason::ProgressDeadlineExceeded, message)
}
