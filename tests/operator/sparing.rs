//! When orphans are spared and updaters are left alone. These ask the planner, and need no cluster.

use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use nfd_crds::definitions::NfdCrd;
use nfd_operands::{Key, Kind, Pace};
use nfd_operator::plan::{Action, Memory, plan};
use nfd_operator::state::State;
use nfd_operator::world::{
    Crd, Labels, Node, NodeFeature, Pod, Settings, Stored, Subject, Taint, Topology, World,
};
use serde_json::{Value, json};

use crate::stage::NOTHING;

const NODES: usize = 20;
const WORKER: &str = "nfd-worker";
const UPDATER: &str = "nfd-topology-updater";
const LABEL: &str = "feature.node.kubernetes.io/gpu";

/// An install at rest, on the nodes `n0` to `n19`.
struct Fleet {
    world: World,
    now: Timestamp,
}

fn key(kind: Kind, name: &str) -> Key {
    Key::new(kind, "nfd", name)
}

impl Fleet {
    fn new(mut spec: Value) -> Result<Self> {
        spec["topologyUpdater"] = true.into();
        let mut world = World::new(Settings {
            namespace: "nfd".into(),
            default_image: "nfd:v0.19.0".into(),
            ..Settings::default()
        });
        world.crds.extend(NfdCrd::ALL.map(|crd| (crd.name().into(), Crd::Usable)));
        let resource = key(Kind::NodeFeatureDiscovery, "nfd");
        world.observe(
            Subject::Kind,
            &resource,
            Some(&json!({"metadata": {"uid": "r"}, "spec": spec}).to_string()),
        )?;
        world.render_specs();
        let good = world.resources[&resource].desired.revision.clone().context("the spec is invalid")?;
        for object in good.revision.objects() {
            let mut live = object.manifest(&Pace::OnDelete);
            live["status"] = json!({"desiredNumberScheduled": NODES, "currentNumberScheduled": NODES});
            world.observe(Subject::Kind, &object.key, Some(&live.to_string()))?;
        }
        for name in (0..NODES).map(|index| format!("n{index}")) {
            let labels = Labels(Arc::from([format!("{LABEL}=true").into()]));
            world.nodes.insert(name.as_str().into(), Node { is_ready: true, labels, ..Node::default() });
            world.features.insert(key(Kind::NodeFeature, &name), NodeFeature::default());
            world
                .topologies
                .insert(name.as_str().into(), Topology { namespace: "nfd".into(), ..Topology::default() });
            for (component, operand) in
                good.revision.operands.iter().filter(|(component, _)| component.kind() == Kind::DaemonSet)
            {
                let (workload, node) = (component.name().into(), Some(name.as_str().into()));
                let pod = Pod {
                    workload,
                    node,
                    template: operand.template_hash().into(),
                    is_ready: true,
                    ..Pod::default()
                };
                world.pods.insert(key(Kind::Pod, &format!("{component}-{name}")), pod);
            }
        }
        let state = Ok(Arc::new(State { good: Some(good), ..State::default() }));
        world.states.insert("nfd".into(), Stored { version: "1".into(), owner: Some("r".into()), state });
        world.survey = Some(Ok(Default::default()));
        Ok(Self { world, now: "2026-01-01T00:00:00Z".parse()? })
    }

    /// The DaemonSet's controller no longer wants a worker on this node.
    fn exclude(&mut self, node: &str) {
        self.world.pods.remove(&key(Kind::Pod, &format!("{WORKER}-{node}")));
        let progress = &mut self.world.objects.entry(key(Kind::DaemonSet, WORKER)).or_default().progress;
        (progress.desired, progress.scheduled) = (progress.desired - 1, progress.scheduled - 1);
    }

    fn node(&mut self, name: &str) -> &mut Node {
        self.world.nodes.entry(name.into()).or_default()
    }

    /// Makes a pass every minute, and returns what was deleted. A deleted pod is replaced at once.
    fn deleted_within(&mut self, minutes: usize) -> Vec<String> {
        let mut deleted = Vec::new();
        for _ in 0..minutes {
            for action in plan(&self.world, &Memory::default(), self.now)
                .batches
                .into_iter()
                .flat_map(|batch| batch.actions)
            {
                match action {
                    Action::Store { state, .. } => {
                        self.world.states.values_mut().for_each(|stored| stored.state = Ok(state.clone()))
                    }
                    Action::Delete { key, .. } => {
                        self.world.features.remove(&key);
                        if let Some(pod) = self.world.pods.get_mut(&key) {
                            (pod.uid, pod.since) = (self.now.to_string().into(), self.now);
                        }
                        deleted.push(key.name.to_string());
                    }
                    _ => {}
                }
            }
            self.now += SignedDuration::from_mins(1);
        }
        deleted
    }
}

