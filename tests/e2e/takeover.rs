//! The operator takes over from the Go operator and from kustomize, and no node loses a label.

use std::fs;

use anyhow::Result;
use nfd_test_cluster::{ALL_FEATURES, AVX2, Cluster, Json, Operator, Resource, repository};
use serde_json::{Value, json};

use crate::predecessor::{Predecessor, fixture};
use crate::shell::Shell;
use crate::stage::{GPU, NOTHING, Stage, assert_mentions, path, spec};

#[tokio::test]
async fn the_go_operator_and_kustomize_are_taken_over_in_place() -> Result<()> {
    let cluster = Cluster::start(2).await?;
    let mut stage = Stage::on(&cluster).await?;
    cluster.kubectl(&["apply", "-f", &repository().join("crds/nfd").to_string_lossy()]).await?;
    cluster.await_garbage_collector().await?;

    from_0_6_0_the_master_waits_for_the_workers(&mut stage).await?;
    from_the_main_branch_a_failure_is_undone(&mut stage).await?;
    from_kustomize_after_a_preview(&mut stage).await?;
    a_lost_state_restarts_nothing(&stage).await?;
    stage.assert_nothing_was_forbidden().await
}

/// A master of this release strips a node that has no NodeFeature.
fn at_0_18(mut fields: Value) -> Value {
    fields["operand"]["version"] = "v0.18.3".into();
    fields
}

/// Stops the operator, and leaves the cluster as the Go operator would.
async fn go_operator(stage: &mut Stage<'_>, fields: Value, finalizer: &str, files: &[&str]) -> Result<()> {
    stage.operator.kill();
    stage.nfd.apply(spec(fields)).await?;
    let resource =
        stage.cluster.patch(&stage.nfd.path(), json!({"metadata": {"finalizers": [finalizer]}})).await?;
    let owner = json!({
        "apiVersion": resource["apiVersion"], "kind": resource["kind"],
        "name": resource.name(), "uid": resource.uid(), "controller": true,
    });
    for file in files {
        let text = fs::read_to_string(fixture(file))?.replace("$NAMESPACE", Operator::NAMESPACE);
        stage.cluster.apply(&text.replace("$OWNER", &owner.to_string())).await?;
    }
    Ok(())
}

async fn uninstall(stage: &Stage<'_>) -> Result<()> {
    stage.nfd.uninstall().await?;
    stage.cluster.await_empty(ALL_FEATURES).await?;
    stage.cluster.await_gone(&path("v1", "serviceaccounts/nfd-worker")).await?;
    stage.cluster.await_gone(&path("v1", "serviceaccounts/nfd-master")).await
}

async fn from_0_6_0_the_master_waits_for_the_workers(stage: &mut Stage<'_>) -> Result<()> {
    let (cluster, crashing) =
        (stage.cluster, json!({"workerConfig": {"configData": "core: {labelWhiteList: 'crash-me|.*'}"}}));
    go_operator(stage, at_0_18(crashing), "foreground-deletion", &["operator-0.6.0.yaml"]).await?;
    // gRPC is not modelled, so this stands for what the old master has done.
    let tracked = json!({"nfd.node.kubernetes.io/feature-labels": "pci-0302_10de.present"});
    cluster
        .patch("/api/v1/nodes/node-0", json!({"metadata": {"labels": {GPU: "true"}, "annotations": tracked}}))
        .await?;
    let old = Predecessor::running(cluster, Operator::NAMESPACE, GPU).await?;
    let service = path("v1", "services/nfd-master");

    stage.operator.start().await?;
    stage.nfd.stalled("RolledBack").await?;
    let master = cluster
        .await_object(&path("apps/v1", "deployments/nfd-master"), |master| {
            master["status"]["readyReplicas"] == 1
        })
        .await?;
    assert_mentions(&master["spec"].to_string(), &["v0.12.1", "old-probe"]);
    assert!(cluster.get(&service).await?.is_some());

    stage.run(at_0_18(json!({}))).await?;
    cluster.await_gone(&service).await?;
    cluster.await_gone(&path("v1", "configmaps/nfd-worker")).await?;
    cluster.await_label("node-1", AVX2).await?;
    old.assert_taken_over().await?;
    uninstall(stage).await
}

