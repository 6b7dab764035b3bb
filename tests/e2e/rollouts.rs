//! Changes roll out behind gates and are undone when they do harm, although the operator is killed
//! at random moments.

use std::time::Duration;

use anyhow::{Context, Result};
use nfd_test_cluster::{Cluster, Hardware, Json, Operator, eventually, releases};
use serde_json::{Value, json};

use crate::stage::{GPU, NOTHING, Stage, assert_mentions, path};

const RENAMING: &str = "sources: {pci: {deviceLabelFields: [vendor]}}";

#[tokio::test]
async fn every_upgrade_and_downgrade_keeps_every_label() -> Result<()> {
    let cluster = Cluster::start(3).await?;
    let mut stage = Stage::on(&cluster).await?;
    let releases = releases()?;
    let at = |version: &str| json!({"operand": {"version": version}, "topologyUpdater": true, "rollout": {"soak": "0s", "maxUnavailable": "100%"}});
    stage.run(at(&releases[0])).await?;
    cluster.await_garbage_collector().await?;
    let labels = cluster.watch_labels().await?;
    for version in every_move(&releases) {
        stage.nfd.apply(at(version)).await?;
        let nfd = stage.nfd;
        with_crashes(&mut stage.operator, nfd.ready()).await?;
        assert_eq!(nfd.get().await?["status"]["version"], *version);
    }
    assert_mentions(&stage.nfd.warnings().await?.join("\n"), &["Downgrade", "restrictions"]);
    assert_eq!(labels.lost().await?, []);
    stage.assert_nothing_was_forbidden().await
}

/// A walk from the first release and back to it, which goes from each to each other once.
fn every_move(releases: &[String]) -> Vec<&String> {
    let [first, second, later @ ..] = releases else { return Vec::new() };
    let return_trips = later.iter().flat_map(|release| [release, first]);
    return_trips.chain([second]).chain(every_move(&releases[1..])).chain([first]).collect()
}

#[tokio::test]
async fn a_harmful_change_stops_early_and_is_undone() -> Result<()> {
    let cluster = Cluster::start(3).await?;
    cluster.add_node("second-gpu", Hardware::nvidia_gpu()).await?;
    let mut stage = Stage::on(&cluster).await?;
    stage.run(gated(json!({}))).await?;
    start_gpu_driver(&stage).await?;

    a_bad_master_stops_no_worker(&mut stage).await?;
    a_crashing_canary_spares_the_rest(&mut stage).await?;
    a_label_in_use_comes_back(&mut stage).await?;
    the_master_is_guarded_too(&mut stage).await?;
    a_halted_rollout_is_pre_empted(&stage).await?;
    a_pause_holds_and_a_dead_node_does_not(&stage).await?;
    an_allowed_loss_is_reported_after_a_retry(&mut stage).await
}

fn gated(mut spec: Value) -> Value {
    spec["rollout"]["soak"] = "2s".into();
    spec
}

fn with_config(text: &str) -> Value {
    gated(json!({"workerConfig": {"configData": text}}))
}

/// Kills and restarts the operator again and again until `story` ends.
async fn with_crashes<T>(operator: &mut Operator<'_>, story: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::pin!(story);
    loop {
        match tokio::time::timeout(Duration::from_millis(fastrand::u64(100..1500)), &mut story).await {
            Ok(outcome) => return outcome,
            Err(_) => operator.start().await?,
        }
    }
}

