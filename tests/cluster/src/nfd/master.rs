//! nfd-master: keeps node labels in step with NodeFeatures and NodeFeatureRules, or prunes them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;

use anyhow::Result;
use futures::StreamExt;
use serde_json::{Value, json};

use super::node_labels::{self, Labels};
use super::program::Program;
use super::{ALL_FEATURES, NODE_NAME_LABEL, RETRY, discovery, lease, persist};
use crate::api::{Api, status_code};
use crate::json::Json;
use crate::mirror::{Change, Mirror};
use crate::nodes::World;
use crate::nodes::status::Exit;

/// NFD's default for `-nfd-api-parallelism`.
const PARALLELISM: usize = 10;

pub async fn run(world: &World, api: &Api, program: &Program<'_>) -> Infallible {
    let features = Mirror::default();
    let work = async {
        tokio::select! {
            never = features.follow(api, ALL_FEATURES) => never,
            never = label_nodes(world, api, program, &features) => never,
        }
    };
    if program.flags.is_on("enable-leader-election") {
        lease::lead(world, api, program, work).await
    } else {
        work.await
    }
}

/// NodeFeatures by the node that they describe.
#[derive(Default)]
struct Index(BTreeMap<String, Vec<Rc<Value>>>);

impl Index {
    /// Returns the nodes that the change concerns.
    fn apply(&mut self, Change { old, new }: Change) -> Vec<String> {
        let node_of =
            |feature: &Value| feature["metadata"]["labels"][NODE_NAME_LABEL].as_str().map(str::to_owned);
        let mut nodes = Vec::new();
        if let Some((node, old)) = old.and_then(|old| Some((node_of(&old)?, old))) {
            self.0.entry(node.clone()).or_default().retain(|feature| feature.uid() != old.uid());
            nodes.push(node);
        }
        if let Some((node, new)) = new.and_then(|new| Some((node_of(&new)?, new))) {
            self.0.entry(node.clone()).or_default().push(new);
            nodes.push(node);
        }
        nodes.dedup();
        nodes
    }

    fn of(&self, node: &str) -> Vec<&Value> {
        self.0.get(node).into_iter().flatten().map(Rc::as_ref).collect()
    }
}

async fn label_nodes(world: &World, api: &Api, program: &Program<'_>, features: &Mirror) -> Infallible {
    features.listed().await;
    let (mut changes, mut rule_changes) = (features.changes(), world.rules.changes());
    let mut index = Index::default();
    for feature in features.all() {
        index.apply(Change { old: None, new: Some(feature) });
    }

    // The labels that each node is to pass through. No step is skipped, so that even the briefest
    // absence of a NodeFeature shows as a loss, however busy the machine is.
    let mut due: BTreeMap<String, Vec<Labels>> = BTreeMap::new();
    for node in world.nodes.all() {
        let features = index.of(node.name());
        // From 0.19 the first pass spares a node without NodeFeatures.
        if !features.is_empty() || program.version < (19, 0) {
            due.insert(node.name().to_owned(), vec![labels_of(world, program, features)]);
        }
    }
    let mut batch = Vec::new();
    loop {
        futures::stream::iter(std::mem::take(&mut due))
            .for_each_concurrent(PARALLELISM, async |(node, steps)| {
                for labels in steps {
                    while let Err(error) = set_labels(api, program, &node, &labels).await {
                        world.log(program.container.pod, &format!("{error:#}"));
                        if status_code(&error) == Some(422) {
                            break;
                        }
                        tokio::time::sleep(RETRY).await;
                    }
                }
            })
            .await;
        let mut queue = |index: &Index, node: String| {
            let labels = labels_of(world, program, index.of(&node));
            let steps = due.entry(node).or_default();
            if steps.last() != Some(&labels) {
                steps.push(labels);
            }
        };
        tokio::select! {
            _ = changes.recv_many(&mut batch, usize::MAX) => {}
            _ = rule_changes.recv() => index.0.keys().for_each(|node| queue(&index, node.clone())),
        }
        for change in batch.drain(..) {
            index.apply(change).into_iter().for_each(|node| queue(&index, node));
        }
    }
}

/// The labels of a node with these NodeFeatures. The rules' labels pass the same filters as theirs.
fn labels_of(world: &World, program: &Program, features: Vec<&Value>) -> Labels {
    let rules = world.rules.all();
    let ruled: Labels =
        rules.iter().flat_map(|rule| discovery::rule_labels(rule["spec"]["rules"].items())).collect();
    let ruled = (!features.is_empty()).then(|| json!({"spec": {"labels": ruled}}));
    node_labels::merge(program, features.into_iter().chain(&ruled).collect())
}

async fn set_labels(api: &Api, program: &Program<'_>, node: &str, labels: &Labels) -> Result<()> {
    let path = format!("/api/v1/nodes/{node}");
    if let Some(patch) = api.get(&path).await?.and_then(|node| node_labels::patch(program, &node, labels)) {
        api.patch(&path, &patch).await?;
    }
    Ok(())
}

/// Removes this instance's labels and annotations from every node.
pub async fn prune(api: &Api, program: &Program<'_>) -> Result<(), Exit> {
    if !program.publishes() {
        return Ok(());
    }
    let prefix = node_labels::annotation_prefix(program);
    for node in persist(async || api.list("/api/v1/nodes").await).await?.0 {
        let mut patch = node_labels::patch(program, &node, &Labels::new()).unwrap_or(json!({}));
        for key in node["metadata"]["annotations"].strings().keys().filter(|key| key.starts_with(&prefix)) {
            patch["metadata"]["annotations"][key] = Value::Null;
        }
        let path = format!("/api/v1/nodes/{}", node.name());
        persist(async || match api.patch(&path, &patch).await {
            Err(error) if status_code(&error) != Some(404) => Err(error),
            _ => Ok(()),
        })
        .await?;
    }
    Ok(())
}
