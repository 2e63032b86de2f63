//! The boards as a tool source: admission, cancellation, heartbeats, and the one way out for results and errors.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use graph::text;
use serde_json::{Value, json};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::Instant,
};
use tool::{
    About, Block, Call, CallError, Caller, Documents, Progress, StartError, Supervisor, ToolList, ToolResult,
    ToolSource,
};

use crate::{
    Config,
    api::Api,
    arguments::Arguments,
    catalog::{INSTRUCTIONS, TOOLS, Tool, tool_names},
    error::{Error, quotable},
    id::BoardId,
    reads::meta,
    recent::{Card, MIME, Recent},
    turns::Turns,
    writes::WRITE_TIMEOUTS,
};

const MAX_CALLS: usize = 256;
/// Counted apart, so that slow generations cannot crowd out the rest.
const MAX_GENERATIONS: usize = 32;
const HEARTBEAT: Duration = Duration::from_secs(2);
const LIST_LIFETIME: Duration = Duration::from_secs(3600);
const MAX_ERROR_CHARS: usize = 3_000;
const MAX_CARD_NAME_CHARS: usize = 300;

pub struct Boards {
    pub(crate) shared: Arc<Shared>,
    list: watch::Sender<ToolList>,
    calls: Arc<Semaphore>,
    generations: Arc<Semaphore>,
}

pub(crate) struct Shared {
    pub api: Api,
    pub turns: Turns,
    recent: Mutex<Recent>,
}

impl Shared {
    pub fn recent(&self) -> MutexGuard<'_, Recent> {
        tool::lock(&self.recent)
    }

    /// Every error leaves through here.
    pub fn message(&self, error: &Error) -> String {
        text::excerpt(&self.api.config.redactor.text(error.to_string()), MAX_ERROR_CHARS)
    }
}

/// One admitted request.
pub(crate) struct Visit {
    pub shared: Arc<Shared>,
    caller: Caller,
    _place: OwnedSemaphorePermit,
}

/// A tool's output, and the board to link to.
pub(crate) struct Outcome {
    pub data: Value,
    pub card: Option<Card>,
}

impl Outcome {
    pub fn field(name: &str, value: Value) -> Self {
        Self { data: Value::from_iter([(name, value)]), card: None }
    }

    pub fn with(mut self, more: Value) -> Self {
        if let (Value::Object(data), Value::Object(more)) = (&mut self.data, more) {
            data.extend(more);
        }
        self
    }

    /// Notes go in the structured result, since some clients show a model nothing else.
    pub fn noting(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        for note in notes {
            match &mut self.data["notes"] {
                Value::Array(notes) => notes.push(note.into()),
                none => *none = json!([note]),
            }
        }
        self
    }
}

impl Visit {
    pub fn api(&self) -> &Api {
        &self.shared.api
    }

    pub fn board_id(&self, arguments: &Arguments) -> Result<BoardId, Error> {
        BoardId::locate(arguments.words("doc_id")?, &self.api().config.base)
    }

    /// What every result about a board starts with. Only the local caller's boards are remembered.
    pub fn reference(&self, id: BoardId, reply: &Value) -> Outcome {
        let config = &self.api().config;
        let (name, updated_at) = (meta(reply)["name"].as_str(), meta(reply)["updated_at"].as_f64());
        let url = format!("{}/d/{id}", config.base_url());
        let shown = name.filter(|name| !name.is_empty()).map_or_else(|| id.to_string(), str::to_owned);
        let card = Card {
            id,
            name: config.redactor.text(shown).chars().take(MAX_CARD_NAME_CHARS).collect(),
            description: config.redactor.text(format!("The noddle draw board at {url}")),
            updated_at,
        };
        if self.caller == Caller::Local {
            self.shared.recent().remember(card.clone());
        }
        Outcome {
            data: json!({"id": id.to_string(), "name": name, "url": url, "updated_at": updated_at}),
            card: Some(card),
        }
    }

    pub fn forget(&self, id: BoardId) {
        if self.caller == Caller::Local {
            self.shared.recent().forget(id);
        }
    }

    /// Redacts `data`, and gives it as text. Every output leaves through here.
    pub fn publish(&self, data: &mut Value) -> String {
        self.api().config.redactor.json(data);
        serde_json::to_string(data).expect("a JSON value serializes")
    }

