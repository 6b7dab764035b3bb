//! Runs the shipped reconciler against the model, through a client that can fail at any request.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::DerefMut;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use jiff::Timestamp;
use nfd_operands::{Key, Kind};
use nfd_planner::evaluation::{Evaluation, Evaluator};
use nfd_planner::plan::{Action, Report, WriteResult};
use nfd_planner::reconcile::{Client, Reconciled, Reconciler};
use nfd_planner::surveyor::{Findings, Surveyor};
use nfd_planner::world::{LiveObject, World};
use serde_json::json;

use crate::Check;
use crate::cache::Cache;
use crate::model::{Cluster, Refusal};
use crate::referee::Referee;

/// What can go wrong with one request.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    CrashBefore,
    CrashAfter,
    LostRequest,
    LostReply,
    /// The cluster moves on between the plan and the request.
    Delay,
}

/// One process, from its start to its crash.
pub struct Operator {
    pub cache: Cache,
    reconciler: Reconciler,
    /// The survey that is under way, and when it ends.
    survey: Option<(i64, Result<Findings, String>)>,
    /// When to run again, if nothing changes before.
    pub wake: Option<i64>,
    pub has_crashed: bool,
}

impl Operator {
    pub fn start(cluster: &Cluster) -> Self {
        let (cache, wake) = (Cache::new(cluster), Some(cluster.now));
        Self { cache, reconciler: Reconciler::default(), survey: None, wake, has_crashed: false }
    }

    /// One request in `mishaps` goes wrong.
    pub fn reconcile(&mut self, cluster: &mut Cluster, referee: &mut Referee, mishaps: Option<u32>) -> Check {
        let Self { cache, reconciler, survey, .. } = self;
        let mut client = ModelClient { cache, survey, cluster, referee, mishaps, stop: None };
        // No request of the model waits, so the future is pending only if the process has stopped.
        let polled = pin!(reconciler.reconcile(&mut client)).poll(&mut Context::from_waker(Waker::noop()));
        let Poll::Ready(Some(Reconciled { requeue, status_failure })) = polled else {
            self.has_crashed = true;
            return client.stop.unwrap_or(Err("the reconciler gave up".into()));
        };
        let requeue = requeue.map(|time| time.as_second() + i64::from(time.subsec_nanosecond() > 0));
        let retry = status_failure.map(|_| cluster.now);
        self.wake = [requeue, retry, self.survey.as_ref().map(|(end, _)| *end)].into_iter().flatten().min();
        Ok(())
    }

    pub fn is_surveying(&self) -> bool {
        self.survey.is_some()
    }

    /// Whether a survey has ended, which triggers a reconcile at once.
    pub fn has_survey(&self, cluster: &Cluster) -> bool {
        !self.has_crashed && self.survey.as_ref().is_some_and(|(end, _)| *end <= cluster.now)
    }
}

struct ModelClient<'a> {
    cache: &'a mut Cache,
    survey: &'a mut Option<(i64, Result<Findings, String>)>,
    cluster: &'a mut Cluster,
    referee: &'a mut Referee,
    mishaps: Option<u32>,
    /// Why the process stopped: a crash, or a broken invariant.
    stop: Option<Check>,
}

fn no_answer() -> WriteResult {
    WriteResult::Failed { code: 0, message: "no answer".into() }
}

