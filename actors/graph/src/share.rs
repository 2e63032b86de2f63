//! Share links, which carry a whole graph in the URL's fragment.

use std::{
    io::{ErrorKind, Read},
    sync::LazyLock,
};

use regex_lite::Regex;
use serde_json::{Value, json};
use url::Url;

use crate::{CheckedGraph, GraphError, json, text};

const MAX_LINK_GRAPH_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("this is not a nanoodle share link: it should hold #g=, #j= or #a=, or be a short link to one")]
    NotALink,
    #[error("the share link holds {0:?}, which cannot be part of one; copy it again")]
    Character(char),
    #[error("the share link is damaged or cut short; copy all of it again")]
    Damaged,
    #[error("the share link unpacks to more than the limit of {} MB", MAX_LINK_GRAPH_BYTES >> 20)]
    TooLarge,
    #[error("the linked graph cannot run: {0}")]
    Graph(#[from] GraphError),
}

pub enum Link {
    Graph(Box<CheckedGraph>),
    /// A web address with no graph in it, which may lead to one.
    Short(Url),
}

pub fn open(link: &str) -> Result<Link, LinkError> {
    let link = text::trim(link);
    let fragment = link.split_once('#').map_or(link, |(_, fragment)| fragment);
    let (payload, zipped, app) = match fragment.split_once('=') {
        Some(("g", payload)) => (payload, true, false),
        Some(("j", payload)) => (payload, false, false),
        Some(("a" | "ga", payload)) => {
            payload.strip_prefix('u').map_or((payload, true, true), |plain| (plain, false, true))
        }
        _ => return crate::names::web_url(link).map(Link::Short).ok_or(LinkError::NotALink),
    };
    let bytes = unbase64(payload)?;
    let (bytes, mut whole) = if zipped { inflate(&bytes)? } else { (bytes, true) };
    if bytes.len() > MAX_LINK_GRAPH_BYTES {
        return Err(LinkError::TooLarge);
    }
    let mut warnings = Vec::new();
    let mut document = match json::parse(&bytes) {
        Ok(mut document) if app => document.get_mut("graph").map(Value::take).unwrap_or_default(),
        Ok(document) => document,
        Err(json::JsonError::Syntax(error)) if error.is_eof() => {
            whole = false;
            salvage(&bytes, app).ok_or(LinkError::Damaged)?
        }
        Err(json::JsonError::Syntax(_)) => return Err(LinkError::Damaged),
        Err(error) => return Err(GraphError::from(error).into()),
    };
    if !whole {
        warnings.push("the share link is cut short; all of its nodes and wires were recovered".to_owned());
    }
    if remove_endpoint_auth(&mut document) {
        warnings.push("the share link's endpoint authorization is not used".to_owned());
    }
    let mut graph = CheckedGraph::from_json(document)?;
    graph.warnings.append(&mut warnings);
    Ok(Link::Graph(Box::new(graph)))
}

fn unbase64(payload: &str) -> Result<Vec<u8>, LinkError> {
    let payload = payload.trim_end_matches('=');
    if let Some(stray) = payload.chars().find(|&c| !c.is_ascii_alphanumeric() && c != '-' && c != '_') {
        return Err(LinkError::Character(stray));
    }
    let decode = |text: &str| base64_simd::URL_SAFE_NO_PAD.decode_to_vec(text);
    // A link that was cut can end in the middle of a group.
    decode(payload).or_else(|_| decode(&payload[..payload.len() / 4 * 4])).map_err(|_| LinkError::Damaged)
}

/// What came before a cut is intact, so it is returned, flagged. Any other damage could have changed a prompt or a model.
fn inflate(zipped: &[u8]) -> Result<(Vec<u8>, bool), LinkError> {
    let mut bytes = Vec::new();
    match flate2::read::GzDecoder::new(zipped).take(MAX_LINK_GRAPH_BYTES as u64 + 1).read_to_end(&mut bytes) {
        Ok(_) => Ok((bytes, true)),
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok((bytes, false)),
        Err(_) => Err(LinkError::Damaged),
    }
}

/// Both lists must be complete: without its wires a graph would run, and run wrongly.
fn salvage(start_of_json: &[u8], app: bool) -> Option<Value> {
    let graph = if app { member(start_of_json, "graph")? } else { start_of_json };
    let list = |key| Some(first_value(member(graph, key)?)?.0).filter(Value::is_array);
    Some(json!({ "nodes": list("nodes")?, "links": list("links")? }))
}

/// The text from the value of `key` on, in the unfinished object `json`. A key of a nested object does not count.
fn member<'a>(json: &'a [u8], key: &str) -> Option<&'a [u8]> {
    let mut rest = json.trim_ascii_start().strip_prefix(b"{")?;
    loop {
        let (name, after) = first_value(rest)?;
        let value = after.strip_prefix(b":")?;
        if name == key {
            return Some(value);
        }
        rest = first_value(value)?.1.strip_prefix(b",")?;
    }
}

/// The value that `json` starts with, and what follows it.
fn first_value(json: &[u8]) -> Option<(Value, &[u8])> {
    let mut values = serde_json::Deserializer::from_slice(json).into_iter();
    Some((values.next()?.ok()?, json[values.byte_offset()..].trim_ascii_start()))
}

/// A saved file as others may see it: its JSON, without the authorization of its endpoints.
pub fn publishable(source: &[u8]) -> Result<Vec<u8>, GraphError> {
    let mut document = crate::parse::document(source)?;
    remove_endpoint_auth(&mut document);
    Ok(document.to_string().into())
}

/// The `#g=` fragment that opens `json` in the editor.
pub fn fragment(json: &[u8]) -> String {
    let mut zipped = Vec::new();
    flate2::read::GzEncoder::new(json, flate2::Compression::default())
        .read_to_end(&mut zipped)
        .expect("memory can be read");
    format!("#g={}", base64_simd::URL_SAFE_NO_PAD.encode_to_string(zipped))
}

fn remove_endpoint_auth(document: &mut Value) -> bool {
    let nodes = document.get_mut("nodes").and_then(Value::as_array_mut).into_iter().flatten();
    let endpoints = nodes.filter(|node| node["type"] == "endpoint");
    let removed = endpoints.filter_map(|node| node.get_mut("fields")?.as_object_mut()?.shift_remove("auth"));
    removed.filter(|auth| auth.as_str().is_some_and(|auth| !auth.is_empty())).count() > 0
}

/// Where a page's `<meta http-equiv="refresh">` leads. The editor's own shortener answers with such a page.
pub fn refresh_target(html: &str) -> Option<String> {
    static REFRESH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)<meta\s[^>]*?content\s*=\s*["']\s*\d+\s*;\s*url\s*=\s*'?([^"'>]+)"#).expect("a valid pattern")
    });
    Some(html_escape::decode_html_entities(&REFRESH.captures(html)?[1]).into_owned())
}