async fn start_gpu_driver(stage: &Stage<'_>) -> Result<()> {
    let labels = json!({"app": "driver"});
    let pod = json!({"nodeSelector": {GPU: "true"}, "containers": [{"name": "driver", "image": "driver"}]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let driver = json!({"metadata": {"name": "driver"}, "spec": spec});
    stage.cluster.create("/apis/apps/v1/namespaces/default/daemonsets", driver).await?;
    await_gpu_driver(stage).await
}

async fn await_gpu_driver(stage: &Stage<'_>) -> Result<()> {
    eventually("the driver runs on both GPUs", async || {
        let pods = stage.cluster.list("/api/v1/namespaces/default/pods").await?;
        Ok((pods.iter().filter(|pod| pod.is("Ready")).count() == 2).then_some(()))
    })
    .await
}

/// Applies a spec that must be rolled back. Returns the message, and how many workers were replaced.
async fn rolled_back(stage: &mut Stage<'_>, spec: Value) -> Result<(String, usize)> {
    let (nfd, before) = (stage.nfd, stage.nfd.pods().await?);
    nfd.apply(spec).await?;
    let message = with_crashes(&mut stage.operator, nfd.stalled("RolledBack")).await?;
    let replaced = before.0["nfd-worker"].difference(&nfd.pods().await?.0["nfd-worker"]).count();
    Ok((message, replaced))
}

async fn a_bad_master_stops_no_worker(stage: &mut Stage<'_>) -> Result<()> {
    for (image, cause) in [("missing:v0.19.0", "ImagePullBackOff"), ("crash:v0.19.0", "CrashLoopBackOff")] {
        let (message, replaced) = rolled_back(stage, gated(json!({"operand": {"image": image}}))).await?;
        assert_mentions(&message, &["stage Master", "pod nfd-master-", cause, "nfd.kubernetes.io/retry"]);
        assert_eq!(replaced, 0);
    }
    assert_eq!(stage.restarted_by(stage.nfd.apply(gated(json!({})))).await?, NOTHING);
    Ok(())
}

async fn a_crashing_canary_spares_the_rest(stage: &mut Stage<'_>) -> Result<()> {
    let (message, replaced) =
        rolled_back(stage, with_config("core: {labelWhiteList: 'crash-me|.*'}")).await?;
    assert_mentions(&message, &["stage Canary", "on node node-0", "CrashLoopBackOff"]);
    assert_eq!(replaced, 1);
    Ok(())
}

async fn a_label_in_use_comes_back(stage: &mut Stage<'_>) -> Result<()> {
    let labels = stage.cluster.watch_labels().await?;
    let (message, _) = rolled_back(stage, with_config(RENAMING)).await?;
    assert_mentions(&message, &["node node-0", GPU, "pod default/driver-", "allowLabelLoss"]);
    assert!(stage.cluster.labels("node-0").await?.contains_key(GPU));
    assert!(labels.lost().await?.iter().all(|(node, _)| node != "second-gpu"));
    await_gpu_driver(stage).await
}

async fn the_master_is_guarded_too(stage: &mut Stage<'_>) -> Result<()> {
    let (message, replaced) = rolled_back(stage, gated(json!({"labelWhiteList": "^cpu"}))).await?;
    assert_mentions(&message, &["stage Master", GPU]);
    assert_eq!(replaced, 0);
    await_gpu_driver(stage).await
}

async fn a_halted_rollout_is_pre_empted(stage: &Stage<'_>) -> Result<()> {
    let mut halting = with_config(RENAMING);
    halting["rollout"]["onFailure"] = "Halt".into();
    stage.nfd.apply(halting).await?;
    stage.nfd.stalled("Halted").await?;
    assert!(!stage.cluster.labels("node-0").await?.contains_key(GPU));

    stage.run(with_config("core: {sleepInterval: 30s}")).await?;
    assert!(stage.cluster.labels("node-0").await?.contains_key(GPU));
    await_gpu_driver(stage).await
}

async fn a_pause_holds_and_a_dead_node_does_not(stage: &Stage<'_>) -> Result<()> {
    let (mut spec, before) = (with_config("core: {sleepInterval: 40s}"), stage.nfd.pods().await?);
    spec["rollout"]["paused"] = true.into();
    stage.nfd.apply(spec.clone()).await?;
    stage.nfd.reason("Paused").await?;
    stage.settle().await?;
    assert_eq!(stage.nfd.pods().await?.changed_since(&before), NOTHING);

    // Nothing moves a Deployment's pod off a dead node here.
    let pods = stage.cluster.list(&path("v1", "pods?labelSelector=app!=nfd-worker")).await?;
    let has_only_a_worker = |node: &&str| pods.iter().all(|pod| pod["spec"]["nodeName"] != *node);
    let dead = ["second-gpu", "node-2", "node-1", "node-0"].into_iter().find(has_only_a_worker);
    let dead = dead.context("every node has a Deployment's pod")?;
    stage.cluster.set_node_down(dead, true).await?;
    spec["rollout"]["paused"] = false.into();
    stage.run(spec).await?;
    assert_mentions(&stage.nfd.warnings().await?.join("\n"), &["NodesDown", dead]);
    stage.cluster.set_node_down(dead, false).await?;
    let workers = path("apps/v1", "daemonsets/nfd-worker");
    let is_whole = |workers: &Value| {
        ["updatedNumberScheduled", "numberReady"].iter().all(|count| workers["status"][count] == 4)
    };
    stage.cluster.await_object(&workers, is_whole).await.map(drop)
}

async fn an_allowed_loss_is_reported_after_a_retry(stage: &mut Stage<'_>) -> Result<()> {
    let mut spec = with_config(RENAMING);
    rolled_back(stage, spec.clone()).await?;
    spec["rollout"]["allowLabelLoss"] = json!(["pci-0302*"]);
    stage.nfd.apply(spec).await?;
    stage.nfd.stalled("RolledBack").await?;

    stage.nfd.annotate("nfd.kubernetes.io/retry", "1").await?;
    stage.nfd.ready().await?;
    assert_mentions(&stage.nfd.warnings().await?.join("\n"), &["LabelsRenamed", "LabelsChanged", GPU]);
    let history = &stage.nfd.get().await?["status"]["rollout"]["history"];
    assert_eq!([&history[0]["result"], &history[1]["reason"]], ["Succeeded", "LabelLost"]);
    Ok(())
}
