//! The process: silence at rest, probes, metrics, the log and signals.

use anyhow::Result;
use nfd_test_cluster::{Cluster, Operator, newest_release};
use serde_json::{Value, json};

use crate::stage::{GPU, NOTHING, Stage, assert_mentions};

#[tokio::test]
async fn the_process_is_quiet_observable_and_hardy() -> Result<()> {
    let cluster = Cluster::start(2).await?;
    let mut stage = Stage::on(&cluster).await?;
    an_empty_spec_labels_the_nodes(&stage).await?;
    nothing_is_written_at_rest(&stage).await?;
    probes_and_metrics_answer(&stage).await?;
    the_configmaps_of_others_are_never_read(&stage).await?;
    stage.assert_nothing_was_forbidden().await?;
    it_logs_json_and_exits_cleanly(&mut stage).await
}

async fn an_empty_spec_labels_the_nodes(stage: &Stage<'_>) -> Result<()> {
    stage.run(json!({})).await?;
    stage.cluster.await_label("node-0", GPU).await?;
    assert!(!stage.cluster.labels("node-1").await?.contains_key(GPU));
    let version = newest_release()?;
    stage.await_event(&format!("Ready: NFD {version} is running")).await?;
    let events = stage.nfd.events().await?;
    assert!(events.len() == 2 && events[0].starts_with("Installing"), "{events:?}");
    assert_mentions(&stage.cluster.kubectl(&["get", "nfd", "-A"]).await?, &["True", &version]);
    Ok(())
}

async fn nothing_is_written_at_rest(stage: &Stage<'_>) -> Result<()> {
    let noise = async {
        stage.nfd.annotate("example.com/note", "hello").await?;
        stage.kubectl("label node node-1 example.com/rack=7").await?;
        stage.kubectl("annotate daemonset nfd-worker example.com/note=hello").await
    };
    assert_eq!(stage.written_after(noise).await?, NOTHING);
    Ok(())
}

async fn probes_and_metrics_answer(Stage { operator, .. }: &Stage<'_>) -> Result<()> {
    assert_eq!(operator.probe("/healthz").await?.0, 200);
    assert_eq!(operator.probe("/readyz").await?.0, 200);
    assert_eq!(operator.metric("nfd_operator_build_info").await?, 1.0);
    assert_eq!(
        operator.metric("nfd_operator_api_writes_total").await?,
        operator.writes().await?.len() as f64
    );
    Ok(())
}

async fn the_configmaps_of_others_are_never_read(stage: &Stage<'_>) -> Result<()> {
    let mut reads = stage.cluster.requests_by(Operator::ACCOUNT).await?;
    reads.retain(|read| read.resource == "configmaps" && matches!(read.verb.as_str(), "list" | "watch"));
    assert!(reads.len() >= 2, "{reads:?}");
    for read in reads {
        assert_mentions(&read.uri, &["labelSelector=", "managed-by%3Dnfd-operator"]);
    }
    Ok(())
}

async fn it_logs_json_and_exits_cleanly(Stage { operator, .. }: &mut Stage<'_>) -> Result<()> {
    operator.kill();
    let earlier = operator.log().len();
    operator.flags.push("--zap-encoder=json");
    operator.start().await?;
    assert!(operator.terminate().await?.success());
    let lines =
        operator.log()[earlier..].lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    assert_eq!(lines[0]["message"], "started");
    assert_eq!(lines[lines.len() - 1]["message"], "stopped");
    Ok(())
}
