//! Whatever keeps a first install from working is named in status, and the install recovers.

use anyhow::{Context, Result};
use nfd_crds::definitions::NfdCrd;
use nfd_test_cluster::{Cluster, Json, Resource, eventually};
use serde_json::{Value, json};

use crate::freeze;
use crate::stage::{CRDS, Stage, assert_mentions, path, spec, stub_crd};

#[tokio::test]
async fn status_names_the_cause() -> Result<()> {
    let cluster = Cluster::start(1).await?;
    let stage = Stage::on(&cluster).await?;
    an_unusable_crd_is_named_and_an_older_one_widened(&stage).await?;
    an_old_rule_crd_gains_the_newest_fields(&stage).await?;
    pods_that_fail_are_named(&stage).await?;
    the_deadline_stalls_a_failing_install(&stage).await?;
    if Cluster::has_admission_policies() {
        a_refused_write_is_quoted_and_retried(&stage).await?;
    }
    an_invalid_object_is_quoted(&stage).await?;
    pod_security_is_named(&stage).await?;
    a_quota_is_named(&stage).await
}

async fn an_unusable_crd_is_named_and_an_older_one_widened(stage: &Stage<'_>) -> Result<()> {
    let Stage { cluster, nfd, .. } = stage;
    let foreign = stub_crd("NodeFeature", "nfd.k8s-sigs.io/v1alpha1", "Namespaced");
    let foreign = cluster.create(CRDS, foreign).await?;
    let unusable = stub_crd("NodeFeatureRule", "nfd.k8s-sigs.io/v1alpha1", "Namespaced");
    let unusable = cluster.create(CRDS, unusable).await?;
    let mut older = stub_crd("NodeResourceTopology", "topology.node.k8s.io/v1alpha1", "Cluster");
    older["metadata"]["annotations"] = json!({"api-approved.kubernetes.io": "unapproved"});
    let older = cluster.create(CRDS, older).await?;

    nfd.apply(spec(json!({"topologyUpdater": true}))).await?;
    assert_mentions(&nfd.stalled("CrdUnusable").await?, &[unusable.name(), "scope"]);
    assert_eq!(nfd.pods().await?.0.len(), 0);
    cluster.delete(&format!("{CRDS}/{}", unusable.name())).await?;
    nfd.ready().await?;

    let widened = cluster.await_crd(older.name()).await?;
    let versions = widened["spec"]["versions"].items().iter().map(|version| version["name"].text());
    assert_eq!(versions.collect::<Vec<_>>(), ["v1alpha1", "v1alpha2"]);
    assert_eq!(cluster.await_crd(foreign.name()).await?["metadata"]["generation"], 1);
    cluster.await_garbage_collector().await?;
    nfd.uninstall().await
}

/// NFD 0.18 gave expressions a `type` and more operators.
async fn an_old_rule_crd_gains_the_newest_fields(stage: &Stage<'_>) -> Result<()> {
    const EXPRESSION: &str = "/0/schema/openAPIV3Schema/properties/spec/properties/rules/items/properties\
        /matchFeatures/items/properties/matchExpressions/additionalProperties/properties";
    let crd = NfdCrd::NodeFeatureRule;
    let mut versions = crd.definition()["spec"]["versions"].take();
    *versions.pointer_mut(EXPRESSION).context("the schema has no expressions")? = json!({
        "op": {"type": "string", "enum": ["In", "Gt"]},
        "value": {"type": "array", "items": {"type": "string"}},
    });
    stage.cluster.patch(&format!("{CRDS}/{}", crd.name()), json!({"spec": {"versions": versions}})).await?;
    let reads_back = async |op: &str| {
        let expressions = json!({"full": {"op": op, "type": "version", "value": ["6.1"]}});
        let terms = json!([{"feature": "kernel.version", "matchExpressions": expressions}]);
        let rule = json!({
            "apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeatureRule",
            "metadata": {"generateName": "kernel-"}, "spec": {"rules": [{"name": "new", "matchFeatures": terms}]},
        });
        let stored =
            stage.cluster.create("/apis/nfd.k8s-sigs.io/v1alpha1/nodefeaturerules", rule.clone()).await?;
        anyhow::Ok(stored["spec"] == rule["spec"])
    };
    eventually("the old schema drops a field", async || Ok((!reads_back("Gt").await?).then_some(()))).await?;

    stage.run(json!({})).await?;
    eventually("a rule reads back unchanged", async || Ok(reads_back("Ge").await?.then_some(()))).await?;
    stage.nfd.uninstall().await
}

