//! The settings of an embedded cluster.

use std::time::Duration;

use crate::cluster::scheduler::Rules;
use crate::model::ClusterLimits;
use crate::model::message::View;

/// With no time between rounds, a declined offer would come back at once, for ever.
const LEAST_OFFER_INTERVAL: Duration = Duration::from_millis(1);

/// How an [`EmbeddedCluster`](super::EmbeddedCluster) behaves.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct EmbeddedConfig {
    pub(super) view: View,
    pub(super) limits: Option<ClusterLimits>,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) locality_delay: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) grant_expiry: Duration,
    #[cfg_attr(
        feature = "serde",
        serde(serialize_with = "crate::model::units::duration::serialize")
    )]
    #[cfg_attr(feature = "serde", serde(deserialize_with = "read_offer_interval"))]
    pub(super) offer_interval: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::optional_duration"))]
    pub(super) offer_expiry: Option<Duration>,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::optional_duration"))]
    pub(super) session_expiry: Option<Duration>,
    pub(super) max_attempts: Option<u32>,
    pub(super) keep_containers: bool,
    pub(super) history: usize,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) reserve_after: Duration,
}

#[cfg(feature = "serde")]
fn read_offer_interval<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    Ok(crate::model::units::duration::deserialize(from)?.max(LEAST_OFFER_INTERVAL))
}

impl Default for EmbeddedConfig {
    fn default() -> Self {
        Self::new(View::default())
    }
}

impl From<View> for EmbeddedConfig {
    fn from(view: View) -> Self {
        Self::new(view)
    }
}

impl EmbeddedConfig {
    /// A manager that hands out containers in `view`.
    pub fn new(view: View) -> Self {
        Self {
            view,
            limits: None,
            locality_delay: Duration::from_secs(1),
            grant_expiry: Duration::from_secs(600),
            offer_interval: Duration::from_millis(100),
            offer_expiry: None,
            session_expiry: None,
            max_attempts: None,
            keep_containers: true,
            history: 10_000,
            reserve_after: Rules::default().reserve_after,
        }
    }

    /// Sets the largest container and the rounding. Default: the most of each resource that any
    /// node has had, with no rounding.
    #[must_use]
    pub fn with_limits(self, limits: ClusterLimits) -> Self {
        Self { limits: Some(limits), ..self }
    }

    /// Ask view: sets how long rows wait for their hosts, and then as long again for their racks,
    /// since their last host-local grant. Default: 1 s. Longer gives more locality and later starts.
    #[must_use]
    pub fn with_locality_delay(self, locality_delay: Duration) -> Self {
        Self { locality_delay, ..self }
    }

    /// Ask and create views: sets how long later containers may overtake a waiting one. After that
    /// it reserves the nodes that it needs. Default: 5 min.
    #[must_use]
    pub fn with_reserve_after(self, reserve_after: Duration) -> Self {
        Self { reserve_after, ..self }
    }

    /// Ask view: sets how long a delivered grant lasts if no worker starts in it. Default: 10 min.
    #[must_use]
    pub fn with_grant_expiry(self, grant_expiry: Duration) -> Self {
        Self { grant_expiry, ..self }
    }

    /// Offer view: sets the time between rounds of offers, which is at least 1 ms. Default: 100 ms.
    #[must_use]
    pub fn with_offer_interval(self, interval: Duration) -> Self {
        Self { offer_interval: interval.max(LEAST_OFFER_INTERVAL), ..self }
    }

    /// Offer view: rescinds an offer that is held for this long. Default: never, so an application
    /// that sits on an offer keeps that node from the others.
    #[must_use]
    pub fn with_offer_expiry(self, expiry: Duration) -> Self {
        Self { offer_expiry: Some(expiry), ..self }
    }

    /// Ends an attempt that sends no heartbeat for this long. Default: never.
    #[must_use]
    pub fn with_session_expiry(self, expiry: Duration) -> Self {
        Self { session_expiry: Some(expiry), ..self }
    }

    /// Sets how many attempts an application gets. Default: no limit.
    #[must_use]
    pub fn with_max_attempts(self, max_attempts: u32) -> Self {
        Self { max_attempts: Some(max_attempts), ..self }
    }

    /// Sets whether running containers outlive their attempt, for the next to adopt. Default: they do.
    #[must_use]
    pub fn with_keep_containers(self, keep_containers: bool) -> Self {
        Self { keep_containers, ..self }
    }

    /// Sets how many ended containers are remembered. Default: 10,000. A create that repeats after
    /// its worker has been forgotten makes a new one.
    #[must_use]
    pub fn with_history(self, history: usize) -> Self {
        Self { history, ..self }
    }
}
