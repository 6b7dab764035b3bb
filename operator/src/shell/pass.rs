//! The loop: observe, plan, act, report. It never waits inside a pass.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use jiff::Timestamp;
use nfd_operands::{Key, Kind};

use super::api::{Api, Failure};
use super::cache::Cache;
use super::metrics::Metrics;
use super::survey;
use super::watches::Watches;
use crate::plan::{self, Action, Batch, Cause, Event, Memory, Plan, Reply, Report};

/// Changes of pods and nodes are gathered for this long.
const CALM: Duration = Duration::from_millis(200);
/// A write often makes the next one possible. Status waits for so many rounds of that.
const ROUNDS: usize = 4;

pub struct Reconciler {
    api: Api,
    cache: Rc<Cache>,
    watches: Watches,
    metrics: Rc<Metrics>,
    memory: Memory,
    failed_reports: u32,
    surveyed: Timestamp,
}

impl Reconciler {
    pub fn new(api: Api, cache: Rc<Cache>, metrics: Rc<Metrics>) -> Self {
        let watches = Watches::new(api.clone(), cache.clone());
        Self {
            api,
            cache,
            watches,
            metrics,
            memory: Memory::default(),
            failed_reports: 0,
            surveyed: Timestamp::now(),
        }
    }

    pub async fn run(mut self) {
        // Requests that find no connection would each open their own.
        let _ = self.api.get_path("/version").await;
        loop {
            let started = Instant::now();
            let wake = self.pass().await;
            self.metrics.passed(started.elapsed());
            let sleep = wake.map(|wake| Timestamp::now().duration_until(wake).try_into().unwrap_or_default());
            let _ = tokio::time::timeout(sleep.unwrap_or(Duration::MAX), self.cache.changed(CALM)).await;
        }
    }

