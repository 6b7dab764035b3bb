//! What every package says about this release.

use std::env;

use anyhow::{Result, ensure};
use nfd_operands::Version;
use nfd_operands::release::{NEWEST, default_image};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const SUMMARY: &str =
    "Installs, configures and upgrades Node Feature Discovery, which labels nodes by their hardware.";
pub const KEYWORDS: [&str; 4] = ["node-feature-discovery", "nfd", "node-labels", "hardware"];
/// The first in which gRPC probes and a budget's `unhealthyPodEvictionPolicy` are both there by default.
pub const OLDEST_KUBERNETES: &str = "1.29.0";

/// Image references.
pub struct Images {
    pub operator: String,
    pub nfd: String,
    pub bundle: String,
}

impl Default for Images {
    /// Ours are not published, so they name no registry that someone else could fill.
    fn default() -> Self {
        Self {
            operator: format!("localhost/nfd-operator:v{VERSION}"),
            nfd: default_image(),
            bundle: format!("localhost/nfd-operator-bundle:v{VERSION}"),
        }
    }
}

impl Images {
    /// A release sets `OPERATOR_IMAGE`, `NFD_IMAGE` and `BUNDLE_IMAGE`.
    pub fn from_env() -> Result<Self> {
        let given = |name| env::var(name).ok().filter(|image| !image.is_empty());
        let default = Self::default();
        let nfd = given("NFD_IMAGE").unwrap_or(default.nfd);
        ensure!(
            Version::of_image(&nfd).is_some(),
            "NFD_IMAGE must keep its tag, which tells the operator the release: \
             REPOSITORY:{NEWEST}@sha256:..."
        );
        Ok(Self {
            operator: given("OPERATOR_IMAGE").unwrap_or(default.operator),
            nfd,
            bundle: given("BUNDLE_IMAGE").unwrap_or(default.bundle),
        })
    }

    /// Whether a mirror by digest can serve all that runs.
    pub fn are_pinned(&self) -> bool {
        self.operator.contains('@') && self.nfd.contains('@')
    }
}
