//! The saved graphs as they are served at one moment.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use graph::{CheckedGraph, Runs, text};
use tool::{CallError, Hints, ToolSpec};

use crate::{Observed, costs::Costs, describe};

/// How tools are presented.
#[derive(Clone, Copy, Default)]
pub(crate) struct Style {
    /// Long names are listed in their short form.
    pub short_names: bool,
    /// Callers are on other machines, so media comes and goes by URL.
    pub remote: bool,
}

pub struct GraphTool {
    pub name: String,
    /// Calls may use this too, whichever is listed.
    pub short_name: Option<String>,
    pub listed_name: String,
    pub file: PathBuf,
    pub graph: Arc<CheckedGraph>,
    /// The file's bytes.
    pub source: Arc<[u8]>,
    /// A hash of the name and the bytes, made at the first call.
    pub(crate) identity: OnceLock<u64>,
    pub(crate) remote: bool,
}

impl GraphTool {
    /// `price` is the sentence about money.
    pub fn spec(&self, price: &str, last: Option<&Observed>) -> ToolSpec {
        let words = self.name.replace(['-', '_'], " ");
        let reaches_out =
            self.graph.nodes().iter().any(|node| matches!(node.spec().runs, Runs::Paid(_) | Runs::Custom));
        ToolSpec {
            name: self.listed_name.clone(),
            title: words[..1].to_uppercase() + &words[1..],
            description: describe::description(&self.graph, price, last, self.remote),
            input_schema: describe::schema(&self.graph, self.remote),
            output_schema: None,
            hints: generating(reaches_out),
        }
    }
}

/// A run adds files and changes nothing, and each one is a new generation.
pub(crate) fn generating(open_world: bool) -> Hints {
    Hints { read_only: Some(false), destructive: Some(false), idempotent: Some(false), open_world: Some(open_world) }
}

#[derive(Clone, Default)]
pub struct Shelf {
    pub tools: Vec<Arc<GraphTool>>,
    by_name: Arc<HashMap<String, usize>>,
    pub(crate) costs: Costs,
}

impl Shelf {
    pub(crate) fn new(tools: Vec<Arc<GraphTool>>, costs: Costs) -> Self {
        let names = tools
            .iter()
            .zip(0..)
            .flat_map(|(tool, at)| tool.short_name.iter().chain([&tool.name]).map(move |name| (name.clone(), at)));
        Self { by_name: Arc::new(names.collect()), tools, costs }
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn find(&self, name: &str) -> Result<&Arc<GraphTool>, CallError> {
        self.position(name).map(|at| &self.tools[at]).ok_or_else(|| {
            let known = text::list(self.tools.iter().map(|tool| &tool.listed_name), ", ", 1_000);
            CallError::UnknownTool(format!("unknown tool {:?}; the graphs are: {known}", text::excerpt(name, 130)))
        })
    }

    pub fn observed(&self, tool: &GraphTool) -> Option<&Observed> {
        self.costs.get(&tool.name)
    }
}
