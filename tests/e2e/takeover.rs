//! The operator takes over from the Go operator and from kustomize, and no node loses a label.

use std::fs;

use anyhow::Result;
use nfd_test_cluster::{AVX2, Cluster, Json, Operator, Resource};
use serde_json::{Value, json};

use crate::bash::Bash;
use crate::driver::{Driver, RENAMING};
use crate::predecessor::{Predecessor, fixture};
use crate::setup::with_operator;
use crate::test_env::{GPU, NOTHING, TestEnv, assert_mentions, path, spec};

/// A master of this release strips a node that has no NodeFeature.
fn at_0_18(mut fields: Value) -> Value {
    fields["operand"]["version"] = "v0.18.3".into();
    fields
}

/// Stops the operator, and leaves the cluster as the Go operator would.
async fn go_operator(env: &mut TestEnv<'_>, fields: Value, finalizer: &str, files: &[&str]) -> Result<()> {
    env.operator.kill();
    env.nfd.apply(spec(fields)).await?;
    let resource =
        env.cluster.patch(&env.nfd.path(), json!({"metadata": {"finalizers": [finalizer]}})).await?;
    let owner = json!({
        "apiVersion": resource["apiVersion"], "kind": resource["kind"],
        "name": resource.name(), "uid": resource.uid(), "controller": true,
    });
    for file in files {
        let text = fs::read_to_string(fixture(file))?.replace("$NAMESPACE", Operator::NAMESPACE);
        env.cluster.apply(&text.replace("$OWNER", &owner.to_string())).await?;
    }
    Ok(())
}

#[test]
fn from_0_6_0_the_master_waits_for_the_workers() -> Result<()> {
    with_operator(async |env| {
        let (cluster, crashing) =
            (env.cluster, json!({"workerConfig": {"configData": "core: {labelWhiteList: 'crash-me|.*'}"}}));
        go_operator(env, at_0_18(crashing), "foreground-deletion", &["operator-0.6.0.yaml"]).await?;
        // gRPC is not modelled, so this stands for what the old master has done.
        let tracked = json!({"nfd.node.kubernetes.io/feature-labels": "pci-0302_10de.present"});
        cluster
            .patch(
                "/api/v1/nodes/node-0",
                json!({"metadata": {"labels": {GPU: "true"}, "annotations": tracked}}),
            )
            .await?;
        let old = Predecessor::running(cluster, Operator::NAMESPACE, GPU).await?;
        let service = path("v1", "services/nfd-master");

        env.operator.start().await?;
        env.nfd.stalled("RolledBack").await?;
        let master = cluster
            .await_object(&path("apps/v1", "deployments/nfd-master"), |master| {
                master["status"]["readyReplicas"] == 1
            })
            .await?;
        assert_mentions(&master["spec"].to_string(), &["v0.12.1", "old-probe"]);
        assert!(cluster.get(&service).await?.is_some());

        env.run(at_0_18(json!({}))).await?;
        cluster.await_gone(&service).await?;
        cluster.await_gone(&path("v1", "configmaps/nfd-worker")).await?;
        cluster.await_label("node-1", AVX2).await?;
        old.assert_taken_over().await?;
        env.assert_nothing_was_forbidden().await
    })
}

#[test]
fn from_the_main_branch_a_failure_is_undone() -> Result<()> {
    with_operator(async |env| {
        let (cluster, broken) = (env.cluster, json!({"operand": {"image": "crash:v0.18.3"}}));
        go_operator(env, broken, "nfd-finalizer", &["overlay/rbac.yaml", "operator-main.yaml"]).await?;
        let old = Predecessor::running(cluster, Operator::NAMESPACE, GPU).await?;
        let (pods, config) = (old.pods("nfd-").await?, path("v1", "configmaps/nfd-worker"));

        env.operator.start().await?;
        env.nfd.stalled("RolledBack").await?;
        env.settle().await?;
        assert_eq!(old.pods("nfd-").await?, pods);
        assert_eq!(env.nfd.get().await?["metadata"]["finalizers"], Value::Null);
        assert_eq!(env.nfd.warnings().await?, NOTHING);
        assert!(cluster.get(&config).await?.is_some());

        env.run(at_0_18(json!({}))).await?;
        cluster.await_gone(&config).await?;
        let leftovers = env.await_warning("Leftovers").await?;
        assert_mentions(&leftovers, &["clusterroles/nfd-master", " rolebindings/nfd-worker"]);
        assert!(!leftovers.contains("serviceaccounts"), "{leftovers}");
        env.follow_advice(&leftovers).await?;
        env.await_no_warning("Leftovers").await?;
        old.assert_taken_over().await?;
        env.assert_nothing_was_forbidden().await
    })
}

