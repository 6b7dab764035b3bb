//! Helpers that the test files share.

use nfd_config::{File, Meaning, Severity, read};
use serde_json::Value;

pub const MINORS: [u32; 4] = [16, 17, 18, 19];

/// A JSON file, by its path from this crate.
pub fn load(path: &str) -> Value {
    let text = std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    serde_json::from_str(&text).unwrap()
}

/// Reads a text, and checks what must hold of every reading.
pub fn try_meaning(file: File, minor: u32, text: &str) -> Option<Meaning> {
    let reading = read(file, minor, text);
    let has_error = reading.findings.iter().any(|finding| finding.severity == Severity::Error);
    assert_eq!(reading.meaning.is_none(), has_error, "{text:?}");
    assert!(reading.findings.len() <= 51);
    for finding in &reading.findings {
        assert!(finding.message.chars().count() <= 503, "{finding:?}");
        assert!(!finding.message.contains(char::is_control), "{finding:?}");
    }
    reading.meaning
}

pub fn meaning(file: File, text: &str) -> Meaning {
    try_meaning(file, 19, text).unwrap_or_else(|| panic!("{text:?}: {:?}", read(file, 19, text).findings))
}

pub fn reasons(file: File, minor: u32, text: &str) -> Vec<&'static str> {
    read(file, minor, text).findings.iter().map(|finding| finding.reason).collect()
}
