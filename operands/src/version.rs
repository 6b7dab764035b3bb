//! NFD release numbers.

use std::fmt;

/// An NFD release, `v0.<minor>.<patch>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// The 19 of v0.19.0.
    pub minor: u32,
    /// The 0 of v0.19.0.
    pub patch: u32,
}

/// `v0.<minor>.<patch>`.
pub(crate) const fn v0(minor: u32, patch: u32) -> Version {
    Version { minor, patch }
}

impl Version {
    /// Reads `v0.Y.Z` with any suffix. Semver would take `-minimal` and `-full` for pre-releases.
    pub fn of_tag(tag: &str) -> Option<Self> {
        let (minor, rest) = tag.strip_prefix("v0.")?.split_once('.')?;
        let patch = rest.split(|c: char| !c.is_ascii_digit()).next()?;
        // `parse` would take it.
        if minor.starts_with('+') {
            return None;
        }
        Some(v0(minor.parse().ok()?, patch.parse().ok()?))
    }

    /// Reads a version as people write it: the `v` may be left out.
    pub fn of_text(text: &str) -> Option<Self> {
        Self::of_tag(&as_tag(text))
    }

    /// The release that an image's tag names.
    pub fn of_image(image: &str) -> Option<Self> {
        Self::of_tag(split_image(image).1?)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "v0.{}.{}", self.minor, self.patch)
    }
}

/// The tag for a version whose `v` may be left out.
pub(crate) fn as_tag(version: &str) -> String {
    format!("v{}", version.trim_start_matches('v'))
}

/// The image of the same repository that has this tag.
pub fn retagged(image: &str, tag: &str) -> String {
    match split_image(image) {
        // It keeps its digest.
        (_, Some(own)) if own == tag => image.into(),
        (repository, _) => format!("{repository}:{tag}"),
    }
}

/// An image's repository and tag. A colon before the last slash belongs to the registry's port.
pub(crate) fn split_image(image: &str) -> (&str, Option<&str>) {
    let named = image.split('@').next().unwrap_or(image);
    match named.rsplit_once(':') {
        Some((repository, tag)) if !tag.contains('/') => (repository, Some(tag)),
        _ => (named, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_release_tag_names_a_version() {
        for (image, version) in [
            ("nfd:v0.18.3", Some(v0(18, 3))),
            ("mirror:5000/nfd:v0.17.10-minimal", Some(v0(17, 10))),
            ("nfd:v0.19.0@sha256:ab", Some(v0(19, 0))),
            ("mirror:5000/nfd", None),
            ("nfd@sha256:ab", None),
            ("nfd:v4.20.1", None),
            ("nfd:v0.19", None),
            ("nfd:v0.+19.0", None),
            ("nfd:v0.99999999999.0", None),
        ] {
            assert_eq!(Version::of_image(image), version, "{image}");
        }
    }
}
