//! What has been renamed since a release still works under the name that it had then.

use std::any::TypeId;

use nfd_operands::{Budget, Pace, UpdateStrategy};
use nfd_planner::{plan, state, world};

#[test]
fn old_names_stand_for_the_new_ones() {
    for (old, new) in [
        (TypeId::of::<Pace>(), TypeId::of::<UpdateStrategy>()),
        (TypeId::of::<plan::Concern>(), TypeId::of::<plan::WarningReason>()),
        (TypeId::of::<plan::Ending>(), TypeId::of::<plan::RolloutResult>()),
        (TypeId::of::<plan::Memory>(), TypeId::of::<plan::WriteHistory>()),
        (TypeId::of::<plan::Reply>(), TypeId::of::<plan::WriteResult>()),
        (TypeId::of::<state::Kept>(), TypeId::of::<state::StoredRevision>()),
        (TypeId::of::<world::Live>(), TypeId::of::<world::LiveObject>()),
    ] {
        assert_eq!(old, new);
    }
    assert_eq!(plan::ROUNDS_A_PASS, plan::MAX_ROUNDS);
    assert_eq!(state::Mode::Return, state::Mode::Rollback);
    assert_eq!(Budget::Pods(2).pace(), Budget::Pods(2).rolling_update());
}
