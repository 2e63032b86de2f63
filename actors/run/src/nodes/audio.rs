//! Audio models: `music`, `remix`, `tts`, `transcribe` and `cleanvoice`.

use graph::{
    Entry, Op,
    json::{self, from_number},
    route,
};
use media::{Media, Reach};
use provider::Body;
use serde_json::Value as Json;

use super::{BodyExt, body_for, number};
use crate::{
    error::{NodeError, Result},
    step::{Step, url},
    value::{Produced, Value},
};

const MAX_TRANSCRIBED_BYTES: usize = 3_670_016;
/// NanoGPT measures the file itself and bills on that.
const NOMINAL_CLEANED_SECONDS: u32 = 60;

pub(super) async fn generate(step: &Step) -> Result<Produced> {
    let (op, entry) = (step.node().op, step.entry().await);
    let mut body = body_for(step)?;
    body.set("input", step.need_prompt(entry.as_ref())?);
    add_settings(step, &mut body, entry.as_ref().filter(|entry| !entry.supported().is_null()));
    if let Some(extra) = step.fields.text("extraJson") {
        let Ok(Json::Object(extra)) = json::parse(extra.as_bytes()) else {
            return Err(NodeError::setting("its extra JSON is not a valid JSON object"));
        };
        body.merge(step, &extra, |key| {
            matches!(key, "model" | "input") || (op != Op::Speech && orders_several_tracks(key))
        });
    }
    if op == Op::Remix {
        body.set("audio", url(&step.need("audio")?)?);
    }
    if let Some(key) = prompt_key(&step.model()?.to_lowercase()) {
        let prompt = body.shift_remove("input").unwrap_or_default();
        if *body.entry(key).or_insert(prompt.clone()) != prompt {
            step.note(format!("the {key:?} in its extra JSON takes the place of its prompt"));
        }
        if key == "style" {
            body.shift_remove("prompt");
        }
    }
    request(step, body).await
}

/// `declared` is the model's entry, if that lists its parameters.
fn add_settings(step: &Step, body: &mut Body, declared: Option<&Entry>) {
    let (op, fields) = (step.node().op, &step.fields);
    let has = |name: &str| step.node().spec().fields.contains(&name);
    for name in ["lyrics", "negative_prompt", "instructions"].into_iter().filter(|name| has(name)) {
        body.set_some(name, fields.raw(name).filter(|_| fields.text(name).is_some()));
    }
    for name in ["duration", "seed", "speed"].into_iter().filter(|name| has(name)) {
        body.set_some(name, number(step, name).filter(|&number| name != "speed" || number != 1.0).map(from_number));
    }
    body.set_some("instrumental", (has("instrumental") && fields.on("instrumental")).then_some(true));
    body.set_some("voice", fields.text("voice").filter(|_| has("voice")));
    let format = fields.text("response_format");
    body.set_some("response_format", format.as_deref().filter(|&format| format != "mp3"));

    let Some(entry) = declared else { return };
    let supported = entry.supported();
    let mut drop_unless = |taken: bool, key: &str, what: &str| {
        if !taken && body.shift_remove(key).is_some() {
            step.left_out(what);
        }
    };
    let timed = !supported["min_duration"].is_null() && !supported["max_duration"].is_null();
    let billed_by_time = json::number(&entry.pricing()["per_second"]).is_some_and(|rate| rate > 0.0);
    drop_unless(timed && (op != Op::Remix || billed_by_time), "duration", "a duration");
    drop_unless(supported["voices"].as_array().is_some_and(|voices| !voices.is_empty()), "voice", "a voice");
    let choices = &supported["output_format"];
    let Some(listed) = choices["values"].as_array().or(choices["enum"].as_array()) else {
        return drop_unless(op != Op::Remix, "response_format", "a format");
    };
    body.shift_remove("response_format");
    match format.filter(|format| format != choices["default"].as_str().unwrap_or("mp3")) {
        Some(format) if listed.iter().any(|listed| *listed == *format) => body.set("output_format", format),
        Some(_) => step.left_out("that audio format"),
        None => {}
    }
}

/// A node gives one track, so more would be paid for and lost.
fn orders_several_tracks(key: &str) -> bool {
    let key = key.to_lowercase();
    let counts = ["generation_count", "num_songs", "numsongs", "song_count", "songcount"];
    key == "n" || key == "number_of_songs" || counts.iter().any(|part| key.contains(part))
}

/// Where these models take their prompt, in place of `input`.
fn prompt_key(model: &str) -> Option<&'static str> {
    match model.split('/').collect::<Vec<_>>()[..] {
        [.., "prompt-to-song" | "generate-bgm"] | [.., "mureka-ai", _, "generate-song"] | ["minimax", "music-3"] => {
            Some("prompt")
        }
        [.., "yue2-3b", "text-to-music" | "music-to-music"] => Some("style"),
        _ => None,
    }
}

async fn request(step: &Step, body: Body) -> Result<Produced> {
    let (provider, bill) = step.provider(&body)?;
    step.receive(provider.audio(bill, body).await?).await
}

pub(super) async fn transcribe(step: &Step) -> Result<Produced> {
    let audio = step.fetch(&step.need("audio")?, "audio/mpeg").await?;
    if audio.len() > MAX_TRANSCRIBED_BYTES {
        let [size, limit] = [audio.len(), MAX_TRANSCRIBED_BYTES].map(|bytes| bytes as f64 / 1e6);
        return Err(NodeError::input(format!(
            "the audio is {size:.1} MB, and transcription takes {limit:.1} MB; put a Trim node before it"
        )));
    }
    let (model, language) = (step.model()?, step.fields.text("language").unwrap_or("auto".into()));
    let (provider, bill) = step.provider(&Body::new())?;
    Ok(Produced::one("text", Value::generated(provider.transcribe(bill, &audio, &model, &language).await?)))
}

pub(super) async fn clean_voice(step: &Step) -> Result<Produced> {
    let typed = || step.fields.text("url").map(|url| Media::parse(&url, step.trust_of("url").reach())).transpose();
    let source = match step.media("audio")?.or(step.media("video")?) {
        Some(wired) => wired,
        None => typed()?.ok_or_else(|| NodeError::input("it got no audio, video or URL"))?,
    };
    let hosted = match &source {
        Media::Hosted(hosted) if matches!(hosted.reach(), Reach::PublicOr(_)) || !route::is_local(hosted.url()) => {
            hosted
        }
        _ => {
            return Err(NodeError::input(
                "NanoGPT fetches the recording itself, so it must be a public http(s) URL or another model's result",
            ));
        }
    };
    if [".ogg", ".oga", ".opus"].iter().any(|extension| hosted.url().path().to_lowercase().ends_with(extension)) {
        return Err(NodeError::input("it takes MP3, WAV, M4A, AAC or MP4, and not OGG"));
    }
    let mut body = body_for(step)?;
    body.set("input", "");
    body.set("audio", url(&source)?);
    body.set("duration", NOMINAL_CLEANED_SECONDS);
    request(step, body).await
}