    async fn run(self, tool: Tool, arguments: Arguments) -> Result<ToolResult, Error> {
        let Outcome { mut data, card } = match tool {
            Tool::GetBoard => self.get_board(arguments).await,
            Tool::CreateBoard => self.create_board(arguments).await,
            Tool::UpdateBoard => self.update_board(arguments).await,
            Tool::RenameBoard => self.rename_board(arguments).await,
            Tool::ListVersions => self.list_versions(arguments).await,
            Tool::GetVersion => self.get_version(arguments).await,
            Tool::ListComments => self.list_comments(arguments).await,
            Tool::AddComment => self.add_comment(arguments).await,
            Tool::GenerateDiagram => self.generate_diagram(arguments).await,
            Tool::EditBoard => self.edit_board(arguments).await,
        }?;
        let link = card.map(|Card { id, name, description, .. }| Block::Link {
            uri: id.uri(),
            name,
            mime: MIME.to_owned(),
            description,
        });
        let blocks = [Block::Text(self.publish(&mut data))].into_iter().chain(link).collect();
        Ok(ToolResult { blocks, structured: Some(data), is_error: false })
    }
}

impl Boards {
    pub async fn start(supervisor: &Supervisor, config: Config) -> Result<Self, StartError> {
        let shared = Shared { api: Api::new(config), turns: Turns::start(supervisor).await?, recent: Mutex::default() };
        Ok(Self {
            shared: Arc::new(shared),
            list: watch::Sender::new(TOOLS.iter().map(|(tool, name)| Arc::new(tool.spec(name))).collect()),
            calls: Arc::new(Semaphore::new(MAX_CALLS)),
            generations: Arc::new(Semaphore::new(MAX_GENERATIONS)),
        })
    }

    /// Whether a noddle draw instance answers. It has no deadline; the error says what to do.
    pub async fn health(&self) -> Result<(), String> {
        let error = match self.shared.api.health().await {
            Ok(health) if health["status"] == "ok" => return Ok(()),
            Ok(_) => Error::BadReply("it does not report itself as healthy".to_owned()),
            Err(Error::Api { status, .. }) => Error::BadReply(format!("its health check gave status {status}")),
            Err(error) => error,
        };
        Err(self.shared.message(&error))
    }

    pub(crate) fn admit(&self, tool: Tool, caller: Caller) -> Result<Visit, Error> {
        let (places, limit, what) = match tool {
            Tool::GenerateDiagram => (&self.generations, MAX_GENERATIONS, "generations"),
            _ => (&self.calls, MAX_CALLS, "board calls"),
        };
        let place =
            places.clone().try_acquire_owned().map_err(|_| Error::Busy(format!("{limit} {what} are running")))?;
        Ok(Visit { shared: self.shared.clone(), caller, _place: place })
    }

    async fn answer(&self, at: usize, call: Call) -> Result<ToolResult, Error> {
        let (tool, spec) = (TOOLS[at].0, self.list.borrow()[at].clone());
        let arguments = Arguments::check(&spec.input_schema, call.arguments)?;
        let work = call.cancel.run_until_cancelled_owned(self.admit(tool, call.caller)?.run(tool, arguments));
        // A write goes on when its caller stops waiting, unless it is cancelled. A read would be of no use to anybody.
        let work = async { if spec.hints.read_only == Some(true) { Ok(work.await) } else { tokio::spawn(work).await } };
        tokio::select! {
            outcome = work => outcome?.unwrap_or(Err(Error::Cancelled)),
            never = heartbeats(call.progress) => match never {},
        }
    }
}

/// The first comes only after a pause, so that a quick call is answered in one message.
async fn heartbeats(progress: Option<Progress>) -> std::convert::Infallible {
    let (Some(progress), started) = (progress, Instant::now()) else { return std::future::pending().await };
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let _ = progress.send(format!("waiting for noddle draw, {} s so far", started.elapsed().as_secs()));
    }
}

impl ToolSource for Boards {
    fn about(&self) -> About {
        let config = &self.shared.api.config;
        About {
            name: "noddle",
            title: "noddle draw",
            description: "Reads, draws and comments on noddle draw diagram boards",
            website: Some(config.base_url().to_owned()),
            instructions: INSTRUCTIONS.to_owned(),
            fixed_for: Some(LIST_LIFETIME),
            // Every call ends by its own deadlines within this.
            closing_grace: config.ai_timeout.max(config.timeout * WRITE_TIMEOUTS) + HEARTBEAT,
        }
    }

    fn tools(&self) -> watch::Receiver<ToolList> {
        self.list.subscribe()
    }

    fn call(&self, call: Call) -> BoxFuture<'_, Result<ToolResult, CallError>> {
        let answer = async {
            let unknown = || {
                CallError::UnknownTool(format!(
                    "unknown tool {:?}; the tools are: {}",
                    quotable(&call.tool),
                    tool_names().join(", ")
                ))
            };
            let at = TOOLS.iter().position(|(_, name)| *name == call.tool).ok_or_else(unknown)?;
            Ok(self.answer(at, call).await.unwrap_or_else(|error| ToolResult::error(self.shared.message(&error))))
        };
        answer.boxed()
    }

    fn documents(&self) -> Option<&dyn Documents> {
        Some(self)
    }
}
