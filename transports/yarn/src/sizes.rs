//! Between the core's resources and YARN's, which counts whole cores and mebibytes.

use std::collections::BTreeMap;

use wharfinger::{Bytes, ClusterLimits, Resources};

use crate::config::YarnConfig;
use crate::proto;

const MIB: u64 = 1 << 20;

/// YARN lists these among the named resources too.
const BUILT_IN: [&str; 2] = ["memory-mb", "vcores"];

/// One cluster's resource types.
#[derive(Clone, Debug)]
pub(crate) struct Sizes {
    names: BTreeMap<String, String>,
    memory_step: Bytes,
    /// Lists every type that the cluster has, with its unit.
    maximum: proto::Resource,
}

impl Sizes {
    pub(crate) fn new(config: &YarnConfig, maximum: proto::Resource) -> Self {
        Self {
            names: config.resource_names.clone(),
            memory_step: Bytes::mib(config.memory_step_mib),
            maximum,
        }
    }

    pub(crate) fn limits(&self) -> ClusterLimits {
        ClusterLimits::new(self.to_core(&self.maximum)).with_memory_step(self.memory_step)
    }

    /// Rounds up. Fails with every reason why the cluster cannot give `size`, since YARN would
    /// drop a resource that it does not know and grant the rest.
    pub(crate) fn to_yarn(&self, size: &Resources) -> Result<proto::Resource, String> {
        let problems = self.limits().problems(size);
        if !problems.is_empty() {
            return Err(problems.join("; "));
        }
        let named = self.maximum.named.iter().filter_map(|known| {
            let value = self.names_of(&known.name).map(|name| size.named(name)).max()?;
            (value > 0)
                .then(|| proto::ResourceInformation { value: value.cast_signed(), ..known.clone() })
        });
        // The maximum came in these types, so what fits within it fits them.
        Ok(proto::Resource {
            memory_mib: size.memory().get().div_ceil(MIB).cast_signed(),
            virtual_cores: size.millicores().div_ceil(1000) as i32,
            named: named.collect(),
        })
    }

    pub(crate) fn to_core(&self, size: &proto::Resource) -> Resources {
        let amount = |value: i64| u64::try_from(value).unwrap_or(0);
        let mut resources = Resources::new()
            .with_millicores(amount(size.virtual_cores.into()) * 1000)
            .with_memory(Bytes::new(amount(size.memory_mib).saturating_mul(MIB)));
        for named in &size.named {
            for name in self.names_of(&named.name) {
                resources = resources.with_named(name, amount(named.value));
            }
        }
        resources
    }

    /// Every name by which a profile may ask for the cluster's resource `in_cluster`.
    fn names_of<'a>(&'a self, in_cluster: &'a str) -> impl Iterator<Item = &'a str> {
        let aliases = self.names.iter().filter(move |(_, theirs)| *theirs == in_cluster);
        aliases
            .map(|(ours, _)| ours.as_str())
            .chain([in_cluster])
            .filter(|name| !BUILT_IN.contains(name))
    }
}
