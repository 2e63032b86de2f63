//! JSON from outside, and the loose types that the editor and the catalogs put in it.

use std::borrow::Cow;

use serde_json::Value;

/// A parsed value takes up to a few hundred bytes, however short its text, so size alone does not bound memory.
pub const MAX_VALUES: usize = 250_000;
const VALUE_OPENERS: [u8; 3] = *b",[{";

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("it holds more than the limit of {MAX_VALUES} JSON values")]
    TooManyValues,
    #[error("it is not valid JSON ({0})")]
    Syntax(#[from] serde_json::Error),
}

pub fn parse(bytes: &[u8]) -> Result<Value, JsonError> {
    check_size(bytes)?;
    Ok(serde_json::from_slice(bytes)?)
}

/// A count of the values in a piece of JSON that is fast and never too low.
pub fn most_values(bytes: &[u8]) -> usize {
    crate::text::count_bytes(bytes, VALUE_OPENERS)
}

fn check_size(bytes: &[u8]) -> Result<(), JsonError> {
    if most_values(bytes) <= MAX_VALUES {
        return Ok(());
    }
    let (mut quoted, mut escaped) = (false, false);
    let outside_strings = bytes.iter().filter(|&&byte| {
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        !quoted
    });
    match outside_strings.filter(|byte| VALUE_OPENERS.contains(byte)).nth(MAX_VALUES) {
        Some(_) => Err(JsonError::TooManyValues),
        None => Ok(()),
    }
}

/// A string, number or boolean as text.
pub fn scalar(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(Cow::Borrowed(text)),
        Value::Number(_) | Value::Bool(_) => Some(Cow::Owned(value.to_string())),
        _ => None,
    }
}

/// A number, or a string that holds one.
pub fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| crate::text::trim(value.as_str()?).parse().ok()).filter(|number| number.is_finite())
}

/// A positive whole number.
pub fn count(value: &Value) -> Option<usize> {
    number(value).filter(|&number| number >= 1.0).map(|number| number as usize)
}

/// `5` rather than `5.0`, since the provider validates some numbers as integers.
pub fn from_number(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < 2f64.powi(63) { Value::from(number as i64) } else { Value::from(number) }
}

/// The first string, not empty, at one of the JSON `pointers`.
pub fn first_str<'a>(value: &'a Value, pointers: &[&str]) -> Option<&'a str> {
    pointers.iter().find_map(|pointer| value.pointer(pointer)?.as_str().filter(|text| !text.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_limited_but_commas_in_text_are_not() {
        let many = "0,".repeat(MAX_VALUES + 1);
        assert!(matches!(parse(format!(r#"["\\",{many}0]"#).as_bytes()), Err(JsonError::TooManyValues)));
        assert_eq!(parse(format!(r#"["\"{many}"]"#).as_bytes()).unwrap()[0], format!("\"{many}"));
    }
}
