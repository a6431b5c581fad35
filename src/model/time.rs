//! Time as a value.

use std::fmt;
use std::ops::{Add, AddAssign};
use std::time::Duration;

/// A moment on the caller's clock, as the time since an origin that the caller chooses.
///
/// Arithmetic saturates, so a huge timeout means "never".
///
/// ```
/// use std::time::{Duration, Instant};
/// use wharfinger::Time;
///
/// let origin = Instant::now();
/// let now = Time::from(origin.elapsed());
/// assert_eq!((now + Duration::from_secs(3)).since(now), Duration::from_secs(3));
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Time(u64);

impl Time {
    /// The origin.
    pub const ZERO: Self = Self(0);
    /// The last moment, about 584 years after the origin.
    pub const MAX: Self = Self(u64::MAX);

    /// The moment `millis` milliseconds after the origin.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis.saturating_mul(1_000_000))
    }

    /// The moment `secs` seconds after the origin.
    pub const fn from_secs(secs: u64) -> Self {
        Self::from_millis(secs.saturating_mul(1000))
    }

    /// Whole milliseconds since the origin.
    pub const fn as_millis(self) -> u64 {
        self.0 / 1_000_000
    }

    /// How long after `earlier` this moment is, or zero if it is not after it.
    pub const fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    #[inline]
    pub(crate) fn nanos(self) -> u64 {
        self.0
    }

    /// Moves a layer's own clock up to `now`, never back, and returns it.
    #[inline]
    pub(crate) fn advance(&mut self, now: Self) -> Self {
        // Staying short of MAX keeps a saturated deadline in the future.
        self.0 = self.0.max(now.0.min(u64::MAX - 1));
        *self
    }
}

impl From<Duration> for Time {
    #[inline]
    fn from(since_origin: Duration) -> Self {
        let whole = since_origin.as_secs().saturating_mul(1_000_000_000);
        Self(whole.saturating_add(since_origin.subsec_nanos().into()))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, wait: Duration) -> Self {
        Self(self.0.saturating_add(Self::from(wait).0))
    }
}

impl AddAssign<Duration> for Time {
    fn add_assign(&mut self, wait: Duration) {
        *self = *self + wait;
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.as_millis();
        f.pad(&format!("{}.{:03}s", millis / 1000, millis % 1000))
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Time({:?})", self.since(Self::ZERO))
    }
}

/// A time that has passed, in microseconds. After a restore it may lie before the clock's origin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(i64);

impl Moment {
    #[inline]
    pub(crate) fn before(now: Time, age: Duration) -> Self {
        Self(Self::from(now).0 - Self::from(Time::from(age)).0)
    }

    #[inline]
    pub(crate) fn age(self, now: Time) -> Duration {
        Duration::from_micros((Self::from(now).0 - self.0).max(0) as u64)
    }

    /// The time `wait` later, or the origin if that is later still.
    #[inline]
    pub(crate) fn plus(self, wait: Duration) -> Time {
        match Time::from(wait) {
            Time::MAX => Time::MAX,
            wait => Time(((self.0 + Self::from(wait).0).max(0) as u64).saturating_mul(1000)),
        }
    }
}

impl From<Time> for Moment {
    #[inline]
    fn from(time: Time) -> Self {
        Self((time.0 / 1000) as i64)
    }
}

/// The first of some optional deadlines.
#[inline]
pub(crate) fn earliest(deadlines: impl IntoIterator<Item = Option<Time>>) -> Option<Time> {
    // A saturated deadline never comes, and a caller that waited for it would spin.
    let first =
        deadlines.into_iter().fold(Time::MAX, |first, next| first.min(next.unwrap_or(Time::MAX)));
    (first < Time::MAX).then_some(first)
}

/// `first` doubled `times` times, up to `cap`.
pub(crate) fn doubled(first: Duration, times: u32, cap: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(times)).min(cap)
}
