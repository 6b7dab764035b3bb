//! What is remembered about the topology updaters.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nfd_operands::Name;
use serde::{Deserialize, Serialize};

/// An updater reads its node's resources once, when it starts.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Updaters {
    /// A checksum of the resource names that most updaters have read.
    pub usual_resources: Option<u32>,
    /// The same, for the other nodes.
    pub resources: BTreeMap<Name, u32>,
    /// The recent restarts, by node.
    pub restarts: BTreeMap<Name, Restarts>,
}

/// The restarts of one node's updater.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restarts {
    /// How many.
    pub count: u32,
    /// When the last was decided.
    pub last: Timestamp,
    /// The uid of the pod that the last one replaces, until its successor has been seen.
    pub pod: Option<Name>,
    /// Why.
    pub cause: Staleness,
}

/// Evidence that an updater's data is not true. Silence is none: an unchanged node gets no update.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Staleness {
    /// It has published nothing, several intervals after it turned Ready.
    NoObject,
    /// The node has gained or lost a kind of resource since it started.
    ResourcesChanged,
}
