//! Small edits of a manifest.

use serde::Serialize;
use serde_json::{Value, json};

/// Sets a field, unless the value is unset or empty: the API server would not store that.
pub fn put(object: &mut Value, field: &str, value: impl Serialize) {
    match json!(value) {
        Value::Null => {}
        Value::String(text) if text.is_empty() => {}
        Value::Array(items) if items.is_empty() => {}
        Value::Object(fields) if fields.is_empty() => {}
        value => object[field] = value,
    }
}

/// Sets each of the fields that `fields` has, and keeps the others.
pub fn overlay(object: &mut Value, fields: impl Serialize) {
    if let Value::Object(fields) = json!(fields) {
        for (field, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
            object[field] = value;
        }
    }
}

/// Adds to a list that may be missing.
pub fn append(object: &mut Value, field: &str, items: impl IntoIterator<Item = impl Serialize>) {
    let mut all = object[field].as_array().cloned().unwrap_or_default();
    all.extend(items.into_iter().map(|item| json!(item)));
    if let Some(fields) = object.as_object_mut() {
        fields.remove(field);
    }
    put(object, field, all);
}
