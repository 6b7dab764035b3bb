//! Objects that are unreadable, deleted, or restored from a backup.

use anyhow::{Result, ensure};
use nfd_crds::definitions::NfdCrd;
use nfd_test_cluster::{GPU, Json, Service, eventually};
use serde_json::{Value, json};

use super::Trial;
use crate::stage::{CRDS, NOTHING, OURS, Stage, assert_mentions, path};

/// The schema admits this, but it does not fit the operator's type.
const TOO_LARGE: u64 = 1 << 40;
const FIELD: &str = "spec.rollout.maxUnavailable";

pub async fn an_undecodable_resource_holds_up_no_other(trial: &mut Trial<'_>) -> Result<()> {
    let odd = trial.stage.allowed("odd").await?;
    odd.apply(json!({"instance": "odd", "rollout": {"maxUnavailable": TOO_LARGE}})).await?;
    assert_mentions(&odd.stalled("InvalidSpec").await?, &[FIELD]);
    trial.await_logged(&["odd/nfd", "InvalidSpec", FIELD]).await?;
    trial.it_repairs().await?;
    odd.uninstall().await
}

pub async fn an_undecodable_edit_leaves_the_pods_running(trial: &mut Trial<'_>) -> Result<()> {
    let Stage { cluster, nfd, .. } = trial.stage;
    let edit = |value: Value| json!({"spec": {"rollout": {"maxUnavailable": value}}});
    let break_and_mend = async {
        cluster.patch(&nfd.path(), edit(TOO_LARGE.into())).await?;
        assert_mentions(&nfd.stalled("InvalidSpec").await?, &[FIELD]);
        trial.await_logged(&["InvalidSpec", FIELD]).await?;
        trial.stage.settle().await?;
        cluster.patch(&nfd.path(), edit(Value::Null)).await.map(drop)
    };
    assert_eq!(trial.stage.restarted_by(break_and_mend).await?, NOTHING);
    Ok(())
}

/// The resource's objects, each with the path of its collection.
async fn owned_objects(stage: &Stage<'_>) -> Result<Vec<(String, Value)>> {
    let (rbac, mut owned) = ("rbac.authorization.k8s.io/v1", Vec::new());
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
        owned.extend(objects.into_iter().map(|object| (collection.clone(), object)));
    }
    Ok(owned)
}

/// Waits until every object has the present resource as its only owner.
async fn await_owned(stage: &Stage<'_>) -> Result<()> {
    let resource = stage.nfd.get().await?;
    eventually("the resource owns its objects", async || {
        for (_, object) in owned_objects(stage).await? {
            let owners = object["metadata"]["ownerReferences"].items();
            ensure!(owners.len() == 1 && owners[0]["uid"] == resource.uid(), "{}: {owners:?}", object.name());
        }
        Ok(Some(()))
    })
    .await
}

/// The objects still name the resource's old uid. The collector is held, or it would race the operator.
pub async fn a_restored_resource_owns_its_objects_again(Trial { stage, .. }: &mut Trial<'_>) -> Result<()> {
    let (cluster, nfd) = (stage.cluster, stage.nfd);
    let (pods, mut backup) = (nfd.pods().await?, nfd.get().await?);
    let restore = async {
        stage.operator.terminate().await?;
        cluster.delete(&nfd.path()).await?;
        nfd.apply(backup["spec"].take()).await?;
        stage.operator.start().await?;
        await_owned(stage).await
    };
    cluster.without(Service::Controllers, restore).await?;

    cluster.await_garbage_collector().await?;
    stage.settle().await?;
    assert_eq!(nfd.pods().await?, pods);
    Ok(())
}

/// Everything comes back with a new uid, and without owners or status.
pub async fn a_restored_backup_restarts_nothing(Trial { stage, .. }: &mut Trial<'_>) -> Result<()> {
    let (backup, spec) = (owned_objects(stage).await?, stage.nfd.get().await?["spec"].take());
    stage.operator.terminate().await?;
    stage.nfd.uninstall().await?;
    for (collection, object) in backup {
        stage.cluster.await_gone(&format!("{collection}/{}", object.name())).await?;
        stage.cluster.create(&collection, as_restored(object)).await?;
    }
    stage.nfd.apply(spec).await?;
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
    await_owned(stage).await
}

fn as_restored(mut object: Value) -> Value {
    let metadata = &object["metadata"];
    object["metadata"] = json!({"name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"]});
    object.as_object_mut().map(|fields| fields.remove("status"));
    object
}

pub async fn the_rule_crd_comes_back(trial: &mut Trial<'_>) -> Result<()> {
    a_deleted_crd_is_named_and_made_again(trial, NfdCrd::NodeFeatureRule.name()).await
}

pub async fn node_features_come_back_with_their_crd(trial: &mut Trial<'_>) -> Result<()> {
    let (cluster, feature) = (trial.stage.cluster, path("nfd.k8s-sigs.io/v1alpha1", "nodefeatures/node-0"));
    let old = cluster.await_object(&feature, |_| true).await?;
    a_deleted_crd_is_named_and_made_again(trial, NfdCrd::NodeFeature.name()).await?;
    cluster.await_object(&feature, |new| new.uid() != old.uid()).await?;
    cluster.await_label("node-0", GPU).await
}

async fn a_deleted_crd_is_named_and_made_again(trial: &Trial<'_>, name: &str) -> Result<()> {
    let (cluster, crd) = (trial.stage.cluster, format!("{CRDS}/{name}"));
    // Unless a finalizer draws the deletion out, the CRD may be back before status is written.
    let held = json!(["example.com/hold"]);
    let old = cluster.patch(&crd, json!({"metadata": {"finalizers": held}})).await?;
    cluster.delete(&crd).await?;
    assert_mentions(&trial.stage.nfd.reason("Installing").await?, &[name]);
    trial.await_logged(&["waiting for", name]).await?;

    cluster.await_object(&crd, |crd| crd["metadata"]["finalizers"] == held).await?;
    cluster.patch(&crd, json!({"metadata": {"finalizers": null}})).await?;
    cluster.await_object(&crd, |new| new.uid() != old.uid()).await?;
    trial.await_logged(&["wrote", name, "create"]).await
}
