//! What something asks of a node, and whether a node gives it.

use std::collections::BTreeMap;

use nfd_config::names::is_label_value;
use nfd_operands::{Placement, Revision, quantity};

use crate::world::Node;
use crate::world::affinity::{self, Affinity};

/// Any tenant can write a pod, so what is kept of one is bounded. Past a limit, the label must keep its value.
const MAX_VALUES: usize = 32;
const MAX_REQUIREMENTS: usize = 64;

/// The labels that kubelets set. Nearly every pod selects on one, and NFD makes none of them.
const KUBELET_PREFIXES: [&str; 4] =
    ["kubernetes.io/", "beta.kubernetes.io/", "topology.kubernetes.io/", "node.kubernetes.io/"];
/// Stands for the node's name, as in `matchFields`.
const NAME_FIELD: &str = "metadata.name";

/// What something asks of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Needs {
    /// A node must meet all of these,
    all: Vec<Requirement>,
    /// and all of one of these, if there are any.
    terms: Vec<Vec<Requirement>>,
    /// The extended resources that it requests.
    resources: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Requirement {
    key: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
    Gt(i64),
    Lt(i64),
    /// Any value will do as long as it stays, as for a topology key.
    Unchanged,
}

/// A node as it is, or as a change would leave it.
#[derive(Clone, Copy)]
pub struct NodeView<'a> {
    name: &'a str,
    node: &'a Node,
    /// New values; None for a label that goes.
    changes: Option<&'a BTreeMap<&'a str, Option<&'a str>>>,
}

impl<'a> NodeView<'a> {
    /// The node as it is.
    pub fn of(name: &'a str, node: &'a Node) -> Self {
        Self { name, node, changes: None }
    }

    /// The node with these values for its labels; None for one that goes.
    pub fn with(self, changes: &'a BTreeMap<&'a str, Option<&'a str>>) -> Self {
        Self { changes: Some(changes), ..self }
    }

    pub(super) fn name(self) -> &'a str {
        self.name
    }

    /// Whether NFD has put a label on it, or is to.
    pub(super) fn has_nfd_label(self, key: &str) -> bool {
        self.node.labels.get(key).is_some() || self.changes.is_some_and(|changes| changes.contains_key(key))
    }

    pub(super) fn has_nfd_resource(self, key: &str) -> bool {
        self.node.extended_resources.get(key).is_some()
    }

    /// Whether a workload of the operator's selects it.
    pub fn is_in(self, nodes: &Placement) -> bool {
        nodes.has(|key| self.label(key))
    }

    /// NFD's labels by which it is in one of a revision's worker pools.
    pub fn pool_labels(self, revision: &Revision) -> impl Iterator<Item = &str> {
        let pools = revision.pools.values().map(|pool| pool.workload.placement());
        let keys = pools.flat_map(move |nodes| nodes.keys_needed_by(move |key| self.label(key)));
        keys.filter(move |key| self.has_nfd_label(key))
    }

    pub(crate) fn label(self, key: &str) -> Option<&'a str> {
        match self.changes.and_then(|changes| changes.get(key)) {
            Some(changed) => *changed,
            None if key == NAME_FIELD => Some(self.name),
            None => self.node.label(key),
        }
    }
}

impl Requirement {
    fn of(affinity::Requirement { key, operator, values }: &affinity::Requirement) -> Option<Self> {
        let number = || values.first()?.parse().ok();
        let kept =
            || values.iter().filter(|value| key == NAME_FIELD || is_label_value(value)).cloned().collect();
        let test = match (operator.as_str(), values.len() > MAX_VALUES) {
            ("In", false) => Test::In(kept()),
            ("In", true) => Test::Unchanged,
            ("NotIn", false) => Test::NotIn(kept()),
            ("Exists", _) => Test::Exists,
            ("DoesNotExist", _) => Test::DoesNotExist,
            ("Gt", _) => Test::Gt(number()?),
            ("Lt", _) => Test::Lt(number()?),
            _ => return None,
        };
        Some(Self { key: key.clone(), test })
    }

    fn is_met(&self, node: NodeView) -> bool {
        let value = node.label(&self.key);
        let number = || value?.parse::<i64>().ok();
        match &self.test {
            Test::In(values) => values.iter().any(|allowed| Some(allowed.as_str()) == value),
            Test::NotIn(values) => !values.iter().any(|denied| Some(denied.as_str()) == value),
            Test::Exists => value.is_some(),
            Test::DoesNotExist => value.is_none(),
            Test::Gt(bound) => number().is_some_and(|number| number > *bound),
            Test::Lt(bound) => number().is_some_and(|number| number < *bound),
            Test::Unchanged => {
                value.is_some() && value == NodeView { changes: None, ..node }.label(&self.key)
            }
        }
    }

    fn needs_the_label(&self) -> bool {
        !matches!(self.test, Test::NotIn(_) | Test::DoesNotExist)
    }
}

