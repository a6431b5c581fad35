//! Text with placeholders.

use std::fmt;

use super::{Bindings, Placeholder};
use crate::model::{Error, ErrorKind};

/// One argument, variable value or path: literal text and placeholders, in order.
///
/// A string converts to a literal, in which no character is special. A value prints as its
/// [template](Self::template). In configuration: `"literal"` or `{"template": "--id={worker_id}"}`.
///
/// ```
/// use wharfinger::launch::{Placeholder, Value};
///
/// let log = Value::from(Placeholder::LogDir).then("/gc.log");
/// assert_eq!(Value::template("{log_dir}/gc.log"), Ok(log));
/// assert_eq!(Value::from("{log_dir}").as_literal(), Some("{log_dir}"));
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Value {
    /// No literal is empty or follows another, so that equal values compare equal.
    parts: Vec<Part>,
}

/// A piece of a [`Value`]. New kinds of piece are new placeholders, so this enum will not grow.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// Text that must reach the process byte for byte.
    Literal(String),
    /// A fact to fill in.
    Placeholder(Placeholder),
}

impl Value {
    /// Reads text in which `{name}` is a [`Placeholder`], and `{{` and `}}` are braces.
    ///
    /// # Errors
    /// A placeholder is unknown, or a brace is unmatched. The error gives the place and does not
    /// quote the template, which may hold a secret.
    pub fn template(template: &str) -> Result<Self, Error> {
        let (mut value, mut rest) = (Self::default(), template);
        while let Some(brace) = rest.find(['{', '}']) {
            value.push_literal(&rest[..brace]);
            rest = &rest[brace..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                value.push_literal(&rest[..1]);
                rest = &rest[2..];
                continue;
            }
            let braced = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let known = braced.and_then(|(name, after)| Some((Placeholder::named(name)?, after)));
            let Some((placeholder, after)) = known else {
                return Err(bad_brace(template.len() - rest.len(), braced.map(|(name, _)| name)));
            };
            placeholder.check()?;
            value.parts.push(Part::Placeholder(placeholder));
            rest = after;
        }
        value.push_literal(rest);
        Ok(value)
    }

    /// Appends text, a placeholder or another value.
    #[must_use]
    pub fn then(mut self, next: impl Into<Self>) -> Self {
        for part in next.into().parts {
            match part {
                Part::Literal(text) => self.push_literal(&text),
                placeholder => self.parts.push(placeholder),
            }
        }
        self
    }

    /// The pieces, for a transport that has its own way to write some placeholders.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// The text, if there is no placeholder.
    pub fn as_literal(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [] => Some(""),
            [Part::Literal(text)] => Some(text),
            _ => None,
        }
    }

    /// Replaces the placeholders that `bindings` knows with literal text, and keeps the rest.
    #[must_use]
    pub fn fill(&self, bindings: &Bindings) -> Self {
        self.parts.iter().fold(Self::default(), |filled, part| match part {
            Part::Literal(text) => filled.then(text),
            Part::Placeholder(placeholder) => match bindings.get(placeholder) {
                Some(text) => filled.then(text),
                None => filled.then(placeholder.clone()),
            },
        })
    }

    /// The text, with every placeholder filled.
    ///
    /// # Errors
    /// `bindings` lacks a placeholder.
    pub fn resolve(&self, bindings: &Bindings) -> Result<String, Error> {
        let texts = self.parts.iter().map(|part| match part {
            Part::Literal(text) => Ok(text.as_str()),
            Part::Placeholder(placeholder) => bindings.get(placeholder).ok_or_else(|| {
                let rule = "cannot be filled by this transport";
                Error::of(ErrorKind::Unsupported, "placeholder", placeholder, rule)
            }),
        });
        texts.collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    fn push_literal(&mut self, text: &str) {
        match self.parts.last_mut() {
            Some(Part::Literal(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.parts.push(Part::Literal(text.to_owned())),
        }
    }
}

fn bad_brace(offset: usize, braced: Option<&str>) -> Error {
    let is_word = |name: &&str| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    let rule = format!("at byte {offset} of a template is no placeholder; double a real brace");
    match braced.filter(is_word) {
        Some(name) => Error::invalid("the name", format_args!("{{{name}}}"), rule),
        None => Error::new(ErrorKind::Invalid, format!("the brace {rule}")),
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self { parts: if text.is_empty() { Vec::new() } else { vec![Part::Literal(text)] } }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl From<Placeholder> for Value {
    fn from(placeholder: Placeholder) -> Self {
        Self { parts: vec![Part::Placeholder(placeholder)] }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.iter().try_for_each(|part| match part {
            Part::Literal(text) => f.write_str(&text.replace('{', "{{").replace('}', "}}")),
            Part::Placeholder(placeholder) => write!(f, "{placeholder}"),
        })
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}
