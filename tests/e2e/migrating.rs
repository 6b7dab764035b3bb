//! The Helm sections of the migration guide, run as they are written.

use std::fs;

use anyhow::{Context, Result};
use nfd_test_cluster::{Cluster, Json, Resource, repository};
use serde_json::json;

use crate::predecessor::{Predecessor, fixture};
use crate::shell::Shell;
use crate::stage::{GPU, NOTHING, Stage, assert_mentions};

/// The guide leaves the resource to its reader, who here is in a hurry.
const HURRY: &str = "echo '  rollout: {soak: 0s}' >> nfd.yaml";

#[tokio::test]
async fn the_guide_takes_over_a_helm_release_and_a_subchart() -> Result<()> {
    let cluster = Cluster::start(2).await?;
    let mut stage = Stage::on(&cluster).await?;
    let mut shell = Shell::on(&cluster, &["kubectl", "helm"])?;
    cluster.kubectl(&["apply", "-f", &repository().join("crds/nfd").to_string_lossy()]).await?;
    // The vendor's chart brings this one.
    cluster.kubectl(&["delete", "crd", "noderesourcetopologies.topology.node.k8s.io"]).await?;
    cluster.await_garbage_collector().await?;

    a_subchart_is_disabled(&mut stage, &mut shell).await?;
    a_release_loses_its_record(&mut stage, &mut shell).await?;
    the_names_are_kept_for_good(&stage).await?;
    stage.assert_nothing_was_forbidden().await
}

/// The scripts in one section of the guide.
fn guide<const N: usize>(heading: &str) -> Result<[String; N]> {
    let text = fs::read_to_string(repository().join("docs/migrating.md"))?;
    let section =
        text.split("\n## ").find(|section| section.starts_with(heading)).context("no such section")?;
    let scripts: Vec<_> =
        section.split("```").filter_map(|block| block.strip_prefix("sh\n")).map(String::from).collect();
    scripts.try_into().ok().with_context(|| format!("{heading:?} does not have {N} scripts"))
}

/// Installs a chart in a namespace that has the release's name.
async fn install<'a>(
    stage: &mut Stage<'a>,
    shell: &mut Shell<'_>,
    release: &'a str,
    chart: &str,
) -> Result<()> {
    let chart = fixture(chart).display().to_string();
    shell.env = vec![
        ("NS", release.into()),
        ("RELEASE", release.into()),
        ("VERSION", "0.18.3".into()),
        ("CHART", chart),
    ];
    stage.nfd = Resource::new(stage.cluster, release, "nfd");
    shell.run("helm -n $NS install $RELEASE $CHART --create-namespace").await.map(drop)
}

async fn a_subchart_is_disabled(stage: &mut Stage<'_>, shell: &mut Shell<'_>) -> Result<()> {
    let ([preview, mark, disable], [_, take_over, _]) =
        (guide("A vendor's subchart")?, guide("A Helm release")?);
    let cluster = stage.cluster;
    install(stage, shell, "gpu", "vendor").await?;
    let old = Predecessor::running(cluster, "gpu", "feature.node.kubernetes.io/pci-10de.present").await?;
    let driver = "/apis/apps/v1/namespaces/gpu/daemonsets/driver";
    let driver_before = cluster.await_object(driver, |driver| driver["status"]["numberReady"] == 1).await?;

    assert_mentions(&shell.run(&preview).await?, &["nfd-worker is taken over in place"]);
    shell.run(&[HURRY, &take_over].join("\n")).await?;
    assert_mentions(&stage.await_warning("Leftovers").await?, &["configmaps/nfd-worker-conf"]);
    // A pod's token is good only for the account that it was made for.
    let kept = "kubectl -n $NS get serviceaccount/nfd-worker crd/noderesourcetopologies.topology.node.k8s.io -o jsonpath='{..uid}'";
    let uids = shell.run(kept).await?;

    let disabling = async { shell.run(&[mark, disable].join("\n")).await.map(drop) };
    assert_eq!(stage.restarted_by(disabling).await?, NOTHING);
    cluster.await_gone("/api/v1/namespaces/gpu/configmaps/nfd-worker-conf").await?;
    assert_eq!(shell.run(kept).await?, uids);
    assert_eq!(cluster.get(driver).await?, Some(driver_before));
    assert_eq!(stage.names("/apis/batch/v1/jobs").await?, NOTHING);
    old.assert_taken_over().await?;

    stage.nfd.uninstall().await?;
    cluster.await_empty("/apis/nfd.k8s-sigs.io/v1alpha1/nodefeatures").await
}

async fn a_release_loses_its_record(stage: &mut Stage<'_>, shell: &mut Shell<'_>) -> Result<()> {
    let [preview, take_over, drop_record] = guide("A Helm release")?;
    install(stage, shell, "plain", "vendor/charts/node-feature-discovery").await?;
    let old = Predecessor::running(stage.cluster, "plain", GPU).await?;

    assert_mentions(
        &shell.run(&preview).await?,
        &["plain-node-feature-discovery-worker is taken over in place"],
    );
    let unnamed =
        shell.run("sed 's/helmRelease: .*/helmRelease: typo/' nfd.yaml | nfd-operator plan -").await?;
    assert_mentions(&unnamed, &["another nfd-master", "spec.adopt.helmRelease to plain"]);

    shell.run(&[HURRY, &take_over].join("\n")).await?;
    let leftovers = stage.await_warning("Leftovers").await?;
    assert_mentions(&shell.run(&drop_record).await?, &["Ready", "warning[Leftovers]"]);
    let refusal =
        shell.run("helm -n $NS uninstall $RELEASE").await.err().context("helm still knows the release")?;
    assert_mentions(&refusal.to_string(), &["not found"]);
    assert_eq!(stage.restarted_by(stage.follow_advice(&leftovers)).await?, NOTHING);

    let forgetting = async {
        stage.cluster.patch(&stage.nfd.path(), json!({"spec": {"adopt": null}})).await?;
        stage.cluster.delete("/api/v1/namespaces/plain/configmaps/nfd-operator-state").await
    };
    assert_eq!(stage.restarted_by(forgetting).await?, NOTHING);
    assert_eq!(stage.nfd.warnings().await?, NOTHING);
    old.assert_taken_over().await
}

async fn the_names_are_kept_for_good(stage: &Stage<'_>) -> Result<()> {
    let all = "/apis/apps/v1/namespaces/plain/daemonsets";
    let workers = format!("{all}/plain-node-feature-discovery-worker");
    let before = stage.cluster.get(&workers).await?.context("the workers are gone")?;
    stage.cluster.delete(&workers).await?;
    let after = stage.cluster.await_object(&workers, |now| now.uid() != before.uid()).await?;
    assert_eq!(after["spec"]["selector"], before["spec"]["selector"]);
    assert_eq!(stage.names(all).await?, [before.name()]);
    Ok(())
}