async fn from_the_main_branch_a_failure_is_undone(stage: &mut Stage<'_>) -> Result<()> {
    let (cluster, broken) = (stage.cluster, json!({"operand": {"image": "crash:v0.18.3"}}));
    go_operator(stage, broken, "nfd-finalizer", &["overlay/rbac.yaml", "operator-main.yaml"]).await?;
    let old = Predecessor::running(cluster, Operator::NAMESPACE, GPU).await?;
    let (pods, config) = (old.pods("nfd-").await?, path("v1", "configmaps/nfd-worker"));

    stage.operator.start().await?;
    stage.nfd.stalled("RolledBack").await?;
    stage.settle().await?;
    assert_eq!(old.pods("nfd-").await?, pods);
    assert_eq!(stage.nfd.get().await?["metadata"]["finalizers"], Value::Null);
    assert_eq!(stage.nfd.warnings().await?, NOTHING);
    assert!(cluster.get(&config).await?.is_some());

    stage.run(at_0_18(json!({}))).await?;
    cluster.await_gone(&config).await?;
    let leftovers = stage.await_warning("Leftovers").await?;
    assert_mentions(&leftovers, &["clusterroles/nfd-master", " rolebindings/nfd-worker"]);
    assert!(!leftovers.contains("serviceaccounts"), "{leftovers}");
    stage.follow_advice(&leftovers).await?;
    stage.await_no_warning("Leftovers").await?;
    old.assert_taken_over().await?;
    stage.nfd.uninstall().await?;
    cluster.await_empty(ALL_FEATURES).await
}

async fn from_kustomize_after_a_preview(stage: &mut Stage<'_>) -> Result<()> {
    let cluster = stage.cluster;
    stage.nfd = stage.allowed("overlay").await?;
    cluster.kubectl(&["apply", "-k", &fixture("overlay").to_string_lossy()]).await?;
    let old = Predecessor::running(cluster, "overlay", GPU).await?;

    let preview = plan_as_viewer(cluster, stage.nfd, &at_0_18(json!({}))).await?;
    assert_mentions(
        &preview,
        &["nfd-worker is taken over in place", "restarts: image", "-config=/old-config", "sleepInterval"],
    );

    stage.run(at_0_18(json!({}))).await?;
    let leftovers = stage.await_warning("Leftovers").await?;
    assert_mentions(&leftovers, &["configmaps/nfd-worker-conf-", "clusterrolebindings/nfd-master"]);
    // This fails if the operator has deleted one of them.
    stage.follow_advice(&leftovers).await?;
    stage.await_no_warning("Leftovers").await?;
    old.assert_taken_over().await
}

/// Runs `nfd-operator plan` under an account that can only read.
async fn plan_as_viewer(cluster: &Cluster, nfd: Resource<'_>, spec: &Value) -> Result<String> {
    let mut shell = Shell::on(cluster, &["kubectl"])?;
    let grant = "kubectl -n overlay create serviceaccount viewer
        kubectl -n overlay create role viewer --verb=get,list --resource=deployments,daemonsets,configmaps,nodefeaturediscoveries
        kubectl -n overlay create rolebinding viewer --role=viewer --serviceaccount=overlay:viewer";
    shell.run(grant).await?;
    let resource = json!({"apiVersion": "nfd.kubernetes.io/v1", "kind": "NodeFeatureDiscovery", "metadata": {"name": nfd.name}, "spec": spec});
    shell
        .env
        .push(("KUBECONFIG", cluster.kubeconfig_for(nfd.namespace, "viewer").await?.display().to_string()));
    let preview = shell.run(&format!("nfd-operator plan - <<< '{resource}'")).await?;
    assert_eq!(cluster.writes_by("viewer").await?, []);
    Ok(preview)
}

async fn a_lost_state_restarts_nothing(stage: &Stage<'_>) -> Result<()> {
    let state = "/api/v1/namespaces/overlay/configmaps/nfd-operator-state";
    assert_eq!(stage.restarted_by(stage.cluster.delete(state)).await?, NOTHING);
    stage.cluster.await_object(state, |_| true).await.map(drop)
}
