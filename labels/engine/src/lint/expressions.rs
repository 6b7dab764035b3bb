//! Whether an expression's `op`, `type` and `value` fit together. The API server accepts any mix, and the
//! master then skips the whole rule. The reader of the worker's config checks those of inline rules.

use nfd_config::DiagnosticReason::{InvalidExpression, InvalidRegexp};
use nfd_config::regexp::{self, Verdict};
use nfd_config::{excerpt, unmet_need};

use super::terms::too_new;
use super::{Part, Report, Rule, Settings};

/// The minor that brought `Ge`, `Le`, `GeLe` and `type`.
const COMPARISONS_SINCE: u32 = 18;

pub fn check(rule: &Rule, expression: &Part, settings: &Settings, report: &mut Report) {
    let (op, kind, values) = (expression.get("op"), expression.get("type"), expression.get("value").items());
    let is_list = expression.value["value"].is_array() || expression.value["value"].is_null();
    if rule.is_inline() || !is_list || values.iter().any(|value| !value.value.is_string()) {
        return;
    }
    if settings.minor < COMPARISONS_SINCE {
        if matches!(op.text(), "Ge" | "Le" | "GeLe") {
            let outcome = "the master skips the whole rule";
            let (reason, message) =
                too_new(&format!("`{}`", op.text()), COMPARISONS_SINCE, outcome, settings);
            report.warn(rule, reason, &op, message);
        }
        if !kind.text().is_empty() {
            let (reason, message) =
                too_new("`type`", COMPARISONS_SINCE, "only integers are compared", settings);
            report.warn(rule, reason, &kind, message);
        }
    }
    let texts = Vec::from_iter(values.iter().map(Part::text));
    let (at, problem) = match (op.text(), kind.text()) {
        ("Gt" | "Ge" | "Lt" | "Le", "version") => (&op, unmet_versions(&texts, 1, "exactly one version")),
        ("GtLt" | "GeLe", "version") => (&op, unmet_versions(&texts, 2, "two versions")),
        ("Gt" | "Ge" | "Lt" | "Le" | "GtLt" | "GeLe", "") => (&op, unmet_need(op.text(), &texts)),
        ("Gt" | "Ge" | "Lt" | "Le" | "GtLt" | "GeLe", _) => (&kind, Some("`type: version`, or no `type`")),
        ("In" | "NotIn" | "InRegexp" | "Exists" | "DoesNotExist" | "IsTrue" | "IsFalse", _) => {
            (&op, unmet_need(op.text(), &texts))
        }
        // The schema refuses any other.
        _ => return,
    };
    if let Some(need) = problem {
        let message = format!(
            "`{}` takes {need}, so the master skips the whole rule; change `op`, `type` or `value`",
            op.text()
        );
        report.warn(rule, InvalidExpression, at, message);
    }
    for pattern in values.iter().filter(|_| op.text() == "InRegexp") {
        if let Verdict::Invalid(why) = regexp::check(pattern.text()) {
            let message = format!(
                "\"{}\" is no Go regular expression, so the master skips the whole rule: {why}",
                excerpt(pattern.text())
            );
            report.warn(rule, InvalidRegexp, pattern, message);
        }
    }
}

fn unmet_versions(values: &[&str], count: usize, need: &'static str) -> Option<&'static str> {
    let is_version = |value: &&str| value.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    (values.len() != count || !values.iter().all(is_version)).then_some(need)
}
