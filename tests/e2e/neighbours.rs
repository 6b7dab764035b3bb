//! Which resources are served: the Go operator's, those in allowed namespaces, and one of each kind.

use std::fs;

use anyhow::Result;
use nfd_test_cluster::{AVX2, Cluster, Json, Resource, repository};
use serde_json::{Value, json};

use crate::stage::{NOTHING, OURS, Stage, assert_mentions, spec};

#[tokio::test]
async fn only_rightful_resources_are_served() -> Result<()> {
    let cluster = Cluster::start(1).await?;
    let mut stage = Stage::on(&cluster).await?;
    stage.run(json!({"instance": "first", "prunerOnDelete": true})).await?;
    a_rival_touches_nothing(&stage).await?;
    a_namespace_must_be_allowed(&stage).await?;
    the_go_operators_finalizers_are_released(&stage).await?;
    watch_namespace_replaces_the_label(&mut stage).await?;
    stage.assert_nothing_was_forbidden().await
}

#[tokio::test]
async fn the_go_operators_resources_work() -> Result<()> {
    let cluster = Cluster::start(1).await?;
    let stage = Stage::on(&cluster).await?;
    for namespace in ["nfd", "nfd-system", "node-feature-discovery"] {
        stage.allowed(namespace).await?;
    }
    let collector = tokio::sync::OnceCell::new();
    for (file, is_too_old, retired) in [
        ("k8s-null-configdata", true, &[][..]),
        ("k8s-old-operand-subsystem-ids", true, &[]),
        ("k8s-customconfig-live-rule", false, &["servicePort"]),
        ("k8s-image-only", false, &[]),
        ("k8s-master-minimal-tag", false, &["servicePort"]),
        ("k8s-operand-namespace", false, &["namespace", "servicePort"]),
    ] {
        let text = fs::read_to_string(repository().join(format!("tests/data/corpus/cr/{file}.yaml")))?;
        cluster.apply(&text).await?;
        let object: Value = serde_saphyr::from_str(&text)?;
        let nfd = Resource::new(&cluster, object.namespace(), object.name());
        if is_too_old {
            assert_mentions(&nfd.stalled("UnsupportedVersion").await?, &["v0.13.4", "0.16.2"]);
        } else {
            nfd.ready().await?;
            collector.get_or_try_init(|| cluster.await_garbage_collector()).await?;
            let feature =
                format!("/apis/nfd.k8s-sigs.io/v1alpha1/namespaces/{}/nodefeatures/node-0", nfd.namespace);
            assert!(cluster.get(&feature).await?.is_some(), "{file}");
            cluster.await_label("node-0", AVX2).await?;
        }
        assert_eq!(nfd.get().await?["spec"], without_nulls(object["spec"].clone()), "{file}");
        let warnings = nfd.warnings().await?.join("\n");
        for field in retired {
            assert_mentions(&warnings, &[&format!("RetiredField: spec.operand.{field}: it is ignored")]);
        }
        nfd.uninstall().await?;
    }
    stage.assert_nothing_was_forbidden().await
}

/// To Kubernetes, a null is an absent field.
fn without_nulls(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    let present = fields.into_iter().filter(|(_, field)| !field.is_null());
    present.map(|(name, field)| (name, without_nulls(field))).collect()
}

async fn a_rival_touches_nothing(stage: &Stage<'_>) -> Result<()> {
    let same_namespace = Resource::new(stage.cluster, stage.nfd.namespace, "an-earlier-name");
    let same_instance = stage.allowed("elsewhere").await?;
    let rivalry = async {
        for (rival, instance) in [(same_namespace, "second"), (same_instance, "first")] {
            rival.apply(spec(json!({"instance": instance, "prunerOnDelete": true}))).await?;
            assert_mentions(&rival.stalled("Conflict").await?, &[stage.nfd.namespace, "delete one"]);
            stage.cluster.delete(&rival.path()).await?;
            stage.cluster.await_gone(&rival.path()).await?;
        }
        Ok(())
    };
    let mut writes = stage.written_after(rivalry).await?;
    writes.retain(|write| {
        !write.starts_with("update nodefeaturediscoveries") && !write.starts_with("create events")
    });
    assert_eq!(writes, NOTHING);
    Ok(())
}

async fn a_namespace_must_be_allowed(stage: &Stage<'_>) -> Result<()> {
    let tenant = Resource::new(stage.cluster, "default", "nfd");
    tenant.apply(spec(json!({"instance": "tenant"}))).await?;
    let message = tenant.stalled("NamespaceNotAllowed").await?;
    assert_eq!(stage.names(&format!("/api/v1/namespaces/default/serviceaccounts?{OURS}")).await?, NOTHING);
    stage.follow_advice(&message).await?;
    tenant.ready().await
}

async fn the_go_operators_finalizers_are_released(stage: &Stage<'_>) -> Result<()> {
    let unserved = Resource::new(stage.cluster, "kube-public", "nfd");
    unserved.apply(spec(json!({}))).await?;
    for nfd in [Resource::new(stage.cluster, "default", "nfd"), unserved] {
        let finalizers = ["nfd-finalizer", "example.com/theirs", "foreground-deletion"];
        stage.cluster.patch(&nfd.path(), json!({"metadata": {"finalizers": finalizers}})).await?;
        let is_released = |live: &Value| live["metadata"]["finalizers"] == json!(["example.com/theirs"]);
        stage.cluster.await_object(&nfd.path(), is_released).await?;
    }
    Ok(())
}

async fn watch_namespace_replaces_the_label(stage: &mut Stage<'_>) -> Result<()> {
    let labelled = Resource::new(stage.cluster, "default", "nfd");
    let before = labelled.pods().await?;
    stage.operator.env = vec![("WATCH_NAMESPACE", "kube-public,spare")];
    stage.operator.start().await?;
    Resource::new(stage.cluster, "kube-public", "nfd").ready().await?;
    assert_mentions(&labelled.stalled("NamespaceNotAllowed").await?, &["WATCH_NAMESPACE"]);
    assert_eq!(labelled.pods().await?, before, "what runs keeps running");
    stage.nfd.ready().await
}
