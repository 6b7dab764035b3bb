//! Settings that steer the operator and never reach a pod.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How changes reach the nodes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Rollout {
    /// How many workers or topology updaters are replaced at once: a number or a percentage.
    /// Default: 10%.
    pub max_unavailable: Option<IntOrString>,
    /// How long an install, a rollout or a prune may go without progress. Default: 10m.
    pub progress_deadline: Option<String>,
}
