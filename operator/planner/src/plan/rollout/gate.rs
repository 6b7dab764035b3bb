//! When a stage is over.

use std::time::Duration;

use nfd_operands::{Component, Key, Name};

use super::canaries::{self, Trial};
use super::{Run, guard};
use crate::plan::health::Health;
use crate::plan::{Action, Outcome};
use crate::state::{Canary, Change, Mode, Soak, Stage};
use crate::world::Pod;

/// The master gathers NodeFeature changes for a second before it labels.
const MASTER_LAG: Duration = Duration::from_secs(3);

/// Whether a stage is over, and what the change must remember to tell next time.
pub struct Gate {
    pub is_open: bool,
    pub soak: Option<Soak>,
    pub old_leader: Option<Name>,
    pub canaries: Vec<Canary>,
    /// Canaries' old pods.
    pub deletions: Vec<Action>,
}

impl Gate {
    /// One that has learnt nothing new.
    fn open_if(is_open: bool, change: &Change) -> Self {
        Self {
            is_open,
            soak: change.soak.clone(),
            old_leader: change.old_leader.clone(),
            canaries: change.canaries.clone(),
            deletions: Vec::new(),
        }
    }

    /// One that opens when the same pods have been well for long enough. `pods` is None while one is not.
    fn soaking(Run { scene, change, .. }: Run, pods: Option<&[(&Key, &Pod)]>, outcome: &mut Outcome) -> Self {
        let soak = pods.map(fingerprint).map(|pods| {
            let running = change.soak.as_ref().filter(|soak| soak.pods == pods);
            Soak { since: running.map_or(scene.now, |soak| soak.since), pods }
        });
        let is_over =
            soak.as_ref().is_some_and(|soak| outcome.has_passed(scene, soak.since, scene.policy().soak));
        Self { soak, ..Self::open_if(is_over, change) }
    }
}

pub fn check(run: Run, stage: Stage, outcome: &mut Outcome) -> Gate {
    let open_if = |is_open| Gate::open_if(is_open, run.change);
    // With a watch down, the guard cannot see.
    if run.scene.world.is_blind && run.change.mode == Mode::Rollout {
        return Gate { soak: None, ..open_if(false) };
    }
    match (stage, stage.component()) {
        (Stage::StopMaster, _) => {
            open_if(run.health(Component::Master).is_none_or(|master| master.is_stopped()))
        }
        (Stage::Master, _) if run.is_on_trial(Component::Master) => master(run, outcome),
        (Stage::Canary, _) => canary(run, outcome),
        (_, Some(component)) => open_if(is_complete(run, component)),
        (_, None) => open_if(has_settled(run, outcome)),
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
fn master(run: Run, outcome: &mut Outcome) -> Gate {
    let Run { scene, change, .. } = run;
    let Some(health) = run.health(Component::Master) else { return Gate::open_if(true, change) };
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
    let pods = (health.is_complete() && has_taken_over).then_some(health.new.as_slice());
    Gate { old_leader, ..Gate::soaking(run, pods, outcome) }
}

fn canary(run: Run, outcome: &mut Outcome) -> Gate {
    let Run { scene, change, .. } = run;
    let Some(workers) = run.health(Component::Worker).filter(|_| scene.policy().max_canaries > 0) else {
        return Gate::open_if(true, change);
    };
    // Only once the DaemonSet's controller has acted is it known which nodes the new template keeps.
    if workers.observed.is_none() {
        return Gate::open_if(false, change);
    }
    let Trial { canaries, ready, deletions } = canaries::trial(run, &workers, outcome);
    if canaries.is_empty() {
        // With every node down, nothing has been tried.
        let is_up = |node: &&Name| scene.world.nodes.get(*node).is_some_and(|node| node.is_ready);
        let are_all_down =
            workers.has_no_pods() && !workers.down.is_empty() && !workers.down.iter().any(is_up);
        return Gate { canaries, ..Gate::open_if(!are_all_down, change) };
    }
    // A label can only be seen to go while a master runs.
    let is_watched = change.waiting.contains_key(&Component::Master)
        || run.health(Component::Master).is_none_or(|master| master.ready() > 0);
    let gate = Gate::soaking(run, ready.as_deref().filter(|_| is_watched), outcome);
    let is_canary = |node: &Name| canaries.iter().any(|canary| canary.node == *node);
    // A label that an earlier change took cannot come back while the master is stopped.
    let have_labels =
        || change.stages.contains(&Stage::Master) || guard::loss(scene, change, is_canary).is_none();
    Gate { is_open: gate.is_open && have_labels(), canaries, deletions, ..gate }
}

fn has_settled(run: Run, outcome: &mut Outcome) -> bool {
    let Run { scene, change, .. } = run;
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
