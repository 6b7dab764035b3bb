//! NFD's programs: workers publish, the leading master labels, and the prune Job strips.

use std::collections::BTreeSet;
use std::sync::Arc;

use nfd_operands::grants::MASTER_LEASE;
use nfd_operands::{Component, Key, Kind, Name};
use nfd_planner::world::{NodeFeature, Topology};

use super::{Cluster, Fact, Program, RESOURCE};

/// A master does not give up its Lease, so a successor waits for that to expire.
const LEASE_DURATION: i64 = 15;

/// The body of a NodeFeature, and its owners.
pub struct Publication {
    labels: Vec<Name>,
    program: Arc<Program>,
    pod: Key,
    daemon_set: Name,
}

pub struct Lease {
    holder: Key,
    /// Set once the holder has stopped renewing.
    expires: Option<i64>,
}

impl Cluster {
    /// What a pod writes before it turns Ready.
    pub fn publish(&mut self, pod: &Key) {
        let Some((_, found, process)) = self.pods().find(|(key, ..)| *key == pod) else { return };
        let Some((node, machine)) = found.node.as_ref().and_then(|node| self.machines.get_key_value(node))
        else {
            return;
        };
        let (node, program, uid) = (node.clone(), process.program.clone(), self.next_version());
        match program.component {
            Component::Worker => {
                let (labels, daemon_set) = (program.filter(&machine.labels()), process.owner.clone());
                self.publications
                    .insert(node.clone(), Publication { labels, program, pod: pod.clone(), daemon_set });
                let key = Key::new(Kind::NodeFeature, pod.namespace.clone(), node);
                if !self.facts.features.contains_key(&key) {
                    self.put(&key, Some(Fact::Feature(NodeFeature { uid, workload: None })));
                }
                self.after(1..=1);
            }
            Component::TopologyUpdater if !self.facts.topologies.contains_key(&node) => {
                let topology = Topology { uid, namespace: pod.namespace.clone(), ..Topology::default() };
                self.put(&Key::global(Kind::NodeResourceTopology, node), Some(Fact::Topology(topology)));
            }
            _ => {}
        }
    }

    /// Whether a node's NodeFeature is safe from the collectors.
    pub(super) fn has_owner(&self, node: &Name) -> bool {
        let Some(Publication { program, pod, daemon_set, .. }) = self.publications.get(node) else {
            return false;
        };
        self.machines.contains_key(node)
            && (program.is_owned_by_node
                || self.facts.pods.contains_key(pod)
                || !program.is_owned_by_pod_alone && self.exists(daemon_set))
    }

    pub(super) fn run_masters(&mut self) {
        self.elect();
        if let Some((pod, master)) = self.acting_master() {
            self.master_flaw = master.flaw;
            let unvisited = match self.first_pass.take() {
                Some((known, unvisited)) if known == pod => unvisited,
                _ => self.machines.keys().cloned().collect(),
            };
            let unvisited: BTreeSet<_> = unvisited.into_iter().skip(master.nodes_per_second).collect();
            for node in
                self.machines.keys().filter(|node| !unvisited.contains(*node)).cloned().collect::<Vec<_>>()
            {
                let key = Key::new(Kind::NodeFeature, RESOURCE.namespace.clone(), node);
                let published =
                    self.publications.get(&key.name).filter(|_| self.facts.features.contains_key(&key));
                let labels = master.filter(published.map_or(&[], |published| &published.labels));
                self.label(&key.name, self.with_rules(labels));
            }
            if !unvisited.is_empty() {
                self.after(1..=1);
            }
            self.first_pass = Some((pod, unvisited));
        }
        self.run_prune();
    }

    /// Of the masters that may write, the one that started last has the last word.
    pub fn acting_master(&self) -> Option<(Key, Arc<Program>)> {
        let leads = |key: &Key| self.lease.as_ref().is_some_and(|lease| lease.holder == *key);
        let running = self.pods_of(Component::Master).filter(|(_, pod, _)| pod.is_ready);
        let writing = running.filter(|(key, _, process)| !process.program.elects_leader || leads(key));
        let (key, _, process) = writing.max_by_key(|(_, pod, _)| pod.since)?;
        Some((key.clone(), process.program.clone()))
    }

    fn elect(&mut self) {
        if let Some(Lease { holder, expires }) = &self.lease {
            match *expires {
                _ if self.facts.pods.get(holder).is_some_and(|pod| pod.is_ready) => return,
                Some(expires) if self.now >= expires => {}
                Some(_) => return,
                None => {
                    let holder = holder.clone();
                    let expires = Some(self.after(LEASE_DURATION..=LEASE_DURATION));
                    self.lease = Some(Lease { holder, expires });
                    return;
                }
            }
        }
        let mut standbys = self.pods_of(Component::Master);
        let standby = standbys.find(|(_, pod, process)| pod.is_ready && process.program.elects_leader);
        let standby = standby
            .and_then(|(key, pod, _)| Some((key.clone(), format!("{}_{}", pod.node.as_ref()?, pod.uid))));
        drop(standbys);
        if let Some((holder, identity)) = standby {
            let key = Key::new(Kind::Lease, holder.namespace.clone(), MASTER_LEASE);
            self.put(&key, Some(Fact::Leader(identity.into())));
            self.lease = Some(Lease { holder, expires: None });
        }
    }

    fn run_prune(&mut self) {
        let mut jobs = self.facts.objects.iter().filter(|(key, _)| key.kind == Kind::Job);
        let Some((job, _)) = jobs.find(|(_, live)| !live.progress.has_succeeded) else { return };
        if self.machines.values().any(|machine| machine.is_up()) {
            self.edit_object(&job.clone(), |live| live.progress.has_succeeded = true);
            for node in self.machines.keys().cloned().collect::<Vec<_>>() {
                self.label(&node, Vec::new());
            }
        }
    }
}
