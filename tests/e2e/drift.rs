//! What the operator set is restored. What others add, or own, is left alone.

use anyhow::Result;
use kube::config::Kubeconfig;
use nfd_operands::Pace;
use nfd_operator::plan::{Action, Cause};
use nfd_operator::shell::api::Api;
use nfd_operator::state::State;
use nfd_test_cluster::{Cluster, Json, eventually};
use serde_json::{Value, json};

use crate::stage::{GPU, NOTHING, OURS, Stage, assert_mentions, path, spec};

const MASTER_ROLE: &str =
    "/apis/rbac.authorization.k8s.io/v1/clusterroles/nfd-operator:node-feature-discovery-operator:master";

#[tokio::test]
async fn drift_is_repaired_and_additions_stay() -> Result<()> {
    let cluster = Cluster::start(2).await?;
    let stage = Stage::on(&cluster).await?;
    anothers_object_is_not_taken(&stage).await?;
    cluster.await_label("node-0", GPU).await?;
    let labels = cluster.watch_labels().await?;

    edits_are_undone(&stage).await?;
    edits_that_clash_with_ours_are_undone(&stage).await?;
    deleted_objects_come_back(&stage).await?;
    a_lost_state_restarts_nothing(&stage).await?;
    a_restart_and_a_sidecar_stay(&stage).await?;
    a_mutated_write_starts_no_fight(&stage).await?;
    a_create_never_overwrites(&stage).await?;

    assert_eq!(labels.lost().await?, []);
    stage.assert_nothing_was_forbidden().await
}

async fn anothers_object_is_not_taken(stage: &Stage<'_>) -> Result<()> {
    stage.kubectl("create deployment nfd-gc --image=example.com/theirs").await?;
    stage.nfd.apply(spec(json!({}))).await?;
    assert_mentions(&stage.nfd.stalled("NameTaken").await?, &["nfd-gc"]);
    assert!(stage.operator.writes().await?.iter().all(|write| write.resource != "deployments"));
    stage.kubectl("delete deployment nfd-gc").await?;
    stage.nfd.ready().await
}

