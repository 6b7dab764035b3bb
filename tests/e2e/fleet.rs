//! What NFD has published stays true, or goes.

use anyhow::Result;
use nfd_test_cluster::{AVX2, Cluster, Json, TOPOLOGIES, eventually};
use serde_json::{Value, json};

use crate::stage::{GPU, NOTHING, Stage, assert_mentions, path};

#[tokio::test]
async fn orphans_go_and_stale_updaters_are_restarted() -> Result<()> {
    let cluster = Cluster::start(4).await?;
    let mut stage = Stage::on(&cluster).await?;
    stage.run(with_orphans(json!({"policy": "Report", "gracePeriod": "0s"}))).await?;

    the_summary_follows_the_nodes(&stage).await?;
    an_updater_is_restarted_for_new_resources(&mut stage).await?;
    an_orphan_is_named_and_then_removed(&stage).await?;
    labels_in_use_are_kept(&stage).await?;
    many_orphans_need_a_confirmation(&stage).await?;
    an_updater_without_an_object_is_restarted(&stage).await?;
    switching_the_updater_off_removes_its_objects(&stage).await?;
    stage.assert_nothing_was_forbidden().await
}

/// A spec whose pods avoid the nodes that have the label `no-<component>`.
fn with_orphans(orphans: Value) -> Value {
    let avoiding = |key: &str| {
        let terms = json!([{"matchExpressions": [{"key": key, "operator": "DoesNotExist"}]}]);
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}})
    };
    let updater = json!({"affinity": avoiding("no-updater"), "updateInterval": "1s"});
    let components = json!({"worker": {"affinity": avoiding("no-worker")}, "topologyUpdater": updater});
    json!({"topologyUpdater": true, "orphans": orphans, "components": components})
}

async fn features(stage: &Stage<'_>) -> Result<Vec<String>> {
    stage.names(&path("nfd.k8s-sigs.io/v1alpha1", "nodefeatures")).await
}

async fn await_stripped(stage: &Stage<'_>, node: &str) -> Result<()> {
    stage
        .cluster
        .await_object(&format!("/api/v1/nodes/{node}"), |node| node["metadata"]["labels"][AVX2].is_null())
        .await
        .map(drop)
}

async fn await_status(stage: &Stage<'_>, field: &str, expected: Value) -> Result<()> {
    stage
        .cluster
        .await_object(&stage.nfd.path(), |nfd| nfd["status"].pointer(field) == Some(&expected))
        .await
        .map(drop)
}

async fn the_summary_follows_the_nodes(stage: &Stage<'_>) -> Result<()> {
    let entry = |policy, scope, nodes| json!({"policy": policy, "scope": scope, "nodes": nodes});
    await_status(stage, "/topology", json!([entry("none", "container", 4)])).await?;
    let attributes = json!([{"name": "topologyManagerPolicy", "value": "restricted"}, {"name": "topologyManagerScope", "value": "pod"}]);
    stage.cluster.patch(&format!("{TOPOLOGIES}/node-3"), json!({"attributes": attributes})).await?;
    await_status(stage, "/topology", json!([entry("none", "container", 3), entry("restricted", "pod", 1)]))
        .await
}

async fn an_updater_is_restarted_for_new_resources(stage: &mut Stage<'_>) -> Result<()> {
    let (cluster, before) = (stage.cluster, stage.nfd.pods().await?);
    let plug_in = async |node: &str| {
        let gpus = json!({"vendor.test/gpu": "1"});
        cluster
            .patch(
                &format!("/api/v1/nodes/{node}/status"),
                json!({"status": {"capacity": gpus, "allocatable": gpus}}),
            )
            .await
    };
    let await_published = async |node: &str| {
        cluster
            .await_object(&format!("{TOPOLOGIES}/{node}"), |topology| {
                topology["zones"].to_string().contains("vendor.test/gpu")
            })
            .await
    };
    plug_in("node-0").await?;
    await_published("node-0").await?;
    stage.await_no_warning("StaleTopology").await?;

    stage.operator.kill();
    plug_in("node-1").await?;
    stage.operator.start().await?;
    await_published("node-1").await?;

    stage.await_no_warning("StaleTopology").await?;
    let restarts = eventually("the second restart is reported", async || {
        let warning = stage.await_warning("TopologyUpdaterRestarted").await?;
        Ok(warning.contains("node-1").then_some(warning))
    });
    assert_mentions(&restarts.await?, &["node-0 (its allocatable"]);
    stage.settle().await?;
    let (after, updaters) = (stage.nfd.pods().await?, "nfd-topology-updater");
    assert_eq!(after.changed_since(&before), [updaters]);
    assert_eq!(before.0[updaters].difference(&after.0[updaters]).count(), 2);
    Ok(())
}

