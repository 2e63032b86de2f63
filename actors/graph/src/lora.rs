//! LoRA weights and CivitAI model references (AIRs), as the keys that each model family expects.

use serde_json::{Map, Value};

use crate::{Fields, json, text};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoraError {
    #[error("CivitAI links do not work as LoRAs; use a direct link to the .safetensors file")]
    Civitai,
    #[error("a Hugging Face LoRA link must lead to a .safetensors file")]
    NotAFile,
    #[error("the LoRA {0:?} is not an http(s) link to a weights file")]
    NotAUrl(String),
    #[error("the model custom-civitai needs an AIR such as civitai:123@456, or a CivitAI link with a modelVersionId")]
    Air,
}

enum Family {
    Numbered(usize),
    Single { url_key: &'static str, strength_key: &'static str },
}

fn family(model: &str) -> Option<Family> {
    let has = |parts: &[&str]| parts.iter().any(|part| model.contains(part));
    Some(match () {
        () if has(&["spicy"]) => return None,
        () if has(&["p-h3-image"]) => Family::Numbered(3),
        () if has(&["p-image"]) => Family::Single { url_key: "lora_weights", strength_key: "lora_scale" },
        () if has(&["klein"]) => Family::Numbered(3),
        () if has(&["flux-2"]) => Family::Numbered(4),
        () if has(&["z-image", "ltx", "minimax-h3"]) => Family::Numbered(3),
        () if !has(&["lora"]) => return None,
        () if has(&["anima", "qwen-image-2.1", "krea"]) => Family::Numbered(3),
        () => Family::Single { url_key: "lora_url", strength_key: "lora_strength" },
    })
}

fn image_model_takes_loras(model: &str) -> bool {
    const ALSO: [&str; 6] = [
        "flux-2-klein",
        "flux-3/klein/text-to-image",
        "flux-3/klein/base/text-to-image",
        "minimax-h3/text-to-image",
        "minimax-h3/image-edit",
        "p-h3-image",
    ];
    !model.contains("inpaint")
        && (model.split(['-', '/']).any(|part| part == "lora") || ALSO.iter().any(|part| model.contains(part)))
}

/// The saved rows that have a URL, each with its strength.
pub fn rows(fields: &Fields) -> Vec<(&str, f64)> {
    fn row<'a>(url: Option<&'a Value>, strength: Option<&Value>) -> Option<(&'a str, f64)> {
        let url = Some(text::trim(url?.as_str()?)).filter(|url| !url.is_empty())?;
        Some((url, strength.and_then(json::number).unwrap_or(1.0)))
    }
    match fields.get("loras").and_then(Value::as_array) {
        Some(saved) => saved.iter().filter_map(|saved| row(saved.get("url"), saved.get("strength"))).collect(),
        None => row(fields.get("loraUrl"), fields.get("loraStrength")).into_iter().collect(),
    }
}

/// Adds the node's LoRAs to `body`, and returns how many the model could not take.
pub fn add(body: &mut Map<String, Value>, fields: &Fields, model: &str, for_image: bool) -> Result<usize, LoraError> {
    let (rows, model) = (rows(fields), model.to_lowercase());
    let keys: Vec<(String, String)> = match family(&model).filter(|_| !for_image || image_model_takes_loras(&model)) {
        None => Vec::new(),
        Some(Family::Single { url_key, strength_key }) => vec![(url_key.to_owned(), strength_key.to_owned())],
        Some(Family::Numbered(cap)) => {
            (1..=cap).map(|n| (format!("lora_url_{n}"), format!("lora_scale_{n}"))).collect()
        }
    };
    let dropped = rows.len().saturating_sub(keys.len());
    for ((url, strength), (url_key, strength_key)) in rows.into_iter().zip(keys) {
        body.insert(url_key, weights_url(url)?.into());
        body.insert(strength_key, json::from_number(strength));
    }
    Ok(dropped)
}

fn weights_url(written: &str) -> Result<String, LoraError> {
    let lower = written.to_lowercase();
    if ["civitai.com", "civitai.red", "civit.ai"].iter().any(|host| lower.contains(host)) {
        return Err(LoraError::Civitai);
    }
    let url = crate::names::web_url(written).ok_or_else(|| LoraError::NotAUrl(text::excerpt(written, 80)))?;
    if !url.host_str().is_some_and(|host| host == "huggingface.co" || host.ends_with(".huggingface.co")) {
        return Ok(written.to_owned());
    }
    let path = url.path().replacen("/blob/", "/resolve/", 1).to_lowercase();
    let is_file = path.contains("/resolve/") && path.ends_with(".safetensors");
    is_file.then(|| written.replacen("/blob/", "/resolve/", 1)).ok_or(LoraError::NotAFile)
}

