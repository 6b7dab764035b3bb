//! What this process has learnt from its own writes. Losing it costs a retry, never correctness.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use nfd_operands::{Key, Name, Object};
use serde_json::Value;

use super::{Action, after, differences};
use crate::world::World;

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(8);
/// A write that keeps being undone backs off too, after so many repeats.
const FREE_REPEATS: u32 = 5;
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

/// What came of a write.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// It is done.
    Done,
    /// Its precondition failed: the facts were out of date.
    Stale,
    /// It failed.
    Failed {
        /// The HTTP status, or 0 if there was no answer.
        code: u16,
        /// The API server's words.
        message: String,
    },
}

/// The recent tries of one write.
#[derive(Clone, Debug)]
pub(super) struct Tries {
    content: Name,
    count: u32,
    last: Timestamp,
    /// Since when the reply has been of this kind.
    pub since: Timestamp,
    pub reply: Reply,
}

/// What this process remembers.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    tries: BTreeMap<Key, Tries>,
    /// What the server made of an object that it did not store as sent, as behind a mutating webhook.
    mutations: BTreeMap<Key, (Name, Vec<Value>)>,
    reported: BTreeMap<Key, Timestamp>,
}

impl Memory {
    /// Notes a write. `world` already holds the server's answer.
    pub fn record(&mut self, action: &Action, reply: Reply, world: &World, now: Timestamp) {
        let key = action.key();
        if let (Action::Apply { object, .. }, Reply::Done, Some(live)) =
            (action, &reply, world.objects.get(&key))
        {
            self.mutations.insert(key.clone(), (object.digest.clone(), differences(object, live)));
        }
        self.mutations.retain(|key, (_, found)| !found.is_empty() && world.objects.contains_key(key));
        self.tries.retain(|_, tries| now < after(tries.last, FORGOTTEN_AFTER));

        let earlier = self.tries_of(action);
        let is_alike =
            |tries: &&Tries| std::mem::discriminant(&tries.reply) == std::mem::discriminant(&reply);
        let since = earlier.filter(is_alike).map_or(now, |tries| tries.since);
        let count = earlier.map_or(1, |tries| tries.count.saturating_add(1));
        // One that succeeds in deleting is never repeated, and there may be thousands.
        if matches!((action, &reply), (Action::Delete { .. }, Reply::Done)) {
            self.tries.remove(&key);
        } else {
            self.tries.insert(key, Tries { content: action.content(), count, last: now, since, reply });
        }
    }

    /// Notes that a resource's status was written.
    pub fn record_report(&mut self, resource: &Key, now: Timestamp) {
        self.reported.retain(|_, at| now < after(*at, FORGOTTEN_AFTER));
        self.reported.insert(resource.clone(), now);
    }

    pub(super) fn last_report(&self, resource: &Key) -> Option<Timestamp> {
        self.reported.get(resource).copied()
    }

    pub(super) fn tries_of(&self, action: &Action) -> Option<&Tries> {
        self.tries.get(&action.key()).filter(|tries| tries.content == action.content())
    }

    /// Whether these differences are what the server made of this very object.
    pub(super) fn is_mutation(&self, object: &Object, found: &[Value]) -> bool {
        self.mutations
            .get(&object.key)
            .is_some_and(|(digest, known)| *digest == object.digest && known == found)
    }

    /// Removes the actions that are backing off, and those that wait for one. Returns when to retry.
    pub(super) fn hold_back(&self, actions: &mut Vec<Action>, now: Timestamp) -> Option<Timestamp> {
        let (mut wake, mut is_blocked) = (None, false);
        actions.retain(|action| {
            let retry = self.tries_of(action).map(Tries::retry_at).filter(|retry| now < *retry);
            let may_go = retry.is_none() && !is_blocked;
            is_blocked |= retry.is_some() && action.is_prerequisite();
            wake = wake.into_iter().chain(retry).min();
            may_go
        });
        wake
    }
}

impl Tries {
    fn retry_at(&self) -> Timestamp {
        let free = if matches!(self.reply, Reply::Failed { .. }) { 0 } else { FREE_REPEATS };
        match self.count.checked_sub(free + 1) {
            None => Timestamp::MIN,
            Some(doublings) => after(self.last, LONGEST_DELAY.min(FIRST_DELAY * (1 << doublings.min(8)))),
        }
    }
}

#[cfg(test)]
mod tests {
    use nfd_crds::definitions::NfdCrd;

    use super::*;

    fn delays(reply: Reply) -> Vec<i64> {
        let (mut memory, action, now) =
            (Memory::default(), Action::CreateCrd(NfdCrd::NodeFeature), Timestamp::UNIX_EPOCH);
        let delay = |_| {
            memory.record(&action, reply.clone(), &World::default(), now);
            memory.hold_back(&mut vec![action.clone()], now).map_or(0, |retry| retry.as_millisecond())
        };
        (0..8).map(delay).collect()
    }

    #[test]
    fn a_failing_write_backs_off_and_is_never_given_up() {
        let failed = Reply::Failed { code: 500, message: String::new() };
        assert_eq!(delays(failed), [250, 500, 1000, 2000, 4000, 8000, 8000, 8000]);
    }

    #[test]
    fn a_write_that_is_undone_again_and_again_backs_off_too() {
        assert_eq!(delays(Reply::Done), [0, 0, 0, 0, 0, 250, 500, 1000]);
    }
}
