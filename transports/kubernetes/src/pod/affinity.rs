//! Locality, the node label and the blacklist, as node affinity.

use k8s_openapi::api::core::v1::{
    NodeAffinity, NodeSelectorRequirement, NodeSelectorTerm, PreferredSchedulingTerm,
};
use wharfinger::message::Create;
use wharfinger::{HostName, Locality};

use crate::names::{is_dns_subdomain, is_label_value};
use crate::node_labels::NodeLabels;

const NODE_NAME: &str = "metadata.name";
/// The scheduler adds up the weights that a node meets, so the last host still beats its rack.
const HOST_WEIGHTS: std::ops::RangeInclusive<i32> = 60..=100;
const RACK_WEIGHT: i32 = 50;

/// Narrows the template's `affinity` to what `create` allows, and adds its preferences.
pub(super) fn merge(
    affinity: &mut NodeAffinity,
    create: &Create,
    rack_label: &str,
    nodes: &NodeLabels,
) -> Result<(), String> {
    let hosts: Vec<_> =
        node_names(create.hosts()).map(|name| by_node("In", [name], nodes)).collect();
    let racks = create.racks().iter().map(|rack| rack.as_str()).filter(|rack| is_label_value(rack));
    let racks: Vec<_> = racks.map(str::to_owned).collect();
    let racks = (!racks.is_empty()).then(|| by_label(rack_label, "In", Some(racks)));

    if let Some(places) = required_places(create, &hosts, racks.as_ref())? {
        require_one_of(affinity, &places);
    }
    if let Some(label) = create.profile().label().filter(|label| !label.is_empty()) {
        let term = match label.split_once('=') {
            Some((key, value)) => by_label(key, "In", Some(vec![value.into()])),
            None => by_label(label, "Exists", None),
        };
        require_one_of(affinity, &[term]);
    }
    // Naming a node that is gone would steer nothing, and could still keep an autoscaler away.
    let avoided: Vec<_> = node_names(create.avoided()).filter(|it| nodes.may_exist(it)).collect();
    if !avoided.is_empty() {
        require_one_of(affinity, &[by_node("NotIn", avoided, nodes)]);
    }

    let weights = HOST_WEIGHTS.rev().step_by(10).chain(std::iter::repeat(*HOST_WEIGHTS.start()));
    for (preference, weight) in hosts.into_iter().zip(weights).chain(racks.zip(Some(RACK_WEIGHT))) {
        let preferred = &mut affinity.preferred_during_scheduling_ignored_during_execution;
        preferred.get_or_insert_default().push(PreferredSchedulingTerm { preference, weight });
    }
    Ok(())
}

fn required_places(
    create: &Create,
    hosts: &[NodeSelectorTerm],
    racks: Option<&NodeSelectorTerm>,
) -> Result<Option<Vec<NodeSelectorTerm>>, String> {
    let racks = match create.relax() {
        _ if create.hosts().is_empty() && create.racks().is_empty() => return Ok(None),
        Locality::Host if !create.hosts().is_empty() => None,
        Locality::Host | Locality::Rack => racks,
        _ => return Ok(None),
    };
    let places: Vec<_> = hosts.iter().chain(racks).cloned().collect();
    if places.is_empty() {
        let (hosts, racks) = (create.hosts(), create.racks());
        return Err(format!("no node can bear the required host {hosts:?} or rack {racks:?}"));
    }
    Ok(Some(places))
}

/// Kubernetes ORs the terms and ANDs within one, so each term is paired with each choice.
fn require_one_of(affinity: &mut NodeAffinity, choices: &[NodeSelectorTerm]) {
    let required = &mut affinity.required_during_scheduling_ignored_during_execution;
    let terms = &mut required.get_or_insert_default().node_selector_terms;
    *terms = if terms.is_empty() {
        choices.to_vec()
    } else {
        terms.iter().flat_map(|term| choices.iter().map(move |choice| both(term, choice))).collect()
    };
}

fn both(one: &NodeSelectorTerm, other: &NodeSelectorTerm) -> NodeSelectorTerm {
    let join = |one: &Option<Vec<_>>, other: &Option<Vec<_>>| {
        unless_empty(one.iter().chain(other).flatten().cloned().collect())
    };
    NodeSelectorTerm {
        match_expressions: join(&one.match_expressions, &other.match_expressions),
        match_fields: join(&one.match_fields, &other.match_fields),
    }
}

/// Leaves out names that no node can have, for which the server would refuse the whole pod.
fn node_names(hosts: &[HostName]) -> impl Iterator<Item = String> {
    let names = hosts.iter().map(|host| host.as_str().trim_end_matches('.').to_ascii_lowercase());
    names.filter(|name| is_dns_subdomain(name))
}

/// Names each node by its label where that is known, and otherwise by the field, which takes
/// exactly one value.
fn by_node(
    operator: &str,
    names: impl IntoIterator<Item = String>,
    nodes: &NodeLabels,
) -> NodeSelectorTerm {
    let (mut values, mut fields) = (Vec::new(), Vec::new());
    for name in names {
        match nodes.value(&name) {
            Some(value) => values.push(value),
            None => fields.push(requirement(NODE_NAME, operator, Some(vec![name]))),
        }
    }
    let by_value = |values| vec![requirement(nodes.key(), operator, Some(values))];
    NodeSelectorTerm {
        match_expressions: unless_empty(values).map(by_value),
        match_fields: unless_empty(fields),
    }
}

fn unless_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}

fn by_label(key: &str, operator: &str, values: Option<Vec<String>>) -> NodeSelectorTerm {
    let expressions = vec![requirement(key, operator, values)];
    NodeSelectorTerm { match_expressions: Some(expressions), match_fields: None }
}

fn requirement(key: &str, operator: &str, values: Option<Vec<String>>) -> NodeSelectorRequirement {
    NodeSelectorRequirement { key: key.into(), operator: operator.into(), values }
}
