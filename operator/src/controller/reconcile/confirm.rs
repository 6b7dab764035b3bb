//! Plans from the cache. If that yields writes, reads what they rest on live and plans again, since
//! the caches of different kinds lag separately.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use jiff::Timestamp;
use nfd_operands::Key;

use super::Reconciler;
use crate::controller::api::Failure;
use crate::controller::survey;
use crate::plan::{self, Batch, Plan, Reply};

/// The objects that have been read live, each with the failure if there was one.
type Reads = BTreeMap<Key, Option<Failure>>;

impl Reconciler {
    /// None while this process may not act yet. The loop is woken when it may.
    pub(super) async fn confirmed_plan(&mut self) -> Option<Plan> {
        let mut reads = Reads::new();
        loop {
            let plan = self.plan()?;
            let basis = plan.batches.iter().flat_map(|batch| &batch.basis);
            let unread: BTreeSet<_> = basis.filter(|key| !reads.contains_key(key)).collect();
            if plan.needs_survey {
                survey::take(&self.api, &self.shared.cache).await;
            } else if !unread.is_empty() {
                reads.extend(self.read_live(unread).await);
            } else if !self.fail_unconfirmed(&plan.batches, &reads) {
                return Some(plan);
            }
        }
    }

    /// A standby keeps its cache warm, and plans nothing.
    fn plan(&mut self) -> Option<Plan> {
        let (cache, is_filled) = (&self.shared.cache, self.watches.follow_world());
        let mut world = cache.world.borrow_mut();
        let (is_leading, now) = (self.shared.leadership.is_held(), Timestamp::now());
        world.note_watches(|kind| cache.is_failing(kind), is_leading, now);
        (is_filled && is_leading).then(|| {
            world.render_specs();
            plan::plan(&world, &self.memory, now)
        })
    }

    async fn read_live(&self, keys: BTreeSet<&Key>) -> Reads {
        let cache = &self.shared.cache;
        let asked = keys.into_iter().map(async |key| (key, cache.asking(key), self.api.get(key).await));
        let take_in = |(key, ticket, answer): (&Key, _, Result<Option<String>, _>)| {
            (key.clone(), answer.map(|json| cache.answered(key, ticket, json.as_deref())).err())
        };
        join_all(asked).await.into_iter().map(take_in).collect()
    }

    /// A write whose basis cannot be read counts as failed, and so backs off and shows in status.
    fn fail_unconfirmed(&mut self, batches: &[Batch], reads: &Reads) -> bool {
        let failure = |batch: &Batch| batch.basis.iter().find_map(|key| reads.get(key)?.clone());
        let Some((batch, failure)) = batches.iter().find_map(|batch| Some((batch, failure(batch)?))) else {
            return false;
        };
        tracing::warn!(error = %failure, "cannot read before writing; retrying");
        for action in &batch.actions {
            let reply = Reply::Failed { code: failure.code, message: failure.message.clone() };
            self.memory.record(action, reply, Timestamp::now());
        }
        true
    }
}
