//! YARN's ids, and their text.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::proto;

/// A container's number holds the manager's epoch, which counts its restarts, above these bits.
const SEQUENCE_BITS: u32 = 40;

/// Names an application, as in `application_1700000000000_0042`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApplicationId(pub(crate) proto::ApplicationId);

impl fmt::Display for ApplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "application_{}_{:04}", self.0.cluster_timestamp, self.0.id)
    }
}

impl fmt::Debug for ApplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for ApplicationId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.strip_prefix("application_").and_then(|rest| rest.split_once('_'));
        parts.and_then(|(timestamp, id)| application(timestamp, id)).map(Self).ok_or_else(|| {
            Error::Invalid(format!("`{text}` does not look like application_1700000000000_0042"))
        })
    }
}

fn application(timestamp: &str, id: &str) -> Option<proto::ApplicationId> {
    Some(proto::ApplicationId { cluster_timestamp: timestamp.parse().ok()?, id: id.parse().ok()? })
}

impl proto::ContainerId {
    /// Reads `container_[eEPOCH_]TIMESTAMP_APPLICATION_ATTEMPT_SEQUENCE`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let rest = text.strip_prefix("container_")?;
        let (epoch, rest) = match rest.strip_prefix('e') {
            Some(rest) => rest.split_once('_')?,
            None => ("0", rest),
        };
        let [timestamp, id, attempt, sequence] = rest.split('_').collect::<Vec<_>>()[..] else {
            return None;
        };
        let sequence =
            sequence.parse::<i64>().ok().filter(|sequence| sequence >> SEQUENCE_BITS == 0)?;
        Some(Self {
            attempt: proto::AttemptId {
                application: application(timestamp, id)?,
                attempt: attempt.parse().ok()?,
            },
            id: epoch.parse::<i64>().ok()?.checked_mul(1 << SEQUENCE_BITS)? | sequence,
        })
    }

    pub(crate) fn from_core(id: &wharfinger::ContainerId) -> Option<Self> {
        Self::parse(&id.to_string())
    }

    /// The core knows a container by the text that YARN's own logs and pages show.
    pub(crate) fn to_core(self) -> wharfinger::ContainerId {
        let proto::AttemptId { application, attempt } = self.attempt;
        let epoch = match self.id >> SEQUENCE_BITS {
            0 => String::new(),
            epoch => format!("e{epoch:02}_"),
        };
        let sequence = self.id & ((1 << SEQUENCE_BITS) - 1);
        let proto::ApplicationId { cluster_timestamp, id } = application;
        format!("container_{epoch}{cluster_timestamp}_{id:04}_{attempt:02}_{sequence:06}").into()
    }
}

impl proto::NodeId {
    /// The node's `host:port`, which is both its name and where it listens.
    pub(crate) fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{damaged, seeded};

    const AFTER_RESTARTS: &str = "container_e17_1410901177871_0001_01_000005";

    #[test]
    fn the_epoch_is_kept_above_the_sequence() {
        let id = proto::ContainerId::parse(AFTER_RESTARTS).unwrap();
        assert_eq!(id.id, 17 << 40 | 5);
        assert_eq!(id.to_core().to_string(), AFTER_RESTARTS);
        assert_eq!(
            ApplicationId(id.attempt.application),
            "application_1410901177871_0001".parse().unwrap()
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_container_id_survives_its_text(cluster_timestamp: i64, application: i32, attempt: i32, id: i64) {
            let application = proto::ApplicationId { cluster_timestamp, id: application };
            let id = proto::ContainerId { attempt: proto::AttemptId { application, attempt }, id };
            prop_assert_eq!(proto::ContainerId::from_core(&id.to_core()), Some(id));
        }

        #[test]
        fn damaged_text_is_refused_or_names_one_container(bytes in damaged(AFTER_RESTARTS.into())) {
            if let Some(id) = proto::ContainerId::parse(&String::from_utf8_lossy(&bytes)) {
                prop_assert_eq!(proto::ContainerId::from_core(&id.to_core()), Some(id));
            }
        }
    }
}
