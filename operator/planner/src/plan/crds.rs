//! Makes sure of the CRDs that NFD needs. They are shared, so none is ever deleted or narrowed.

use std::collections::BTreeSet;

use nfd_crds::definitions::NfdCrd;

use super::verdict::{Reason, Verdict};
use super::{Action, Outcome, Scene};
use crate::world::Crd;

/// Returns whether all of them can be used.
pub fn ensure(scene: Scene, needed: &BTreeSet<NfdCrd>, outcome: &mut Outcome) -> bool {
    let mut awaited = Vec::new();
    for crd in needed {
        let name = crd.name();
        match scene.world.crds.get(name) {
            Some(Crd::Usable) => continue,
            Some(Crd::Unusable(why)) => {
                let message = format!(
                    "CRD {name} cannot be used: {why}; save its objects and delete it, and the operator makes a new one"
                );
                outcome.verdicts.push(Verdict::stalled(Reason::CrdUnusable, message));
            }
            Some(Crd::Unsettled) => {}
            Some(Crd::Outdated(patch)) => outcome.actions.push(Action::WidenCrd(*crd, patch.clone())),
            None => outcome.actions.push(Action::CreateCrd(*crd)),
        }
        awaited.push(name);
    }
    if !awaited.is_empty() {
        let message = format!("waiting for NFD's CRDs: {}", awaited.join(", "));
        outcome.verdicts.push(Verdict::working(Reason::Installing, message));
    }
    awaited.is_empty()
}
