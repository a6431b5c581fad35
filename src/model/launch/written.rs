//! The written forms of values and files. They are in people's configuration and in snapshots, so
//! they can only grow.
//!
//! Each has a short form, a string, for formats that people read. Compact formats cannot say what
//! comes next, and always get the long one.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{FileKind, LaunchFile, Value, Visibility};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LongValue {
    template: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LongFile {
    /// With a `link` beside it, a `#` in this is part of the file's name.
    uri: String,
    link: Option<String>,
    #[serde(default)]
    kind: FileKind,
    size: Option<u64>,
    modified_ms: Option<u64>,
    #[serde(default)]
    visibility: Visibility,
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.as_literal() {
            Some(text) if to.is_human_readable() => to.serialize_str(text),
            _ => LongValue { template: self.to_string() }.serialize(to),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match Form::<LongValue>::read(from, "text, or a table with the key `template`")? {
            Form::Short(text) => Ok(text.into()),
            Form::Long(long) => Self::template(&long.template).map_err(D::Error::custom),
        }
    }
}

impl Serialize for LaunchFile {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self { uri, link, kind, size, modified_ms, visibility } = self.clone();
        LongFile { uri, link: Some(link), kind, size, modified_ms, visibility }.serialize(to)
    }
}

impl<'de> Deserialize<'de> for LaunchFile {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(match Form::read(from, "`uri#link`, or a table with the key `uri`")? {
            Form::Short(text) => text.into(),
            Form::Long(LongFile { uri, link, kind, size, modified_ms, visibility }) => {
                let Self { uri, link, .. } = match link {
                    Some(link) => Self::new("").with_uri(uri).with_link(link),
                    None => Self::new(uri),
                };
                Self { uri, link, kind, size, modified_ms, visibility }
            }
        })
    }
}

/// Unlike an untagged enum, this keeps the error that names a misspelt key.
enum Form<T> {
    Short(String),
    Long(T),
}

impl<'de, T: Deserialize<'de>> Form<T> {
    fn read<D: Deserializer<'de>>(from: D, expected: &'static str) -> Result<Self, D::Error> {
        match from.is_human_readable() {
            true => from.deserialize_any(FormVisitor(expected, PhantomData)),
            false => T::deserialize(from).map(Self::Long),
        }
    }
}

struct FormVisitor<T>(&'static str, PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for FormVisitor<T> {
    type Value = Form<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E>(self, text: &str) -> Result<Form<T>, E> {
        Ok(Form::Short(text.to_owned()))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Form<T>, E> {
        Ok(Form::Short(flag.to_string()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Form<T>, E> {
        Ok(Form::Short(number.to_string()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Form<T>, E> {
        Ok(Form::Short(number.to_string()))
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<Form<T>, E> {
        Err(E::custom("a decimal number needs quotes here, or `3.10` would become `3.1`"))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Form<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(Form::Long)
    }
}
