//! Does with a plan what the operator's shell does, and fails at any point of it.

use std::collections::BTreeSet;

use nfd_planner::plan::{self, Action, Batch, Memory, Plan, ROUNDS_A_PASS, Reply, Report};

use crate::cache::Cache;
use crate::model::{Cluster, Refusal};
use crate::referee::Referee;
use crate::{Check, require};

/// What befalls one write.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    CrashBefore,
    CrashAfter,
    LostRequest,
    LostReply,
    /// The cluster moves on between the plan and the write.
    Delay,
}

/// One process, from its start to its crash.
pub struct Operator {
    pub cache: Cache,
    memory: Memory,
    /// When to run again, if nothing changes before.
    pub wake: Option<i64>,
    pub has_crashed: bool,
}

/// What a pass acts on, and is judged by.
pub struct Setting<'a> {
    pub cluster: &'a mut Cluster,
    pub referee: &'a mut Referee,
    /// One write in so many has a mishap.
    pub mishaps: Option<u32>,
}

impl Operator {
    pub fn start(cluster: &Cluster) -> Self {
        let (cache, wake) = (Cache::new(cluster), Some(cluster.now));
        Self { cache, memory: Memory::default(), wake, has_crashed: false }
    }

    pub fn pass(&mut self, setting: &mut Setting) -> Check {
        self.cache.world.forget_reads(self.memory.is_store_failing(), setting.cluster.time());
        let mut plan = self.confirmed_plan(setting.cluster)?;
        for _ in 0..ROUNDS_A_PASS {
            if plan.batches.is_empty() {
                break;
            }
            for batch in &plan.batches {
                self.act(batch, setting)?;
            }
            if self.has_crashed {
                return Ok(());
            }
            plan = self.confirmed_plan(setting.cluster)?;
        }
        let mut is_unfinished = !plan.batches.is_empty();
        for report in &plan.reports {
            is_unfinished |= !self.report(report, setting)?;
        }
        let wake = plan.wake.map(|wake| wake.as_second() + i64::from(wake.subsec_nanosecond() > 0));
        self.wake = if is_unfinished { Some(setting.cluster.now) } else { wake };
        Ok(())
    }

    fn confirmed_plan(&mut self, cluster: &Cluster) -> Check<Plan> {
        let mut read = BTreeSet::new();
        loop {
            let plan = plan::plan(&self.cache.world, &self.memory, cluster.time());
            if plan.needs_survey {
                require!(self.cache.world.survey.is_none(), "the plan asks for a survey that it has");
                self.cache.world.take_survey(Ok(cluster.survey()), cluster.time());
                continue;
            }
            let mut has_changed = false;
            for key in plan.batches.iter().flat_map(|batch| &batch.basis) {
                has_changed |= read.insert(key.clone()) && self.cache.read(cluster, key);
            }
            // The same facts would yield the same plan.
            if !has_changed {
                return Ok(plan);
            }
        }
    }

    fn act(&mut self, batch: &Batch, setting: &mut Setting) -> Check {
        for action in &batch.actions {
            let mishap = self.mishap(setting)?;
            if self.has_crashed {
                break;
            }
            let Setting { cluster, referee, .. } = setting;
            let key = action.key();
            cluster.note(|| format!("{} {key}", action.verb()));
            let mut answer = None;
            if mishap != Some(Mishap::LostRequest) {
                let objection = referee.objection(cluster, action);
                answer = Some(cluster.perform(action));
                if answer == Some(Ok(())) {
                    objection?;
                    referee.wrote(cluster)?;
                }
            }
            self.has_crashed = mishap == Some(Mishap::CrashAfter);
            let reply = match answer.filter(|_| mishap != Some(Mishap::LostReply)) {
                None => Reply::Failed { code: 0, message: "no answer".into() },
                Some(Err(Refusal::Conflict)) => Reply::Stale,
                Some(answer) => {
                    self.cache.read(cluster, &key);
                    answer.map_or(Reply::Stale, |()| Reply::Done)
                }
            };
            let is_done = reply == Reply::Done;
            self.memory.record(action, reply, cluster.time());
            if is_done {
                if let Some(answer) = cluster.facts.objects.get(&key) {
                    self.memory.record_echo(action, answer, &self.cache.world);
                }
                if matches!(action, Action::Store { .. }) {
                    self.cache.world.retire_survey();
                }
            } else if action.is_prerequisite() {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether the status is known to be written.
    fn report(&mut self, report: &Report, setting: &mut Setting) -> Check<bool> {
        let mishap = self.mishap(setting)?;
        let Setting { cluster, referee, .. } = setting;
        if self.has_crashed || mishap == Some(Mishap::LostRequest) || cluster.report(report).is_err() {
            return Ok(false);
        }
        referee.reported(cluster)?;
        self.has_crashed = mishap == Some(Mishap::CrashAfter);
        if mishap == Some(Mishap::LostReply) {
            return Ok(false);
        }
        self.cache.read(cluster, &report.key);
        self.memory.record_report(&report.key, cluster.time());
        Ok(true)
    }

    /// Picks what befalls the next write, and does what comes before it.
    fn mishap(&mut self, Setting { cluster, referee, mishaps }: &mut Setting) -> Check<Option<Mishap>> {
        use Mishap::{CrashAfter, CrashBefore, Delay, LostReply, LostRequest};
        let strikes = mishaps.is_some_and(|times| cluster.one_in(times));
        let mishap =
            cluster.rng.choice([CrashBefore, CrashAfter, LostRequest, LostReply, Delay]).filter(|_| strikes);
        if let Some(mishap) = mishap {
            cluster.note(|| format!("{mishap:?}"));
        }
        self.has_crashed |= mishap == Some(CrashBefore);
        if mishap == Some(Delay) {
            cluster.step();
            referee.watch(cluster)?;
        }
        Ok(mishap)
    }
}
