//! What is checked of every fault.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use nfd_test_cluster::{GPU, Operator, Proxy, eventually};
use serde_json::json;

use crate::stage::{Stage, path};

/// A running install, whose operator reaches the API server through a proxy.
pub struct Trial<'a> {
    pub stage: Stage<'a>,
    pub proxy: Proxy,
    /// How things stood when the present fault began.
    onset: Reading,
}

/// How much the operator has done so far.
struct Reading {
    at: Instant,
    log_length: usize,
    counts: [(&'static str, usize); 4],
}

impl Reading {
    async fn of(Stage { cluster, operator, .. }: &Stage<'_>, proxy: &Proxy) -> Result<Self> {
        let passes = operator.metric("nfd_operator_reconcile_duration_seconds_count").await?;
        let counts = [
            ("requests", cluster.requests_by(Operator::ACCOUNT).await?.len()),
            ("requests with a bad token", cluster.unauthenticated_requests()?),
            ("tries that did not get through", proxy.turned_away()),
            // One try can cause two: when its list ends, and when its watch fails.
            ("pairs of passes", passes as usize / 2),
        ];
        Ok(Self { at: Instant::now(), log_length: operator.log().len(), counts })
    }
}

impl<'a> Trial<'a> {
    pub async fn of(mut stage: Stage<'a>) -> Result<Self> {
        let proxy = Proxy::start(stage.cluster).await?;
        stage
            .operator
            .edit_kubeconfig(|config| config["clusters"][0]["cluster"]["server"] = proxy.url().into())?;
        stage.operator.start().await?;
        stage.run(json!({})).await?;
        stage.cluster.await_label("node-0", GPU).await?;
        Ok(Self { onset: Reading::of(&stage, &proxy).await?, stage, proxy })
    }

    /// As [`Self::recover_from`], and no label is gone for a moment.
    pub async fn ride_out(&mut self, fault: impl AsyncFnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let labels = self.stage.cluster.watch_labels().await?;
        self.recover_from(fault).await?;
        assert_eq!(labels.lost().await?, []);
        Ok(())
    }

    /// Runs a step that causes a fault and ends it. The operator must then be well, and not have spun.
    pub async fn recover_from(&mut self, fault: impl AsyncFnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.onset = Reading::of(&self.stage, &self.proxy).await?;
        fault(self).await?;
        self.await_readyz(200, &[]).await?;
        self.stage.nfd.ready().await?;
        self.assert_no_spin().await
    }

    /// Deletes an object of the operator's, and waits for it to come back.
    pub async fn it_repairs(&self) -> Result<()> {
        let (cluster, account) = (self.stage.cluster, path("v1", "serviceaccounts/nfd-gc"));
        eventually("the deletion goes through", async || cluster.delete(&account).await.map(Some)).await?;
        cluster.await_object(&account, |_| true).await.map(drop)
    }

    /// Waits until `/readyz` fails, and has all of `parts` in one line.
    pub async fn await_unready(&self, parts: &[&str]) -> Result<()> {
        self.await_readyz(503, parts).await?;
        assert_eq!(self.stage.operator.probe("/healthz").await?.0, 200, "a restart would mend nothing");
        self.assert_no_spin().await
    }

    /// Waits until a line with all of `parts` has been logged since the fault began.
    pub async fn await_logged(&self, parts: &[&str]) -> Result<()> {
        self.await_log_line(0, parts).await.map(drop)
    }

    /// Waits until a failure has been logged three times, with a pause. A fault that ended at the first
    /// failure would leave a loop no time to show.
    pub async fn await_retries(&self, parts: &[&str]) -> Result<()> {
        let (second, third) = (self.await_log_line(1, parts).await?, self.await_log_line(2, parts).await?);
        // By now it pauses for half a second or more. A slower machine only adds to that.
        let pause = third.duration_since(second);
        assert!(pause > SignedDuration::from_millis(400), "it spins: {parts:?} again after {pause:#}");
        self.assert_no_spin().await
    }

    async fn await_readyz(&self, wanted: u16, parts: &[&str]) -> Result<()> {
        eventually(&format!("/readyz answers {wanted} with {parts:?}"), async || {
            let (status, body) = self.stage.operator.probe("/readyz").await?;
            ensure!(status == wanted && lines_with(&body, parts).next().is_some(), "it is {status}: {body}");
            Ok(Some(()))
        })
        .await
    }

    /// Returns when the line of this index, among those that match, was written.
    async fn await_log_line(&self, index: usize, parts: &[&str]) -> Result<Timestamp> {
        eventually(&format!("the log has {parts:?} {} times", index + 1), async || {
            let log = self.stage.operator.log().split_off(self.onset.log_length);
            let line = lines_with(&log, parts).nth(index).with_context(|| format!("it is:\n{log}"))?;
            Ok(Some(line.split(' ').next().unwrap_or_default().parse()?))
        })
        .await
    }

    async fn assert_no_spin(&self) -> Result<()> {
        let now = Reading::of(&self.stage, &self.proxy).await?;
        let elapsed = now.at - self.onset.at;
        // Some 25 watches, each backing off. A slower machine only lowers the rate.
        let allowed = 150.0 + 25.0 * elapsed.as_secs_f64();
        for ((what, after), (_, before)) in now.counts.into_iter().zip(self.onset.counts) {
            // A new process counts its passes from zero.
            let count = after.checked_sub(before).unwrap_or(after);
            assert!((count as f64) < allowed, "it spins: {count} {what} in {elapsed:?}");
        }
        Ok(())
    }
}

fn lines_with<'a>(text: &'a str, parts: &[&str]) -> impl Iterator<Item = &'a str> {
    text.lines().filter(|line| parts.iter().all(|part| line.contains(part)))
}
