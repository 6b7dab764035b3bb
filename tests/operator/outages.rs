//! Faults between the operator and the API server, and in the cluster. Each time no label is lost,
//! nothing spins, the operator says what is wrong, and it recovers by itself.
//!
//! How long recovery takes is for the benchmark to say.

use std::time::Instant;

use anyhow::Result;
use nfd_test_cluster::{Cluster, Json, Operator, Proxy, Resource, Weather, eventually};
use serde_json::{Value, json};

use crate::stage::{GPU, NOTHING, OURS, Stage, assert_mentions, path, spec};

#[tokio::test]
async fn it_rides_out_a_bad_connection() -> Result<()> {
    let cluster = Cluster::start(2).await?;
    let (mut stage, proxy) = (Stage::on(&cluster).await?, Proxy::start(&cluster).await?);
    stage
        .operator
        .edit_kubeconfig(|config| config["clusters"][0]["cluster"]["server"] = proxy.url().into())?;
    stage.operator.start().await?;
    stage.run(json!({})).await?;
    let (labels, pods) = (cluster.watch_labels().await?, stage.nfd.pods().await?);

    for weather in [Weather::Storm(429), Weather::Storm(500), Weather::Expired] {
        a_storm_is_waited_out(&stage, &proxy, weather).await?;
    }
    proxy.set(Weather::Silent);
    it_repairs(&stage).await?;
    assert_mentions(&stage.operator.log(), &["the proxy says 429", "the proxy says 500", "watching again"]);
    assert_eq!((labels.lost().await?, stage.nfd.pods().await?), (vec![], pods));
    Ok(())
}

/// Deletes an object of the operator's, and waits for it to come back.
async fn it_repairs(stage: &Stage<'_>) -> Result<()> {
    let account = path("v1", "serviceaccounts/nfd-gc");
    eventually("the deletion goes through", async || stage.cluster.delete(&account).await.map(Some)).await?;
    stage.cluster.await_object(&account, |_| true).await.map(drop)
}

/// Returns what `/readyz` says.
async fn await_readyz(operator: &Operator<'_>, wanted: u16) -> Result<String> {
    let check = async || Ok(Some(operator.probe("/readyz").await?).filter(|(status, _)| *status == wanted));
    Ok(eventually(&format!("/readyz answers {wanted}"), check).await?.1)
}

async fn a_storm_is_waited_out(stage: &Stage<'_>, proxy: &Proxy, weather: Weather) -> Result<()> {
    let (before, started) = (proxy.turned_away(), Instant::now());
    proxy.set(weather);
    // A deletion that no watch sees must be found by the list that follows.
    let role = path("rbac.authorization.k8s.io/v1", "rolebindings/nfd-operator:worker");
    stage.cluster.delete(&role).await?;
    eventually(
        "it has tried again and again",
        async || Ok((proxy.turned_away() > before + 80).then_some(())),
    )
    .await?;
    assert_mentions(&await_readyz(&stage.operator, 503).await?, &["cannot watch", "the proxy says"]);
    // Some 25 watches, each backing off. A slower machine only lowers the rate.
    let allowed = 150.0 + 25.0 * started.elapsed().as_secs_f64();
    assert!(((proxy.turned_away() - before) as f64) < allowed, "it spins");

    proxy.set(Weather::Fair);
    stage.cluster.await_object(&role, |_| true).await?;
    await_readyz(&stage.operator, 200).await.map(drop)
}

#[tokio::test]
async fn it_rides_out_trouble_in_the_cluster() -> Result<()> {
    let cluster = Cluster::start(2).await?;
    let mut stage = Stage::on(&cluster).await?;
    // kube reads a token file again about once a minute, so the other steps run meanwhile.
    let token_file = cluster.dir().join("token");
    std::fs::write(&token_file, token_bound_to(&stage, "first").await?)?;
    stage.operator.edit_kubeconfig(|config| config["users"][0]["user"] = json!({"tokenFile": token_file}))?;
    stage.operator.start().await?;
    stage.run(json!({})).await?;
    cluster.await_garbage_collector().await?;
    let labels = cluster.watch_labels().await?;

    its_rights_go_and_come_back(&stage).await?;
    an_undecodable_resource_holds_up_no_other(&stage).await?;
    cluster.restart_etcd().await?;
    it_repairs(&stage).await?;
    std::fs::write(&token_file, token_bound_to(&stage, "second").await?)?;
    a_revoked_token_gives_way_to_the_new_one(&stage).await?;
    a_restored_backup_restarts_nothing(&mut stage).await?;
    assert_eq!(labels.lost().await?, []);
    deleted_crds_come_back(&stage).await
}