async fn an_orphan_is_named_and_then_removed(stage: &Stage<'_>) -> Result<()> {
    stage.kubectl("label node node-3 no-worker=1 no-updater=1").await?;
    assert_mentions(&stage.await_warning("OrphanedNodes").await?, &["node-3", "says to keep them"]);
    assert_mentions(&stage.await_warning("OrphanedTopology").await?, &["node-3"]);
    await_status(stage, "/nodes/withoutWorker", json!(1)).await?;
    await_status(stage, "/nodes/why", json!("node-3 (excluded by nodeSelector or affinity)")).await?;

    stage.run(with_orphans(json!({"gracePeriod": "1h"}))).await?;
    stage.settle().await?;
    assert_mentions(&stage.await_warning("OrphanedNodes").await?, &["gracePeriod"]);
    assert_eq!(features(stage).await?.len(), 4);

    stage.run(with_orphans(json!({"gracePeriod": "0s"}))).await?;
    await_stripped(stage, "node-3").await?;
    stage.cluster.await_gone(&format!("{TOPOLOGIES}/node-3")).await?;
    stage.await_no_warning("OrphanedNodes").await
}

async fn labels_in_use_are_kept(stage: &Stage<'_>) -> Result<()> {
    let spec = json!({"nodeName": "node-0", "nodeSelector": {GPU: "true"}, "containers": [{"name": "job", "image": "job"}]});
    stage
        .cluster
        .create("/api/v1/namespaces/default/pods", json!({"metadata": {"name": "training"}, "spec": spec}))
        .await?;
    stage.kubectl("label node node-0 no-worker=1").await?;
    stage
        .await_warning(
            "OrphanedNodes: nfd-worker no longer runs on node-0, so their labels go stale; they are kept",
        )
        .await?;
    stage.settle().await?;
    assert_eq!(features(stage).await?, ["node-0", "node-1", "node-2"]);
    stage.kubectl("label node node-0 no-worker-").await?;
    stage.await_no_warning("OrphanedNodes").await
}

async fn many_orphans_need_a_confirmation(stage: &Stage<'_>) -> Result<()> {
    stage.kubectl("label nodes node-1 node-2 no-worker=1").await?;
    let warning = stage.await_warning("OrphanedNodes: nfd-worker no longer runs on node-1, node-2").await?;
    assert_mentions(&warning, &["over a tenth"]);
    stage.settle().await?;
    assert_eq!(features(stage).await?.len(), 3);

    stage.follow_advice(&warning).await?;
    await_stripped(stage, "node-1").await?;
    await_stripped(stage, "node-2").await?;
    assert_eq!(features(stage).await?, ["node-0"]);
    Ok(())
}

async fn an_updater_without_an_object_is_restarted(stage: &Stage<'_>) -> Result<()> {
    // The model publishes once, so it now is an updater that has silently stopped.
    let topology = format!("{TOPOLOGIES}/node-2");
    stage.cluster.delete(&topology).await?;
    stage.cluster.await_object(&topology, |topology| !topology.uid().is_empty()).await?;
    eventually("the restart is reported", async || {
        Ok(stage.nfd.warnings().await?.concat().contains("node-2 (it published nothing)").then_some(()))
    })
    .await
}

async fn switching_the_updater_off_removes_its_objects(stage: &Stage<'_>) -> Result<()> {
    let mut spec = with_orphans(json!({"gracePeriod": "0s"}));
    spec["topologyUpdater"] = false.into();
    spec["components"]["topologyUpdater"] = json!({});
    stage.run(spec).await?;
    stage.cluster.await_empty(TOPOLOGIES).await?;
    stage.settle().await?;
    assert_eq!(stage.nfd.warnings().await?, NOTHING);
    Ok(())
}
