//! Whoever does what a message says loses no label.

use std::fs;

use anyhow::Result;
use nfd_test_cluster::{Json, Operator};
use serde_json::json;

use crate::bash::Bash;
use crate::predecessor::{Predecessor, fixture};
use crate::setup::{on_new_cluster, with_install, with_operator};
use crate::test_env::{CRDS, GPU, NOTHING, TestEnv, assert_mentions, path, spec, stub_crd};

#[test]
fn a_second_instance_comes_and_goes_and_the_first_keeps_its_labels() -> Result<()> {
    with_install(json!({}), async |env| {
        let second = env.allowed_namespace("second-instance").await?;
        second.apply(spec(json!({"instance": "second", "prunerOnDelete": true}))).await?;
        second.ready().await?;
        let is_claimed = |node: &serde_json::Value| {
            node["metadata"]["annotations"]["second.nfd.node.kubernetes.io/feature-labels"].is_string()
        };
        env.cluster.await_object("/api/v1/nodes/node-0", is_claimed).await?;
        let (labels, warnings) = (env.cluster.watch_labels().await?, second.warnings().await?.concat());

        second.uninstall().await?;
        assert_eq!(labels.lost().await?, []);
        assert_mentions(&warnings, &["NoEffect: spec.prunerOnDelete"]);
        assert_mentions(&second.events().await?.concat(), &["the prune is skipped", Operator::NAMESPACE]);
        env.follow_advice(&env.await_warning("LeftoverNodeFeatures").await?).await
    })
}

#[test]
fn plan_and_status_give_the_same_advice_for_a_conflict() -> Result<()> {
    with_install(json!({}), async |env| {
        let bash = Bash::on(env.cluster, &["kubectl"])?;
        let elsewhere = env.allowed_namespace("same-instance").await?;
        let beside = nfd_test_cluster::Resource::new(env.cluster, Operator::NAMESPACE, "beside");
        for rival in [elsewhere, beside] {
            let resource = json!({
                "apiVersion": "nfd.kubernetes.io/v1", "kind": "NodeFeatureDiscovery",
                "metadata": {"namespace": rival.namespace, "name": rival.name}, "spec": {"prunerOnDelete": true},
            });
            let preview = bash.run(&format!("nfd-operator plan - <<< '{resource}'")).await?;
            env.cluster.apply(&resource.to_string()).await?;
            let message = rival.stalled("Conflict").await?;
            assert_mentions(&preview, &[&message, "delete this resource"]);
            env.cluster.delete(&rival.path()).await?;
            env.cluster.await_gone(&rival.path()).await?;
        }
        Ok(())
    })
}

#[test]
fn the_advice_on_leftover_node_features_costs_no_label() -> Result<()> {
    with_operator(async |env| {
        let earlier = env.allowed_namespace("earlier-install").await?;
        earlier.apply(spec(json!({}))).await?;
        earlier.ready().await?;
        env.cluster.await_label("node-0", GPU).await?;
        earlier.uninstall().await?;
        let labels = env.cluster.watch_labels().await?;

        // These workers give the GPU's label another name, so the old one rests on the leftovers.
        let config = "sources: {pci: {deviceLabelFields: [vendor]}}";
        env.run(json!({"workerConfig": {"configData": config}})).await?;
        env.follow_advice(&env.await_warning("LeftoverNodeFeatures").await?).await?;
        env.settle().await?;
        assert_eq!(labels.lost().await?, []);
        Ok(())
    })
}

#[test]
fn an_openshift_resource_keeps_its_workloads_until_it_lets_go() -> Result<()> {
    on_new_cluster(2, async |cluster| {
        let (env, bash) = (TestEnv::install(cluster).await?, Bash::on(cluster, &["kubectl"])?);
        let crds = nfd_test_cluster::repository().join("crds/nfd");
        cluster.kubectl(&["apply", "-f", &crds.to_string_lossy()]).await?;
        let (api_version, kind) = ("nfd.openshift.io/v1", "NodeFeatureDiscovery");
        let mut crd = stub_crd(kind, api_version, "Namespaced");
        crd["metadata"]["name"] = "nodefeaturediscoveries.nfd.openshift.io".into();
        crd["spec"]["names"]["plural"] = "nodefeaturediscoveries".into();
        let crd = cluster.create(CRDS, crd).await?;
        cluster.await_object(&format!("{CRDS}/{}", crd.name()), |crd| crd.is("Established")).await?;
        cluster.await_garbage_collector().await?;
        let metadata = json!({"name": "nfd-instance", "finalizers": ["foreground-deletion"]});
        let theirs = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        let theirs = cluster.create(&path(api_version, "nodefeaturediscoveries"), theirs).await?;
        let owner = json!({
            "apiVersion": api_version, "kind": kind, "name": theirs.name(), "uid": theirs.uid(), "controller": true,
        });
        for file in ["overlay/rbac.yaml", "operator-main.yaml"] {
            let text = fs::read_to_string(fixture(file))?.replace("$NAMESPACE", Operator::NAMESPACE);
            cluster.apply(&text.replace("$OWNER", &owner.to_string())).await?;
        }
        let old = Predecessor::running(cluster, Operator::NAMESPACE, GPU).await?;

        env.nfd.apply(spec(json!({"operand": {"version": "v0.18.3"}}))).await?;
        let message = env.nfd.stalled("NameTaken").await?;
        let mut writes = env.operator.writes().await?;
        writes.retain(|write| ["daemonsets", "deployments"].contains(&&*write.resource));
        assert_eq!(Vec::from_iter(writes.iter().map(|write| &*write.name)), NOTHING);

        for command in message.split('`').skip(1).step_by(2) {
            bash.run(command).await?;
        }
        env.nfd.ready().await?;
        old.assert_taken_over().await
    })
}