    /// Returns when to run again, if nothing changes before.
    async fn pass(&mut self) -> Option<Timestamp> {
        self.cache.world.borrow_mut().forget_unwatched();
        if Timestamp::now().duration_since(self.surveyed) > survey::KEPT_FOR {
            self.retire_survey();
        }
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

    /// None while a watch has yet to deliver its first list, after which it wakes the loop.
    fn plan(&mut self) -> Option<Plan> {
        self.watches.follow_world().then(|| {
            let mut world = self.cache.world.borrow_mut();
            world.is_blind = !self.cache.failures().is_empty();
            world.render_specs();
            plan::plan(&world, &self.memory, Timestamp::now())
        })
    }

    /// Plans from the cache. If that yields writes, reads what they rest on live and plans again,
    /// since the caches of different kinds lag separately.
    async fn confirmed_plan(&mut self) -> Option<Plan> {
        let mut read: BTreeMap<Key, Option<Failure>> = BTreeMap::new();
        loop {
            let plan = self.plan()?;
            if plan.needs_survey {
                survey::take(&self.api, &self.cache).await;
                self.surveyed = Timestamp::now();
                continue;
            }
            let mut unread: Vec<_> = plan
                .batches
                .iter()
                .flat_map(|batch| &batch.basis)
                .filter(|key| !read.contains_key(key))
                .collect();
            unread.sort();
            unread.dedup();
            if !unread.is_empty() {
                let tickets: Vec<_> = unread.iter().map(|key| self.cache.asking(key)).collect();
                let answers = join_all(unread.iter().map(|key| self.api.get(key))).await;
                for ((key, ticket), answer) in unread.into_iter().zip(tickets).zip(answers) {
                    let failure = answer.map(|json| self.cache.answered(key, ticket, json.as_deref())).err();
                    read.insert(key.clone(), failure);
                }
                continue;
            }
            // What cannot be confirmed counts as failed, and so backs off and shows in status.
            let failure = |batch: &Batch| batch.basis.iter().find_map(|key| read.get(key)?.clone());
            let Some((batch, failure)) = plan.batches.iter().find_map(|batch| Some((batch, failure(batch)?)))
            else {
                return Some(plan);
            };
            tracing::warn!(error = %failure, "cannot read before writing; retrying");
            for action in &batch.actions {
                self.remember(action, Reply::Failed { code: failure.code, message: failure.message.clone() });
            }
        }
    }

    async fn act(&mut self, batch: Batch) {
        for action in &batch.actions {
            let (key, verb) = (action.key(), action.verb());
            let ticket = self.cache.asking(&key);
            let reply = match self.api.perform(action).await {
                Ok(json) => {
                    self.cache.answered(&key, ticket, json.as_deref());
                    tracing::info!(object = %key, verb, "wrote");
                    Reply::Done
                }
                Err(Failure { code: 404, .. }) if verb != "create" => {
                    self.cache.answered(&key, ticket, None);
                    Reply::Stale
                }
                Err(Failure { code: 409, .. }) => Reply::Stale,
                Err(Failure { code, message }) => {
                    tracing::warn!(object = %key, verb, error = message, "cannot write; retrying");
                    Reply::Failed { code, message }
                }
            };
            self.metrics.wrote(key.kind, verb, &reply);
            let is_done = reply == Reply::Done;
            self.remember(action, reply);
            if is_done {
                // The next change must not rest on the survey that this one was laid out by.
                if matches!(action, Action::Store { .. }) {
                    self.retire_survey();
                }
                self.announce_repair(action).await;
            } else if action.is_prerequisite() {
                break;
            }
        }
    }

    fn retire_survey(&self) {
        let mut world = self.cache.world.borrow_mut();
        if let Some(survey) = world.survey.take() {
            world.last_survey = survey.ok().map(|survey| (self.surveyed, survey));
        }
    }

    fn remember(&mut self, action: &Action, reply: Reply) {
        self.memory.record(action, reply, &self.cache.world.borrow(), Timestamp::now());
    }

    async fn announce_repair(&self, action: &Action) {
        if let Action::Apply { object, owner: Some(owner), cause: Cause::Drift, .. } = action {
            let resource =
                Key::new(Kind::NodeFeatureDiscovery, object.key.namespace.clone(), owner.name.clone());
            let message = format!("restored {}, which someone had edited or deleted", object.key);
            self.announce(
                &resource,
                &owner.uid,
                &Event { is_warning: true, reason: "DriftRepaired".into(), message },
            )
            .await;
        }
    }

    /// An event that cannot be recorded is still logged, and fails nothing.
    async fn announce(&self, resource: &Key, uid: &nfd_operands::Name, event: &Event) {
        tracing::info!(%resource, reason = event.reason, "{}", event.message);
        let outcome = self.api.announce(resource, uid, event).await;
        self.metrics.wrote(Kind::Event, "create", &reply_of(&outcome));
    }

    /// Returns when to retry, if a status could not be written.
    async fn report(&mut self, reports: Vec<Report>) -> Option<Timestamp> {
        let mut has_failed = false;
        for report in reports {
            let ticket = self.cache.asking(&report.key);
            let outcome = self.api.report(&report).await;
            self.metrics.wrote(report.key.kind, "status", &reply_of(&outcome));
            match outcome {
                Ok(json) => {
                    self.cache.answered(&report.key, ticket, Some(&json));
                    self.memory.record_report(&report.key, Timestamp::now());
                    for event in &report.events {
                        self.announce(&report.key, &report.uid, event).await;
                    }
                }
                // The watch is about to bring the newer resource, or its deletion.
                Err(Failure { code: 404 | 409, .. }) => has_failed = true,
                Err(error) => {
                    tracing::warn!(resource = %report.key, %error, "cannot write status; retrying");
                    has_failed = true;
                }
            }
        }
        self.failed_reports = if has_failed { self.failed_reports.saturating_add(1) } else { 0 };
        Timestamp::now().checked_add(super::back_off(self.failed_reports)).ok().filter(|_| has_failed)
    }
}

fn reply_of<T>(outcome: &Result<T, Failure>) -> Reply {
    match outcome {
        Ok(_) => Reply::Done,
        Err(Failure { code: 409, .. }) => Reply::Stale,
        Err(Failure { code, message }) => Reply::Failed { code: *code, message: message.clone() },
    }
}
