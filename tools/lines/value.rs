//! Bytes, 64-bit integers and typed values in JSON.
//!
//! Invariant: what is written survives a tool that holds every number as a double.

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use cairn_broker::{Properties, Value};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value as Json, json};

/// Bytes, as base64.
#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Binary(pub(crate) Bytes);

impl Serialize for Binary {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl TryFrom<String> for Binary {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let bytes =
            BASE64_STANDARD.decode(text).map_err(|cause| format!("a field is not base64: {cause}"))?;
        Ok(Self(bytes.into()))
    }
}

/// An integer, which is written as a string if a double would round it.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "Json", bound = "T: TryFrom<i128>")]
pub(crate) struct Wide<T>(pub(crate) T);

impl<T: Copy + Into<i128>> Serialize for Wide<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0.into() {
            exact if exact.abs() < 1 << 53 => out.serialize_i64(exact as i64),
            wide => out.collect_str(&wide),
        }
    }
}

impl<T: TryFrom<i128>> TryFrom<Json> for Wide<T> {
    type Error = String;

    fn try_from(json: Json) -> Result<Self, String> {
        let number = integer(&json).map(Self);
        number.ok_or_else(|| format!("{:.40} is not a whole number that fits its field", json.to_string()))
    }
}

fn digits(json: &Json) -> String {
    json.as_str().map_or_else(|| json.to_string(), str::to_owned)
}

fn integer<T: TryFrom<i128>>(json: &Json) -> Option<T> {
    digits(json).parse::<i128>().ok()?.try_into().ok()
}

/// Takes the shortest digits, so that a float does not show those of its nearest double.
fn real(number: impl ToString) -> Json {
    let text = number.to_string();
    let finite = text.parse().ok().filter(|_| text != "-0").and_then(serde_json::Number::from_f64);
    finite.map_or_else(|| text.replace("inf", "Infinity").into(), Json::Number)
}

/// A property, an entry of a map, or without a name an item of a list.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Typed {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    value: Json,
}

impl Typed {
    fn of(name: Option<&str>, value: &Value) -> Option<Self> {
        let (kind, value) = match value {
            Value::Null => ("null", Json::Null),
            Value::Bool(value) => ("boolean", json!(value)),
            Value::Byte(value) => ("byte", json!(value)),
            Value::Char(value) => ("char", json!(value)),
            Value::Short(value) => ("short", json!(value)),
            Value::Int(value) => ("int", json!(value)),
            Value::Long(value) => ("long", json!(Wide(*value))),
            Value::Float(value) => ("float", real(value)),
            Value::Double(value) => ("double", real(value)),
            Value::String(text) => ("string", json!(Some(text).filter(|text| is_unicode(text))?)),
            Value::Bytes(bytes) => ("bytes", json!(BASE64_STANDARD.encode(bytes))),
            Value::Map(pairs) => ("map", json!(entries(pairs)?)),
            Value::List(items) => {
                ("list", json!(items.iter().map(|item| Self::of(None, item)).collect::<Option<Vec<_>>>()?))
            }
            _ => return None,
        };
        Some(Self { name: name.map(str::to_owned), kind: kind.to_owned(), value })
    }

    fn value(&self) -> Result<Value> {
        let json = &self.value;
        let nested = || Vec::<Self>::deserialize(json);
        let value = match self.kind.to_ascii_lowercase().as_str() {
            "null" => json.as_null().map(|()| Value::Null),
            "boolean" => json.as_bool().map(Value::Bool),
            "byte" => integer(json).map(Value::Byte),
            "char" => integer(json).map(Value::Char),
            "short" => integer(json).map(Value::Short),
            "int" => integer(json).map(Value::Int),
            "long" => integer(json).map(Value::Long),
            "float" => {
                let overflows = |number: &f32| number.is_infinite() && json.is_number();
                digits(json).parse().ok().filter(|number| !overflows(number)).map(Value::Float)
            }
            "double" => digits(json).parse().ok().map(Value::Double),
            "string" => json.as_str().map(|text| Value::String(text.to_owned())),
            "bytes" => json.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok()).map(Value::Bytes),
            "map" => Some(Value::Map(pairs(&nested()?)?)),
            "list" => Some(Value::List(nested()?.iter().map(Self::value).collect::<Result<_>>()?)),
            _ => None,
        };
        value.ok_or_else(|| {
            let (name, shown) = (self.name.as_deref().unwrap_or("an item"), json.to_string());
            anyhow!("{name:?} has the value {shown:.40}, which is not of a type named {:?}", self.kind)
        })
    }
}

/// False if it stands for Java text with a lone surrogate, which other programs would misread.
pub(super) fn is_unicode(text: &str) -> bool {
    text.is_ascii() || text.chars().all(|character| character < '\u{10F800}')
}

fn entries(pairs: &[(String, Value)]) -> Option<Vec<Typed>> {
    pairs.iter().map(|(name, value)| Typed::of(Some(name), value)).collect()
}

fn pairs(entries: &[Typed]) -> Result<Vec<(String, Value)>> {
    let pair = |entry: &Typed| Ok((entry.name.clone().context("a property has no name")?, entry.value()?));
    entries.iter().map(pair).collect()
}

/// The entries of an encoded map, if they give back exactly its bytes.
pub(super) fn readable(map: &Properties) -> Option<Vec<Typed>> {
    entries(&map.to_pairs().ok()?).filter(|entries| encoded(entries).is_ok_and(|again| again == *map))
}

pub(super) fn encoded(entries: &[Typed]) -> Result<Properties> {
    Ok(Properties::from_pairs(&pairs(entries)?)?)
}