#[test]
fn from_kustomize_after_a_preview() -> Result<()> {
    with_operator(async |env| {
        let cluster = env.cluster;
        env.nfd = env.allowed_namespace("overlay").await?;
        cluster.kubectl(&["apply", "-k", &fixture("overlay").to_string_lossy()]).await?;
        let old = Predecessor::running(cluster, "overlay", GPU).await?;

        let preview = plan_as_viewer(cluster, env.nfd, &at_0_18(json!({}))).await?;
        assert_mentions(
            &preview,
            &["nfd-worker is taken over in place", "restarts: image", "-config=/old-config", "sleepInterval"],
        );

        let (driver, pods) = (Driver::start(cluster, GPU).await?, old.pods("nfd-").await?);
        env.nfd.apply(spec(at_0_18(json!({"workerConfig": {"configData": RENAMING}})))).await?;
        assert_mentions(&env.nfd.stalled("LabelLost").await?, &[GPU, "default/driver"]);
        env.settle().await?;
        assert_eq!(old.pods("nfd-").await?, pods);

        env.run(at_0_18(json!({}))).await?;
        driver.assert_untouched().await?;
        let leftovers = env.await_warning("Leftovers").await?;
        assert_mentions(&leftovers, &["configmaps/nfd-worker-conf-", "clusterrolebindings/nfd-master"]);
        // This fails if the operator has deleted one of them.
        env.follow_advice(&leftovers).await?;
        env.await_no_warning("Leftovers").await?;
        old.assert_taken_over().await?;
        a_lost_state_restarts_nothing(env).await?;
        env.assert_nothing_was_forbidden().await
    })
}

/// Runs `nfd-operator plan` under an account that can only read.
async fn plan_as_viewer(cluster: &Cluster, nfd: Resource<'_>, spec: &Value) -> Result<String> {
    let mut bash = Bash::on(cluster, &["kubectl"])?;
    let grant = "kubectl -n overlay create serviceaccount viewer
        kubectl -n overlay create role viewer --verb=get,list --resource=deployments,daemonsets,configmaps,nodefeaturediscoveries
        kubectl -n overlay create rolebinding viewer --role=viewer --serviceaccount=overlay:viewer";
    bash.run(grant).await?;
    let resource = json!({"apiVersion": "nfd.kubernetes.io/v1", "kind": "NodeFeatureDiscovery", "metadata": {"name": nfd.name}, "spec": spec});
    bash.env
        .push(("KUBECONFIG", cluster.kubeconfig_for(nfd.namespace, "viewer").await?.display().to_string()));
    let preview = bash.run(&format!("nfd-operator plan - <<< '{resource}'")).await?;
    assert_mentions(&preview, &["No forecast", "you may not list nodefeaturerules"]);
    bash.run(&format!("! nfd-operator plan --strict - <<< '{resource}'")).await?;
    assert_eq!(cluster.writes_by("viewer").await?, []);
    Ok(preview)
}

async fn a_lost_state_restarts_nothing(env: &TestEnv<'_>) -> Result<()> {
    let state = "/api/v1/namespaces/overlay/configmaps/nfd-operator-state";
    assert_eq!(env.restarted_by(env.cluster.delete(state)).await?, NOTHING);
    env.cluster.await_object(state, |_| true).await.map(drop)
}
