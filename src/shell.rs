//! Quotes arbitrary text for the shell.

use itertools::Itertools;

pub(crate) fn quote(word: &str) -> String {
    // Quote each side of `=` separately, so that `-refresh=false` needs no quotes.
    let quoted = |part| shlex::try_quote(part).expect("only NUL cannot be quoted");
    word.replace('\0', "").split('=').map(quoted).join("=")
}

pub(crate) fn command_line(words: &[String]) -> String {
    words.iter().map(|word| quote(word)).join(" ")
}
