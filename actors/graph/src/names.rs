//! The names of tools, inputs and arguments. Agents' prompts and users' scripts depend on these exact rules.

use std::collections::{HashMap, HashSet};

/// Some clients hide a tool whose name, with the server's in front, is much longer than this.
pub const SHORT_TOOL_NAME_CHARS: usize = 45;
const MAX_ARGUMENT_CHARS: usize = 64;

/// Hands out names, adding a rising number to one that is taken.
#[derive(Default)]
pub struct Unique {
    taken: HashSet<String>,
    last_number: HashMap<String, usize>,
}

impl Unique {
    /// The tool for a graph's file name.
    pub fn tool(&mut self, file_name: &str) -> String {
        let lower = file_name.to_lowercase();
        let stem = lower.strip_suffix(".json").unwrap_or(&lower);
        let stem = stem.strip_suffix(".noodle-graph").unwrap_or(stem);
        let base = sanitize(stem, |c| c.is_ascii_alphanumeric() || "_-".contains(c), '-');
        let base = if base.is_empty() { "graph" } else { &base };
        self.claim(base, str::to_owned, |number| format!("{base}-{number}"))
    }

    pub(crate) fn key(&mut self, base: &str) -> String {
        self.claim(base, str::to_lowercase, |number| format!("{base} {number}"))
    }

    pub(crate) fn argument(&mut self, key: &str) -> String {
        let mut base = sanitize(key, |c| c.is_ascii_alphanumeric() || "_.-".contains(c), '_');
        base.truncate(MAX_ARGUMENT_CHARS);
        let base = if base.is_empty() { "input" } else { &base };
        self.claim(base, str::to_owned, |number| {
            let room = MAX_ARGUMENT_CHARS - 1 - number.to_string().len().max(2);
            format!("{}_{number}", &base[..base.len().min(room)])
        })
    }

    fn claim(&mut self, base: &str, fold: fn(&str) -> String, numbered: impl Fn(usize) -> String) -> String {
        let mut name = base.to_owned();
        while !self.taken.insert(fold(&name)) {
            let number = self.last_number.entry(fold(base)).or_insert(1);
            *number += 1;
            name = numbered(*number);
        }
        name
    }
}

/// Turns each run of characters that are not `allowed` into one `filler`, and drops fillers at both ends.
fn sanitize(text: &str, allowed: fn(char) -> bool, filler: char) -> String {
    let kept: Vec<&str> = text.split(|c| !allowed(c)).filter(|part| !part.is_empty()).collect();
    kept.join(filler.encode_utf8(&mut [0; 4])).trim_matches(filler).to_owned()
}

/// A form of a long tool name that depends on nothing but that name.
pub fn short_tool_name(name: &str) -> Option<String> {
    (name.len() > SHORT_TOOL_NAME_CHARS).then(|| {
        let mut checksum = flate2::Crc::new();
        checksum.update(name.as_bytes());
        format!("{}-{:08x}", &name[..SHORT_TOOL_NAME_CHARS - 9], checksum.sum())
    })
}

/// `None` unless it is an `http` or `https` URL.
pub fn web_url(written: &str) -> Option<url::Url> {
    url::Url::parse(written).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// True for `data:`, `http:` and `https:`, in any case.
pub fn is_media_url(text: &str) -> bool {
    ["data:", "http:", "https:"]
        .iter()
        .any(|scheme| text.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    #[test]
    fn tools_are_named_after_their_files() {
        let mut names = Unique::default();
        for (file, tool) in [
            ("Poster.noodle-graph.json", "poster"),
            ("poster.json", "poster-2"),
            ("poster-2.json", "poster-2-2"),
            ("noodle-graph (1).JSON", "noodle-graph-1"),
            ("--My Café - v1.2.json", "my-caf---v1-2"),
            ("画像.json", "graph"),
        ] {
            assert_eq!(names.tool(file), tool);
        }
        assert_eq!(short_tool_name("poster"), None);
        assert_eq!(short_tool_name(&"a".repeat(80)).unwrap().len(), SHORT_TOOL_NAME_CHARS);
        assert_ne!(short_tool_name(&"a".repeat(80)), short_tool_name(&"a".repeat(81)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn arguments_are_valid_and_distinct(keys in prop::collection::vec("(a{60,70})?[a_ é2]{0,3}", 1..250)) {
            let mut names = Unique::default();
            let arguments: HashSet<String> = keys.iter().map(|key| names.argument(key)).collect();
            prop_assert_eq!(arguments.len(), keys.len());
            for argument in arguments {
                prop_assert!((1..=64).contains(&argument.len()), "{}", argument);
                prop_assert!(argument.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'));
            }
        }
    }
}
