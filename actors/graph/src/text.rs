//! Text as the editor measures and trims it, which is JavaScript's way.

use std::borrow::Cow;

pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| (c.is_whitespace() && c != '\u{85}') || c == '\u{feff}')
}

/// The length in UTF-16 code units, which is what the provider's caps count.
pub fn length(text: &str) -> usize {
    // A character of four bytes takes two units.
    text.chars().count() + count_bytes(text.as_bytes(), 0xF0..=0xF4)
}

pub(crate) fn count_bytes(bytes: &[u8], wanted: impl IntoIterator<Item = u8>) -> usize {
    wanted.into_iter().map(|byte| memchr::memchr_iter(byte, bytes).count()).sum()
}

/// The trimmed lines that are not empty.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n').map(trim).filter(|line| !line.is_empty())
}

/// One line of at most `max_chars` characters, for quoting in a message.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars()));
    let mut kept: Vec<char> = words.skip(1).take(max_chars + 1).collect();
    if kept.len() > max_chars {
        kept.truncate(max_chars - 1);
        kept.push('…');
    }
    kept.into_iter().collect()
}

/// `items` joined with `separator`, stopping with a count of the rest before it passes about `max_bytes`.
pub fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>, separator: &str, max_bytes: usize) -> String {
    let mut items = items.into_iter();
    let mut joined = items.next().map_or_else(String::new, |first| first.as_ref().to_owned());
    while let Some(item) = items.next() {
        joined += separator;
        if joined.len() + item.as_ref().len() > max_bytes {
            return format!("{joined}… {} more", 1 + items.count());
        }
        joined += item.as_ref();
    }
    joined
}

/// A file's text: UTF-8, or whatever its byte-order mark says. The flag tells of bytes that were neither.
pub fn decode(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (text, malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_is_in_utf16_units() {
        let text = "aé€😀".repeat(100);
        assert_eq!(length(&text), text.encode_utf16().count());
    }

    #[test]
    fn excerpts_and_lists_stay_within_their_limits() {
        assert_eq!(excerpt(" a\n\n b\tc ", 5), "a b c");
        assert_eq!(excerpt("ééé ééé", 5), "ééé …");
        assert_eq!(list(["aa", "bb"], ", ", 6), "aa, bb");
        assert_eq!(list(["aa", "bb", "cc", "dd"], ", ", 6), "aa, bb, … 2 more");
    }
}
