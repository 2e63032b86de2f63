//! What a node's function works with: its settings and inputs, and the way to its effects.
//!
//! Each function is first called as a rehearsal, before anything is paid, with stand-ins for results that do not exist yet.
//! A rehearsal ends at the first effect, so every check that a function makes before one is made in advance for free.

use std::{
    borrow::Cow,
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard},
};

use bytes::Bytes;
use graph::{CheckedGraph, Entry, Fields, Node, family_number, prompt_cap, text};
use media::{Blob, Media, MediaPool};
use provider::{Bill, Body, INLINE_LIMIT, Order, Provider, ProviderError, Tab};
use serde_json::Value as Json;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use crate::{
    Services, Trust,
    error::{NodeError, Result},
    fitting::IMAGE_BUDGET,
    journal::Books,
    value::{Ports, Produced, Value, find},
};

const STAND_IN_TEXT: &str = "…";
const STAND_IN_URL: &str = "https://pending.invalid/";
const MAX_MODEL_BYTES: usize = 500;
/// What the requests that one run has under way may hold together. Each step encodes its own copy of what it is given.
pub(crate) const MAX_SENDING_BYTES: usize = 40 << 20;

/// What all the steps of one run share.
pub(crate) struct Context {
    pub graph: Arc<CheckedGraph>,
    pub trust: Trust,
    pub services: Arc<Services>,
    /// One for each node.
    pub bills: Vec<Bill>,
    pub tab: Arc<Tab>,
    pub books: Books,
    /// A permit for each of `MAX_SENDING_BYTES`.
    pub sending: Arc<Semaphore>,
    pub unpriced: Unpriced,
    /// Nothing will run, so nothing is downloaded either.
    pub checking: bool,
}

/// The steps whose price a spending limit cannot foresee. They take turns, so that each sees what the last one cost.
#[derive(Default)]
pub(crate) struct Unpriced {
    pub nodes: HashSet<usize>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

pub(crate) struct Step {
    pub context: Arc<Context>,
    pub at: usize,
    pub fields: Fields,
    inputs: Ports,
    pub rehearsing: bool,
    /// Lowered after a refusal, for the next try.
    pub image_budget: usize,
    pub stated_cap: Option<usize>,
    attempt: Mutex<Attempt>,
    room: Mutex<Option<OwnedSemaphorePermit>>,
    turn: Mutex<Option<OwnedMutexGuard<()>>>,
}

/// What one try did.
#[derive(Default)]
pub(crate) struct Attempt {
    pub notes: Vec<String>,
    pub prompt_length: usize,
    pub inline_image_length: usize,
}

impl Step {
    /// Of two `inputs` with one name, the first counts.
    pub fn new(context: Arc<Context>, at: usize, inputs: Ports, rehearsing: bool) -> Result<Self> {
        let node = &context.graph.nodes()[at];
        let mut fields = node.fields.clone();
        for (name, value) in inputs.iter().rev().filter(|(name, _)| !node.spec().takes_data_at(name)) {
            fields.replace(name, as_text(name, value)?);
        }
        Ok(Self {
            context,
            at,
            fields,
            inputs,
            rehearsing,
            image_budget: IMAGE_BUDGET,
            stated_cap: None,
            attempt: Mutex::default(),
            room: Mutex::default(),
            turn: Mutex::default(),
        })
    }

    /// Waits until the run has room for this step's request. It is given back when the request has been answered.
    pub async fn make_room(&mut self) {
        let Unpriced { nodes, turn } = &self.context.unpriced;
        // A job that is taken over is paid for already.
        if nodes.contains(&self.at) && self.context.bills[self.at].ticket().is_none() {
            self.turn = Some(turn.clone().lock_owned().await).into();
        }
        let length = |value: &Value| match value {
            Value::Media(media) => sent_length(media),
            Value::Many(all) => all.iter().map(sent_length).sum(),
            text => text.text_bytes(),
        };
        let bytes = self.inputs.iter().map(|(_, value)| length(value)).sum::<usize>().min(INLINE_LIMIT);
        self.room = self.context.sending.clone().acquire_many_owned(bytes as u32).await.ok().into();
    }

    pub fn node(&self) -> &Node {
        &self.context.graph.nodes()[self.at]
    }

    pub fn attempt(&self) -> MutexGuard<'_, Attempt> {
        tool::lock(&self.attempt)
    }

    /// Tells the caller of a way in which the run departs from its graph.
    pub fn note(&self, departure: impl std::fmt::Display) {
        self.attempt().notes.push(format!("{}: {departure}", self.node().label()));
    }