/// A token that is valid for as long as a Secret of this name exists.
async fn token_bound_to(stage: &Stage<'_>, secret: &str) -> Result<String> {
    stage.kubectl(&format!("create secret generic {secret}")).await?;
    let bound = json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": secret}}});
    let tokens = path("v1", &format!("serviceaccounts/{}/token", Operator::ACCOUNT));
    Ok(stage.cluster.create(&tokens, bound).await?["status"]["token"].text().into())
}

async fn a_revoked_token_gives_way_to_the_new_one(stage: &Stage<'_>) -> Result<()> {
    stage.kubectl("delete secret first").await?;
    // The restart ends the watches, and empties the server's cache of tokens.
    stage.cluster.restart_api_server().await?;
    // The file may have been read a moment ago, and one wait lasts just a minute.
    if await_readyz(&stage.operator, 200).await.is_err() {
        await_readyz(&stage.operator, 200).await?;
    }
    it_repairs(stage).await
}

async fn its_rights_go_and_come_back(stage: &Stage<'_>) -> Result<()> {
    let binding = format!("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/{}", Operator::ACCOUNT);
    let subjects = stage.cluster.get(&binding).await?.unwrap_or_default()["subjects"].take();
    stage.cluster.patch(&binding, json!({"subjects": []})).await?;
    let account = path("v1", "serviceaccounts/nfd-gc");
    stage.cluster.delete(&account).await?;
    assert_mentions(&await_readyz(&stage.operator, 503).await?, &["forbidden"]);
    assert_mentions(&stage.operator.log(), &["forbidden"]);

    stage.cluster.patch(&binding, json!({"subjects": subjects})).await?;
    stage.cluster.await_object(&account, |_| true).await?;
    await_readyz(&stage.operator, 200).await?;
    stage.nfd.ready().await
}

async fn an_undecodable_resource_holds_up_no_other(stage: &Stage<'_>) -> Result<()> {
    let odd: Resource = stage.allowed("odd").await?;
    odd.apply(json!({"instance": "odd", "rollout": {"maxUnavailable": 1u64 << 40}})).await?;
    assert_mentions(&odd.stalled("InvalidSpec").await?, &["spec.rollout.maxUnavailable"]);
    it_repairs(stage).await?;
    odd.uninstall().await
}

async fn a_restored_backup_restarts_nothing(stage: &mut Stage<'_>) -> Result<()> {
    let (rbac, mut backup) = ("rbac.authorization.k8s.io/v1", Vec::new());
    let kinds = [
        ("v1", "serviceaccounts"),
        ("v1", "configmaps"),
        (rbac, "roles"),
        (rbac, "rolebindings"),
        ("apps/v1", "daemonsets"),
        ("apps/v1", "deployments"),
    ];
    for collection in kinds.map(|(api_version, plural)| path(api_version, plural)) {
        let objects = stage.cluster.list(&format!("{collection}?{OURS}")).await?;
        backup.extend(objects.into_iter().map(|object| (collection.clone(), object)));
    }
    stage.operator.kill();
    stage.nfd.uninstall().await?;
    for (collection, object) in backup {
        stage.cluster.await_gone(&format!("{collection}/{}", object.name())).await?;
        stage.cluster.create(&collection, as_restored(object)).await?;
    }
    stage.nfd.apply(spec(json!({}))).await?;
    let pods = path("v1", &format!("pods?{OURS}"));
    eventually("the restored pods run", async || {
        Ok((stage.cluster.list(&pods).await?.iter().filter(|pod| pod.is("Ready")).count() == 4).then_some(()))
    })
    .await?;

    let before = stage.nfd.pods().await?;
    stage.operator.start().await?;
    stage.nfd.ready().await?;
    stage.settle().await?;
    assert_eq!(stage.nfd.pods().await?.changed_since(&before), NOTHING);
    let workers = stage.cluster.get(&path("apps/v1", "daemonsets/nfd-worker")).await?.unwrap_or_default();
    assert_eq!(workers["metadata"]["ownerReferences"][0]["uid"], stage.nfd.get().await?.uid());
    Ok(())
}

fn as_restored(mut object: Value) -> Value {
    let metadata = &object["metadata"];
    object["metadata"] = json!({"name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"]});
    object.as_object_mut().map(|fields| fields.remove("status"));
    object
}

/// The NodeFeatures go with their CRD, and the labels with them: nobody could have kept those.
async fn deleted_crds_come_back(stage: &Stage<'_>) -> Result<()> {
    for name in ["nodefeaturerules.nfd.k8s-sigs.io", "nodefeatures.nfd.k8s-sigs.io"] {
        let old = stage.cluster.await_crd(name).await?;
        let crd = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}");
        stage.cluster.delete(&crd).await?;
        stage.cluster.await_object(&crd, |new| new.uid() != old.uid()).await?;
    }
    stage.cluster.await_object(&path("nfd.k8s-sigs.io/v1alpha1", "nodefeatures/node-0"), |_| true).await?;
    stage.cluster.await_label("node-0", GPU).await?;
    stage.nfd.ready().await
}
