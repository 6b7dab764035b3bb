//! Methods and variants under the names that they were released with. Renamed types have their aliases
//! beside their exports.
#![doc(hidden)]
#![expect(non_upper_case_globals, reason = "a constant stands in for a variant")]

use nfd_operands::Key;

use crate::plan::{Action, WriteHistory};
use crate::state::Mode;
use crate::world::{LiveObject, Resource, Subject, World};

impl Mode {
    pub const Return: Self = Self::Rollback;
}

impl World {
    pub fn is_for(&self, resource: &Resource, key: &Key, live: &LiveObject) -> bool {
        self.may_manage(resource, key, live)
    }

    pub fn patience_with(&self, subject: Subject, key: &Key) -> std::time::Duration {
        self.debounce_for(subject, key)
    }
}

impl WriteHistory {
    pub fn record_echo(&mut self, action: &Action, answer: &LiveObject, world: &World) {
        self.record_applied(action, answer, world);
    }
}