#[test]
fn a_tenth_of_the_nodes_goes_after_the_grace_period_and_no_more() -> Result<()> {
    let mut fleet = Fleet::new(json!({}))?;
    ["n1", "n2"].into_iter().for_each(|node| fleet.exclude(node));
    assert_eq!(fleet.deleted_within(10), NOTHING);
    assert_eq!(fleet.deleted_within(2), ["n1", "n2"]);
    ["n3", "n4", "n5"].into_iter().for_each(|node| fleet.exclude(node));
    assert_eq!(fleet.deleted_within(30), NOTHING);
    Ok(())
}

#[test]
fn a_confirmation_does_not_cover_later_orphans() -> Result<()> {
    let mut fleet = Fleet::new(json!({}))?;
    ["n1", "n2", "n3"].into_iter().for_each(|node| fleet.exclude(node));
    let confirm = |fleet: &mut Fleet| {
        fleet.world.resources.values_mut().for_each(|nfd| nfd.confirmed_until = Some(fleet.now))
    };
    confirm(&mut fleet);
    assert_eq!(fleet.deleted_within(5), NOTHING);
    fleet.exclude("n4");
    assert_eq!(fleet.deleted_within(30), NOTHING);
    confirm(&mut fleet);
    assert_eq!(fleet.deleted_within(1).len(), 4);
    Ok(())
}

#[test]
fn each_rule_spares_an_orphan() -> Result<()> {
    type Twist = fn(&mut Fleet);
    let nfds_taint: Twist = |fleet| {
        let taint =
            Taint { key: "x.test/hot".into(), value: "".into(), effect: "NoExecute".into(), is_nfds: true };
        fleet.node("n1").taints = [taint].into();
    };
    let cases: [(&str, Value, Twist); 8] = [
        ("Report", json!({"orphans": {"policy": "Report"}}), |_| {}),
        ("a protected label", json!({"rollout": {"protectedLabels": ["gpu"]}}), |_| {}),
        ("NFD's own label", json!({"components": {"worker": {"nodeSelector": {LABEL: "false"}}}}), |_| {}),
        ("NFD's own taint", json!({}), nfds_taint),
        ("the node is down", json!({}), |fleet| fleet.node("n1").is_ready = false),
        ("a watch is down", json!({}), |fleet| fleet.world.is_blind = true),
        ("pods cannot be listed", json!({}), |fleet| fleet.world.survey = Some(Err("timeout".into()))),
        ("a pod is being replaced", json!({}), |fleet| {
            drop(fleet.world.pods.remove(&key(Kind::Pod, "nfd-worker-n2")))
        }),
    ];
    for (rule, spec, twist) in cases {
        let mut fleet = Fleet::new(spec)?;
        fleet.exclude("n1");
        twist(&mut fleet);
        assert_eq!(fleet.deleted_within(30), NOTHING, "{rule}");
    }
    Ok(())
}

#[test]
fn a_rollout_spares_an_orphan() -> Result<()> {
    let mut fleet = Fleet::new(json!({}))?;
    fleet.exclude("n1");
    // No master pod ever comes, so this rollout lasts.
    let spec = json!({"topologyUpdater": true, "enableTaints": true, "rollout": {"progressDeadline": "1h"}});
    let edited = json!({"metadata": {"uid": "r", "generation": 2}, "spec": spec}).to_string();
    fleet.world.observe(Subject::Kind, &key(Kind::NodeFeatureDiscovery, "nfd"), Some(&edited))?;
    fleet.world.render_specs();
    assert_eq!(fleet.deleted_within(30), NOTHING);
    Ok(())
}

#[test]
fn a_third_partys_node_feature_is_not_ours_to_remove() -> Result<()> {
    let mut fleet = Fleet::new(json!({}))?;
    fleet.exclude("n1");
    let theirs = json!({"metadata": {"labels": {"nfd.node.kubernetes.io/node-name": "n1"}}});
    fleet.world.observe(Subject::Kind, &key(Kind::NodeFeature, "n1"), Some(&theirs.to_string()))?;
    assert_eq!(fleet.deleted_within(30), NOTHING);
    Ok(())
}

#[test]
fn an_updater_that_never_publishes_gets_three_restarts() -> Result<()> {
    let mut fleet = Fleet::new(json!({}))?;
    assert_eq!(fleet.deleted_within(30), NOTHING, "silence is no evidence");
    fleet.world.topologies.remove("n1");
    assert_eq!(fleet.deleted_within(3), [format!("{UPDATER}-n1")]);
    assert_eq!(fleet.deleted_within(300).len(), 2);
    Ok(())
}

#[test]
fn updaters_are_restarted_a_few_at_a_time_and_once_each() -> Result<()> {
    let mut fleet = Fleet::new(json!({}))?;
    assert_eq!(fleet.deleted_within(1), NOTHING);
    fleet.world.nodes.values_mut().for_each(|node| node.resources = 1);
    assert_eq!(fleet.deleted_within(1).len(), NODES / 10);
    assert_eq!(fleet.deleted_within(100).len(), NODES - NODES / 10);
    Ok(())
}
