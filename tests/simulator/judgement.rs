//! No bad revision is accepted, and no sound one is rejected.
//!
//! A revision is bad if its flaw shows on a node that could run it. It may still become the last good one
//! where nobody could have told:
//!
//! - A first install has no gates, and a new resource takes what runs for good.
//! - The last good revision has the very same pods, so they are not on trial.
//! - The flaw shows only on some nodes, and each of them has joined, changed or been unwell since the rollout
//!   began, or its worker failed before. There the node is as likely a cause as the revision.
//! - The flaw takes a label on which no pod selected when the rollout began.
//!
//! [`Referee::has_excuse`](crate::referee::Referee::has_excuse) lists when a sound one may be rejected.

use std::collections::BTreeSet;
use std::sync::Arc;

use nfd_operands::{Component, Name, Operand};
use nfd_planner::state::{State, StoredRevision};

use crate::model::{Cluster, Machine, Program};
use crate::specs::Flaw;
use crate::{Check, require};

#[derive(Default)]
pub struct Judgement {
    /// The uid of the resource.
    owner: Name,
    /// The state, when last seen.
    state: Arc<State>,
    /// When the change that is under way began.
    began: i64,
    /// The nodes that had a driver then.
    drivers: BTreeSet<Name>,
    /// The nodes whose worker was failing then.
    failing: BTreeSet<Name>,
}

impl Judgement {
    /// Starts over for a new resource of the same name.
    pub fn follow(&mut self, owner: &Name) {
        if self.owner != *owner {
            *self = Self { owner: owner.clone(), ..Self::default() };
        }
    }

    /// Checks the verdicts in a state that has just been stored.
    pub fn check(&mut self, cluster: &Cluster, state: &Arc<State>, has_excuse: bool) -> Check {
        let before = std::mem::replace(&mut self.state, state.clone());
        let goal = |state: &State| state.change.as_ref().map(|change| change.goal.id.clone());
        if goal(&before).is_none() || goal(state).is_some() && goal(state) != goal(&before) {
            self.begin(cluster);
        }
        if let Some((old, new)) =
            before.good.as_ref().zip(state.good.as_ref()).filter(|(old, new)| old.id != new.id)
        {
            self.may_accept(cluster, old, new)?;
        }
        let Some(rejected) = state.rejected.as_ref().filter(|_| state.rejected != before.rejected) else {
            return Ok(());
        };
        let desired = cluster.resource().and_then(|resource| resource.desired.revision.as_ref());
        let mut known = before.current().into_iter().chain(desired);
        let Some(revision) = known.find(|revision| revision.id == rejected.id) else {
            return Err("judgement: rejected a revision that nobody asks for".into());
        };
        require!(
            has_excuse || !is_sound(cluster, revision),
            "judgement: a sound revision: {}",
            rejected.message
        );
        Ok(())
    }

    fn begin(&mut self, cluster: &Cluster) {
        let failing = cluster.pods_of(Component::Worker).filter(|(_, pod, _)| pod.fault.is_some());
        self.began = cluster.now;
        self.drivers = cluster.machines.keys().filter(|node| cluster.has_driver(node)).cloned().collect();
        self.failing = failing.filter_map(|(_, pod, _)| pod.node.clone()).collect();
    }

    fn may_accept(&self, cluster: &Cluster, old: &StoredRevision, new: &StoredRevision) -> Check {
        let was: Vec<_> = programs(old).map(|program| program.template).collect();
        for program in programs(new).filter(|program| !was.contains(&program.template)) {
            let Some(flaw) = cluster.flaw_of(&program) else { continue };
            let node =
                cluster.machines.iter().find(|(name, machine)| self.shows(flaw, &program, name, machine));
            require!(
                node.is_none(),
                "judgement: accepted {flaw:?}, which shows on {:?}",
                node.map(|(name, _)| name)
            );
        }
        Ok(())
    }

    fn shows(&self, flaw: Flaw, program: &Program, name: &Name, machine: &Machine) -> bool {
        let could_run = machine.is_well() && machine.takes(program);
        let is_steady = machine.changed < self.began;
        match flaw {
            Flaw::MasterDropsGpu => is_steady && machine.is_up() && self.drivers.contains(name),
            _ if flaw.drops_labels() => could_run && is_steady && self.drivers.contains(name),
            Flaw::WorkerCrashesOnGpu | Flaw::WorkerHangsOnGpu => {
                could_run && is_steady && flaw.shows_on(machine.hardware) && !self.failing.contains(name)
            }
            _ => could_run,
        }
    }
}

pub fn is_sound(cluster: &Cluster, revision: &StoredRevision) -> bool {
    programs(revision).all(|program| cluster.flaw_of(&program).is_none())
}

fn programs(revision: &StoredRevision) -> impl Iterator<Item = Program> {
    let program = |operand: &Arc<Operand>| Program::of(&operand.workload.body);
    revision.revision.operands.values().filter_map(program)
}
