//! Faults between the operator and the API server.

use anyhow::{Result, bail};
use nfd_test_cluster::{Json, Proxy, Weather, eventually};
use serde_json::{Value, json};

use super::Trial;
use crate::stage::{NOTHING, assert_mentions, path, spec};

/// How the log names the watch of nodes.
pub const NODE_WATCH: &str = "watch=nodes ";

/// Deletes an object while no watch works, and returns its path.
async fn delete_unseen(trial: &Trial<'_>) -> Result<String> {
    let binding = path("rbac.authorization.k8s.io/v1", "rolebindings/nfd-operator:worker");
    trial.stage.cluster.delete(&binding).await?;
    Ok(binding)
}

async fn await_failing_watches(trial: &Trial<'_>, cause: &str) -> Result<()> {
    trial.await_retries(&["cannot watch", NODE_WATCH]).await?;
    trial.await_logged(&["cannot watch", cause]).await?;
    trial.await_unready(&["cannot watch", cause]).await
}

pub async fn a_storm_is_waited_out(trial: &mut Trial<'_>, code: u16) -> Result<()> {
    let pods = trial.stage.nfd.pods().await?;
    trial.proxy.set(Weather::Storm(code));
    let deleted = delete_unseen(trial).await?;
    await_failing_watches(trial, &format!("the proxy says {code}")).await?;

    trial.proxy.set(Weather::Fair);
    trial.stage.cluster.await_object(&deleted, |_| true).await?;
    trial.await_logged(&["watching again", "rolebindings"]).await?;
    assert_eq!(trial.stage.nfd.pods().await?, pods);
    Ok(())
}

pub async fn a_start_in_a_storm_is_waited_out(trial: &mut Trial<'_>) -> Result<()> {
    let complaint = ["cannot reach the API server", "the proxy says 502"];
    trial.stage.operator.kill();
    trial.proxy.set(Weather::Storm(502));
    let (proxy, before) = (&trial.proxy, trial.proxy.turned_away());
    // A start waits for `/readyz`, which cannot succeed yet.
    tokio::select! {
        started = trial.stage.operator.start() => bail!("the start ended with {started:?}"),
        tried = eventually("it tries", async || Ok((proxy.turned_away() > before).then_some(()))) => tried?,
    }
    trial.await_retries(&complaint).await?;
    trial.await_unready(&complaint).await?;
    trial.proxy.set(Weather::Fair);
    trial.it_repairs().await
}

pub async fn an_expired_watch_gives_way_to_a_list(trial: &mut Trial<'_>) -> Result<()> {
    let pods = trial.stage.nfd.pods().await?;
    trial.proxy.set(Weather::Expired);
    let deleted = delete_unseen(trial).await?;
    trial.await_retries(&["cannot watch", NODE_WATCH, "the proxy says 410"]).await?;
    trial.await_unready(&["cannot watch", "the proxy says 410"]).await?;
    // No watch has worked since, so only a list can have shown the deletion.
    trial.stage.cluster.await_object(&deleted, |_| true).await?;

    trial.proxy.set(Weather::Fair);
    assert_eq!(trial.stage.nfd.pods().await?, pods);
    Ok(())
}

/// Judges the lists and watches that an expiry has made the operator repeat.
pub fn node_features_are_read_without_their_bodies(proxy: &Proxy) {
    let mut reads = proxy.requests();
    reads.retain(|request| request.target.contains("/nodefeatures?"));
    for is_watch in [false, true] {
        assert!(reads.iter().any(|read| read.target.contains("watch=true") == is_watch), "{reads:?}");
    }
    for read in reads {
        assert!(read.accept.contains("as=PartialObjectMetadata"), "{read:?}");
    }
}

pub async fn a_storm_holds_a_rollout_and_does_not_fail_it(trial: &mut Trial<'_>) -> Result<()> {
    let (cluster, nfd) = (trial.stage.cluster, trial.stage.nfd);
    let soaking = |soak: &str| {
        let config = json!({"configData": "core: {sleepInterval: 30s}"});
        spec(json!({"workerConfig": config, "rollout": {"soak": soak, "maxCanaries": 1}}))
    };
    let old = nfd.pods().await?.0.remove("nfd-worker").unwrap_or_default();
    nfd.apply(soaking("1h")).await?;
    let canary = eventually("the canary is Ready", async || {
        let workers = cluster.list(&path("v1", "pods?labelSelector=app=nfd-worker")).await?;
        Ok(workers.into_iter().find(|pod| pod.is("Ready") && !old.contains(pod.uid())))
    })
    .await?;
    cluster.await_object(&nfd.path(), |nfd| nfd["status"]["rollout"]["stage"] == "Canary").await?;
    let pods = nfd.pods().await?;

    trial.proxy.set(Weather::Storm(503));
    await_failing_watches(trial, "the proxy says 503").await?;
    nfd.apply(soaking("0s")).await?;
    assert_eq!(nfd.pods().await?.changed_since(&pods), NOTHING);

    trial.proxy.set(Weather::Fair);
    nfd.ready().await?;
    let workers = nfd.pods().await?.0.remove("nfd-worker").unwrap_or_default();
    assert!(workers.contains(canary.uid()) && workers.is_disjoint(&old), "{workers:?}");
    let history = nfd.get().await?["status"]["rollout"]["history"].take();
    let results: Vec<&Value> = history.items().iter().map(|rollout| &rollout["result"]).collect();
    assert_eq!(results, ["Succeeded"; 2], "the install and this rollout");
    Ok(())
}

/// Status tells of a failing write. Where status cannot be written either, `/readyz` does.
pub async fn failing_writes_are_named(trial: &mut Trial<'_>) -> Result<()> {
    let (account, cause) = (path("v1", "serviceaccounts/nfd-gc"), "the proxy says 500");
    trial.proxy.set(Weather::Unwritable("/"));
    trial.stage.cluster.delete(&account).await?;
    trial.await_retries(&["cannot write;", "nfd-gc", cause]).await?;
    trial.await_logged(&["cannot write status", cause]).await?;
    trial.await_unready(&["cannot write status", cause]).await?;

    trial.proxy.set(Weather::Unwritable("/serviceaccounts/"));
    let is_named = |nfd: &Value| nfd.condition("Ready")["message"].text().contains(cause);
    let nfd = trial.stage.cluster.await_object(&trial.stage.nfd.path(), is_named).await?;
    assert_mentions(&nfd.condition("Degraded").to_string(), &["True", "WriteFailed", "nfd-gc"]);
    assert!(!nfd.is("Stalled"), "{nfd}");

    trial.proxy.set(Weather::Fair);
    trial.stage.cluster.await_object(&account, |_| true).await.map(drop)
}

/// The old connection stays open and silent for good, so the operator itself must give it up.
pub async fn a_silent_connection_is_given_up(trial: &mut Trial<'_>) -> Result<()> {
    let pods = trial.stage.nfd.pods().await?;
    trial.proxy.set(Weather::Blackout);
    let deleted = delete_unseen(trial).await?;
    // These are the words for a new connection that hangs.
    trial.await_logged(&["cannot watch", "request timed out"]).await?;
    trial.await_unready(&["cannot watch", "request timed out"]).await?;

    trial.proxy.set(Weather::Fair);
    trial.stage.cluster.await_object(&deleted, |_| true).await?;
    assert_eq!(trial.stage.nfd.pods().await?, pods);
    Ok(())
}