async fn edits_are_undone(stage: &Stage<'_>) -> Result<()> {
    let (worker, gc) = (path("apps/v1", "daemonsets/nfd-worker"), path("apps/v1", "deployments/nfd-gc"));
    let unmarked = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": null}}});
    for (object, field, edit) in [
        (&*gc, "/spec/replicas", json!({"spec": {"replicas": 0}})),
        (
            &gc,
            "/spec/template/spec/serviceAccountName",
            json!({"spec": {"template": {"spec": {"serviceAccountName": "default"}}}}),
        ),
        (&gc, "/metadata/ownerReferences", json!({"metadata": {"ownerReferences": null}})),
        (
            &worker,
            "/spec/updateStrategy",
            json!({"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}}),
        ),
        (&worker, "/metadata/labels", unmarked.clone()),
        (&path("v1", "serviceaccounts/nfd-gc"), "/metadata/labels", unmarked.clone()),
        (&worker_config(stage).await?, "/metadata/labels", unmarked.clone()),
        (MASTER_ROLE, "/rules", json!({"rules": []})),
        (MASTER_ROLE, "/metadata/labels", unmarked),
    ] {
        let before = stage.cluster.await_object(object, |_| true).await?;
        assert_ne!(stage.cluster.patch(object, edit).await?.pointer(field), before.pointer(field));
        let after =
            stage.cluster.await_object(object, |live| live.pointer(field) == before.pointer(field)).await?;
        assert_eq!(after.uid(), before.uid());
    }
    stage.await_event("DriftRepaired").await?;
    stage.nfd.ready().await
}

/// Merged with what the operator sets, each of these would make an invalid object.
async fn edits_that_clash_with_ours_are_undone(stage: &Stage<'_>) -> Result<()> {
    const CONTAINER: &str = "/spec/template/spec/containers/0";
    for (workload, field, value) in [
        ("deployments/nfd-gc", format!("{CONTAINER}/ports/0/containerPort"), json!(9090)),
        ("deployments/nfd-gc", format!("{CONTAINER}/livenessProbe"), json!({"tcpSocket": {"port": 1}})),
        (
            "daemonsets/nfd-worker",
            "/spec/updateStrategy/rollingUpdate".into(),
            json!({"maxSurge": 1, "maxUnavailable": 0}),
        ),
    ] {
        let before = stage.cluster.await_object(&path("apps/v1", workload), |_| true).await?;
        let edit = json!([{"op": "replace", "path": field, "value": value}]);
        stage.kubectl(&format!("patch {workload} --type=json -p {edit}")).await?;
        stage.cluster.await_object(&path("apps/v1", workload), |live| live["spec"] == before["spec"]).await?;
    }
    // A field that the repair still had a claim on could never be removed.
    let gc = path("apps/v1", "deployments/nfd-gc");
    let claims = |live: &Value| live["metadata"]["managedFields"].to_string();
    stage.cluster.await_object(&gc, |live| !claims(live).contains("reset")).await?;
    stage.nfd.ready().await
}

async fn worker_config(stage: &Stage<'_>) -> Result<String> {
    let names =
        stage.names(&path("v1", &format!("configmaps?{OURS},app.kubernetes.io/component=worker"))).await?;
    Ok(path("v1", &format!("configmaps/{}", names[0])))
}

async fn deleted_objects_come_back(stage: &Stage<'_>) -> Result<()> {
    for object in [
        &path("apps/v1", "deployments/nfd-master"),
        &path("rbac.authorization.k8s.io/v1", "rolebindings/nfd-operator:worker"),
        &worker_config(stage).await?,
        MASTER_ROLE,
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nodefeaturerules.nfd.k8s-sigs.io",
    ] {
        let before = stage.cluster.await_object(object, |_| true).await?;
        stage.cluster.delete(object).await?;
        let after = stage.cluster.await_object(object, |live| live.uid() != before.uid()).await?;
        assert_eq!((&after["data"], &after["rules"]), (&before["data"], &before["rules"]));
    }
    stage.nfd.ready().await
}

async fn a_lost_state_restarts_nothing(stage: &Stage<'_>) -> Result<()> {
    let state = path("v1", &format!("configmaps/{}", State::key(&stage.nfd.namespace.into()).name));
    let before = stage.cluster.await_object(&state, |_| true).await?;
    let loss = async {
        stage.cluster.delete(&state).await?;
        stage.cluster.await_object(&state, |live| live.uid() != before.uid()).await.map(drop)
    };
    let writes = stage.written_after(loss).await?;
    assert!(
        !writes.iter().any(|write| write.contains("daemonsets") || write.contains("deployments")),
        "{writes:?}"
    );
    Ok(())
}

async fn a_restart_and_a_sidecar_stay(stage: &Stage<'_>) -> Result<()> {
    let sidecar =
        r#"{"spec":{"template":{"spec":{"containers":[{"name":"sidecar","image":"example.com/proxy"}]}}}}"#;
    let additions = async {
        stage.kubectl("rollout restart daemonset nfd-worker").await?;
        stage.kubectl(&format!("patch deployment nfd-gc -p {sidecar}")).await?;
        stage.kubectl("rollout status daemonset nfd-worker --timeout=60s").await
    };
    let mut writes = stage.written_after(additions).await?;
    writes.retain(|write| write.contains("daemonsets") || write.contains("deployments"));
    assert_eq!(writes, NOTHING);

    stage.run(json!({"components": {"gc": {"interval": "2h"}}})).await?;
    let gc = stage.cluster.await_object(&path("apps/v1", "deployments/nfd-gc"), |_| true).await?;
    assert_mentions(&gc["spec"].to_string(), &["example.com/proxy", "2h"]);
    Ok(())
}

/// Makes the API server set a field on every update of a workload, as a webhook might.
fn mutation(resource: &str, name: &str, field: &str) -> String {
    format!(
        r#"
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {{name: {name}}}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [{resource}], resourceNames: [{name}]}}
  mutations:
    - {{patchType: JSONPatch, jsonPatch: {{expression: "[JSONPatch{{op: 'add', path: '{field}', value: 2}}]"}}}}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {{name: {name}}}
spec: {{policyName: {name}}}
"#
    )
}

async fn a_mutated_write_starts_no_fight(stage: &Stage<'_>) -> Result<()> {
    if !Cluster::has_admission_policies() {
        return Ok(());
    }
    for (resource, name, field) in [
        ("daemonsets", "nfd-worker", "/spec/updateStrategy/rollingUpdate/maxUnavailable"),
        ("deployments", "nfd-gc", "/spec/replicas"),
    ] {
        stage.cluster.apply(&mutation(resource, name, field)).await?;
        let mutated = eventually("the policy is in force", async || {
            let touch = json!({"metadata": {"annotations": {"example.com/touched": "yes"}}});
            let live = stage.cluster.patch(&path("apps/v1", &format!("{resource}/{name}")), touch).await?;
            Ok((live.pointer(field) == Some(&json!(2))).then_some(()))
        });
        let mut writes = stage.written_after(mutated).await?;
        writes.retain(|write| write.contains(resource));
        assert_eq!(writes, [format!("patch {resource}/{name}")], "it tries once");
        let warnings = stage.nfd.warnings().await?;
        assert!(
            warnings.iter().any(|warning| warning.starts_with("WriteMutated") && warning.contains(name)),
            "{warnings:?}"
        );
    }
    Ok(())
}

/// Someone else may make an object between the operator's look and its write.
async fn a_create_never_overwrites(stage: &Stage<'_>) -> Result<()> {
    let api = Api::new(Kubeconfig::read_from(stage.cluster.kubeconfig())?.try_into()?);
    let create = |name: &str| -> Result<Action> {
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": "default", "name": name}});
        let object = account.try_into()?;
        Ok(Action::Apply { object, pace: Pace::OnDelete, owner: None, over: None, cause: Cause::Change })
    };
    api.perform(&create("new")?).await?;
    assert_eq!(api.perform(&create("default")?).await.map_err(|failure| failure.code), Err(409));
    Ok(())
}
