//! Turns what the manager reports into the core's terms.

use std::time::Duration;

use prost::Message;
use wharfinger::message::{Grant, NodeState, NodeUpdate, Preemption, Secret};
use wharfinger::{Exit, ExitCause};

use super::rows::profile_of;
use crate::proto;
use crate::sizes::Sizes;

/// YARN's exit status for "there is none", which a failure to fetch the container's files gives.
const NO_STATUS: i32 = -1000;

pub(super) fn grant(container: &proto::Container, sizes: &Sizes) -> Grant {
    let profile = profile_of(container.allocation_request_id);
    let grant = Grant::new(container.id.to_core(), profile, &container.node.host)
        .with_node(container.node.address())
        .with_resources(sizes.to_core(&container.resource));
    match &container.token {
        Some(token) => grant.with_secret(Secret::new(token.encode_to_vec())),
        None => grant,
    }
}

pub(super) fn exit(status: &proto::ContainerStatus) -> Exit {
    let said = |words| status.diagnostics.contains(words);
    let cause = match status.exit_status {
        0 => ExitCause::Succeeded,
        -1 | NO_STATUS => ExitCause::LaunchFailed,
        // Only the words tell this code's causes apart.
        -100 if said("*lost* node") => ExitCause::NodeLost,
        -100 if said("released by application") => ExitCause::Released,
        -100 | -106 | -107 => ExitCause::Aborted,
        -101 => ExitCause::NodeFault,
        -102 | -108 => ExitCause::Preempted,
        -103 | -104 | -109 => ExitCause::LimitExceeded,
        -105 => ExitCause::Released,
        // A restarted node lost track of the process, unless the process chose this code itself.
        154 if !said("container-launch") => ExitCause::NodeFault,
        _ => ExitCause::Failed,
    };
    let exit = Exit::new(cause).with_diagnostics(&status.diagnostics);
    if status.exit_status == NO_STATUS { exit } else { exit.with_code(status.exit_status) }
}

/// `None` for a node that has not joined yet, or is in a state that we do not know.
pub(super) fn node(report: &proto::NodeReport) -> Option<NodeUpdate> {
    let state = match report.state {
        proto::NODE_RUNNING => NodeState::Usable,
        proto::NODE_DECOMMISSIONING => NodeState::Draining,
        // Unhealthy, decommissioned, lost, rebooted and shut down.
        3..=6 | 8 => NodeState::Lost,
        _ => return None,
    };
    let mut update = NodeUpdate::new(&report.node.host, state).with_node(report.node.address());
    if !report.rack.is_empty() {
        update = update.with_rack(&report.rack);
    }
    // Java's -1, for "no limit", arrives as the largest number.
    if let (NodeState::Draining, Some(seconds @ 0..=0x7fff_ffff)) =
        (state, report.decommissioning_seconds)
    {
        update = update.with_grace(Duration::from_secs(seconds.into()));
    }
    Some(update)
}

pub(super) fn preemptions(message: &proto::Preemption, sizes: &Sizes) -> Vec<Preemption> {
    let warning = |doomed: &[proto::PreemptedContainer]| {
        (!doomed.is_empty())
            .then(|| Preemption::new(doomed.iter().map(|container| container.id.to_core())))
    };
    let strict = message.strict.as_ref().and_then(|contract| warning(&contract.containers));
    let negotiable = message.negotiable.as_ref().and_then(|contract| {
        let amount =
            contract.amounts.iter().try_fold(wharfinger::Resources::new(), |sum, amount| {
                sum.checked_add(
                    &sizes.to_core(&amount.request.capability.times(amount.request.containers)),
                )
            });
        Some(amount.into_iter().fold(warning(&contract.containers)?, Preemption::with_alternative))
    });
    strict.into_iter().chain(negotiable).collect()
}

impl proto::Resource {
    fn times(&self, count: i32) -> Self {
        let mut total = self.clone();
        total.memory_mib = total.memory_mib.saturating_mul(count.into());
        total.virtual_cores = total.virtual_cores.saturating_mul(count);
        for named in &mut total.named {
            named.value = named.value.saturating_mul(count.into());
        }
        total
    }
}
