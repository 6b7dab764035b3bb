//! Every decision of the operator, as one pure function of the facts and the time.

mod action;
mod components;
mod concern;
mod contains;
mod converge;
mod coverage;
mod crds;
mod deletion;
mod finalizers;
mod health;
mod install;
mod memory;
mod neighbours;
mod orphans;
mod outcome;
mod rollout;
mod roster;
mod standing;
mod status;
mod sweep;
pub mod takeover;
mod topology;
mod verdict;
mod words;

use std::time::Duration;

use jiff::Timestamp;
use nfd_operands::{Key, Name, Policy};

pub use self::action::{Action, Cause, Owner};
pub use self::concern::Concern;
pub use self::contains::differences;
pub use self::finalizers::PRUNE_FINALIZER;
pub use self::memory::{Memory, Reply};
pub use self::neighbours::rival_master;
use self::outcome::Outcome;
pub use self::rollout::Ending;
use self::roster::Roster;
use self::standing::Standing;
pub use self::status::{Event, Report};
pub use self::verdict::Reason;
use crate::world::{Resource, World};

/// A write often makes the next one possible. Status waits for so many rounds of planning and writing.
pub const ROUNDS_A_PASS: usize = 4;
/// So many of NFD's own objects are deleted in one pass, which keeps it short on a large cluster.
const DELETIONS_A_PASS: usize = 200;

/// What to do now.
#[derive(Debug, Default)]
pub struct Plan {
    /// The writes. A batch that fails does not hold up the others.
    pub batches: Vec<Batch>,
    /// Each status that is out of date.
    pub reports: Vec<Report>,
    /// Whether a decision waits for [`World::survey`]. The shell then makes one and plans again.
    pub needs_survey: bool,
    /// When to plan again, if nothing happens before.
    pub wake: Option<Timestamp>,
}

/// Writes that belong together, in order.
#[derive(Debug)]
pub struct Batch {
    /// The writes.
    pub actions: Vec<Action>,
    /// The objects that they were decided on. Caches lag, so these are read live before acting.
    pub basis: Vec<Key>,
}

/// Plans for every resource, then sweeps up after those that are gone.
pub fn plan(world: &World, memory: &Memory, now: Timestamp) -> Plan {
    let mut plan = Plan::default();
    let standings = standing::of_all(world);
    for (resource, standing) in &standings {
        let roster = &Roster::of(world, &resource.key.namespace);
        let scene = Scene { world, memory, now, resource, roster };
        let mut outcome = match standing {
            Standing::Refused(verdict) => finalizers::release(scene, verdict.clone()),
            Standing::Served if resource.deleted.is_some() => deletion::plan(scene),
            Standing::Served => install::plan(scene),
        };
        outcome.hold_back_failed_writes(scene);
        plan.needs_survey |= outcome.needs_survey;
        plan.reports.extend(status::report(scene, &mut outcome));
        plan.add(outcome.actions, outcome.basis, outcome.wake);
    }
    let (mut deletions, basis) = sweep::plan(world, &standings);
    let wake = memory.hold_back(&mut deletions, now);
    plan.add(deletions, basis, wake);
    plan
}

impl Plan {
    fn add(&mut self, actions: Vec<Action>, mut basis: Vec<Key>, wake: Option<Timestamp>) {
        self.wake = self.wake.into_iter().chain(wake).min();
        if !actions.is_empty() {
            basis.extend(actions.iter().filter_map(Action::to_confirm));
            self.batches.push(Batch { actions, basis });
        }
    }
}

/// One resource, and all that its plan may look at.
#[derive(Clone, Copy)]
struct Scene<'a> {
    world: &'a World,
    memory: &'a Memory,
    now: Timestamp,
    resource: &'a Resource,
    roster: &'a Roster<'a>,
}

impl<'a> Scene<'a> {
    fn namespace(self) -> &'a Name {
        &self.resource.key.namespace
    }

    fn policy(self) -> &'a Policy {
        &self.resource.desired.policy
    }

    fn owner(self) -> Owner {
        Owner { name: self.resource.key.name.clone(), uid: self.resource.uid.clone() }
    }
}

/// `start + duration`, or the end of time.
fn after(start: Timestamp, duration: Duration) -> Timestamp {
    start.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// A number as status holds it.
fn count(number: usize) -> i32 {
    i32::try_from(number).unwrap_or(i32::MAX)
}

/// A time as the API server would store it.
fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
