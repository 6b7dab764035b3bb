//! Labels outlive pods, workloads and the resource, unless a prune is asked for.

use anyhow::{Context, Result};
use nfd_test_cluster::{AVX2, Cluster, Json, Operator, eventually};
use serde_json::json;

use crate::stage::{GPU, OURS, Stage, assert_mentions, path, spec};

#[tokio::test]
async fn labels_go_only_when_asked_to() -> Result<()> {
    let cluster = Cluster::start(2).await?;
    let stage = Stage::on(&cluster).await?;
    stage.run(json!({"operand": {"version": "v0.18.3"}})).await?;
    cluster.await_label("node-0", GPU).await?;
    cluster.await_garbage_collector().await?;
    before_0_19_they_go_with_the_daemonset(&stage).await?;

    let labels = cluster.watch_labels().await?;
    replace_workers(&stage, "delete pods -l app=nfd-worker").await?;
    stage.run(json!({})).await?;
    replace_workers(&stage, "delete daemonset nfd-worker").await?;
    for cascade in ["background", "foreground"] {
        delete_and_install_again(&stage, cascade).await?;
    }
    orphans_are_taken_back(&stage).await?;
    a_prune_that_cannot_succeed_lets_go(&stage).await?;
    a_terminating_namespace_is_not_held_up(&stage).await?;
    assert_eq!(labels.lost().await?, []);

    a_prune_survives_foreground_deletion(&stage).await
}

async fn replace_workers(stage: &Stage<'_>, command: &str) -> Result<()> {
    let old = stage.nfd.pods().await?.0.remove("nfd-worker").context("there is no worker")?;
    stage.kubectl(command).await?;
    eventually("new workers are Ready", async || {
        let pods = stage.cluster.list(&path("v1", "pods?labelSelector=app=nfd-worker")).await?;
        Ok((pods.len() == 2 && pods.iter().all(|pod| pod.is("Ready") && !old.contains(pod.uid())))
            .then_some(()))
    })
    .await?;
    stage.nfd.ready().await
}

/// NFD's own limit. It shows that this story can see a loss.
async fn before_0_19_they_go_with_the_daemonset(stage: &Stage<'_>) -> Result<()> {
    let labels = stage.cluster.watch_labels().await?;
    replace_workers(stage, "delete daemonset nfd-worker").await?;
    let loss = ("node-0".into(), GPU.into());
    eventually("the loss is seen", async || Ok(labels.lost().await?.contains(&loss).then_some(()))).await?;
    stage.cluster.await_label("node-0", GPU).await?;
    stage.cluster.await_label("node-1", AVX2).await
}

async fn delete_and_install_again(stage: &Stage<'_>, cascade: &str) -> Result<()> {
    assert!(stage.nfd.get().await?["metadata"]["finalizers"].is_null());
    stage.kubectl(&format!("delete nfd nfd --cascade={cascade} --timeout=60s")).await?;
    stage.nfd.uninstall().await?;
    for kind in ["clusterroles", "clusterrolebindings"] {
        stage.cluster.await_empty(&format!("/apis/rbac.authorization.k8s.io/v1/{kind}?{OURS}")).await?;
    }
    stage.cluster.await_empty(&path("v1", &format!("configmaps?{OURS}"))).await?;
    stage.run(json!({})).await
}

async fn orphans_are_taken_back(stage: &Stage<'_>) -> Result<()> {
    let before = stage.nfd.pods().await?;
    stage.kubectl("delete nfd nfd --cascade=orphan --timeout=60s").await?;
    stage.run(json!({})).await?;
    let owner = stage.nfd.get().await?;
    let worker = path("apps/v1", "daemonsets/nfd-worker");
    stage
        .cluster
        .await_object(&worker, |live| live["metadata"]["ownerReferences"][0]["uid"] == owner.uid())
        .await?;
    assert_eq!(stage.nfd.pods().await?, before);
    Ok(())
}

async fn a_prune_that_cannot_succeed_lets_go(stage: &Stage<'_>) -> Result<()> {
    stage.run(json!({"prunerOnDelete": true})).await?;
    stage.kubectl("create quota full --hard=pods=0").await?;
    stage
        .cluster
        .await_object(&path("v1", "resourcequotas/full"), |quota| quota["status"]["used"].is_object())
        .await?;
    stage.cluster.delete(&stage.nfd.path()).await?;
    assert_mentions(&stage.nfd.reason("PodsRefused").await?, &["the prune fails", "quota", "prunerOnDelete"]);

    stage.cluster.patch(&stage.nfd.path(), json!({"spec": {"rollout": {"progressDeadline": "3s"}}})).await?;
    stage.cluster.await_gone(&stage.nfd.path()).await?;
    stage.cluster.await_empty(&path("batch/v1", "jobs")).await?;
    stage.cluster.await_empty(&path("v1", &format!("pods?{OURS}"))).await?;
    stage.kubectl("delete quota full").await
}

async fn a_terminating_namespace_is_not_held_up(stage: &Stage<'_>) -> Result<()> {
    let doomed = stage.allowed("doomed").await?;
    doomed.apply(spec(json!({"prunerOnDelete": true}))).await?;
    doomed.ready().await?;
    let leftovers = doomed.warnings().await?.concat();
    assert_mentions(&leftovers, &["LeftoverNodeFeatures", Operator::NAMESPACE]);
    assert_eq!(doomed.get().await?["metadata"]["finalizers"], json!(["nfd.kubernetes.io/prune"]));
    stage.cluster.delete("/api/v1/namespaces/doomed").await?;
    stage.cluster.await_gone(&doomed.path()).await
}

async fn a_prune_survives_foreground_deletion(stage: &Stage<'_>) -> Result<()> {
    stage.run(json!({"prunerOnDelete": true})).await?;
    stage.cluster.await_label("node-0", GPU).await?;
    stage.kubectl("delete nfd nfd --cascade=foreground --timeout=60s").await?;
    assert_eq!(stage.cluster.labels("node-0").await?, [].into());
    Ok(())
}
