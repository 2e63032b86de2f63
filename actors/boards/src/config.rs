//! The `NODDLE_*` variables, checked.

use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderValue};
use url::Url;

use crate::redact::Redactor;

const DEFAULT_BASE_URL: &str = "https://draw.noddle.dev";
const MAX_AGENT_NAME_CHARS: usize = 40;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_AI_TIMEOUT: Duration = Duration::from_secs(180);
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

/// No message quotes a value, since it may be a secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error("NODDLE_BASE_URL must be an http:// or https:// URL, such as {DEFAULT_BASE_URL}")]
    BadBaseUrl,
    #[error("NODDLE_BASE_URL must not hold a user name or password; noddle draw has no accounts")]
    Credentials,
    #[error("{0} holds a character that an HTTP header cannot carry; copy it again")]
    BadHeader(&'static str),
}

pub struct Config {
    pub(crate) base: Url,
    pub(crate) agent_name: String,
    pub(crate) timeout: Duration,
    pub(crate) ai_timeout: Duration,
    /// Empty without a key.
    pub(crate) ai_headers: HeaderMap,
    pub(crate) redactor: Redactor,
}

impl Config {
    /// `variable` gives a trimmed value, or `None` for one that is unset or empty.
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        let base = graph::names::web_url(variable("NODDLE_BASE_URL").as_deref().unwrap_or(DEFAULT_BASE_URL));
        let mut base = base.ok_or(ConfigError::BadBaseUrl)?;
        // They would be sent as an `Authorization` header, and shown in every board's URL.
        if !base.username().is_empty() || base.password().is_some() {
            return Err(ConfigError::Credentials);
        }
        base.set_query(None);
        base.set_fragment(None);
        let seconds = |name| {
            let seconds = variable(name)?.parse::<f64>().ok().filter(|seconds| *seconds > 0.0)?;
            Some(Duration::from_secs_f64(seconds.min(MAX_TIMEOUT_SECONDS)))
        };
        let key = variable("NODDLE_AI_KEY");
        let agent_name = variable("NODDLE_AGENT_NAME").unwrap_or_else(|| "MCP agent".to_owned());
        Ok(Self {
            base,
            agent_name: agent_name.chars().take(MAX_AGENT_NAME_CHARS).collect(),
            timeout: seconds("NODDLE_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT),
            ai_timeout: seconds("NODDLE_AI_TIMEOUT").unwrap_or(DEFAULT_AI_TIMEOUT),
            ai_headers: if key.is_some() { ai_headers(&variable)? } else { HeaderMap::new() },
            redactor: Redactor::new(key),
        })
    }

    /// With its path prefix, and no final slash.
    pub fn base_url(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    /// What the operator should be told at the start.
    pub fn warnings(&self) -> impl Iterator<Item = &'static str> {
        let has_key = !self.ai_headers.is_empty();
        let no_provider = (has_key && !self.ai_headers.contains_key("x-ai-provider")).then_some(
            "NODDLE_AI_KEY is set without NODDLE_AI_PROVIDER, so generate_diagram will be refused; \
             set it to claude, openai, gemini, openrouter or custom",
        );
        let in_clear = (has_key && self.base.scheme() == "http" && !tool::http::is_loopback(&self.base))
            .then_some("NODDLE_BASE_URL is plain http, so NODDLE_AI_KEY will cross the network unencrypted; use https");
        no_provider.into_iter().chain(in_clear)
    }
}

fn ai_headers(variable: impl Fn(&str) -> Option<String>) -> Result<HeaderMap, ConfigError> {
    let mut headers = HeaderMap::new();
    for (header, name) in [
        ("x-ai-key", "NODDLE_AI_KEY"),
        ("x-ai-provider", "NODDLE_AI_PROVIDER"),
        ("x-ai-model", "NODDLE_AI_MODEL"),
        ("x-ai-base", "NODDLE_AI_BASE"),
    ] {
        let Some(mut text) = variable(name) else { continue };
        if header == "x-ai-provider" {
            text.make_ascii_lowercase();
        }
        let mut value =
            HeaderValue::from_str(&text).ok().filter(|_| text.is_ascii()).ok_or(ConfigError::BadHeader(name))?;
        value.set_sensitive(true);
        headers.insert(header, value);
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Config {
        Config::read(|name| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).to_owned()))
            .unwrap()
    }

    #[test]
    fn a_timeout_that_makes_no_sense_is_the_default() {
        for (written, seconds) in
            [("0.5", 0.5), ("0", 30.0), ("-1", 30.0), ("soon", 30.0), ("nan", 30.0), ("inf", 86_400.0)]
        {
            assert_eq!(read(&[("NODDLE_TIMEOUT", written)]).timeout.as_secs_f64(), seconds, "{written}");
        }
        assert_eq!((read(&[]).ai_timeout, read(&[]).base_url()), (DEFAULT_AI_TIMEOUT, DEFAULT_BASE_URL));
    }

    #[test]
    fn a_key_over_plain_http_is_warned_of_unless_it_stays_on_this_machine() {
        for (base, warnings) in [
            ("http://boards.example", 1),
            ("https://boards.example", 0),
            ("http://LOCALHOST:8000", 0),
            ("http://127.0.0.1:8000", 0),
            ("http://[::1]", 0),
        ] {
            let config = read(&[("NODDLE_BASE_URL", base), ("NODDLE_AI_KEY", "k"), ("NODDLE_AI_PROVIDER", "claude")]);
            assert_eq!(config.warnings().count(), warnings, "{base}");
        }
    }
}