    pub fn model(&self) -> Result<Cow<'_, str>> {
        match self.node().model_in(&self.fields).ok_or_else(NodeError::no_model)? {
            model if model.len() <= MAX_MODEL_BYTES => Ok(model),
            text => Err(NodeError::setting(format!("{:?} is too long to be a model's id", text::excerpt(&text, 40)))),
        }
    }

    /// Notes that the model does not take `what`.
    pub fn left_out(&self, what: &str) {
        self.note(format!(
            "{} does not take {what}, so that was left out",
            text::excerpt(&self.model().unwrap_or_default(), 80)
        ));
    }

    pub async fn entry(&self) -> Option<Entry> {
        let (provider, kind) = (&self.context.services.provider, self.node().spec().catalog()?);
        provider.load_catalog(kind).await;
        provider.loaded_entry(kind, &self.model().ok()?)
    }

    /// The trust of whatever set a field or fed a port.
    pub fn trust_of(&self, name: &str) -> Trust {
        match find(&self.inputs, name) {
            Some(Value::Text(_, trust)) => *trust,
            Some(_) => Trust::Stranger,
            None => self.context.trust,
        }
    }

    /// The text at a data port; empty if there is none.
    pub fn text(&self, port: &str) -> Result<&str> {
        find(&self.inputs, port).map_or(Ok(""), |value| as_text(port, value))
    }

    /// The trimmed prompt, within the model's cap. `None` if it is blank.
    pub fn prompt(&self, entry: Option<&Entry>) -> Result<Option<String>> {
        let (Some(prompt), Some(kind)) = (self.fields.text("prompt"), self.node().spec().catalog()) else {
            return Ok(None);
        };
        let model = self.model()?;
        let learned = self.stated_cap.or_else(|| self.context.services.provider.learned_cap(kind, &model));
        let cap = learned.or_else(|| prompt_cap::known(kind, &model, entry)).unwrap_or(usize::MAX);
        let kept = prompt_cap::trim(&prompt, cap);
        let length = text::length(kept);
        if kept.len() < prompt.len() {
            let unspoken = if self.node().op == graph::Op::Speech { "; the rest is not spoken" } else { "" };
            self.note(format!(
                "the prompt was trimmed from {} to {length} characters, since {model} takes at most {cap}{unspoken}",
                text::length(&prompt)
            ));
        }
        self.attempt().prompt_length = length;
        Ok(Some(kept.to_owned()))
    }

    pub fn need_prompt(&self, entry: Option<&Entry>) -> Result<String> {
        self.prompt(entry)?.ok_or_else(|| NodeError::input("its prompt is blank"))
    }

    /// What a wire or an argument put at `port`, else what is saved in the field of that name, if the node has one.
    pub fn media(&self, port: &str) -> Result<Option<Media>> {
        let saved = || self.fields.text(port).filter(|_| self.node().spec().saves(port));
        match find(&self.inputs, port) {
            Some(value) => {
                let all = as_media(value)?;
                if all.len() > 1 {
                    self.note(format!("its port {port:?} takes one image, and got the first of {}", all.len()));
                }
                Ok(all.into_iter().next())
            }
            None => Ok(saved().map(|url| Media::parse(&url, self.context.trust.reach())).transpose()?),
        }
    }

    pub fn need(&self, port: &str) -> Result<Media> {
        self.media(port)?.ok_or_else(|| NodeError::input(format!("it got no {port}; wire one in or supply that input")))
    }

    /// The media at the ports of these families, by number and then by family, with the gaps closed.
    pub fn family(&self, prefixes: &[&str]) -> Result<Vec<Media>> {
        let place =
            |port: &str| prefixes.iter().zip(0..).find_map(|(prefix, rank)| Some((family_number(prefix, port)?, rank)));
        let mut members: Vec<_> =
            self.inputs.iter().filter_map(|(port, value)| Some((place(port)?, port, value))).collect();
        members.sort_by_key(|&(place, ..)| place);
        let (mut all, mut gap) = (Vec::new(), None);
        for (_, port, value) in members {
            let media = as_media(value)?;
            if media.is_empty() {
                gap = Some(port);
            } else if let Some(empty) = gap.take() {
                self.note(format!("{empty} is empty, so {port} moved up into its place"));
            }
            all.extend(media);
        }
        Ok(all)
    }

    /// The content of `media`. Downloads are free and remembered, so a rehearsal makes them.
    pub async fn fetch(&self, media: &Media, fallback_mime: &str) -> Result<Blob> {
        match media {
            Media::Hosted(hosted) if self.rehearsing && hosted.as_str() == STAND_IN_URL => Ok(stand_in_blob()),
            Media::Hosted(hosted) if self.context.checking => {
                // Building a request refuses a private address that is written out.
                drop(self.context.services.media.request(reqwest::Method::GET, hosted.url(), hosted.reach()).await?);
                Ok(stand_in_blob())
            }
            _ => Ok(self.context.services.media.fetch(media, fallback_mime).await?),
        }
    }

    /// For work on media.
    pub fn pool(&self) -> Result<&MediaPool> {
        if self.rehearsing { Err(NodeError::Rehearsed) } else { Ok(&self.context.services.media) }
    }

    /// The file that `order` is or will be, at the node's first port. A job is put on record before it is waited for.
    pub async fn receive(&self, order: Order) -> Result<Produced> {
        tool::lock(&self.room).take();
        let bill = &self.context.bills[self.at];
        let media = match order {
            Order::Ready(media) => media,
            Order::Job(ticket) => {
                bill.set_ticket(Some(ticket.clone()));
                self.context.put_on_record(self.at).await;
                // A job that stated no price keeps the turn until it has one.
                tool::lock(&self.turn).take_if(|_| bill.cost().exact);
                self.context.services.provider.collect(bill, &ticket).await?
            }
        };
        Ok(Produced::one(self.node().spec().outputs[0].0, Value::Media(media)))
    }

    /// For paying for `body`.
    pub fn provider(&self, body: &Body) -> Result<(&Provider, &Bill)> {
        if self.rehearsing {
            provider::encode(body)?;
            return Err(NodeError::Rehearsed);
        }
        Ok((&self.context.services.provider, &self.context.bills[self.at]))
    }
}

