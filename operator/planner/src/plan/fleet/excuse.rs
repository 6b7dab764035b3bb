//! Why a pod is not waited for. A large cluster always has a few nodes that would fail any revision.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use nfd_operands::Name;

use super::pod_index::Entry;
use crate::state::Canary;
use crate::world::PodFault;

#[derive(Clone, Copy, PartialEq)]
pub enum Excuse<'a> {
    NodeDown,
    /// The node has this condition, for which its kubelet rejects new pods.
    Pressure(&'a str),
    /// The kubelet has ended the pod for the node's own sake, with these words.
    Evicted(&'a str),
    /// The kubelet has refused the pod, with these words.
    Rejected(&'a str),
    StuckCreating,
    StuckTerminating,
    /// The last good revision fails on this node too.
    Failing,
    /// The node joined while the change was under way.
    Joined,
}

/// What a change excuses, besides what is always excused.
#[derive(Clone, Copy, Default)]
pub struct ChangeExcuses<'a> {
    /// Nodes whose pod was failing before the change.
    pub nodes: Option<&'a BTreeSet<Name>>,
    /// When the change began. A node that is younger is not waited for, unless it is a canary.
    pub started: Option<Timestamp>,
    pub canaries: &'a [Canary],
    /// Whether the template is known to work, so that any fault is the node's.
    pub all_faults: bool,
}

impl<'a> Excuse<'a> {
    /// For a DaemonSet's pod, which cannot move to another node.
    pub fn of(
        Entry { pod, node, is_stranded, is_stuck, .. }: Entry<'a>,
        change: ChangeExcuses,
    ) -> Option<Self> {
        if is_stranded {
            return Some(Self::NodeDown);
        }
        let (name, node) = pod.node.as_ref().zip(node).filter(|_| !pod.is_ready || pod.is_deleted)?;
        let fault = pod.fault.as_deref();
        Some(match (&node.pressure, fault) {
            (Some(condition), _) => Self::Pressure(condition),
            (_, Some(fault @ PodFault::Rejected(cause))) if fault.is_the_nodes() => Self::Evicted(cause),
            (_, Some(PodFault::Rejected(cause))) => Self::Rejected(cause),
            _ if is_stuck && pod.is_deleted => Self::StuckTerminating,
            _ if is_stuck => Self::StuckCreating,
            _ if change.nodes.is_some_and(|nodes| nodes.contains(name)) => Self::Failing,
            (_, Some(_)) if change.all_faults => Self::Failing,
            // A crash tells as much about a revision on a new node as on any other.
            (_, Some(PodFault::Crash(_) | PodFault::OutOfMemory)) => return None,
            _ if change.canaries.iter().any(|canary| canary.node == *name) => return None,
            _ if change.started.is_some_and(|started| node.created > started) => Self::Joined,
            _ => return None,
        })
    }

    /// Whether the pod's template could be the cause. If no node runs that template well, it is.
    pub fn may_be_the_templates(self) -> bool {
        matches!(self, Self::Rejected(_) | Self::StuckCreating | Self::Failing)
    }
}

impl fmt::Display for Excuse<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::NodeDown => "it is down",
            Self::Pressure(cause) | Self::Evicted(cause) | Self::Rejected(cause) => cause,
            Self::StuckCreating => "its pod is stuck in ContainerCreating",
            Self::StuckTerminating => "its pod is stuck terminating",
            Self::Failing => "its pod fails with the last good revision too",
            Self::Joined => "it has just joined",
        })
    }
}
