//! Nodes that process media on this machine.

use graph::family_number;
use media::{FramePlan, Media, MediaPool, ResizeMode};

use super::number;
use crate::{
    error::{NodeError, Result},
    step::Step,
    value::{Produced, Value},
};

const MAX_FRAMES: usize = 48;
const CUT_SAMPLE_RATE: u32 = 16_000;

/// Downloads `sources` first, so that a rehearsal finds a dead link.
pub(super) async fn pool_for<'a>(step: &'a Step, sources: &[&Media]) -> Result<&'a MediaPool> {
    if step.rehearsing {
        for source in sources {
            let content = step.fetch(source, "application/octet-stream").await?;
            if !content.is_empty() && content.needs_ffmpeg() {
                step.context.services.media.require_ffmpeg()?;
            }
        }
    }
    step.pool()
}

pub(super) async fn resize(step: &Step) -> Result<Produced> {
    let side =
        |name| step.fields.int(name).filter(|&side| side > 0).map(|side| u32::try_from(side).unwrap_or(u32::MAX));
    let (width, height) = (side("width"), side("height"));
    if width.is_none() && height.is_none() {
        return Err(NodeError::setting("it needs a width or a height above 0"));
    }
    let mode = match step.fields.text("mode").as_deref() {
        None | Some("fit") => ResizeMode::Fit,
        Some("exact") => ResizeMode::Exact,
        Some(_) => ResizeMode::Fill,
    };
    let image = step.need("image")?;
    Ok(Produced::one("image", pool_for(step, &[&image]).await?.resize(&image, mode, width, height).await?))
}

pub(super) async fn frames(step: &Step) -> Result<Produced> {
    let outgoing = &step.context.graph.flow(step.at).outgoing;
    let wired = outgoing.iter().filter_map(|wire| family_number("frame", &wire.from_port)).max().unwrap_or(1);
    if wired > MAX_FRAMES {
        return Err(NodeError::setting(format!("frame{wired} is wired, and it gives {MAX_FRAMES} frames at most")));
    }
    let asked = step.fields.int("frames").unwrap_or(1).max(1) as usize;
    if asked > MAX_FRAMES {
        step.note(format!("it gives {MAX_FRAMES} frames at most, not {asked}"));
    }
    let plan = FramePlan {
        count: asked.clamp(wired.max(1), MAX_FRAMES),
        from_end: !step.fields.is("dir", "start"),
        gap_secs: number(step, "gap").unwrap_or(0.5).max(0.0),
        stride: step.fields.int("stride").and_then(|stride| u32::try_from(stride).ok()).filter(|&stride| stride > 0),
        start_secs: number(step, "startSec").filter(|&seconds| seconds > 0.0),
        end_secs: number(step, "endSec").filter(|&seconds| seconds > 0.0),
    };
    let video = step.need("video")?;
    let frames = pool_for(step, &[&video]).await?.frames(&video, plan).await?;
    let results: Vec<Value> = frames.into_iter().map(Value::from).collect();
    let ports = results.iter().zip(1..).map(|(frame, n)| (format!("frame{n}").into(), frame.clone())).collect();
    Ok(Produced { ports, results, ..Produced::default() })
}

pub(super) async fn combine(step: &Step) -> Result<Produced> {
    let clips = step.family(&["clip", "vid"])?;
    if clips.len() < 2 {
        return Err(NodeError::input(format!("it needs two or more clips, and got {}", clips.len())));
    }
    let dedup = !step.fields.is("dedup", "false") && !step.fields.is("dedup", "0");
    Ok(Produced::one("video", pool_for(step, &Vec::from_iter(&clips)).await?.combine(&clips, dedup).await?))
}

pub(super) async fn soundtrack(step: &Step) -> Result<Produced> {
    let (video, audio) = (step.need("video")?, step.need("audio")?);
    let looped = step.fields.on("loop") || step.fields.is("loop", "1");
    Ok(Produced::one("video", pool_for(step, &[&video, &audio]).await?.soundtrack(&video, &audio, looped).await?))
}

/// `trim` and `extractaudio`. With no `usual_length` a blank length means the rest.
pub(super) async fn cut(step: &Step, port: &str, usual_length: Option<f64>) -> Result<Produced> {
    let start = number(step, "start").unwrap_or(0.0).max(0.0);
    let length = number(step, "length").filter(|&seconds| seconds > 0.0).or(usual_length);
    let source = step.need(port)?;
    Ok(Produced::one(
        "audio",
        pool_for(step, &[&source]).await?.cut_audio(&source, start, length, CUT_SAMPLE_RATE).await?,
    ))
}