impl Needs {
    pub(super) fn new(
        selector: BTreeMap<String, String>,
        affinity: &Affinity,
        topology_keys: Vec<String>,
        resources: Vec<String>,
    ) -> Self {
        let selected =
            selector.into_iter().map(|(key, value)| Requirement { key, test: Test::In(vec![value]) });
        let topology_keys = affinity.topology_keys().cloned().chain(topology_keys);
        let all = selected.chain(topology_keys.map(|key| Requirement { key, test: Test::Unchanged }));
        let mut room = MAX_REQUIREMENTS;
        let terms = affinity.terms().take(MAX_REQUIREMENTS).map(|term| {
            let term = term.match_expressions.iter().chain(&term.match_fields).filter_map(Requirement::of);
            let term: Vec<_> = term.take(room).collect();
            room -= term.len();
            term
        });
        let resources = resources.into_iter().take(MAX_REQUIREMENTS).collect();
        Self { all: all.take(MAX_REQUIREMENTS).collect(), terms: terms.collect(), resources }
    }

    /// Each term is a list of labels with their value, or with None for any.
    pub(super) fn any_of(
        terms: impl Iterator<Item = impl IntoIterator<Item = (String, Option<String>)>>,
    ) -> Self {
        let requirement = |(key, value): (_, Option<_>)| Requirement {
            key,
            test: value.map_or(Test::Exists, |it| Test::In(vec![it])),
        };
        Self {
            terms: terms.map(|term| term.into_iter().map(requirement).collect()).collect(),
            ..Self::default()
        }
    }

    /// A DaemonSet's pod names its node, which says nothing more once the pod is filed under that node.
    pub(super) fn without_node_name(mut self) -> Self {
        self.terms.iter_mut().for_each(|term| term.retain(|requirement| requirement.key != NAME_FIELD));
        self
    }

    /// The keys of the labels and extended resources that it may need.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        let labels = self.all.iter().chain(self.terms.iter().flatten()).filter(|it| it.needs_the_label());
        labels.map(|it| &it.key).chain(&self.resources).map(String::as_str)
    }

    pub(super) fn may_concern_nfd(&self) -> bool {
        self.keys()
            .any(|key| key != NAME_FIELD && !KUBELET_PREFIXES.iter().any(|prefix| key.starts_with(prefix)))
    }

    /// Whether a node's labels suit it.
    pub fn fits(&self, node: NodeView) -> bool {
        self.holds_if(|requirement| requirement.is_met(node)).is_some()
    }

    /// The requirements by which it holds, if it does.
    fn holds_if(&self, is_met: impl Fn(&Requirement) -> bool) -> Option<Vec<&Requirement>> {
        let mut terms = self.terms.iter().filter(|term| term.iter().all(&is_met)).peekable();
        let holds = self.all.iter().all(&is_met) && (self.terms.is_empty() || terms.peek().is_some());
        holds.then(|| self.all.iter().chain(terms.flatten()).filter(|it| it.needs_the_label()).collect())
    }

    /// The labels by which a node suits it, each with the values that will do; any, if there are none.
    pub fn labels_used<'a>(&'a self, node: NodeView<'a>) -> impl Iterator<Item = (&'a str, Vec<&'a str>)> {
        self.labels_used_if(false, node)
    }

    /// The same. A pod that is bound to the node counts although the node seems not to suit it, since
    /// the cache may be missing a label that the scheduler has seen.
    pub(super) fn labels_used_if<'a>(
        &'a self,
        is_bound: bool,
        node: NodeView<'a>,
    ) -> impl Iterator<Item = (&'a str, Vec<&'a str>)> {
        let met = || {
            let all = self.all.iter().chain(self.terms.iter().flatten());
            is_bound.then(|| all.filter(|it| it.needs_the_label() && it.is_met(node)).collect())
        };
        self.holds_if(|it| it.is_met(node)).or_else(met).into_iter().flatten().map(
            move |Requirement { key, test }| {
                let values = match test {
                    Test::In(values) => values.iter().map(String::as_str).collect(),
                    Test::Exists => Vec::new(),
                    _ => Vec::from_iter(node.label(key)),
                };
                (key.as_str(), values)
            },
        )
    }

    /// The extended resources that it would request on a node.
    pub fn resources_used(&self, node: NodeView) -> &[String] {
        if !self.resources.is_empty() && self.fits(node) { &self.resources } else { &[] }
    }

    /// Whether it uses a label or resource on a node, or would if the node had it as it asks.
    pub(super) fn would_use(&self, node: NodeView, key: &str) -> bool {
        let used = self.holds_if(|it| it.key == key && it.needs_the_label() || it.is_met(node));
        used.is_some_and(|used| {
            used.iter().any(|it| it.key == key) || self.resources.iter().any(|it| it == key)
        })
    }

    /// Whether a resource's new capacity takes something from those who request it.
    pub fn is_less(old: &str, new: Option<&str>) -> bool {
        new.and_then(quantity::value) < quantity::value(old)
    }
}
