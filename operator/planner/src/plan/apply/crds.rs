//! Makes sure of the CRDs that NFD needs. They are shared, so none is ever deleted or narrowed.

use std::collections::BTreeSet;

use nfd_crds::definitions::NfdCrd;

use crate::plan::status::verdict::{Reason, Verdict};
use crate::plan::{Action, PlanContext, ResourcePlan, WarningReason};
use crate::world::Crd;

/// Returns whether all of them can be used.
pub fn ensure(ctx: PlanContext, needed: &BTreeSet<NfdCrd>, plan: &mut ResourcePlan) -> bool {
    let mut awaited = Vec::new();
    for crd in needed {
        let name = crd.name();
        match ctx.world.crds.get(name) {
            Some(Crd::Usable) => continue,
            Some(Crd::Namespaced) => {
                let message = format!(
                    "CRD {name} is Namespaced, where NFD's own is cluster-scoped. NFD works with it, but a rule in \
                     any namespace labels every node, so let only administrators create rules. Do not delete the \
                     CRD while a master runs, since that removes the labels of every rule"
                );
                plan.warn(WarningReason::NamespacedRules, message);
                continue;
            }
            Some(Crd::Unusable(why)) => {
                let message = format!(
                    "CRD {name} cannot be used: {why}; save its objects and delete it, and the operator makes a new \
                     one. That deletes the objects too, and a master that runs meanwhile removes the labels that \
                     came from them"
                );
                plan.verdicts.push(Verdict::stalled(Reason::CrdUnusable, message));
            }
            Some(Crd::Unsettled) => {}
            Some(Crd::Outdated(patch)) => plan.actions.push(Action::WidenCrd(*crd, patch.clone())),
            None => plan.actions.push(Action::CreateCrd(*crd)),
        }
        awaited.push(name);
    }
    if !awaited.is_empty() {
        let message = format!("waiting for NFD's CRDs: {}", awaited.join(", "));
        plan.verdicts.push(Verdict::working(Reason::Installing, message));
    }
    awaited.is_empty()
}
