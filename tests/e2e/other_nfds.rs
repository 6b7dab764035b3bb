//! Another NFD is named and left alone, and the command line tells how things stand.

use anyhow::Result;
use nfd_test_cluster::{Cluster, Operator, eventually};
use serde_json::{Value, json};

use crate::shell::Shell;
use crate::stage::{NOTHING, Stage, assert_mentions, path, spec};

const THEIRS: &str = "/apis/apps/v1/namespaces/default/deployments";

#[tokio::test]
async fn other_nfds_are_named_and_the_command_line_sees_the_cluster() -> Result<()> {
    let cluster = Cluster::start(1).await?;
    let stage = Stage::on(&cluster).await?;
    let mut shell = Shell::on(&cluster, &["kubectl"])?;
    shell.env.push(("NS", Operator::NAMESPACE.into()));

    a_master_that_came_first_holds_ours_back(&stage, &shell).await?;
    one_that_comes_later_stops_nothing(&stage).await?;
    plan_foretells_an_edit_and_status_follows_it(&stage, &shell).await
}

/// It is of a release that the model leaves idle.
fn other_master(name: &str) -> Value {
    let labels = json!({"app": name});
    let pod = json!({"containers": [{"name": "master", "image": "nfd:v0.14.0", "command": ["nfd-master"]}]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    json!({"metadata": {"name": name}, "spec": spec})
}

async fn a_master_that_came_first_holds_ours_back(stage: &Stage<'_>, shell: &Shell<'_>) -> Result<()> {
    stage.cluster.create(THEIRS, other_master("nfd-master")).await?;
    stage.nfd.apply(json!({})).await?;
    assert_mentions(&stage.nfd.stalled("OtherMaster").await?, &["default/nfd-master", "allowSecondMaster"]);
    assert_eq!(stage.names(&path("apps/v1", "daemonsets")).await?, NOTHING);
    let preview = shell.run("kubectl get nodefeaturediscoveries -A -o yaml | nfd-operator plan -").await?;
    assert_mentions(&preview, &["would be Stalled", "default/nfd-master"]);

    stage.run(json!({"allowSecondMaster": true})).await?;
    assert_mentions(&stage.await_warning("OtherNfd").await?, &["default/nfd-master"]);
    stage.cluster.patch(&format!("{THEIRS}/nfd-master"), json!({"spec": {"replicas": 0}})).await?;
    stage.await_no_warning("OtherNfd").await
}

async fn one_that_comes_later_stops_nothing(stage: &Stage<'_>) -> Result<()> {
    stage.run(json!({})).await?;
    let arrival = async {
        stage.cluster.create(THEIRS, other_master("late")).await?;
        assert_mentions(&stage.await_warning("OtherNfd").await?, &["default/late"]);
        Ok(())
    };
    assert_eq!(stage.restarted_by(arrival).await?, NOTHING);
    assert!(stage.operator.writes().await?.iter().all(|write| write.namespace != "default"));
    Ok(())
}

async fn plan_foretells_an_edit_and_status_follows_it(stage: &Stage<'_>, shell: &Shell<'_>) -> Result<()> {
    let unchanged = shell.run("kubectl get nodefeaturediscoveries -A -o yaml | nfd-operator plan -").await?;
    assert_eq!(unchanged.matches("keeps running").count(), 3, "{unchanged}");
    assert_eq!(unchanged.lines().count(), 4, "{unchanged}");

    let mut edited = stage.nfd.get().await?;
    edited["spec"] = spec(json!({"workerConfig": {"configData": "core: {sleepInterval: 30s}"}}));
    std::fs::write(stage.cluster.dir().join("edited.json"), edited.to_string())?;
    let preview = shell.run("nfd-operator plan edited.json").await?;
    assert_mentions(&preview, &["restarts: its config changes", "sleepInterval"]);
    assert_eq!(preview.matches("keeps running").count(), 2, "{preview}");

    assert_mentions(
        &shell.run("nfd-operator status -A").await?,
        &["Ready", "nfd-worker", "1/1", "warning[OtherNfd]"],
    );
    let watch = stage.cluster.spawn("status", shell.command("exec nfd-operator status -n $NS --watch"))?;
    let await_shown =
        async |text: &str| eventually(text, async || Ok(watch.log().contains(text).then_some(()))).await;
    await_shown("is running").await?;
    assert_eq!(stage.restarted_by(stage.nfd.apply(edited["spec"].take())).await?, ["nfd-worker"]);
    await_shown("stage Canary").await?;
    stage.cluster.delete(&stage.nfd.path()).await?;
    await_shown("is deleted").await
}
