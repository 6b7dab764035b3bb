//! A control plane that is down, or that turns the operator away.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use nfd_test_cluster::{Json, Operator, Service, eventually, eventually_within};
use serde_json::json;

use super::Trial;
use super::connection::NODE_WATCH;
use crate::freeze;
use crate::stage::{Stage, assert_mentions, path, spec};

pub async fn the_api_server_goes_and_comes_back(trial: &mut Trial<'_>) -> Result<()> {
    let outage = async {
        trial.await_retries(&["cannot watch", NODE_WATCH]).await?;
        trial.await_unready(&["cannot watch"]).await
    };
    trial.stage.cluster.without(Service::ApiServer, outage).await?;
    trial.await_logged(&["watching again"]).await?;
    trial.it_repairs().await
}

/// Watches stay open without etcd and merely fall silent, so it is the Lease that tells.
pub async fn etcd_goes_and_comes_back(trial: &mut Trial<'_>) -> Result<()> {
    let outage = async {
        trial.await_logged(&["cannot hold", "Lease"]).await?;
        trial.await_unready(&["cannot hold", "Lease"]).await
    };
    trial.stage.cluster.without(Service::Etcd, outage).await?;
    trial.it_repairs().await
}

pub async fn its_rights_go_and_come_back(trial: &mut Trial<'_>) -> Result<()> {
    let (cluster, account) = (trial.stage.cluster, path("v1", "serviceaccounts/nfd-gc"));
    let binding = format!("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/{}", Operator::ACCOUNT);
    let subjects = cluster.get(&binding).await?.unwrap_or_default()["subjects"].take();
    cluster.patch(&binding, json!({"subjects": []})).await?;
    let user = format!("system:serviceaccount:{}:{}", Operator::NAMESPACE, Operator::ACCOUNT);
    let read = format!("get serviceaccount nfd-gc --as={user}");
    eventually("the rights are gone", async || Ok(trial.stage.kubectl(&read).await.err())).await?;
    cluster.delete(&account).await?;
    trial.await_retries(&["cannot read before writing", "forbidden"]).await?;
    trial.await_unready(&["forbidden"]).await?;

    cluster.patch(&binding, json!({"subjects": subjects})).await?;
    cluster.await_object(&account, |_| true).await.map(drop)
}

/// Makes the next start read its token from a file, as a pod does.
pub async fn use_a_token_file(stage: &Stage<'_>) -> Result<()> {
    let file = write_token(stage, "first").await?;
    stage.operator.edit_kubeconfig(|config| config["users"][0]["user"] = json!({"tokenFile": file}))
}

/// The token is valid for as long as a Secret of this name exists.
async fn write_token(stage: &Stage<'_>, secret: &str) -> Result<PathBuf> {
    stage.kubectl(&format!("create secret generic {secret}")).await?;
    let bound = json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": secret}}});
    let tokens = path("v1", &format!("serviceaccounts/{}/token", Operator::ACCOUNT));
    let file = stage.cluster.dir().join("token");
    fs::write(&file, stage.cluster.create(&tokens, bound).await?["status"]["token"].text())?;
    Ok(file)
}

pub async fn a_revoked_token_gives_way_to_a_new_one(trial: &mut Trial<'_>) -> Result<()> {
    let stage = &trial.stage;
    stage.kubectl("delete secret first").await?;
    // The restart ends the watches, and empties the server's cache of tokens.
    stage.cluster.restart_api_server().await?;
    trial.await_logged(&["Unauthorized"]).await?;
    trial.await_unready(&["cannot watch", "Unauthorized"]).await?;
    assert_ne!(stage.cluster.unauthenticated_requests()?, 0, "a spin would go uncounted");

    write_token(stage, "second").await?;
    // The file may have been read a moment ago.
    let is_ready = async || Ok((stage.operator.probe("/readyz").await?.0 == 200).then_some(()));
    eventually_within(Duration::from_secs(120), "the new token is in use", is_ready).await?;
    trial.it_repairs().await
}

pub async fn a_refused_update_leaves_the_workers_running(trial: &mut Trial<'_>) -> Result<()> {
    let (stage, workers) = (&trial.stage, path("apps/v1", "daemonsets/nfd-worker?dryRun=All"));
    let dry_run = async || stage.cluster.patch(&workers, json!({})).await;
    freeze::begin(stage, "UPDATE", "daemonsets", "nfd-worker", dry_run).await?;
    let pods = stage.nfd.pods().await?;

    stage.nfd.apply(spec(json!({"workerConfig": {"configData": "core: {sleepInterval: 30s}"}}))).await?;
    assert_mentions(&stage.nfd.stalled("WriteRefused").await?, &["nfd-worker", freeze::MESSAGE]);
    trial.await_retries(&["cannot write", "nfd-worker", freeze::MESSAGE]).await?;
    assert_eq!(stage.nfd.pods().await?, pods);

    freeze::end(stage).await?;
    stage.nfd.ready().await?;
    assert_eq!(stage.nfd.pods().await?.changed_since(&pods), ["nfd-worker"]);
    Ok(())
}
