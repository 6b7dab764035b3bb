//! Two real processes and one Lease; and what the operator does under OLM and on OpenShift.

use anyhow::Result;
use nfd_operands::marks::OPERATOR_LEASE;
use nfd_test_cluster::{Cluster, Json, Operator, eventually};
use serde_json::{Value, json};

use crate::stage::{Stage, assert_mentions, path, spec, stub_crd};

const WRITES: &str = "nfd_operator_api_writes_total";

#[tokio::test]
async fn one_process_acts_at_a_time() -> Result<()> {
    let cluster = Cluster::start(1).await?;
    let mut stage = Stage::on(&cluster).await?;
    stage.run(json!({})).await?;
    let mut other = Operator::new(&cluster, crate::OPERATOR_BINARY).await?;
    for operator in [&mut stage.operator, &mut other] {
        operator.flags.push("--leader-elect");
    }

    a_holder_with_a_skewed_clock_is_respected(&mut stage).await?;
    other.start().await?;
    a_frozen_leader_writes_nothing_when_it_wakes(&mut stage, &other).await?;

    // A Lease that is merely left to run out would still name its holder.
    stage.operator.signal("STOP")?;
    assert!(other.terminate().await?.success());
    assert_eq!(cluster.get(&lease()).await?.unwrap_or_default()["spec"]["holderIdentity"], "");
    stage.operator.signal("CONT")?;
    await_leader(&stage.operator, true).await?;
    assert_eq!(cluster.get(&lease()).await?.unwrap_or_default()["spec"]["leaseTransitions"], 3);
    stage.assert_nothing_was_forbidden().await
}

fn lease() -> String {
    path("coordination.k8s.io/v1", &format!("leases/{OPERATOR_LEASE}"))
}

async fn await_leader(operator: &Operator<'_>, leads: bool) -> Result<()> {
    let check = async || {
        Ok((operator.metric("nfd_operator_leader").await? == f64::from(u8::from(leads))).then_some(()))
    };
    eventually("the leader is as expected", check).await
}

/// By its own clock, this holder's Lease ran out decades ago.
async fn a_holder_with_a_skewed_clock_is_respected(stage: &mut Stage<'_>) -> Result<()> {
    let held = json!({"holderIdentity": "go-operator", "leaseDurationSeconds": 3600, "renewTime": "2001-01-01T00:00:00.000000Z"});
    let leases = path("coordination.k8s.io/v1", "leases");
    stage.cluster.create(&leases, json!({"metadata": {"name": OPERATOR_LEASE}, "spec": held})).await?;
    stage.operator.start().await?;
    stage.nfd.apply(spec(json!({"enableTaints": true}))).await?;
    eventually("it has looked at the Lease twice", async || {
        let requests = stage.cluster.requests_by(Operator::ACCOUNT).await?;
        Ok((requests.iter().filter(|request| request.name == OPERATOR_LEASE).count() >= 2).then_some(()))
    })
    .await?;
    assert!(stage.operator.metric(WRITES).await.is_err(), "a standby has written");

    // This one's clock is far ahead, and it has died.
    let abandoned = json!({"leaseDurationSeconds": 1, "renewTime": "2999-01-01T00:00:00.000000Z"});
    stage.cluster.patch(&lease(), json!({"spec": abandoned})).await?;
    stage.nfd.ready().await
}

async fn a_frozen_leader_writes_nothing_when_it_wakes(
    stage: &mut Stage<'_>,
    other: &Operator<'_>,
) -> Result<()> {
    stage.settle().await?;
    let before = stage.operator.metric(WRITES).await?;
    stage.operator.signal("STOP")?;
    stage.kubectl("delete deployment nfd-gc").await?;
    await_leader(other, true).await?;
    stage.cluster.await_object(&path("apps/v1", "deployments/nfd-gc"), |_| true).await?;

    stage.operator.signal("CONT")?;
    stage.run(json!({})).await?;
    await_leader(&stage.operator, false).await?;
    assert_eq!(stage.operator.metric(WRITES).await?, before);
    Ok(())
}

#[tokio::test]
async fn it_holds_olm_only_while_a_rollout_moves_and_knows_openshift() -> Result<()> {
    let cluster = Cluster::start(1).await?;
    let mut stage = Stage::on(&cluster).await?;
    for (kind, api_version, scope) in [
        ("OperatorCondition", "operators.coreos.com/v2", "Namespaced"),
        ("SecurityContextConstraint", "security.openshift.io/v1", "Cluster"),
    ] {
        let crd = cluster
            .create(
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
                stub_crd(kind, api_version, scope),
            )
            .await?;
        cluster.await_crd(crd.name()).await?;
    }
    // What OLM does for an operator that it installs.
    let object = json!({"apiVersion": "operators.coreos.com/v2", "kind": "OperatorCondition", "metadata": {"name": "csv"}});
    cluster.create(&path("operators.coreos.com/v2", "operatorconditions"), object).await?;
    stage
        .kubectl("create role csv --verb=get,update,patch --resource=operatorconditions --resource-name=csv")
        .await?;
    stage
        .kubectl(&format!(
            "create rolebinding csv --role=csv --serviceaccount={}:{}",
            Operator::NAMESPACE,
            Operator::ACCOUNT
        ))
        .await?;
    stage.operator.env.push(("OPERATOR_CONDITION_NAME", "csv"));
    stage.operator.start().await?;
    let condition = path("operators.coreos.com/v2", "operatorconditions/csv");
    let says = |status| move |object: &Value| object["spec"]["conditions"][0]["status"] == status;

    stage.run(json!({})).await?;
    cluster.await_object(&condition, says("True")).await?;
    let role = cluster
        .get(&path("rbac.authorization.k8s.io/v1", "roles/nfd-operator:worker"))
        .await?
        .unwrap_or_default();
    assert_mentions(&role["rules"].to_string(), &["securitycontextconstraints", "privileged"]);

    stage.nfd.apply(json!({"enableTaints": true, "rollout": {"soak": "1h"}})).await?;
    cluster.await_object(&condition, says("False")).await?;
    stage.nfd.apply(json!({"operand": {"image": "crash:v0.19.0"}, "rollout": {"onFailure": "Halt"}})).await?;
    stage.nfd.stalled("Halted").await?;
    cluster.await_object(&condition, says("True")).await?;
    stage.assert_nothing_was_forbidden().await
}
