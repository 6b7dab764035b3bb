//! The loop: observe, plan, act, report. It never waits inside a pass.

mod act;
mod confirm;
mod report;

use std::rc::Rc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Shared;
use super::api::Api;
use super::olm::OperatorCondition;
use super::watches::Watches;
use crate::plan::Memory;

/// Changes of pods and nodes are gathered for this long.
const CALM: Duration = Duration::from_millis(200);
/// A write often makes the next one possible. Status waits for so many rounds of that.
const ROUNDS: usize = 4;

pub struct Reconciler {
    api: Api,
    shared: Rc<Shared>,
    watches: Watches,
    memory: Memory,
    olm: Option<OperatorCondition>,
    failed_reports: u32,
    surveyed: Timestamp,
    cannot_store: bool,
}

impl Reconciler {
    pub fn new(api: Api, shared: Rc<Shared>, olm: Option<OperatorCondition>) -> Self {
        let watches = Watches::new(api.client.clone(), shared.cache.clone());
        Self {
            api,
            shared,
            watches,
            olm,
            memory: Memory::default(),
            failed_reports: 0,
            surveyed: Timestamp::MIN,
            cannot_store: false,
        }
    }

    /// Never returns.
    pub async fn run(mut self) {
        loop {
            let started = Instant::now();
            let wake = self.pass().await;
            self.shared.metrics.passed(started.elapsed());
            let sleep = wake.map(|wake| Timestamp::now().duration_until(wake).try_into().unwrap_or_default());
            let _ =
                tokio::time::timeout(sleep.unwrap_or(Duration::MAX), self.shared.cache.changed(CALM)).await;
        }
    }

    /// Returns when to run again, if nothing changes before.
    async fn pass(&mut self) -> Option<Timestamp> {
        self.forget_stale_reads();
        let mut plan = self.confirmed_plan().await?;
        for _ in 0..ROUNDS {
            if plan.batches.is_empty() {
                break;
            }
            for batch in plan.batches {
                self.act(batch).await;
            }
            plan = self.confirmed_plan().await?;
        }
        let retry = self.report(plan.reports).await;
        let unfinished = (!plan.batches.is_empty()).then(Timestamp::now);
        [plan.wake, retry, unfinished].into_iter().flatten().min()
    }
}