fn stand_in_blob() -> Blob {
    Blob::from_bytes(Bytes::new(), "application/octet-stream")
}

fn as_text<'a>(port: &str, value: &'a Value) -> Result<&'a str> {
    match value {
        Value::Text(text, _) => Ok(text),
        Value::Media(media @ Media::Hosted(hosted)) if !media.is_locked() => Ok(hosted.as_str()),
        Value::Pending { .. } => Ok(STAND_IN_TEXT),
        Value::Media(_) | Value::Many(_) => {
            Err(NodeError::input(format!("its port {port:?} takes text, and got media")))
        }
    }
}

fn as_media(value: &Value) -> Result<Vec<Media>> {
    Ok(match value {
        Value::Text(url, _) if text::trim(url).is_empty() => Vec::new(),
        Value::Text(url, trust) => vec![Media::parse(url, trust.reach())?],
        Value::Media(media) => vec![media.clone()],
        Value::Many(all) => all.to_vec(),
        Value::Pending { inline: true } => vec![Media::Inline(stand_in_blob())],
        Value::Pending { inline: false } => vec![Media::parse(STAND_IN_URL, media::Reach::Public)?],
    })
}

/// The length that `media` adds to a request.
pub(crate) fn sent_length(media: &Media) -> usize {
    match media {
        Media::Inline(blob) => blob.data_url_len(),
        Media::Hosted(hosted) => hosted.as_str().len(),
    }
}

/// Refuses, before they are encoded, media that no request could hold.
pub(crate) fn check_length(length: usize) -> Result<()> {
    if length > INLINE_LIMIT { Err(ProviderError::TooLarge(length).into()) } else { Ok(()) }
}

pub(crate) fn base64(blob: &Blob) -> Result<String> {
    check_length(blob.data_url_len())?;
    Ok(String::from_utf8(blob.base64().into()).expect("base64 is ASCII"))
}

/// `media` as a request names it: its URL, or a `data:` URL.
pub(crate) fn url(media: &Media) -> Result<Json> {
    Ok(match media {
        Media::Inline(blob) => format!("data:{};base64,{}", blob.mime(), base64(blob)?).into(),
        Media::Hosted(_) if media.is_locked() => {
            let reason = format!("its input has no public URL, and no request holds more than {INLINE_LIMIT} bytes");
            return Err(NodeError::input(reason));
        }
        Media::Hosted(hosted) => hosted.as_str().into(),
    })
}

pub(crate) fn urls(all: &[Media]) -> Result<Vec<Json>> {
    check_length(all.iter().map(sent_length).sum())?;
    all.iter().map(url).collect()
}