impl Client for ModelClient<'_> {
    fn now(&self) -> Timestamp {
        self.cluster.time()
    }

    fn world(&mut self) -> impl DerefMut<Target = World> {
        &mut self.cache.world
    }

    fn sync(&mut self) -> bool {
        true
    }

    /// It shows the pods as they were when it began, however long it takes.
    fn start_survey(&mut self, mut surveyor: Surveyor) {
        for (node, wanted) in self.cluster.survey() {
            let selector = BTreeMap::from_iter(wanted.iter().map(|it| (&it.key, it.values.first())));
            let pod = json!({"metadata": {"namespace": "drivers", "name": format!("on-{node}")}, "spec": {"nodeName": node, "nodeSelector": selector}});
            let _ = surveyor.usage.add(Kind::Pod, &pod.to_string());
        }
        let (is_slow, fails) = (self.strikes(), self.strikes());
        let end = self.cluster.now + if is_slow { self.cluster.rng.i64(1..20) } else { 0 };
        self.cluster.note(|| format!("a survey until {end}, failing: {fails}"));
        self.referee.judgement.note_survey(self.cluster);
        *self.survey =
            Some((end, if fails { Err("no answer".into()) } else { Ok(surveyor.finish(&self.cache.world)) }));
    }

    fn finished_survey(&mut self) -> Option<Result<Findings, String>> {
        self.survey.take_if(|(end, _)| *end <= self.cluster.now).map(|(_, survey)| survey)
    }

    fn start_evaluation(&mut self, _: Evaluator) {}

    fn finished_evaluation(&mut self) -> Option<Result<Vec<(Key, Evaluation)>, String>> {
        None
    }

    async fn refresh(&mut self, keys: &BTreeSet<Key>) -> BTreeMap<Key, WriteResult> {
        let failed =
            (self.strikes() && self.cluster.one_in(2)).then(|| self.cluster.rng.choice(keys)).flatten();
        failed.inspect(|key| self.cluster.note(|| format!("the read of {key} fails")));
        for key in keys.iter().filter(|key| Some(*key) != failed) {
            self.cache.read(self.cluster, key);
        }
        failed.map(|key| (key.clone(), no_answer())).into_iter().collect()
    }

    async fn write(&mut self, action: &Action) -> (WriteResult, Option<LiveObject>) {
        let key = action.key();
        let perform = |cluster: &mut Cluster, referee: &mut Referee| {
            cluster.note(|| format!("{} {key}", action.verb()));
            let objection = referee.objection(cluster, action);
            cluster.perform(action).map(|()| objection.and_then(|()| referee.wrote(cluster, action)))
        };
        let result = self.send(&key, perform).await;
        let stored = self.cluster.facts.objects.get(&key).filter(|_| result == WriteResult::Done);
        (result, stored.cloned())
    }

    async fn write_status(&mut self, report: &Report) -> WriteResult {
        self.send(&report.key, |cluster, referee| cluster.report(report).map(|()| referee.reported(cluster)))
            .await
    }
}

impl ModelClient<'_> {
    fn strikes(&mut self) -> bool {
        self.mishaps.is_some_and(|times| self.cluster.one_in(times))
    }

    /// Makes a write, unless a mishap keeps it from the server, or its answer from the process.
    async fn send(
        &mut self,
        key: &Key,
        write: impl FnOnce(&mut Cluster, &mut Referee) -> Result<Check, Refusal>,
    ) -> WriteResult {
        use Mishap::{CrashAfter, CrashBefore, Delay, LostReply, LostRequest};
        let mishap = self.cluster.rng.choice([CrashBefore, CrashAfter, LostRequest, LostReply, Delay]);
        let mishap = mishap.filter(|_| self.strikes());
        mishap.inspect(|mishap| self.cluster.note(|| format!("{mishap:?}")));
        match mishap {
            Some(CrashBefore) => return self.stop(Ok(())).await,
            Some(LostRequest) => return no_answer(),
            Some(Delay) => {
                self.cluster.step();
                if let Err(violation) = self.referee.watch(self.cluster) {
                    return self.stop(Err(violation)).await;
                }
            }
            _ => {}
        }
        match (write(self.cluster, self.referee), mishap) {
            (Ok(Err(violation)), _) => self.stop(Err(violation)).await,
            (_, Some(CrashAfter)) => self.stop(Ok(())).await,
            (_, Some(LostReply)) => no_answer(),
            (Err(Refusal::Conflict), _) => WriteResult::Stale,
            (Err(Refusal::Denied), _) => WriteResult::Failed { code: 422, message: "denied".into() },
            (answer, _) => {
                self.cache.read(self.cluster, key);
                answer.map_or(WriteResult::Stale, |_| WriteResult::Done)
            }
        }
    }

    /// Never returns, like a process that is killed.
    async fn stop(&mut self, why: Check) -> WriteResult {
        self.stop = Some(why);
        std::future::pending().await
    }
}