async fn pods_that_fail_are_named(stage: &Stage<'_>) -> Result<()> {
    let worker = |settings: Value| json!({"components": {"worker": settings}});
    for (fields, reason, cause) in [
        (json!({"operand": {"image": "example.com/missing:v0.19.0"}}), "ImagePullFailed", "ImagePullBackOff"),
        (worker(json!({"configData": "# crash-me"})), "PodCrashing", "exit code"),
        (
            worker(json!({"resources": {"limits": {"memory": "8Mi"}, "requests": {"memory": "8Mi"}}})),
            "OutOfMemory",
            "OOMKilled",
        ),
        (worker(json!({"resources": {"requests": {"cpu": "100"}}})), "PodUnschedulable", "Insufficient cpu"),
    ] {
        stage.nfd.apply(spec(fields)).await?;
        assert_mentions(&stage.nfd.reason(reason).await?, &["pod nfd-", "node-0", cause]);
        let object = stage.nfd.get().await?;
        assert!(object.is("Degraded") && object.is("Reconciling") && !object.is("Available"), "{object}");
        stage.await_event(reason).await?;
        stage.nfd.uninstall().await?;
    }
    Ok(())
}

async fn the_deadline_stalls_a_failing_install(stage: &Stage<'_>) -> Result<()> {
    let fields =
        json!({"operand": {"image": "example.com/missing:v0.19.0"}, "rollout": {"progressDeadline": "2s"}});
    stage.nfd.apply(spec(fields)).await?;
    assert_mentions(&stage.nfd.stalled("ImagePullFailed").await?, &["spec.operand.image"]);
    stage.run(json!({})).await?;
    assert!(stage.nfd.get().await?.condition("Stalled").is_null());
    stage.nfd.uninstall().await
}

async fn a_refused_write_is_quoted_and_retried(stage: &Stage<'_>) -> Result<()> {
    let account = json!({"metadata": {"name": "nfd-gc"}});
    let dry_run =
        async || stage.cluster.create(&path("v1", "serviceaccounts?dryRun=All"), account.clone()).await;
    freeze::begin(stage, "CREATE", "serviceaccounts", "nfd-gc", dry_run).await?;
    stage.nfd.apply(spec(json!({}))).await?;
    assert_mentions(&stage.nfd.stalled("WriteRefused").await?, &["nfd-gc", freeze::MESSAGE]);
    freeze::end(stage).await?;
    stage.nfd.ready().await?;
    stage.nfd.uninstall().await
}

/// The operator cannot know every rule of the API server.
async fn an_invalid_object_is_quoted(stage: &Stage<'_>) -> Result<()> {
    let unsound =
        json!({"components": {"gc": {"initContainers": [{"name": "Not_A_Name", "image": "busybox"}]}}});
    // The second round updates the Deployment that the first could not create.
    for _ in 0..2 {
        stage.nfd.apply(spec(unsound.clone())).await?;
        assert_mentions(&stage.nfd.stalled("WriteRefused").await?, &["nfd-gc", "Not_A_Name"]);
        stage.run(json!({})).await?;
    }
    stage.nfd.uninstall().await
}

async fn pod_security_is_named(stage: &Stage<'_>) -> Result<()> {
    let nfd = stage.allowed("guarded").await?;
    stage.kubectl("label namespace guarded pod-security.kubernetes.io/enforce=baseline").await?;
    let message = refused_install(nfd).await?;
    assert_mentions(&message, &["nfd-worker", "hostPath"]);
    stage.follow_advice(&message).await?;
    nfd.ready().await?;
    nfd.uninstall().await
}

async fn a_quota_is_named(stage: &Stage<'_>) -> Result<()> {
    let nfd = stage.allowed("rationed").await?;
    let quotas = "/api/v1/namespaces/rationed/resourcequotas";
    stage
        .cluster
        .create(quotas, json!({"metadata": {"name": "full"}, "spec": {"hard": {"pods": "0"}}}))
        .await?;
    stage
        .cluster
        .await_object(&format!("{quotas}/full"), |quota| quota["status"]["used"].is_object())
        .await?;
    assert_mentions(&refused_install(nfd).await?, &["exceeded quota: full", "ResourceQuota"]);
    stage.cluster.delete(&format!("{quotas}/full")).await?;
    nfd.ready().await
}

async fn refused_install(nfd: Resource<'_>) -> Result<String> {
    nfd.apply(spec(json!({}))).await?;
    nfd.stalled("PodsRefused").await
}
