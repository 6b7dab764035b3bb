//! Forgiving access to API objects: what is absent reads as empty.

use std::collections::BTreeMap;

use serde_json::Value;

pub trait Json {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn strings(&self) -> BTreeMap<String, String>;
    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn uid(&self) -> &str;
    /// Whether the status has this condition, and it is true.
    fn is(&self, condition: &str) -> bool;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn strings(&self) -> BTreeMap<String, String> {
        self.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), scalar(value))).collect()
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn is(&self, condition: &str) -> bool {
        self["status"]["conditions"].items().iter().any(|c| c["type"] == condition && c["status"] == "True")
    }
}

/// A string as it is, a number or boolean as it prints.
pub fn scalar(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The present time as a `metav1.Time`.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
