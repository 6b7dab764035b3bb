//! What a pod requires of its node.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    node_affinity: NodeAffinity,
    pod_affinity: PodAffinity,
    pod_anti_affinity: PodAffinity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<PodTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodTerm {
    topology_key: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Selector,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selector {
    node_selector_terms: Vec<Term>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Term {
    pub match_expressions: Vec<Requirement>,
    pub match_fields: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Requirement {
    pub key: String,
    pub operator: String,
    pub values: Vec<String>,
}

impl Affinity {
    /// A node must satisfy one of these, if there are any.
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.node_affinity.required.node_selector_terms.iter()
    }

    /// The labels by which it must be with, or apart from, other pods.
    pub fn topology_keys(&self) -> impl Iterator<Item = &String> {
        self.pod_affinity
            .required
            .iter()
            .chain(&self.pod_anti_affinity.required)
            .map(|term| &term.topology_key)
    }

    /// What any of its terms requires of a label.
    pub fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.terms().flat_map(|term| &term.match_expressions)
    }

    /// The pod's node, given its `nodeName`. Until a DaemonSet's pod is scheduled, only its affinity says.
    pub fn node<'a>(&'a self, node_name: &'a str) -> Option<&'a str> {
        let target =
            || self.terms().flat_map(|term| &term.match_fields).find_map(|field| field.values.first());
        if node_name.is_empty() { target().map(String::as_str) } else { Some(node_name) }
    }
}
