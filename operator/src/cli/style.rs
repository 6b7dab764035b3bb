//! Colours. `anstream` drops them where the output is no terminal or `NO_COLOR` is set.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use nfd_crds::Warning;

pub const HEADING: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTICE: Style = AnsiColor::Yellow.on_default();
pub const PLAIN: Style = Style::new();

/// Styled text. Control characters in it could drive the terminal, so they are dropped.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", text.to_string().replace(char::is_control, " "))
}

/// A warning of the operator's, as one line.
pub fn warning(Warning { reason, message }: &Warning) -> String {
    format!("{} {}", paint(NOTICE, format_args!("warning[{reason}]:")), paint(PLAIN, message))
}