fn digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The normal form of a `customCivitaiAir`.
pub fn air(written: &str) -> Result<String, LoraError> {
    let from_link = || {
        let (_, rest) = written.split_once("civitai.com/models/")?;
        let (_, query) = rest.split_once("modelVersionId=")?;
        let [model, version] =
            [rest, query].map(|part| part.split(|c: char| !c.is_ascii_digit()).next().filter(|id| digits(id)));
        Some(format!("civitai:{}@{}", model?, version?))
    };
    let from_id = || {
        let (source, id) = written.split_once(':').unwrap_or(("civitai", written));
        let (source, (model, version)) = (source.to_lowercase(), id.split_once('@')?);
        let valid = |part: &str| match source.as_str() {
            "civitai" | "persona" => digits(part),
            "runware" => !part.is_empty() && !part.contains(|c: char| c.is_whitespace() || c == '@'),
            _ => false,
        };
        (valid(model) && valid(version)).then(|| format!("{source}:{id}"))
    };
    from_id().or_else(from_link).ok_or(LoraError::Air)
}

/// True if the model with this id or AIR takes a negative prompt.
pub fn takes_negative_prompt(air: &str) -> bool {
    const REFUSING: [&str; 9] = ["100", "101", "103", "104", "106", "107", "111", "160", "400"];
    match air.to_lowercase().split_once(':') {
        Some(("civitai" | "persona", _)) => true,
        Some(("runware", id)) => !id.split_once('@').is_some_and(|(model, _)| REFUSING.contains(&model)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_family_gets_its_own_keys() {
        let saved = json!({"loras": [{"url": "https://a/1", "strength": "0.5"}, {"url": " "}, {"url": "https://a/2", "strength": ""}]});
        let fields = Fields::from(saved.as_object().unwrap().clone());
        let numbered =
            json!({"lora_url_1": "https://a/1", "lora_scale_1": 0.5, "lora_url_2": "https://a/2", "lora_scale_2": 1});
        for (model, for_image, expected, dropped) in [
            ("flux-2-dev-LoRA", true, numbered.clone(), 0),
            ("ltx-2-19b", false, numbered, 0),
            ("pruna/p-image-lora", true, json!({"lora_weights": "https://a/1", "lora_scale": 0.5}), 1),
            ("flux-lora", true, json!({"lora_url": "https://a/1", "lora_strength": 0.5}), 1),
            ("z-image-turbo", true, json!({}), 2),
            ("flux-lora/inpainting", true, json!({}), 2),
            ("wan-spicy-lora", false, json!({}), 2),
        ] {
            let mut body = Map::new();
            assert_eq!(add(&mut body, &fields, model, for_image), Ok(dropped), "{model}");
            assert_eq!(Value::Object(body), expected, "{model}");
        }
    }

    #[test]
    fn weights_must_be_a_direct_link() {
        let hub = "https://huggingface.co/a/b";
        assert_eq!(
            weights_url(&format!("{hub}/blob/main/w.safetensors?x=1")),
            Ok(format!("{hub}/resolve/main/w.safetensors?x=1"))
        );
        assert_eq!(weights_url(hub), Err(LoraError::NotAFile));
        assert_eq!(weights_url("https://civitai.com/models/1"), Err(LoraError::Civitai));
        assert_eq!(weights_url("owner/name"), Err(LoraError::NotAUrl("owner/name".into())));
    }

    #[test]
    fn airs_are_normalised() {
        for (written, sent) in [
            ("CivitAI:1@2", Some("civitai:1@2")),
            ("1@2", Some("civitai:1@2")),
            ("runware:x-1@Y", Some("runware:x-1@Y")),
            ("https://civitai.com/models/12/name?a=b&modelVersionId=34", Some("civitai:12@34")),
            ("https://civitai.com/models/12", None),
            ("persona:a@2", None),
        ] {
            assert_eq!(air(written).ok().as_deref(), sent, "{written}");
        }
        assert!(
            takes_negative_prompt("runware:102@1")
                && !takes_negative_prompt("runware:101@1")
                && !takes_negative_prompt("flux")
        );
    }
}
