//! How the operator is to act: the settings that never reach a pod.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use nfd_crds::Spec;

use super::Report;
use crate::{Field, Pace};

/// The operator's own settings, with defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// Whether deleting the resource removes the labels.
    pub prune: bool,
    /// How many pods of a DaemonSet are replaced at once.
    pub max_unavailable: Budget,
    /// How long work may go without progress.
    pub progress_deadline: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        resolve(&Spec::default(), &mut Report::default())
    }
}

/// A number of pods, or a share of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Budget {
    /// So many.
    Pods(i32),
    /// So many in a hundred, rounded up.
    Percent(i32),
}

impl Budget {
    pub(super) fn parse(value: &IntOrString) -> Option<Self> {
        match value {
            IntOrString::Int(pods) => (*pods >= 0).then_some(Self::Pods(*pods)),
            IntOrString::String(text) => {
                let percent =
                    text.strip_suffix('%').filter(|digits| !digits.starts_with('+'))?.parse().ok()?;
                (0..=100).contains(&percent).then_some(Self::Percent(percent))
            }
        }
    }

    /// How many pods it is, of so many.
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Pods(pods) => pods.unsigned_abs() as usize,
            Self::Percent(percent) => (total * percent.unsigned_abs() as usize).div_ceil(100),
        }
    }

    /// A rolling update within this budget.
    pub fn pace(self) -> Pace {
        Pace::Rolling(match self {
            Self::Pods(pods) => IntOrString::Int(pods),
            Self::Percent(percent) => IntOrString::String(format!("{percent}%")),
        })
    }
}

pub fn resolve(spec: &Spec, report: &mut Report) -> Policy {
    let rollout = &spec.rollout;
    let max_unavailable = rollout.max_unavailable.as_ref().and_then(|value| {
        let budget = Budget::parse(value).filter(|budget| budget.of(100) > 0);
        if budget.is_none() {
            report.invalid(
                Field::spec("rollout.maxUnavailable"),
                "use a number from 1, or a percentage from 1% to 100%",
            );
        }
        budget
    });
    let mut duration = |field: &str, text: &Option<String>, default_seconds, least_seconds| {
        let given = report.duration(Field::spec(field), text.as_deref());
        let given = given.map(|nanoseconds| Duration::from_nanos(nanoseconds.unsigned_abs()));
        let least = Duration::from_secs(least_seconds);
        report.at_least(Field::spec(field), given, least);
        given.filter(|given| *given >= least).unwrap_or(Duration::from_secs(default_seconds))
    };
    Policy {
        prune: spec.pruner_on_delete,
        max_unavailable: max_unavailable.unwrap_or(Budget::Percent(10)),
        progress_deadline: duration("rollout.progressDeadline", &rollout.progress_deadline, 600, 1),
    }
}
