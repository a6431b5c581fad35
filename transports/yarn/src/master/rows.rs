//! The rows of YARN's table of asks: their ids and keys, and the rows that ask for nothing.

use wharfinger::{Locality, ProfileId};

use crate::proto;

/// A request id is the profile, then two bits for how far its rows relax. That lets a later attempt
/// tell the profile of a container that it inherits.
const RELAX_BITS: u32 = 2;

/// Stands for the profile of a container that this crate did not ask for.
const FOREIGN: ProfileId = ProfileId::new(u32::MAX);

pub(super) fn profile_of(request_id: i64) -> ProfileId {
    u32::try_from(request_id >> RELAX_BITS).map_or(FOREIGN, ProfileId::new)
}

pub(super) fn request_id(profile: ProfileId, relax: Locality) -> i64 {
    let relax = match relax {
        Locality::Host => 0,
        Locality::Rack => 1,
        _ => 2,
    };
    i64::from(profile.get()) << RELAX_BITS | relax
}

pub(super) fn stops_at_rack(row: &proto::ResourceRequest) -> bool {
    let id = row.allocation_request_id;
    id == request_id(profile_of(id), Locality::Rack)
}

/// A row's request id and place.
pub(super) type Key = (i64, String);

pub(super) fn key(row: &proto::ResourceRequest) -> Key {
    (row.allocation_request_id, row.resource_name.clone())
}

/// A row that asks for nothing, under an id that no ask uses, with the size and label of `row`.
/// The manager checks it like any other.
pub(super) fn probe(row: &proto::ResourceRequest) -> proto::ResourceRequest {
    proto::ResourceRequest {
        containers: 0,
        allocation_request_id: row.allocation_request_id | ((1 << RELAX_BITS) - 1),
        ..row.clone()
    }
}

/// YARN checks the size and label of an empty row too, so a cancellation has neither.
pub(super) fn cancellation(row: &proto::ResourceRequest) -> proto::ResourceRequest {
    proto::ResourceRequest {
        containers: 0,
        capability: proto::Resource::default(),
        node_label: None,
        ..row.clone()
    }
}
