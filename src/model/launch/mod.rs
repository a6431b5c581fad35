//! What a container runs.

use super::Error;

/// A command, its environment and its files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct LaunchSpec {}

impl LaunchSpec {
    /// Checks the spec.
    pub fn check(&self) -> Result<(), Error> {
        Ok(())
    }
}
