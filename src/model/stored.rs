//! Values that several stored formats share.
//!
//! A stored type holds times as what remained of them, and
//! uses only leaf values whose written form is fixed: ids, names, sizes, profiles and exits.

use std::time::Duration;

use super::{Error, ErrorKind, Time};
use crate::support::stored;

stored! {
    /// A length of time, since the clock may have another origin after the restart.
    pub(crate) struct Span(#[cfg_attr(feature = "serde", serde(with = "super::units::duration"))] pub(crate) Duration);
}

impl Span {
    pub(crate) fn until(deadline: Time, now: Time) -> Self {
        Self(if deadline == Time::MAX { Duration::MAX } else { deadline.since(now) })
    }

    /// Takes `elapsed` off a time that is left, unless that is for ever.
    pub(crate) fn age(&mut self, elapsed: Duration) {
        if self.0 < Duration::MAX {
            self.0 = self.0.saturating_sub(elapsed);
        }
    }
}

/// What a policy keeps across a restart: its name, the version of its layout, and rows of numbers.
///
/// Store a time as what remains of it, since the clock may have another origin after the restart.
///
/// ```
/// use wharfinger::PolicyState;
///
/// let mut state = PolicyState::new("acme.strikes", 1);
/// state.push("node7", [2]);
/// assert!(state.check("acme.strikes", 1).is_ok());
/// assert!(state.check("acme.other", 1).is_err());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct PolicyState {
    name: String,
    version: u32,
    rows: Vec<(String, Vec<u64>)>,
}

impl PolicyState {
    /// A state with no rows. The default state, with an empty name, is that of a policy that saves nothing.
    pub fn new(name: impl Into<String>, version: u32) -> Self {
        Self { name: name.into(), version, rows: Vec::new() }
    }

    /// Appends a row. Keys may repeat.
    pub fn push(&mut self, key: impl Into<String>, values: impl IntoIterator<Item = u64>) {
        self.rows.push((key.into(), values.into_iter().collect()));
    }

    /// The name of the policy that saved this.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The version of the policy's layout.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The rows, in the order in which they were pushed.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = (&str, &[u64])> {
        self.rows.iter().map(|(key, values)| (key.as_str(), values.as_slice()))
    }

    /// Checks that this is the state of policy `name` in layout `version`.
    ///
    /// # Errors
    /// Another policy, or another version of it, saved the state.
    pub fn check(&self, name: &str, version: u32) -> Result<(), Error> {
        if (self.name.as_str(), self.version) == (name, version) {
            return Ok(());
        }
        let found = format_args!("{} v{}", self.name, self.version);
        let rule = format_args!("cannot be restored into policy `{name} v{version}`");
        Err(Error::of(ErrorKind::Stored, "the state of policy", found, rule))
    }
}

/// Reads a string, or a bare number as its text, so that `parse` can say what is wrong with it.
#[cfg(feature = "serde")]
pub(crate) fn read_text<'de, D: serde::Deserializer<'de>, T>(
    from: D,
    parse: impl FnOnce(&str) -> Result<T, Error>,
) -> Result<T, D::Error> {
    struct Text;

    impl serde::de::Visitor<'_> for Text {
        type Value = String;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("text or a number")
        }

        fn visit_str<E>(self, text: &str) -> Result<String, E> {
            Ok(text.to_owned())
        }

        fn visit_u64<E>(self, number: u64) -> Result<String, E> {
            Ok(number.to_string())
        }

        fn visit_i64<E>(self, number: i64) -> Result<String, E> {
            Ok(number.to_string())
        }

        fn visit_f64<E>(self, number: f64) -> Result<String, E> {
            Ok(number.to_string())
        }
    }

    // Compact formats cannot say what comes next, and nobody writes them by hand.
    let text = match from.is_human_readable() {
        true => from.deserialize_any(Text)?,
        false => from.deserialize_string(Text)?,
    };
    parse(&text).map_err(serde::de::Error::custom)
}

/// Serialises a type as its `Display` text.
macro_rules! as_text {
    ($name:ty, $parse:expr) => {
        #[cfg(feature = "serde")]
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        #[cfg(feature = "serde")]
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $crate::model::stored::read_text(from, $parse)
            }
        }
    };
}

pub(crate) use as_text;
