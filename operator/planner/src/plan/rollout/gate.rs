//! When a stage is over.

use std::time::Duration;

use nfd_operands::{Component, Key, Name, Revision};

use super::{Run, canaries, guard};
use crate::plan::health::Health;
use crate::plan::{Action, Outcome, Scene};
use crate::state::{Change, Mode, Soak, Stage};
use crate::world::Pod;

/// The master gathers NodeFeature changes for a second before it labels.
const MASTER_LAG: Duration = Duration::from_secs(3);

/// Whether the stage is over.
pub fn check(
    scene: Scene,
    good: Option<&Revision>,
    change: &mut Change,
    stage: Stage,
    deletions: &mut Vec<Action>,
    outcome: &mut Outcome,
) -> bool {
    // With a watch down, the guard cannot see.
    if scene.world.is_blind && change.mode == Mode::Rollout {
        change.soak = None;
        return false;
    }
    let run = Run { scene, good, change };
    match (stage, stage.component()) {
        (Stage::StopMaster, _) => run.health(Component::Master).is_none_or(|master| master.is_stopped()),
        (Stage::Master, _) if run.is_on_trial(Component::Master) => master(scene, good, change, outcome),
        (Stage::Canary, _) => canary(scene, good, change, deletions, outcome),
        (_, Some(component)) => is_complete(run, component),
        (_, None) => settle(run, outcome),
    }
}

fn is_complete(run: Run, component: Component) -> bool {
    if let Some(health) = run.health(component) {
        // A worker that reports over gRPC cannot be well before its master is back.
        let needs_master =
            component == Component::Worker && run.change.mode == Mode::Return && health.operand.speaks_grpc();
        return health.is_complete() || needs_master && health.observed.is_some() && health.old.is_empty();
    }
    // It is switched off, and keeps its rights until its pods are gone.
    let was = run.good.and_then(|good| good.operands.get(&component));
    was.is_none_or(|was| {
        !run.scene.world.objects.contains_key(&was.workload.key) && Health::of(run.scene, was).has_no_pods()
    })
}

/// A new master is Ready before it leads, so it is on trial only once the old ones cannot act.
fn master(scene: Scene, good: Option<&Revision>, change: &mut Change, outcome: &mut Outcome) -> bool {
    let Some(health) = (Run { scene, good, change }).health(Component::Master) else { return true };
    let holder = scene.world.leaders.get(scene.namespace());
    // A holder is `<node>_<uuid>`.
    let runs_among = |pods: &[(&Key, &Pod)]| {
        let node = holder.and_then(|holder| holder.split('_').next());
        node.is_some() && pods.iter().any(|(_, pod)| pod.node.as_deref() == node)
    };
    let is_old = runs_among(&health.old) && (health.new.is_empty() || !runs_among(&health.new));
    let old_leader: Option<Name> = if is_old { holder.cloned() } else { change.old_leader.clone() };
    // Where a new pod shares the holder's node, a late pod event may have made it look old.
    let may_be_new = |outcome: &mut Outcome| {
        runs_among(&health.new)
            && health.new.iter().all(|(_, pod)| outcome.has_passed(scene, pod.since, guard::LABEL_RETURN))
    };
    let has_taken_over = old_leader.is_none()
        || holder.is_some() && holder != old_leader.as_ref()
        || !health.operand.args().is_on("enable-leader-election")
        || may_be_new(outcome);
    let pods = (health.is_complete() && has_taken_over).then(|| fingerprint(&health.new));
    change.old_leader = old_leader;
    has_soaked(scene, change, pods, outcome)
}

fn canary(
    scene: Scene,
    good: Option<&Revision>,
    change: &mut Change,
    deletions: &mut Vec<Action>,
    outcome: &mut Outcome,
) -> bool {
    let run = Run { scene, good, change };
    let Some(workers) = run.health(Component::Worker).filter(|_| scene.policy().max_canaries > 0) else {
        return true;
    };
    // Only once the DaemonSet's controller has acted is it known which nodes the new template keeps.
    if workers.observed.is_none() {
        return false;
    }
    // With every node down, nothing has been tried.
    let is_up = |node: &&Name| scene.world.nodes.get(*node).is_some_and(|node| node.is_ready);
    let are_all_down = workers.has_no_pods() && !workers.down.is_empty() && !workers.down.iter().any(is_up);
    let trial = canaries::trial(run, &workers, outcome);
    // A label can only be seen to go while a master runs.
    let is_watched = change.waiting.contains_key(&Component::Master)
        || run.health(Component::Master).is_none_or(|master| master.ready() > 0);
    let pods = trial.ready.as_deref().filter(|_| is_watched).map(fingerprint);
    let canaries::Trial { canaries, deletions: due, .. } = trial;
    deletions.extend(due);
    change.canaries = canaries;
    if change.canaries.is_empty() {
        return !are_all_down;
    }
    if !has_soaked(scene, change, pods, outcome) {
        return false;
    }
    let is_canary = |node: &Name| change.canaries.iter().any(|canary| canary.node == *node);
    // A label that an earlier change took cannot come back while the master is stopped.
    change.stages.contains(&Stage::Master) || guard::loss(scene, change, is_canary).is_none()
}

fn settle(Run { scene, good, change }: Run, outcome: &mut Outcome) -> bool {
    let run = Run { scene, good, change };
    let mut has_waited = |duration| outcome.has_passed(scene, change.since, duration);
    match change.mode {
        Mode::Install => {
            let workers = run.health(Component::Worker).map_or(0, |workers| workers.expected());
            let labelled = scene.world.nodes.values().filter(|node| !node.labels.is_empty()).count();
            labelled >= workers || has_waited(MASTER_LAG)
        }
        Mode::Return => guard::loss(scene, change, |_| true).is_none() || has_waited(guard::LABEL_RETURN),
        Mode::Rollout
            if run.is_on_trial(Component::Worker) && !has_waited(MASTER_LAG.min(scene.policy().soak)) =>
        {
            false
        }
        Mode::Rollout => {
            let renewed = guard::renewed(run);
            guard::loss(scene, change, |node| renewed.contains_key(node)).is_none()
        }
    }
}

/// `pods` names the pods on trial while all of them are well.
fn has_soaked(scene: Scene, change: &mut Change, pods: Option<String>, outcome: &mut Outcome) -> bool {
    let running = change.soak.take().filter(|soak| Some(&soak.pods) == pods.as_ref());
    change.soak = running.or(pods.map(|pods| Soak { since: scene.now, pods }));
    change.soak.as_ref().is_some_and(|soak| outcome.has_passed(scene, soak.since, scene.policy().soak))
}

/// Differs after any restart or lapse, even one that happened while the operator was away.
fn fingerprint(pods: &[(&Key, &Pod)]) -> String {
    pods.iter().map(|(_, pod)| format!("{}/{}/{} ", pod.uid, pod.restarts, pod.since.as_second())).collect()
}

/// What a change waits for, as part of a sentence.
pub fn describe(stage: Stage, mode: Mode) -> &'static str {
    match (stage, mode) {
        (Stage::StopMaster, _) => {
            "stopping the old master, which would strip nodes while their workers are replaced"
        }
        (Stage::Master, Mode::Rollout) => "trying the new master",
        (Stage::Master, _) => "waiting for the master",
        (Stage::Canary, _) => "trying the new worker on the canaries",
        (Stage::Workers, _) => "waiting for the workers",
        (Stage::TopologyUpdater, _) => "waiting for the topology updaters",
        (Stage::Gc, _) => "waiting for gc",
        (Stage::Settle, _) => "waiting for the labels to settle",
    }
}
