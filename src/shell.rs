//! Shell words in which text stays text.

use itertools::Itertools;

pub(crate) fn quote(word: &str) -> String {
    // Each side of `=` by itself, so that `-refresh=false` reads as people write it.
    let quoted = |part| shlex::try_quote(part).expect("only NUL cannot be quoted");
    word.replace('\0', "").split('=').map(quoted).join("=")
}

pub(crate) fn command_line(words: &[String]) -> String {
    words.iter().map(|word| quote(word)).join(" ")
}
