//! Video models: `tvideo`, `ivideo`, `vedit` and `lipsync`.

use std::sync::LazyLock;

use graph::{Entry, Op};
use media::Media;
use provider::{Body, ProviderError};
use regex_lite::Regex;

use super::{BodyExt, add_loras, body_for, clamp, local::pool_for};
use crate::{
    error::{NodeError, Result},
    step::{Step, sent_length, url, urls},
    value::Produced,
};

/// What is kept of audio that is too large to send.
const SMALL_AUDIO_SECONDS: f64 = 15.0;
const LIPSYNC_SAMPLE_RATE: u32 = 24_000;

/// A request in the making. Media goes in first, and the graph's options and dimensions over it.
struct Request<'a> {
    step: &'a Step,
    entry: Option<Entry>,
    body: Body,
    references: Vec<Media>,
    /// Of everything but the images that can be scaled down.
    length: usize,
}

impl<'a> Request<'a> {
    async fn new(step: &'a Step) -> Result<Self> {
        let (mut body, entry) = (body_for(step)?, step.entry().await);
        let prompt = match step.node().op {
            Op::TextToVideo => step.need_prompt(entry.as_ref())?,
            _ => step.prompt(entry.as_ref())?.unwrap_or_default(),
        };
        let mut references = step.family(&["ref"])?;
        if !references.is_empty() && entry.as_ref().is_some_and(|entry| entry.reference_key().is_none()) {
            step.left_out("reference images");
            references.clear();
        }
        clamp(step, &mut references, Entry::reference_cap(entry.as_ref(), &step.model()?));
        let length = prompt.len() + references.iter().map(sent_length).sum::<usize>();
        body.set("prompt", prompt);
        Ok(Self { step, entry, body, references, length })
    }

    fn attach(&mut self, kind: &str, media: &Media) -> Result<()> {
        self.length += sent_length(media);
        attach(&mut self.body, kind, media)
    }

