//! One change to a node's labels, extended resources or taints.

use nfd_operands::Name;
use serde::Serialize;
use strum::Display;

/// Why a label is lost with its hold.
pub const ONLY_HELD: &str = "only the hold keeps it";

/// What happens to one label, extended resource or taint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// What happens.
    pub effect: Effect,
    /// To what.
    pub item: Item,
    /// Its key.
    pub key: String,
    /// Its value now. A taint's is `value:effect`.
    pub old: Option<String>,
    /// Its value afterwards.
    pub new: Option<String>,
    /// What makes it afterwards, or else now.
    pub origin: Option<String>,
    /// Who uses it now; for a new taint, whose pods it evicts.
    pub used_by: Vec<String>,
    /// Whether one of those would be harmed, and `allowLabelLoss` does not name the key.
    pub is_refused: bool,
    /// Why it is unknown or stale, lost although no setting of NFD's drops it, or lost over and over.
    pub why: Option<String>,
    #[serde(skip)]
    pub(super) is_the_masters: bool,
    /// If it is refused, the node's worker pool before and after.
    #[serde(skip)]
    pub(super) pools: [Option<Name>; 2],
    /// Whether a user would be harmed, even if that is allowed.
    #[serde(skip)]
    pub(crate) is_harmful: bool,
}

impl Change {
    pub(super) fn new(effect: Effect, item: Item, key: &str, old: Option<&String>) -> Self {
        let (key, old, used_by) = (key.into(), old.cloned(), Vec::new());
        Self {
            effect,
            item,
            key,
            old,
            new: None,
            origin: None,
            used_by,
            is_refused: false,
            why: None,
            is_the_masters: false,
            pools: Default::default(),
            is_harmful: false,
        }
    }
}

/// What NFD puts on a node, besides annotations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Item {
    /// A label.
    #[strum(to_string = "label")]
    Label,
    /// An extended resource.
    #[strum(to_string = "extended resource")]
    ExtendedResource,
    /// A taint.
    #[strum(to_string = "taint")]
    Taint,
}

/// What happens to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "lowercase")]
pub enum Effect {
    /// It goes.
    Lost,
    /// It gets another value.
    Changed,
    /// It stays, and nothing keeps it true any longer.
    Stale,
    /// The engine cannot tell, so it is left to the canaries and the guard.
    Unknown,
    /// It is new.
    Gained,
}
