//! Escapes arbitrary text so that Markdown shows it literally.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// More backticks than `text` has in a row, so that it cannot close its own span.
fn ticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(at_least.max(longest + 1))
}

pub(crate) fn fenced(language: &str, text: &str) -> String {
    let fence = ticks(text, 3);
    format!("{fence}{language}\n{}\n{fence}\n\n", text.trim_end().replace('\0', "\u{fffd}"))
}

/// `text` as one line with all markup escaped. An `_` inside a word is not markup, so it is kept.
pub(crate) fn escaped(text: &str) -> String {
    static MARKUP: LazyLock<Regex> =
        LazyLock::new(|| crate::regex(r"[\\`*<>\[\]&~#|$]|\B_\b|\b_+"));
    let escape =
        |found: &Captures<'_>| found[0].chars().flat_map(|mark| ['\\', mark]).collect::<String>();
    MARKUP.replace_all(&text.replace(char::is_control, " "), escape).into_owned()
}

pub(crate) fn code(text: &str) -> String {
    let (text, fence) = (text.replace(char::is_control, " "), ticks(text, 1));
    let pad = if text.contains('`') || text.is_empty() { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_span_or_fence() {
        assert_eq!(code("a ` b\n<script>"), "`` a ` b <script> ``");
        assert_eq!(fenced("text", "```\nx"), "````text\n```\nx\n````\n\n");
    }
}
