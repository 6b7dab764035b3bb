//! Whether a rollout has failed.

use std::time::Duration;

use nfd_operands::{Component, Key, Version};

use super::{Rollout, gate, guard};
use crate::plan::ResourcePlan;
use crate::plan::fleet::health::{self, Health, fault_of};
use crate::plan::status::verdict::{Reason, Severity, Verdict};
use crate::state::{Mode, Stage, Stop};
use crate::world::{Pod, PodFault};

/// By then a kubelet has started a container again after its first exit.
const SECOND_START: Duration = Duration::from_secs(15);

/// The cause, if it has. A pause stops the clock, but not the guard.
pub fn find(rollout: Rollout, plan: &mut ResourcePlan) -> Option<Verdict> {
    let Rollout { ctx, change, .. } = rollout;
    if change.mode != Mode::Rollout || change.stop == Some(Stop::Halted) {
        return None;
    }
    let started = Component::ALL.into_iter().filter(|component| !change.waiting.contains_key(component));
    let mut on_trial = started.flat_map(|component| rollout.on_trial(component));
    guard::overdue_loss(rollout, plan)
        .or_else(|| drops_all_labels(rollout).then(|| guard::certain_loss(ctx, change)).flatten())
        .or_else(|| on_trial.find_map(|(_, health)| failing_pod(rollout, &health, plan)))
        .or_else(|| (change.stop.is_none() && is_overdue(rollout, plan)).then(|| overdue(rollout)))
}

fn drops_all_labels(Rollout { change, .. }: Rollout) -> bool {
    let mut running =
        change.workloads_of(Component::Worker).filter_map(|(_, set)| Version::of_tag(set.version()));
    !change.goal.revision.runs(Component::Worker) && running.any(|version| !version.has_node_owner())
}

fn failing_pod(rollout: Rollout, health: &Health, plan: &mut ResourcePlan) -> Option<Verdict> {
    let ctx = rollout.ctx;
    let mut is_fatal = |pod: &Pod| match pod.fault.as_deref() {
        Some(PodFault::OutOfMemory | PodFault::CannotStart(_)) => true,
        // A sound worker exits once if the collector updates its NodeFeature at the same moment.
        Some(PodFault::Crash(_)) => pod.restarts > 1 || plan.has_passed(ctx, pod.since, SECOND_START),
        // A registry may stumble once. Where some node has pulled the image, only the deadline counts.
        Some(PodFault::ImagePull(_)) => {
            health.ready_new() == 0 && plan.has_passed(ctx, pod.created, ctx.policy().soak)
        }
        Some(PodFault::Unschedulable(_)) | None => false,
    };
    let failing = health.new.iter().find(|(_, pod)| is_fatal(pod)).and_then(|(key, pod)| fault_of(key, pod));
    failing.or_else(|| {
        health.refusal(ctx, rollout.change.since).filter(|refusal| refusal.severity == Severity::Stalled)
    })
}

/// Whether the stage has gone without a new Ready pod for longer than the deadline.
pub fn is_overdue(rollout: Rollout, plan: &mut ResourcePlan) -> bool {
    let Rollout { ctx, change, .. } = rollout;
    let ready = rollout.current_pods().filter(|(_, pod)| pod.is_ready).map(|(_, pod)| pod.created);
    // An install or a rollback that is already Stalled gains nothing by a restart of the operator.
    let is_stalled = change.mode != Mode::Rollout && ctx.resource.status.condition("Stalled").is_some();
    let progress = ready.chain(ctx.world.watching_since.filter(|_| !is_stalled)).fold(change.since, Ord::max);
    let policy = ctx.policy();
    let soaks = change.mode == Mode::Rollout && matches!(change.stage(), Some(Stage::Master | Stage::Canary));
    let allowed = policy.progress_deadline
        + if soaks && change.soak.is_some() { policy.soak } else { Default::default() };
    change.stage() != Some(Stage::Settle) && !ctx.world.is_blind && plan.has_passed(ctx, progress, allowed)
}

fn overdue(rollout: Rollout) -> Verdict {
    let stage = rollout.change.stage().unwrap_or(Stage::Settle);
    let culprit = |(key, pod): &(&Key, &Pod)| {
        fault_of(key, pod)
            .map_or_else(|| format!("{} is not Ready", health::describe(key, pod)), |fault| fault.message)
    };
    let unready = rollout.current_pods().find(|(_, pod)| !pod.is_ready);
    let message = format!(
        "there was no progress for {:?} while {}{}",
        rollout.ctx.policy().progress_deadline,
        gate::describe(stage, Mode::Rollout),
        unready.map_or(String::new(), |pod| format!(": {}", culprit(&pod))),
    );
    Verdict::stalled(Reason::ProgressDeadlineExceeded, message)
}
