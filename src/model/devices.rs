//! The addresses of devices.

/// Some devices of one kind, by address (an index or a UUID).
///
/// It reads what a Spark discovery script prints: `{"name":"gpu","addresses":["0","1"]}`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct DeviceAddresses {
    name: String,
    addresses: Vec<String>,
}

impl DeviceAddresses {
    /// The devices of the resource `name` at `addresses`.
    pub fn new(
        name: impl Into<String>,
        addresses: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self { name: name.into(), addresses: addresses.into_iter().map(Into::into).collect() }
    }

    /// The resource's name, such as `gpu`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The addresses.
    pub fn addresses(&self) -> &[String] {
        &self.addresses
    }
}
