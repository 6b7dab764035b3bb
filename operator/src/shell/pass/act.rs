//! Makes a batch's writes, and tells the cache and the plan's memory what came of each.

use jiff::Timestamp;
use nfd_operands::{Key, Kind};

use super::Reconciler;
use crate::plan::{Action, Batch, Cause, Event, Reply};
use crate::shell::api::Failure;
use crate::shell::metrics::Restart;

impl Reconciler {
    pub(super) async fn act(&mut self, batch: Batch) {
        for action in &batch.actions {
            let restart = Restart::by(action, &self.shared.cache.world.borrow());
            let reply = self.perform(action).await;
            self.shared.metrics.wrote(action.key().kind, action.verb(), &reply);
            let is_done = reply == Reply::Done;
            self.remember(action, reply);
            if is_done {
                self.shared.metrics.performed(action, restart);
                self.follow_up(action).await;
            } else if action.is_prerequisite() {
                break;
            }
        }
    }

    async fn perform(&self, action: &Action) -> Reply {
        let (cache, key, verb) = (&self.shared.cache, action.key(), action.verb());
        let ticket = cache.asking(&key);
        match self.api.perform(action).await {
            Ok(json) => {
                cache.answered(&key, ticket, json.as_deref());
                tracing::info!(object = %key, verb, "wrote");
                Reply::Done
            }
            Err(Failure { code: 404, .. }) if verb != "create" => {
                cache.answered(&key, ticket, None);
                Reply::Stale
            }
            Err(Failure { code: 409, .. }) => Reply::Stale,
            Err(Failure { code, message }) => {
                tracing::warn!(object = %key, verb, error = message, "cannot write; retrying");
                Reply::Failed { code, message }
            }
        }
    }

    pub(super) fn remember(&mut self, action: &Action, reply: Reply) {
        self.memory.record(action, reply, &self.shared.cache.world.borrow(), Timestamp::now());
    }

    async fn follow_up(&self, action: &Action) {
        match action {
            // The next change must not rest on the survey that this one was laid out by.
            Action::Store { .. } => self.retire_survey(),
            Action::Apply { object, owner: Some(owner), cause: Cause::Drift, .. } => {
                let resource =
                    Key::new(Kind::NodeFeatureDiscovery, object.key.namespace.clone(), owner.name.clone());
                let message = format!("restored {}, which someone had edited or deleted", object.key);
                let event = Event { is_warning: true, reason: "DriftRepaired".into(), message };
                self.announce(&resource, &owner.uid, &event).await;
            }
            _ => {}
        }
    }
}
