//! Sizes, durations and core counts as people write them.

use std::fmt;
use std::str::FromStr;

use super::Error;

/// An amount of memory.
///
/// It parses from a number and a unit. Every unit is a power of 1024, as in the JVM and Spark, so
/// `2g`, `2 GB` and `2GiB` are the same.
///
/// ```
/// use wharfinger::Bytes;
///
/// assert_eq!("1.5GiB".parse(), Ok(Bytes::mib(1536)));
/// assert!("512".parse::<Bytes>().is_err());
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(u64);

impl Bytes {
    /// No memory.
    pub const ZERO: Self = Self(0);

    /// Exactly `bytes` bytes.
    pub const fn new(bytes: u64) -> Self {
        Self(bytes)
    }

    /// `mib` mebibytes, saturating.
    pub const fn mib(mib: u64) -> Self {
        Self(mib.saturating_mul(1 << 20))
    }

    /// `gib` gibibytes, saturating.
    pub const fn gib(gib: u64) -> Self {
        Self(gib.saturating_mul(1 << 30))
    }

    /// The number of bytes.
    pub const fn get(self) -> u64 {
        self.0
    }

    /// The number of mebibytes, rounded up.
    pub const fn to_mib(self) -> u64 {
        self.0.div_ceil(1 << 20)
    }
}

const SIZE_UNITS: [&str; 6] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

impl FromStr for Bytes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let scale = |unit: &str| {
            let (first, rest) = unit.split_at_checked(1)?;
            let power = "bkmgtp".find(first)?;
            let known = rest.is_empty() || (power > 0 && matches!(rest, "b" | "i" | "ib"));
            known.then_some(1 << (10 * power))
        };
        quantity("size", text, "`512m`, `4g` or `1.5GiB`", scale).map(Self)
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = if self.0 == 0 { 0 } else { (self.0.trailing_zeros() / 10).min(5) };
        f.pad(&format!("{} {}", self.0 >> (10 * power), SIZE_UNITS[power as usize]))
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

super::stored::as_text!(Bytes, |text| text.parse::<Bytes>());

/// A decimal number times its unit's `scale`, rounded up.
fn quantity(
    what: &str,
    text: &str,
    examples: &str,
    scale: impl Fn(&str) -> Option<u64>,
) -> Result<u64, Error> {
    let malformed = |rule| Error::invalid(what, text, format_args!("{rule}, as in {examples}"));
    let trimmed = text.trim();
    let digits = trimmed.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(trimmed.len());
    let (number, unit) = trimmed.split_at(digits);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mantissa: u128 =
        [whole, fraction].concat().parse().map_err(|_| malformed("must start with a number"))?;
    let scale = scale(&unit.trim_start().to_ascii_lowercase()).ok_or_else(|| {
        malformed(if unit.is_empty() { "needs a unit" } else { "has an unknown unit" })
    })?;
    let divisor = u32::try_from(fraction.len()).ok().and_then(|places| 10u128.checked_pow(places));
    let exact = || mantissa.checked_mul(scale.into())?.div_ceil(divisor?).try_into().ok();
    exact().ok_or_else(|| Error::too_large(what, text, "64 bits"))
}

/// Thousandths as a decimal number with no trailing zeros.
pub(crate) fn thousandths(value: u64) -> String {
    let text = format!("{}.{:03}", value / 1000, value % 1000);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// For `#[serde(with)]` on thousandths of a core, written as cores: `4`, `0.5` or `500m`.
#[cfg(feature = "serde")]
pub(crate) mod cores {
    use serde::{Deserializer, Serializer};

    pub(crate) fn serialize<S: Serializer>(millicores: &u64, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&super::thousandths(*millicores))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
        crate::model::stored::read_text(from, |text| {
            super::quantity("core count", text, "`4`, `0.5` or `500m`", |unit| match unit {
                "" => Some(1000),
                "m" => Some(1),
                _ => None,
            })
        })
    }
}

/// For `#[serde(with)]` on a `Duration`, so that a transport's or a caller's own settings are
/// written like this library's: `200ms`, `30s`, `1h30m`, or `never` for `Duration::MAX`.
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct Settings {
///     #[serde(with = "wharfinger::serde_duration")]
///     patience: std::time::Duration,
/// }
///
/// let settings: Settings = toml::from_str(r#"patience = "1min 30s""#).unwrap();
/// assert_eq!(settings.patience.as_secs(), 90);
/// ```
#[cfg(feature = "serde")]
pub mod duration {
    use std::time::Duration;

    use serde::{Deserializer, Serializer};

    const NEVER: &str = "never";
    const SECOND: u64 = 1_000_000_000;
    const UNITS: [(u64, &[&str]); 7] = [
        (86_400 * SECOND, &["d", "day", "days"]),
        (3600 * SECOND, &["h", "hr", "hrs", "hour", "hours"]),
        (60 * SECOND, &["min", "m", "mins", "minute", "minutes"]),
        (SECOND, &["s", "sec", "secs", "second", "seconds"]),
        (1_000_000, &["ms", "msec", "millis", "millisecond", "milliseconds"]),
        (1000, &["us", "µs", "μs"]),
        (1, &["ns"]),
    ];

    /// Writes `duration` in the largest unit that divides it, and 584 years or more as `never`.
    ///
    /// # Errors
    /// The serializer fails.
    pub fn serialize<S: Serializer>(duration: &Duration, to: S) -> Result<S::Ok, S::Error> {
        let nanos = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        if nanos == u64::MAX {
            return to.serialize_str(NEVER);
        }
        let divides = |(scale, _): &&(u64, _)| nanos % scale == 0 && *scale <= nanos.max(SECOND);
        let (scale, names) = UNITS.iter().find(divides).unwrap_or(&UNITS[6]);
        to.collect_str(&format_args!("{}{}", nanos / scale, names[0]))
    }

    /// Reads a duration.
    ///
    /// # Errors
    /// The text is malformed, or a number has no unit.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        let scale = |unit: &str| Some(UNITS.iter().find(|(_, names)| names.contains(&unit))?.0);
        crate::model::stored::read_text(from, |text| {
            if text.trim().eq_ignore_ascii_case(NEVER) {
                return Ok(Duration::MAX);
            }
            terms(text).try_fold(Duration::ZERO, |sum, term| {
                let nanos = super::quantity("duration", term, "`200ms`, `30s` or `5min`", scale)?;
                Ok(sum.saturating_add(Duration::from_nanos(nanos)))
            })
        })
    }

    /// Splits `1h 30min` wherever a number follows a unit.
    fn terms(text: &str) -> impl Iterator<Item = &str> {
        let mut rest = Some(text);
        std::iter::from_fn(move || {
            let text = rest?;
            let unit = text.find(char::is_alphabetic).unwrap_or(text.len());
            let next = text[unit..].find(|c: char| c.is_ascii_digit() || c == '.');
            let (term, after) = text.split_at(next.map_or(text.len(), |next| unit + next));
            rest = next.and(Some(after));
            Some(term)
        })
    }
}

/// For `#[serde(with)]` on an `Option<Duration>`.
#[cfg(feature = "serde")]
pub(crate) mod optional_duration {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    struct Written(#[serde(with = "super::duration")] Duration);

    pub(crate) fn serialize<S: Serializer>(
        value: &Option<Duration>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        value.map(Written).serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Duration>, D::Error> {
        Ok(Option::<Written>::deserialize(from)?.map(|written| written.0))
    }
}
