//! Installing, upgrading and uninstalling with the real kubectl and helm.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use nfd_operands::release::NEWEST;
use nfd_test_cluster::{Cluster, Json, Operator, repository, tool};
use serde_json::json;
use tokio::task::spawn_blocking;

use crate::setup::on_new_cluster;
use crate::test_env::{GPU, TestEnv, assert_mentions, path};

const CRD: &str =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nodefeaturediscoveries.nfd.kubernetes.io";
const UPGRADE: &str = "upgrade nfd config/chart --reuse-values --wait";

/// Each step works on the release that the one before has left.
#[test]
fn a_helm_release_is_installed_upgraded_and_uninstalled() -> Result<()> {
    on_new_cluster(2, async |cluster| {
        let mut env = helm_waits_for_a_resource_in_its_first_release(cluster).await?;
        an_upgrade_moves_every_pod_to_a_mirror(&mut env).await?;
        waiting_for_a_broken_resource_fails(&env).await?;
        an_old_crd_stops_an_upgrade_until_it_is_applied(&env).await?;
        helm_uninstall_needs_no_operator_and_keeps_the_crd(&mut env).await
    })
}

#[test]
fn install_yaml_replaces_the_bundles_crd_and_goes_in_the_wrong_order() -> Result<()> {
    on_new_cluster(2, async |cluster| {
        let file = |path| repository().join(path).display().to_string();
        // OLM's validators skip the schema, so only an API server can judge it.
        cluster.kubectl(&["apply", "-f", &file("bundle/manifests/nodefeaturediscoveries.crd.yaml")]).await?;
        cluster.kubectl(&["apply", "-f", &file("config/install.yaml")]).await?;
        let mut env = start_operator(cluster).await?;
        env.nfd.apply(json!({})).await?;
        env.kubectl("wait nfd/nfd --for=condition=Ready --timeout=60s").await?;

        env.operator.kill();
        env.kubectl(&format!("delete namespace {} --timeout=60s", Operator::NAMESPACE)).await?;
        cluster
            .kubectl(&["delete", "--ignore-not-found", "--timeout=60s", "-f", &file("config/install.yaml")])
            .await?;
        assert_eq!(cluster.get(CRD).await?, None);
        Ok(())
    })
}

async fn helm_waits_for_a_resource_in_its_first_release(cluster: &Cluster) -> Result<TestEnv<'_>> {
    let values = "resource.enabled=true,resource.spec.rollout.soak=0s";
    let install = format!("install nfd config/chart --create-namespace --wait --timeout=60s --set={values}");
    let ((), env) = tokio::try_join!(helm(cluster, &install), start_operator(cluster))?;
    assert!(env.nfd.get().await?.is("Ready"));
    cluster.await_label("node-0", GPU).await?;
    Ok(env)
}

async fn an_upgrade_moves_every_pod_to_a_mirror(env: &mut TestEnv<'_>) -> Result<()> {
    let mirrored = &*format!("mirror.test/nfd/node-feature-discovery:{NEWEST}").leak();
    let values =
        format!("registry=mirror.test,nfdImage={mirrored},imagePullSecrets[0].name=mirror,replicas=2");
    let (cluster, upgrade) = (env.cluster, format!("{UPGRADE} --timeout=60s --set={values}"));
    // What the upgrade does to the operator's pod, which is only simulated.
    env.operator.kill();
    env.operator.env.push(("RELATED_IMAGE_NFD", mirrored));
    let restart = async {
        cluster.await_object(&env.nfd.path(), |nfd| nfd["metadata"]["generation"] == 2).await?;
        env.operator.start().await
    };
    tokio::try_join!(helm(cluster, &upgrade), restart)?;

    let mut pods = env.cluster.list(&path("v1", "pods")).await?;
    pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(pods.len(), 6, "two operators, two workers, the master and gc");
    for pod in pods {
        assert!(pod["spec"]["containers"][0]["image"].text().starts_with("mirror.test/"), "{}", pod.name());
        assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "mirror"}]), "{}", pod.name());
    }
    let budget = path("policy/v1", "poddisruptionbudgets/nfd-controller-manager");
    env.cluster.await_object(&budget, |budget| budget["status"]["disruptionsAllowed"] == 1).await.map(drop)
}

async fn waiting_for_a_broken_resource_fails(env: &TestEnv<'_>) -> Result<()> {
    let broken = format!("{UPGRADE} --timeout=3s --set=resource.spec.operand.version=v0.10.0");
    assert_mentions(&error_message(helm(env.cluster, &broken).await)?, &["NodeFeatureDiscovery"]);
    env.nfd.stalled("UnsupportedVersion").await?;
    let waited = env.kubectl("wait nfd/nfd --for=condition=Ready --timeout=1s").await;
    assert_mentions(&error_message(waited)?, &["timed out"]);
    Ok(())
}

async fn an_old_crd_stops_an_upgrade_until_it_is_applied(env: &TestEnv<'_>) -> Result<()> {
    env.cluster.patch(CRD, json!({"metadata": {"labels": null}})).await?;
    let upgrade = format!("{UPGRADE} --timeout=60s");
    assert_mentions(&error_message(helm(env.cluster, &upgrade).await)?, &["helm show crds"]);
    let crds = repository().join("config/chart/crds").display().to_string();
    env.cluster.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", &crds]).await?;
    helm(env.cluster, &upgrade).await?;
    assert!(env.nfd.get().await?.is("Ready"));
    Ok(())
}

async fn helm_uninstall_needs_no_operator_and_keeps_the_crd(env: &mut TestEnv<'_>) -> Result<()> {
    env.operator.kill();
    helm(env.cluster, "uninstall nfd --wait --timeout=60s").await?;
    assert_eq!(env.cluster.get(&env.nfd.path()).await?, None);
    assert!(env.cluster.get(CRD).await?.is_some());
    Ok(())
}

/// Runs the operator in place of its pod, once a package has made that.
async fn start_operator(cluster: &Cluster) -> Result<TestEnv<'_>> {
    let deployment = path("apps/v1", "deployments/nfd-controller-manager");
    cluster.await_object(&deployment, |deployment| deployment.is("Available")).await?;
    TestEnv::start(cluster).await
}

/// Runs helm in the operator's namespace. Arguments are split at spaces.
async fn helm(cluster: &Cluster, line: &str) -> Result<()> {
    let mut command = Command::new(spawn_blocking(|| tool("helm")).await??);
    command.args(line.split(' ')).args(["--namespace", Operator::NAMESPACE]).current_dir(repository());
    command.env("KUBECONFIG", cluster.kubeconfig()).env("KUBECACHEDIR", cluster.dir().join("helm-cache"));
    let output = spawn_blocking(move || command.output()).await??;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// The error of a command that must fail.
fn error_message(result: Result<()>) -> Result<String> {
    Ok(result.err().context("the command succeeded")?.to_string())
}
