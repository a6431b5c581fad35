//! What the placeholders stand for in one container.

use std::collections::BTreeMap;
use std::fmt;

use super::Placeholder;
use crate::model::message::{Create, Launch};
use crate::model::{DeviceAddresses, Resources};

/// The text for each placeholder that is known.
///
/// From a [`Launch`] it has the ids, the host, the size and the devices that the grant named. From
/// a [`Create`] it has the ids and the size. The transport adds what else it knows.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Bindings {
    texts: BTreeMap<Placeholder, String>,
    resources: Option<Resources>,
    knows_all_variables: bool,
}

impl Bindings {
    /// Nothing is known.
    pub fn new() -> Self {
        Self::default()
    }

    /// Fills `placeholder` with `text`, which is taken literally.
    #[must_use]
    pub fn with(mut self, placeholder: Placeholder, text: impl fmt::Display) -> Self {
        self.texts.insert(placeholder, text.to_string());
        self
    }

    /// Fills the cores and the memory from a worker's `resources`, before overhead. The addresses
    /// of a resource that it has none of are empty.
    #[must_use]
    pub fn with_resources(self, resources: &Resources) -> Self {
        let (millicores, bytes) = (resources.millicores(), resources.memory().get());
        Self { resources: Some(resources.clone()), ..self }
            .with(Placeholder::Cores, millicores.div_ceil(1000))
            .with(Placeholder::Millicores, millicores)
            .with(Placeholder::MemoryMib, bytes >> 20)
            .with(Placeholder::MemoryBytes, bytes)
    }

    /// Fills the addresses of each resource in `devices`.
    #[must_use]
    pub fn with_devices(self, devices: &[DeviceAddresses]) -> Self {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for kind in devices {
            by_name.entry(kind.name()).or_default().extend_from_slice(kind.addresses());
        }
        by_name.into_iter().fold(self, |bindings, (name, addresses)| {
            bindings.with(Placeholder::Devices(name.to_owned()), addresses.join(","))
        })
    }

    /// Gives the whole of the node's environment. Any other variable is then empty.
    #[must_use]
    pub fn with_variables(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        for (name, value) in variables {
            self.texts.insert(Placeholder::Variable(name.into()), value.into());
        }
        Self { knows_all_variables: true, ..self }
    }

    /// The text for `placeholder`, if it is known.
    pub fn get(&self, placeholder: &Placeholder) -> Option<&str> {
        let known_to_be_empty = match placeholder {
            Placeholder::Variable(_) => self.knows_all_variables,
            Placeholder::Devices(name) => {
                self.resources.as_ref().is_some_and(|resources| resources.named(name) == 0)
            }
            _ => false,
        };
        self.texts.get(placeholder).map(String::as_str).or(known_to_be_empty.then_some(""))
    }
}

impl From<&Launch> for Bindings {
    fn from(launch: &Launch) -> Self {
        // A manager may round a grant up or misreport its cores, so the profile has the last word.
        let mut resources = launch.profile().resources().clone();
        if launch.profile().elastic_cores() {
            let millicores = launch.resources().millicores().max(resources.millicores());
            resources = resources.with_millicores(millicores);
        }
        Self::new()
            .with(Placeholder::WorkerId, launch.worker())
            .with(Placeholder::ContainerId, launch.container())
            .with(Placeholder::Host, launch.host())
            .with_resources(&resources)
            .with_devices(launch.devices())
    }
}

impl From<&Create> for Bindings {
    fn from(create: &Create) -> Self {
        Self::new()
            .with(Placeholder::WorkerId, create.worker())
            .with(Placeholder::ContainerId, create.container())
            .with_resources(create.profile().resources())
    }
}

impl fmt::Debug for Bindings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bindings").field(&self.texts.keys()).finish()
    }
}
