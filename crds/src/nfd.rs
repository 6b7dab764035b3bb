//! The shapes of NFD's own resources. Only their schemas are used: no value is ever built.
#![expect(dead_code)]

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;

type Strings = BTreeMap<String, String>;

/// What was discovered on one node, and the labels that are requested for it.
#[derive(JsonSchema)]
pub struct NodeFeature {
    /// The findings.
    spec: NodeFeatureSpec,
}

#[derive(JsonSchema)]
struct NodeFeatureSpec {
    /// Raw features, which rules match on.
    features: Option<Features>,
    /// Labels to put on the node.
    labels: Option<Strings>,
}

#[derive(JsonSchema)]
struct Features {
    /// Features whose elements are only present or absent.
    flags: Option<BTreeMap<String, Elements<BTreeMap<String, Present>>>>,
    /// Features whose elements have a value.
    attributes: Option<BTreeMap<String, Elements<Strings>>>,
    /// Features that list things, such as devices.
    instances: Option<BTreeMap<String, Elements<Vec<Instance>>>>,
}

#[derive(JsonSchema)]
struct Elements<T> {
    /// The feature's elements.
    elements: T,
}

#[derive(JsonSchema)]
struct Present {}

#[derive(JsonSchema)]
struct Instance {
    /// What is known of this instance.
    attributes: Strings,
}

/// Rules that turn node features into labels, annotations, taints and extended resources.
#[derive(JsonSchema)]
pub struct NodeFeatureRule {
    /// The rules.
    spec: RuleSpec,
}

#[derive(JsonSchema)]
struct RuleSpec {
    /// Run in order on every node.
    rules: Vec<Rule>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Rule {
    #[serde(flatten)]
    matcher: Matcher,
    /// Labels for a node that matches.
    labels: Option<Strings>,
    /// A Go template that yields more labels, one key=value a line.
    labels_template: Option<String>,
    /// Annotations for a node that matches.
    annotations: Option<Strings>,
    /// Extended resources for a node that matches.
    extended_resources: Option<Strings>,
    /// Taints for a node that matches, if the master has taints enabled.
    taints: Option<Vec<Taint>>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Matcher {
    /// The rule's name.
    name: String,
    /// Values that later rules can match on.
    vars: Option<Strings>,
    /// A Go template that yields more vars, one key=value a line.
    vars_template: Option<String>,
    /// Terms that must all match.
    match_features: Option<Vec<Term>>,
    /// Alternatives, of which one must match.
    match_any: Option<Vec<Alternative>>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Alternative {
    /// Terms that must all match.
    match_features: Vec<Term>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Term {
    /// The feature, such as pci.device.
    feature: String,
    /// Tests of element values, by element name.
    match_expressions: Option<BTreeMap<String, Expression>>,
    /// A test of element names.
    match_name: Option<Expression>,
}

#[derive(JsonSchema)]
struct Expression {
    /// The comparison.
    op: Op,
    /// What to compare with.
    value: Option<Vec<String>>,
    /// How to read the values, such as version. From NFD 0.18.
    r#type: Option<String>,
}

#[derive(JsonSchema)]
enum Op {
    In,
    NotIn,
    InRegexp,
    Exists,
    DoesNotExist,
    Gt,
    Ge,
    Lt,
    Le,
    GtLt,
    GeLe,
    IsTrue,
    IsFalse,
}

/// The nodes whose features match a set of rules.
#[derive(JsonSchema)]
pub struct NodeFeatureGroup {
    /// The rules.
    spec: GroupSpec,
    /// The result.
    status: Option<GroupStatus>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct GroupSpec {
    /// A node that matches any of these is in the group.
    feature_group_rules: Vec<Matcher>,
}

#[derive(JsonSchema)]
struct GroupStatus {
    /// The members.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    nodes: Option<Vec<Member>>,
}

#[derive(JsonSchema)]
struct Member {
    /// The node's name.
    name: String,
}

/// A node's resources, by zone.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopologyV1Alpha1 {
    /// The Topology Manager's policy and scope.
    topology_policies: Vec<String>,
    /// The zones, such as NUMA nodes.
    zones: Vec<Zone>,
}

/// A node's resources, by zone.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopologyV1Alpha2 {
    /// Deprecated in favour of attributes.
    topology_policies: Option<Vec<String>>,
    /// Facts about the whole node, such as the Topology Manager's policy and scope.
    attributes: Option<Vec<Named<String>>>,
    /// The zones, such as NUMA nodes.
    zones: Vec<Zone>,
}

#[derive(JsonSchema)]
struct Zone {
    /// The zone's name.
    name: String,
    /// Its kind, such as Node.
    r#type: String,
    /// The zone that contains it.
    parent: Option<String>,
    /// Distances to other zones.
    costs: Option<Vec<Named<i64>>>,
    /// Facts about the zone.
    attributes: Option<Vec<Named<String>>>,
    /// Its resources.
    resources: Option<Vec<ZoneResource>>,
}

#[derive(JsonSchema)]
struct Named<T> {
    /// The name.
    name: String,
    /// The value.
    value: T,
}

#[derive(JsonSchema)]
struct ZoneResource {
    /// The resource's name.
    name: String,
    /// All that the zone has.
    capacity: Quantity,
    /// What pods may use of it.
    allocatable: Quantity,
    /// What no pod uses yet.
    available: Quantity,
}
