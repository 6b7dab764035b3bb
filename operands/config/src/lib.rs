//! What a config file means to NFD.
#![allow(dead_code, unused_imports)]

pub mod duration;
mod finding;
mod number;
mod suggest;
pub mod yaml;

pub use finding::{Finding, Position, Severity};
pub use suggest::did_you_mean;

/// Go's regular expressions.
pub mod regexp {
    /// What Go makes of a pattern.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub enum Verdict {
        /// It compiles.
        Valid,
        /// It may compile.
        Unsure,
        /// It does not.
        Invalid(String),
    }
    /// Checks a pattern.
    pub fn check(_pattern: &str) -> Verdict {
        Verdict::Unsure
    }
}

/// Which file a text is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum File {
    /// `nfd-master.conf`.
    Master,
    /// `nfd-worker.conf`.
    Worker,
    /// `nfd-topology-updater.conf`.
    TopologyUpdater,
    /// A file in `custom.d`.
    CustomRules,
}

/// The outcome of reading.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// The meaning.
    pub meaning: Option<Meaning>,
    /// The findings.
    pub findings: Vec<Finding>,
}

/// The config that NFD uses.
#[derive(Clone, Debug, PartialEq)]
pub struct Meaning {
    /// The hash.
    pub hash: String,
    /// The config.
    pub effective: serde_json::Value,
}

impl Meaning {
    /// Whether the text gives this key a value.
    pub fn sets(&self, dotted_path: &str) -> bool {
        dotted_path.split('.').try_fold(&self.effective, |value, key| value.get(key)).is_some()
    }
}

/// Reads a config.
pub fn read(_file: File, _minor: u32, text: &str) -> Reading {
    use sha2::Digest;
    let root = yaml::first_document(text, yaml::Limits::CONFIG).ok().and_then(|first| first.root);
    let effective = root.map(|root| root.to_json()).unwrap_or_default();
    let hash = sha2::Sha256::digest(effective.to_string())[..8].iter().map(|b| format!("{b:02x}")).collect();
    Reading { meaning: Some(Meaning { hash, effective }), findings: Vec::new() }
}

/// Says how a change renames labels.
pub fn label_renames(_old: &Meaning, _new: &Meaning) -> Vec<String> {
    Vec::new()
}
