//! Text that is copied from a web page often has no-break spaces, which YAML takes for letters. The parser
//! then fails somewhere else, and the cause is invisible.

use super::{Result, SyntaxError};
use crate::Position;

const NO_BREAK_SPACE: char = '\u{a0}';

/// Parses a text. If that fails, and ordinary spaces would get the parser further, the error names the cause.
pub(super) fn blame<T>(text: &str, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
    parse(text).map_err(|error| {
        let suspect = text
            .lines()
            .zip(1..=error.position.line)
            .find_map(|(text, line)| Some(Position { line, column: column_of_suspect(text)? }));
        let is_cured = |_: &Position| {
            let again = parse(&text.replace(NO_BREAK_SPACE, " ")).err();
            again.is_none_or(|later| later.position > error.position)
        };
        let message = "this is a no-break space (U+00A0), which YAML does not take for a space; replace each \
                       with an ordinary space";
        match suspect.filter(|_| !error.over_limit).filter(is_cured) {
            Some(position) => SyntaxError::new(position, message),
            None => error,
        }
    })
}

/// The first no-break space of a line, if it stands in the indentation or after an indicator.
fn column_of_suspect(line: &str) -> Option<usize> {
    let (before, _) = line.split_once(NO_BREAK_SPACE)?;
    let is_structural = before.trim().is_empty() || before.trim_end().ends_with([':', '-', ',']);
    (is_structural && !before.contains('#')).then(|| before.chars().count() + 1)
}
