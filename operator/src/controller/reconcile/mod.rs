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
use crate::plan::{Memory, ROUNDS_A_PASS};

pub struct Reconciler {
    api: Api,
    shared: Rc<Shared>,
    watches: Watches,
    memory: Memory,
    olm: Option<OperatorCondition>,
    failed_reports: u32,
}

impl Reconciler {
    pub fn new(api: Api, shared: Rc<Shared>, olm: Option<OperatorCondition>) -> Self {
        let watches = Watches::new(api.client.clone(), shared.cache.clone());
        Self { api, shared, watches, olm, memory: Memory::default(), failed_reports: 0 }
    }

    /// Never returns.
    pub async fn run(mut self) {
        loop {
            let started = Instant::now();
            let wake = self.pass().await;
            self.shared.metrics.passed(started.elapsed());
            let sleep = wake.map(|wake| Timestamp::now().duration_until(wake).try_into().unwrap_or_default());
            self.shared.cache.changed(sleep.unwrap_or(Duration::MAX)).await;
        }
    }

    /// Returns when to run again, if nothing changes before.
    async fn pass(&mut self) -> Option<Timestamp> {
        self.shared.cache.world.borrow_mut().forget_reads(self.memory.is_store_failing(), Timestamp::now());
        let mut plan = self.confirmed_plan().await?;
        for _ in 0..ROUNDS_A_PASS {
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
