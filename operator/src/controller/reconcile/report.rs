//! Writes statuses and events, and tells OLM whether it may upgrade the operator.

use jiff::Timestamp;
use nfd_operands::{Key, Kind, Name};

use super::Reconciler;
use crate::controller::api::Failure;
use crate::controller::back_off;
use crate::controller::olm::OperatorCondition;
use crate::plan::{Event, Reply, Report};

impl Reconciler {
    /// Returns when to retry, if something could not be written.
    pub(super) async fn report(&mut self, reports: Vec<Report>) -> Option<Timestamp> {
        let mut failures = Vec::new();
        for report in &reports {
            failures.extend(self.write_status(report).await.err().map(|failure| ("status", failure)));
        }
        if let Some(olm) = &mut self.olm {
            let may_upgrade = OperatorCondition::may_upgrade(&self.shared.cache.world.borrow());
            let failure = olm.set(&self.api, may_upgrade).await.err();
            failures.extend(failure.map(|failure| ("the OperatorCondition", failure)));
        }
        self.shared.failure.take();
        let Some((what, failure)) = failures.first() else {
            self.failed_reports = 0;
            return None;
        };
        self.failed_reports = self.failed_reports.saturating_add(1);
        // A conflict is routine: the watch is about to bring the newer resource.
        let (is_conflict, is_lasting) = (failure.code == 409, self.failed_reports > 2);
        if self.failed_reports.is_power_of_two() && (!is_conflict || is_lasting) {
            tracing::warn!(error = %failure, "cannot write {what}; retrying");
        }
        if is_lasting && !is_conflict {
            self.shared.failure.replace(Some(format!("cannot write {what}: {failure}")));
        }
        Timestamp::now().checked_add(back_off(self.failed_reports)).ok()
    }

    async fn write_status(&mut self, report: &Report) -> Result<(), Failure> {
        let (cache, metrics) = (&self.shared.cache, &self.shared.metrics);
        let old = cache.world.borrow().resources.get(&report.key).map(|resource| resource.status.clone());
        let ticket = cache.asking(&report.key);
        let outcome = self.api.report(report).await;
        metrics.wrote(report.key.kind, "status", &reply_of(&outcome));
        cache.answered(&report.key, ticket, Some(&outcome?));
        metrics.reported(&old.unwrap_or_default(), &report.status);
        self.memory.record_report(&report.key, Timestamp::now());
        for event in &report.events {
            self.announce(&report.key, &report.uid, event).await;
        }
        Ok(())
    }

    /// An event that cannot be recorded is still logged, and fails nothing.
    pub(super) async fn announce(&self, resource: &Key, uid: &Name, event: &Event) {
        tracing::info!(%resource, reason = event.reason, "{}", event.message);
        let outcome = self.api.announce(resource, uid, event).await;
        self.shared.metrics.wrote(Kind::Event, "create", &reply_of(&outcome));
    }
}

fn reply_of<T>(outcome: &Result<T, Failure>) -> Reply {
    outcome.as_ref().map_or_else(Reply::from, |_| Reply::Done)
}
