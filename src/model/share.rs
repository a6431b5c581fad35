//! A fraction of one device.

use std::fmt;
use std::str::FromStr;

use super::Error;

const MAX_DENOMINATOR: u32 = 1_000_000;

/// A fraction of one device, above zero and at most one. It is written `1/9` or `0.25`.
///
/// ```
/// use wharfinger::device::Share;
///
/// let ninth = Share::new(1, 9)?;
/// assert_eq!(ninth.parts() * 9, Share::PARTS);
/// assert_eq!("0.25".parse::<Share>()?, Share::new(250, 1000)?);
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Share {
    numerator: u32,
    denominator: u32,
    parts: u64,
}

impl Share {
    /// The parts in a whole device. Every number up to 22 divides it, as do 1,024 and 10,000.
    ///
    /// A share with another denominator is rounded down by less than one part, so it still holds
    /// that `n` shares of `1/n` fit and one more does not.
    pub const PARTS: u64 = 1024 * 27 * 625 * 7 * 11 * 13 * 17 * 19;

    /// All of one device.
    pub const WHOLE: Self = Self { numerator: 1, denominator: 1, parts: Self::PARTS };

    /// The fraction `numerator / denominator`.
    ///
    /// # Errors
    /// It is zero or above one, or its denominator in lowest terms is above a million.
    pub fn new(numerator: u32, denominator: u32) -> Result<Self, Error> {
        let written = || format!("{numerator}/{denominator}");
        if numerator == 0 || numerator > denominator {
            return Err(Error::invalid("device share", written(), "must be above 0 and at most 1"));
        }
        let common = greatest_common_divisor(numerator, denominator);
        let (numerator, denominator) = (numerator / common, denominator / common);
        if denominator > MAX_DENOMINATOR {
            return Err(Error::too_large("the denominator of share", written(), MAX_DENOMINATOR));
        }
        let parts = Self::PARTS * u64::from(numerator) / u64::from(denominator);
        Ok(Self { numerator, denominator, parts })
    }

    /// The share as a number of [`PARTS`](Self::PARTS).
    #[inline]
    pub fn parts(self) -> u64 {
        self.parts
    }
}

fn greatest_common_divisor(mut a: u32, mut b: u32) -> u32 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

fn fraction(text: &str) -> Option<(u32, u32)> {
    if let Some((numerator, denominator)) = text.split_once('/') {
        return Some((numerator.trim().parse().ok()?, denominator.trim().parse().ok()?));
    }
    let (whole, decimals) = text.split_once('.').unwrap_or((text, ""));
    let denominator = 10u32.checked_pow(decimals.len().try_into().ok()?)?;
    Some(([whole, decimals].concat().parse().ok()?, denominator))
}

impl FromStr for Share {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (numerator, denominator) = fraction(text.trim()).ok_or_else(|| {
            Error::invalid("device share", text, "must look like `1/9` or `0.25`")
        })?;
        Self::new(numerator, denominator)
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.denominator {
            1 => f.pad("1"),
            denominator => f.pad(&format!("{}/{denominator}", self.numerator)),
        }
    }
}

impl fmt::Debug for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Share({self})")
    }
}

super::stored::as_text!(Share, |text| text.parse::<Share>());
