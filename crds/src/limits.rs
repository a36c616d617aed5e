//! Sizes that both the CRDs and their clients enforce. docs/limits.md lists them all.

use std::borrow::Cow;

pub const TASKS: u32 = 1_000_000;
pub const DEPENDENCIES: usize = 1000;
pub const LICENSES: usize = 16;
pub const VARIABLES: usize = 1024;

/// Of features or of names.
pub const WORDS: usize = 64;

/// In characters.
pub const SCRIPT: usize = 65_536;

/// The characters of a list of hosts or of indices.
pub const LIST: usize = 16_384;

/// The characters of the pattern for an output file.
pub const OUTPUT: usize = 1024;

/// For a message that quotes input: if that has over `most` bytes, its middle is left out.
pub fn excerpt(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(most / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - most / 2)..];
    format!("{head}...{tail}").into()
}

/// Enough of a value to know it by.
pub fn quoted(text: &str) -> String {
    format!("{:?}", excerpt(text, 80))
}
