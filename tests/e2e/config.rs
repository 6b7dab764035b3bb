//! Only a real change of a config restarts pods, and only those that read it.

use anyhow::{Context, Result};
use nfd_test_cluster::Cluster;
use serde_json::{Value, json};

use crate::stage::{NOTHING, OURS, Stage, assert_mentions, path, spec};

const FIRST: &str =
    "core:\n  sleepInterval: 1m\n  noPublish: false\nsources:\n  pci:\n    deviceLabelFields: [vendor]\n";
const RESPELT: &str = "\u{feff}# Größer\r\nsources: {pci: {deviceLabelFields: ['vendor']}}\r\ncore:\r\n    noPublish: no\r\n    sleepInterval: 60s\r\n";
const WITH_NETWORK_CARDS: &str =
    "sources: {pci: {deviceLabelFields: [vendor], deviceClassWhitelist: ['02', '03']}} # \u{2028}\n";
const BAD: &str = "core:\n  sleepInterval: soon\n";

#[tokio::test]
async fn only_a_real_edit_restarts_a_pod() -> Result<()> {
    let cluster = Cluster::start(2).await?;
    let mut stage = Stage::on(&cluster).await?;
    stage.run(inline(FIRST)).await?;
    cluster.await_label("node-0", "feature.node.kubernetes.io/pci-10de.present").await?;
    let labels = cluster.watch_labels().await?;

    another_spelling_restarts_nothing(&stage).await?;
    a_restarted_operator_writes_nothing(&mut stage).await?;
    a_missing_configmap_is_named(&stage).await?;
    a_touched_configmap_causes_no_write(&stage).await?;
    a_bad_config_reaches_no_pod(&stage).await?;
    a_real_edit_restarts_the_workers_alone(&stage).await?;
    the_masters_config_restarts_it_alone(&stage).await?;

    assert_eq!(labels.lost().await?, []);
    stage.assert_nothing_was_forbidden().await
}

fn inline(text: &str) -> Value {
    json!({"workerConfig": {"configData": text}})
}

fn by_reference() -> Value {
    json!({"components": {"worker": {"configMapRef": {"name": "mine", "key": "conf"}}}})
}

async fn write_configmap(stage: &Stage<'_>, text: &str) -> Result<()> {
    stage.cluster.patch(&path("v1", "configmaps/mine"), json!({"data": {"conf": text}})).await.map(drop)
}

async fn another_spelling_restarts_nothing(stage: &Stage<'_>) -> Result<()> {
    let config =
        json!({"core": {"sleepInterval": "60s"}, "sources": {"pci": {"deviceLabelFields": ["vendor"]}}});
    for respelt in [inline(RESPELT), json!({"components": {"worker": {"config": config}}})] {
        let writes = stage.written_after(stage.run(respelt)).await?;
        assert_eq!(writes, ["update nodefeaturediscoveries/nfd"], "only observedGeneration moves");
    }
    Ok(())
}

async fn a_restarted_operator_writes_nothing(stage: &mut Stage<'_>) -> Result<()> {
    let before = stage.operator.writes().await?.len();
    stage.operator.start().await?;
    stage.settle().await?;
    assert_eq!(stage.operator.writes().await?[before..], []);
    Ok(())
}

async fn a_missing_configmap_is_named(stage: &Stage<'_>) -> Result<()> {
    let change = async {
        stage.nfd.apply(spec(by_reference())).await?;
        assert_mentions(&stage.nfd.stalled("ConfigMapMissing").await?, &["configMapRef", "mine"]);
        let mine = json!({"metadata": {"name": "mine"}, "data": {"conf": FIRST}});
        stage.cluster.create(&path("v1", "configmaps"), mine).await.map(drop)
    };
    assert_eq!(stage.restarted_by(change).await?, NOTHING);
    Ok(())
}

async fn a_touched_configmap_causes_no_write(stage: &Stage<'_>) -> Result<()> {
    let touch = async {
        stage.kubectl("label configmap mine team=gpu").await?;
        stage.cluster.patch(&path("v1", "configmaps/mine"), json!({"data": {"other": "key"}})).await?;
        write_configmap(stage, RESPELT).await
    };
    assert_eq!(stage.written_after(touch).await?, NOTHING);
    Ok(())
}

async fn a_bad_config_reaches_no_pod(stage: &Stage<'_>) -> Result<()> {
    let change = async {
        write_configmap(stage, BAD).await?;
        assert_mentions(&stage.nfd.stalled("InvalidConfig").await?, &["ConfigMap mine", "line 2", "soon"]);
        let mounted = stage.cluster.list(&path("v1", &format!("configmaps?{OURS}"))).await?;
        assert!(mounted.iter().all(|config| !config["data"].to_string().contains("sleepInterval: soon")));
        write_configmap(stage, FIRST).await
    };
    assert_eq!(stage.restarted_by(change).await?, NOTHING);
    Ok(())
}

async fn a_real_edit_restarts_the_workers_alone(stage: &Stage<'_>) -> Result<()> {
    let worker = stage.cluster.await_object(&path("apps/v1", "daemonsets/nfd-worker"), |_| true).await?;
    let mut volumes = worker["spec"]["template"]["spec"]["volumes"].as_array().into_iter().flatten();
    let old_config =
        volumes.find_map(|volume| volume["configMap"]["name"].as_str()).context("no config is mounted")?;
    let change = async {
        write_configmap(stage, WITH_NETWORK_CARDS).await?;
        stage.cluster.await_label("node-1", "feature.node.kubernetes.io/pci-8086.present").await
    };
    assert_eq!(stage.restarted_by(change).await?, ["nfd-worker"]);
    stage.cluster.await_gone(&path("v1", &format!("configmaps/{old_config}"))).await
}

async fn the_masters_config_restarts_it_alone(stage: &Stage<'_>) -> Result<()> {
    let mut fields = by_reference();
    fields["components"]["master"] = json!({"config": {"resyncPeriod": "2h"}});
    assert_eq!(stage.restarted_by(stage.run(fields)).await?, ["nfd-master"]);
    Ok(())
}
