//! Takes part in the leader election. A leader that cannot renew stops writing and stands by again.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use http::Method;
use jiff::Timestamp;
use nfd_operands::{Key, Kind, marks};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, Failure, JSON, collection, path};
use super::cache::Cache;
use crate::election::{Candidate, LEASE_DURATION, RENEW_DEADLINE, Record};

const RENEW_EVERY: Duration = Duration::from_secs(2);
/// A standby looks this often, so that it takes a released Lease within about a second.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Short enough for a second try before the renew deadline.
const TIMEOUT: Duration = Duration::from_secs(3);

/// Whether this process may write. Every write asks, so a leader that wakes from a freeze makes none.
#[derive(Default)]
pub struct Leadership {
    is_contested: bool,
    until: Cell<Option<Instant>>,
    /// Why the Lease cannot be read or written.
    pub failure: RefCell<Option<String>>,
}

impl Leadership {
    pub fn new(is_contested: bool) -> Self {
        Self { is_contested, ..Self::default() }
    }

    /// How long a write that starts now may take, before another process could lead.
    pub fn time_left(&self) -> Option<Duration> {
        let until = self.until.get()? + (LEASE_DURATION - RENEW_DEADLINE);
        Some(until.saturating_duration_since(Instant::now()))
    }

    pub fn is_held(&self) -> bool {
        !self.is_contested || self.until.get().is_some_and(|until| Instant::now() < until)
    }
}

#[derive(Deserialize)]
struct Lease {
    metadata: Value,
    #[serde(default)]
    spec: Record,
}

pub struct Elector {
    /// Has no leadership of its own to ask.
    api: Api,
    key: Key,
    candidate: Candidate,
    leadership: Rc<Leadership>,
}

impl Elector {
    pub fn new(client: kube::Client, leadership: Rc<Leadership>) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| marks::OPERATOR.into());
        Self {
            key: Key::new(Kind::Lease, client.default_namespace(), marks::OPERATOR_LEASE),
            candidate: Candidate::new(format!("{host}_{:032x}", fastrand::u128(..))),
            api: Api::new(client),
            leadership,
        }
    }

    /// Never returns. Wakes the loop whenever this process comes to lead.
    pub async fn run(&mut self, cache: &Cache) {
        if !self.leadership.is_contested {
            return std::future::pending().await;
        }
        let mut was_leading = false;
        loop {
            let started = Instant::now();
            let outcome = tokio::time::timeout(TIMEOUT, self.try_to_lead()).await;
            let had_lapsed = !self.leadership.is_held();
            let failure = match outcome.unwrap_or_else(|_| Err(Failure::unanswered(TIMEOUT))) {
                Ok(leads) => {
                    self.leadership.until.set(leads.then(|| started + RENEW_DEADLINE));
                    None
                }
                Err(Failure { code: 409, .. }) => None,
                Err(error) => Some(format!("cannot hold {}: {error}", self.key)),
            };
            if self.leadership.failure.replace(failure.clone()) != failure {
                failure.inspect(|failure| tracing::warn!("{failure}"));
            }
            let is_leading = self.leadership.is_held();
            if is_leading && had_lapsed {
                cache.wake();
            }
            if std::mem::replace(&mut was_leading, is_leading) != is_leading {
                tracing::info!("{}", if is_leading { "leading" } else { "no longer leading; standing by" });
            }
            tokio::time::sleep_until((started + if is_leading { RENEW_EVERY } else { LOOK_EVERY }).into())
                .await;
        }
    }

    async fn try_to_lead(&mut self) -> Result<bool, Failure> {
        let live = self.read().await?;
        let claim =
            self.candidate.claim(live.as_ref().map(|lease| &lease.spec), Instant::now(), Timestamp::now());
        let Some(record) = claim else { return Ok(false) };
        self.write(live, &record).await.map(|()| true)
    }

    /// Lets a standby take over at once. If that fails, the Lease runs out by itself.
    pub async fn step_down(&self) {
        let release = async {
            let live = self.read().await.ok()??;
            let record = self.candidate.release(&live.spec)?;
            self.write(Some(live), &record).await.ok()
        };
        if self.leadership.until.take().is_some() {
            let _ = tokio::time::timeout(TIMEOUT, release).await;
        }
    }

    async fn read(&self) -> Result<Option<Lease>, Failure> {
        let lease = self.api.get(&self.key).await?.map(|json| serde_json::from_str(&json));
        lease.transpose().map_err(|error| Failure { code: 0, message: error.to_string() })
    }

    /// The metadata holds the resourceVersion, so of two who claim at once only one succeeds.
    async fn write(&self, live: Option<Lease>, record: &Record) -> Result<(), Failure> {
        let (method, path, metadata) = match live {
            Some(live) => (Method::PUT, path(&self.key), live.metadata),
            None => (Method::POST, collection(&self.key), json!({"name": self.key.name})),
        };
        self.api.write(method, &path, JSON, &json!({"metadata": metadata, "spec": record})).await.map(drop)
    }
}
