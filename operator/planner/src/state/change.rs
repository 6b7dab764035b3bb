//! A move from what runs to another revision.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use nfd_operands::{Component, Name, Object, Operand};
use serde::{Deserialize, Serialize};

use super::{Baseline, Kept};
use crate::world::Labels;

/// A change that is under way.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// Where it leads.
    pub goal: Kept,
    /// Which gates it has.
    pub mode: Mode,
    /// The stage that it is in, then those to come.
    pub stages: Vec<Stage>,
    /// Components whose turn has not come, as they are to stay until then; None for "not there".
    pub waiting: BTreeMap<Component, Option<Arc<Operand>>>,
    /// Accounts, roles and ConfigMaps for old and new pods alike.
    pub needs: Vec<Object>,
    /// When its stage began, or its pause ended.
    pub since: Timestamp,
    /// Whether it stands still, and why.
    pub stop: Option<Stop>,
    /// Since when the pods on trial have been well.
    pub soak: Option<Soak>,
    /// The nodes that get the new worker first.
    pub canaries: Vec<Canary>,
    /// The old master that holds the Lease.
    pub old_leader: Option<Name>,
    /// Nodes whose pod was failing before the change, and so says nothing about it.
    pub excused: BTreeMap<Component, BTreeSet<Name>>,
    /// The labels that it must not remove.
    pub baseline: Arc<Baseline>,
}

/// The kinds of change.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Mode {
    /// Nothing ran before, so there are no gates and nothing to go back to.
    Install,
    /// One stage after the other, each behind a gate.
    Rollout,
    /// Back to the last good revision, all at once.
    Return,
}

/// One step of a change.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Stage {
    /// The master is stopped, since replacing very old workers takes their NodeFeatures away.
    StopMaster,
    /// The master.
    Master,
    /// One worker for each kind of hardware.
    Canary,
    /// The other workers, in waves.
    Workers,
    /// The topology updaters.
    TopologyUpdater,
    /// gc.
    Gc,
    /// The master catches up with the last workers.
    Settle,
}

impl Stage {
    /// The component whose turn comes with this stage.
    pub fn component(self) -> Option<Component> {
        match self {
            Self::Master => Some(Component::Master),
            Self::Canary | Self::Workers => Some(Component::Worker),
            Self::TopologyUpdater => Some(Component::TopologyUpdater),
            Self::Gc => Some(Component::Gc),
            Self::StopMaster | Self::Settle => None,
        }
    }
}

/// Its name in the state is its name in status.
impl std::fmt::Display for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Why a rollout stands still.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Stop {
    /// The spec says so.
    Paused,
    /// It has failed, and the spec says not to undo it.
    Halted,
}

/// A trial period.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Soak {
    /// Its start.
    pub since: Timestamp,
    /// Names the pods and their restarts. When that changes, the period starts again.
    pub pods: String,
}

/// A node that gets the new worker first.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Canary {
    /// The node.
    pub node: Name,
    /// Its NFD labels before, which stand for its kind of hardware.
    pub labels: Labels,
}

/// A revision that has failed, and is not tried again by itself.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Rejected {
    /// Its id.
    pub id: Name,
    /// The resource's retry annotation when it failed.
    pub retry: Option<String>,
    /// What went wrong.
    pub message: String,
}

impl Change {
    /// The stage that it is in.
    pub fn stage(&self) -> Option<Stage> {
        self.stages.first().copied()
    }

    /// Makes a stage the one that follows the workers'.
    pub(crate) fn move_after_workers(&mut self, moved: Stage) {
        self.stages.retain(|stage| *stage != moved);
        let workers = self.stages.iter().position(|stage| *stage == Stage::Workers);
        self.stages.insert(workers.map_or(0, |workers| workers + 1), moved);
    }

    /// A component as it is to be set now.
    pub fn operand(&self, component: Component) -> Option<&Arc<Operand>> {
        match self.waiting.get(&component) {
            Some(waiting) => waiting.as_ref(),
            None => self.goal.revision.operands.get(&component),
        }
    }
}
