//! Labels that come from elsewhere than our workers, and the pods that select on labels.

use std::collections::BTreeMap;

use nfd_operands::{Key, Kind, Name};
use nfd_planner::state::{Guarded, WantedBy};
use nfd_planner::world::{Labels, Node, Rule, Survey};

use serde_json::json;

use super::{Cluster, Fact};

/// The label that brings a driver pod to a node.
pub const GPU: &str = "feature.node.kubernetes.io/gpu";
/// Drivers are built for one kernel, and select on its version.
pub const KERNEL: &str = "feature.node.kubernetes.io/kernel";
/// A NodeFeatureRule puts this on nodes with a GPU.
pub const BY_RULE: &str = "feature.node.kubernetes.io/accelerated";
/// Another NFD's master, with `-instance`, puts this on every node.
pub const BY_OTHER_INSTANCE: &str = "example.test/fabric";

impl Cluster {
    /// Creates the rule, or deletes it.
    pub fn toggle_rule(&mut self) {
        let rules = json!([{"name": "accelerated", "labels": {BY_RULE: "true"}}]);
        let rule = json!({"metadata": {"name": "accelerated"}, "spec": {"rules": rules}});
        let rule = Rule::read(&rule.to_string()).ok().filter(|_| self.facts.rules.is_empty()).map(Fact::Rule);
        self.put(&Key::global(Kind::NodeFeatureRule, "accelerated"), rule);
    }

    /// Makes the other instance label every node, or take its labels away.
    pub fn toggle_other_instance(&mut self) {
        self.has_other_instance ^= true;
        for (name, node) in self.facts.nodes.clone() {
            self.label(&name, own_labels(&node).0.to_vec());
        }
    }

    /// What the rules add to a worker's labels.
    pub(super) fn with_rules(&self, mut labels: Vec<Name>) -> Vec<Name> {
        if !self.facts.rules.is_empty() && labels.iter().any(|label| label.starts_with(GPU)) {
            labels.insert(0, format!("{BY_RULE}=true").into());
        }
        labels
    }

    /// Sets the labels that our master keeps on a node. They are sorted.
    pub(super) fn label(&mut self, name: &Name, own: Vec<Name>) {
        let is_outdated = |node: &&Node| {
            *own_labels(node).0 != *own || node.instances.is_empty() == self.has_other_instance
        };
        let Some(node) = self.facts.nodes.get(name).filter(is_outdated) else { return };
        let others: Vec<Name> =
            Vec::from_iter(self.has_other_instance.then(|| format!("{BY_OTHER_INSTANCE}=true").into()));
        let labels = Labels([&others[..], &own].concat().into());
        let instances = [("fabric", others), ("", own)].into_iter();
        let instances = instances.filter(|(_, labels)| self.has_other_instance && !labels.is_empty());
        let instances = instances.map(|(name, labels)| (name.into(), Labels(labels.into()))).collect();
        let node = Node { labels, instances, ..node.clone() };
        self.put(&Key::global(Kind::Node, name.clone()), Some(Fact::Node(node)));
    }

    /// What a list of all pods shows. A driver runs wherever the GPU label is, and goes when that does.
    pub fn survey(&self) -> Survey {
        let mut survey = BTreeMap::new();
        for (name, node) in self.facts.nodes.iter().filter(|(name, _)| self.has_driver(name)) {
            let selected = |key: &str| {
                let padding = (0..self.affinity_values).map(|index| format!("{name}-{index:050}").into());
                let values = [node.labels.get(key)?.into()].into_iter().chain(padding).collect();
                Some(Guarded {
                    key: key.into(),
                    values,
                    by: WantedBy::Pod(format!("drivers/on-{name}").into()),
                })
            };
            let keys = [BY_OTHER_INSTANCE, BY_RULE, GPU, KERNEL];
            survey.insert(name.clone(), keys.into_iter().filter_map(selected).collect());
        }
        survey
    }

    pub fn has_driver(&self, node: &Name) -> bool {
        self.facts.nodes.get(node).is_some_and(|node| node.labels.get(GPU).is_some())
    }
}

fn own_labels(node: &Node) -> Labels {
    if node.instances.is_empty() {
        node.labels.clone()
    } else {
        node.instances.get("").cloned().unwrap_or_default()
    }
}