    async fn images(&mut self, keyed: impl IntoIterator<Item = (&'static str, Option<Media>)>) -> Result<()> {
        let (keys, images): (Vec<_>, Vec<_>) = keyed.into_iter().filter_map(|(key, image)| Some((key, image?))).unzip();
        let urls = self.step.fit(&images, self.length).await?;
        keys.into_iter().zip(urls).for_each(|(key, url)| self.body.set(key, url));
        Ok(())
    }

    fn dimension(&mut self, field: &str, names: &[&'static str], only_if_declared: bool) {
        let set = self.step.fields.get(field).filter(|_| self.step.fields.text(field).is_some()).cloned();
        let Some(entry) = &self.entry else { return self.body.set_some(names[0], set) };
        match entry.first_parameter(names) {
            Some((name, _)) if set.is_some() => self.body.set_some(name, set),
            Some((name, _)) if field != "resolution" && !self.body.contains_key(name) => {
                self.body.set_some(name, entry.default_of(name).cloned())
            }
            None if !only_if_declared => self.body.set_some(names[0], set),
            None if set.is_some() => self.step.left_out(&format!("the {field} setting")),
            _ => {}
        }
    }

    async fn send(mut self) -> Result<Produced> {
        let step = self.step;
        let follows_source = matches!(step.node().op, Op::VideoEdit | Op::Lipsync);
        if step.node().op != Op::Lipsync {
            add_loras(step, &mut self.body, false)?;
        }
        self.body.merge(step, step.fields.model_options(), decided_by_node);
        self.dimension("duration", &["duration", "seconds"], follows_source);
        self.dimension("aspect", &["aspect_ratio", "orientation", "resolution_ratio"], follows_source);
        self.dimension("resolution", &["resolution"], true);
        if !self.references.is_empty() {
            let key = self.entry.as_ref().and_then(Entry::reference_key).unwrap_or("reference_images");
            self.body.set(key, urls(&self.references)?);
        }
        let (provider, bill) = step.provider(&self.body)?;
        step.receive(provider.video(bill, self.body).await?).await
    }
}

/// An option that replaced these would run something other than what the tool describes and the forecast prices.
pub(super) fn decided_by_node(option: &str) -> bool {
    matches!(option, "model" | "prompt")
}

/// Sets `videoUrl` or `videoDataUrl`, and likewise for audio.
pub(super) fn attach(body: &mut Body, kind: &str, media: &Media) -> Result<()> {
    let form = if matches!(media, Media::Hosted(_)) { "Url" } else { "DataUrl" };
    body.set(&format!("{kind}{form}"), url(media)?);
    Ok(())
}

pub(super) async fn from_text(step: &Step) -> Result<Produced> {
    Request::new(step).await?.send().await
}

pub(super) async fn from_image(step: &Step) -> Result<Produced> {
    let mut request = Request::new(step).await?;
    request.images([("imageDataUrl", Some(step.need("image")?)), ("last_image", step.media("endframe")?)]).await?;
    request.send().await
}

pub(super) async fn edit(step: &Step) -> Result<Produced> {
    let mut request = Request::new(step).await?;
    request.attach("video", &step.need("video")?)?;
    let driven_by_image = |entry: &Entry| {
        ["image", "video", "text"].map(|kind| entry.takes(kind)) == [Some(true), Some(true), Some(false)]
    };
    let mut image = step.media("image")?;
    if image.take_if(|_| !request.entry.as_ref().is_none_or(driven_by_image)).is_some() {
        step.left_out("an image beside the video");
    }
    request.images([("imageDataUrl", image)]).await?;
    request.send().await
}

/// Tried a second time with shorter audio if, and only if, the first try was refused: that is free.
pub(super) async fn lipsync(step: &Step) -> Result<Produced> {
    let audio = step.need("audio")?;
    let seconds = match lipsync_once(step, &audio).await {
        Err(NodeError::Provider(error)) => shorter_audio(&error)?.ok_or(error)?,
        Err(NodeError::Input(_)) if audio.is_locked() => SMALL_AUDIO_SECONDS,
        result => return result,
    };
    let cut = pool_for(step, &[&audio]).await?.cut_audio(&audio, 0.0, Some(seconds), LIPSYNC_SAMPLE_RATE).await?;
    step.attempt().notes.clear();
    step.note(format!("the audio was cut to its first {seconds:.1} s, since {} refused it whole", step.model()?));
    lipsync_once(step, &Media::Inline(cut)).await
}

async fn lipsync_once(step: &Step, audio: &Media) -> Result<Produced> {
    let mut request = Request::new(step).await?;
    request.attach("audio", audio)?;
    if request.entry.as_ref().is_none_or(|entry| entry.can("image_to_video")) {
        request.images([("imageDataUrl", Some(step.need("image")?))]).await?;
    } else if step.media("image")?.is_some() {
        step.left_out("an image");
    }
    request.send().await
}

/// How many seconds of audio would get past this refusal, if that is what it is about.
fn shorter_audio(error: &ProviderError) -> Result<Option<f64>> {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        let patterns = [
            r"up to\s+([\d.]+)\s*second",
            r"audio.{0,15}duration",
            r"\blarge\b|\binline\b|~4 MB",
            r"left.*right.*audio|left.*audio.*right",
        ];
        patterns.map(|pattern| Regex::new(&format!("(?i){pattern}")).expect("a valid pattern"))
    });
    let [limit, about_duration, about_size, two_speakers] = &*PATTERNS;
    let message = match error {
        ProviderError::TooLarge(_) | ProviderError::Refused { status: 413, .. } => {
            return Ok(Some(SMALL_AUDIO_SECONDS));
        }
        ProviderError::Refused { message, .. } => message,
        _ => return Ok(None),
    };
    if two_speakers.is_match(message) {
        return Err(NodeError::setting(
            "this model needs two speakers' audio, which a lipsync node cannot give; choose another",
        ));
    }
    let stated = limit
        .captures(message)
        .filter(|_| about_duration.is_match(message))
        .and_then(|found| found[1].parse::<f64>().ok());
    Ok(stated
        .map(|seconds| (seconds - 0.1).clamp(1.0, 60.0))
        .or(about_size.is_match(message).then_some(SMALL_AUDIO_SECONDS)))
}
