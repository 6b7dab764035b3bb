//! Makes a batch's writes, and tells the cache and the plan's memory what came of each.

use jiff::Timestamp;
use nfd_operands::{Key, Kind};

use super::Reconciler;
use crate::controller::api::Failure;
use crate::controller::metrics::Restart;
use crate::plan::{Action, Batch, Cause, Event, Reply};
use crate::world::Live;

impl Reconciler {
    pub(super) async fn act(&mut self, batch: Batch) {
        for action in &batch.actions {
            let restart = Restart::by(action, &self.shared.cache.world.borrow());
            let reply = self.perform(action).await;
            self.shared.metrics.wrote(action.key().kind, action.verb(), &reply);
            let is_done = reply == Reply::Done;
            self.memory.record(action, reply, Timestamp::now());
            if is_done {
                self.shared.metrics.performed(action, restart);
                self.follow_up(action).await;
            } else if action.is_prerequisite() {
                break;
            }
        }
    }

    async fn perform(&mut self, action: &Action) -> Reply {
        let (cache, key, verb) = (&self.shared.cache, action.key(), action.verb());
        if let Action::Store { state, .. } = action {
            cache.world.borrow_mut().expect_state(state.clone());
        }
        let ticket = cache.asking(&key);
        let (reply, json) = match self.api.perform(action).await {
            Ok(json) => {
                tracing::info!(object = %key, verb, "wrote");
                (Reply::Done, json)
            }
            Err(Failure { code: 404, .. }) if verb != "create" => (Reply::Stale, None),
            Err(failure) => {
                if failure.code != 409 {
                    tracing::warn!(object = %key, verb, error = %failure, "cannot write; retrying");
                }
                return Reply::from(&failure);
            }
        };
        cache.answered(&key, ticket, json.as_deref());
        if let (Action::Apply { .. }, Some(json)) = (action, json)
            && let Ok(Some(answer)) = Live::read(&key, &json)
        {
            self.memory.record_echo(action, &answer, &cache.world.borrow());
        }
        reply
    }

    async fn follow_up(&self, action: &Action) {
        match action {
            // The next change must not rest on the survey that this one was laid out by.
            Action::Store { .. } => self.shared.cache.world.borrow_mut().retire_survey(),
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

impl From<&Failure> for Reply {
    fn from(Failure { code, message }: &Failure) -> Self {
        if *code == 409 { Self::Stale } else { Self::Failed { code: *code, message: message.clone() } }
    }
}
