//! The rules that need a lost reply or a rare one, shown against a scripted daemon.

use std::sync::Arc;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use prost::Message;
use wharfinger::message::{
    Batch, BatchId, BatchItem, BatchOutcome, Event, FinalReport, FinalStatus, ListId, Location,
    NodeState, NodeUpdate, Registration, Request, Session, View,
};
use wharfinger::{Bytes, ExitCause, Locality, Profile, ProfileId, Resources};

use super::conversation::Conversation;
use super::nodes::Nodes;
use super::{asks, news, racks, rows};
use crate::config::YarnConfig;
use crate::credentials::Credentials;
use crate::ipc::stub::{Step, Stub};
use crate::ipc::{Channel, MASTER_PROTOCOL};
use crate::launch::Manifest;
use crate::manager::Manager;
use crate::proto;
use crate::sizes::Sizes;
use crate::testing::{
    PATIENCE, ada, busy_heartbeat, container, container_id, damaged, seeded, size, token, wait_for,
};

fn channel(stub: &Stub) -> Channel {
    Channel::new(vec![stub.address.clone()], MASTER_PROTOCOL, ada(), PATIENCE)
}

fn config(client: &Stub) -> YarnConfig {
    YarnConfig::from_properties([("yarn.resourcemanager.address", &client.address)]).unwrap()
}

struct Script {
    conversation: Conversation,
    scheduler: Stub,
}

impl Script {
    /// A first attempt that has registered. The scheduler takes `steps` from then on.
    fn registered(steps: impl IntoIterator<Item = Step>) -> Self {
        let mut script =
            Self::new(1, [registered()].into_iter().chain(steps), [one_node()], PATIENCE);
        script.register();
        script
    }

    fn new(
        attempt: i32,
        scheduler: impl IntoIterator<Item = Step>,
        client: impl IntoIterator<Item = Step>,
        node_expiry: Duration,
    ) -> Self {
        let scheduler = Stub::start(scheduler);
        let mut config = config(&Stub::start(client));
        config.node_expiry = node_expiry;
        let nodes = Arc::new(Nodes::new(
            &config,
            Manifest::default(),
            Credentials::new(),
            Default::default(),
        ));
        let session =
            Session::new(View::Ask).with_attempt(attempt.unsigned_abs()).with_max_attempts(3);
        let (attempt, client) =
            (container_id(attempt, 1).attempt, Manager::new(&config, None, Duration::ZERO));
        Self {
            conversation: Conversation::new(
                config,
                attempt,
                session,
                channel(&scheduler),
                client,
                nodes,
            ),
            scheduler,
        }
    }

    fn register(&mut self) -> Vec<Event> {
        self.conversation.serve(Request::Register(Registration::default()))
    }

    fn events(&mut self, batch: &Batch) -> Vec<Event> {
        self.conversation.serve(Request::Update(batch.clone()))
    }

    fn update(&mut self, batch: &Batch) -> BatchOutcome {
        match self.events(batch).pop() {
            Some(Event::Answered(id, outcome)) if id == batch.id() => outcome,
            other => panic!("the last event is {other:?}"),
        }
    }

    fn finish(&mut self) -> Vec<Event> {
        self.conversation.serve(Request::Finish(FinalReport::new(FinalStatus::Succeeded, "")))
    }

    fn sent(&self, call: usize) -> proto::AllocateRequest {
        self.scheduler.request(call)
    }

    /// The priority and count of each row.
    fn rows(&self, call: usize) -> Vec<(i32, i32)> {
        self.sent(call).asks.iter().map(|row| (row.priority.priority, row.containers)).collect()
    }
}

fn registered() -> Step {
    Step::reply(proto::RegisterResponse { maximum: size(8192, 4), ..Default::default() })
}

fn already_registered() -> Step {
    Step::throw(
        "InvalidApplicationMasterRequestException",
        "Application Master is already registered : x",
    )
}

fn one_node() -> Step {
    let report = proto::NodeReport {
        node: container(2).node,
        state: proto::NODE_RUNNING,
        ..Default::default()
    };
    Step::reply(proto::NodesResponse { nodes: vec![report] })
}

fn maximum(memory_mib: i64) -> Step {
    Step::reply(proto::NewApplicationResponse {
        maximum: size(memory_mib, 4),
        ..Default::default()
    })
}

/// The manager's list of containers, each given by its attempt and number.
fn listing(ids: &[(i32, i64)]) -> Step {
    let containers =
        ids.iter().map(|&(attempt, id)| proto::ContainerReport { id: container_id(attempt, id) });
    Step::reply(proto::ListResponse { containers: containers.collect() })
}

fn answer(response_id: i32) -> Step {
    Step::reply(proto::AllocateResponse { response_id, ..Default::default() })
}

fn beat(id: u64) -> Batch {
    Batch::new(BatchId::new(id))
}

fn wanting(batch: Batch, profile: &Profile, count: u32) -> Batch {
    batch.with_asks(profile, [(Locality::Anywhere, Location::Anywhere, count)])
}

fn small() -> Profile {
    Profile::new(Resources::new().with_cores(1).with_memory(Bytes::mib(512)))
}

#[test]
fn each_call_carries_the_id_of_the_last_reply() {
    let mut script = Script::registered([answer(i32::MAX), answer(0), answer(1)]);
    for id in 1..=3 {
        assert_eq!(script.update(&beat(id)), BatchOutcome::Applied);
    }
    assert_eq!([1, 2, 3].map(|call| script.sent(call).response_id), [0, i32::MAX, 0]);
}

#[test]
fn a_call_whose_reply_is_lost_goes_again_unchanged() {
    let mut script = Script::registered([Step::HangUp, answer(1)]);
    let batch = wanting(beat(1), &small(), 3);
    assert!(matches!(script.update(&batch), BatchOutcome::Unknown(_)));
    assert_eq!(script.update(&batch), BatchOutcome::Applied);
    assert_eq!(script.sent(1), script.sent(2));
    assert_eq!(script.scheduler.methods().len(), 3);
}

#[test]
fn a_new_batch_is_never_merged_into_a_retry() {
    let mut script = Script::registered([Step::HangUp, answer(1), answer(2)]);
    script.update(&wanting(beat(1), &small(), 3));
    assert_eq!(script.update(&wanting(beat(2), &small(), 5)), BatchOutcome::Applied);
    assert_eq!((script.rows(2), script.rows(3)), (vec![(1, 3)], vec![(1, 5)]));
    assert_eq!(script.sent(3).response_id, 1);
}

#[test]
fn a_batch_that_was_applied_is_not_applied_again() {
    let mut script = Script::registered([answer(1), answer(2)]);
    let batch = wanting(beat(1), &small(), 3);
    script.update(&batch);
    assert_eq!(script.update(&batch), BatchOutcome::Applied);
    assert_eq!(script.rows(2), []);
}

#[test]
fn a_restarted_manager_starts_the_ids_over() {
    let forgotten = Step::throw("ApplicationMasterNotRegisteredException", "");
    let mut script = Script::registered([answer(9), forgotten, registered(), answer(1)]);
    script.update(&beat(1));
    assert_eq!(script.update(&beat(2)), BatchOutcome::RegistrationLost);
    script.register();
    script.update(&beat(3));
    assert_eq!(script.sent(4).response_id, 0);
}

#[test]
fn ids_that_fall_out_of_step_lead_to_a_new_session_and_not_to_endless_retries() {
    let complaint = "Invalid responseId in AllocateRequest, expect responseId to be 4, but get 9";
    let complaint = Step::throw("InvalidApplicationMasterRequestException", complaint);
    let mut script = Script::registered([answer(9), complaint, already_registered(), answer(5)]);
    script.update(&beat(1));
    assert_eq!(script.update(&beat(2)), BatchOutcome::RegistrationLost);
    script.register();
    assert_eq!((script.update(&beat(3)), script.sent(4).response_id), (BatchOutcome::Applied, 4));
}

#[test]
fn a_lost_registration_reply_still_leads_to_a_session_with_limits() {
    let mut script =
        Script::new(1, [Step::HangUp, already_registered()], [maximum(2048), one_node()], PATIENCE);
    assert!(matches!(&script.register()[..], [Event::Failed(error)] if !error.is_fatal()));
    let events = script.register();
    let [Event::Limits(limits), .., Event::Registered(_)] = &events[..] else {
        panic!("{events:?}")
    };
    assert_eq!(limits.maximum().memory(), Bytes::gib(2));
}

#[test]
fn an_attempt_that_has_lost_its_inherited_node_tokens_makes_way_if_another_will_follow() {
    let goes_on = |attempt, listed: Option<Step>| {
        let client = listed.into_iter().chain([maximum(2048), one_node()]);
        let mut script =
            Script::new(attempt, [Step::HangUp, already_registered()], client, PATIENCE);
        script.register();
        match script.register().pop() {
            Some(Event::Registered(_)) => true,
            Some(Event::Failed(error))
                if error.is_fatal() && error.to_string().contains("tokens") =>
            {
                false
            }
            other => panic!("{other:?}"),
        }
    };
    assert!(!goes_on(2, Some(listing(&[(2, 1), (1, 2)]))));
    assert!(goes_on(2, Some(listing(&[(2, 1)]))));
    assert!(goes_on(3, None));
}

#[test]
fn registering_twice_cancels_what_the_first_session_asked() {
    let mut script = Script::registered([answer(1), already_registered(), answer(2)]);
    script.update(&wanting(beat(1), &small(), 3).with_blacklist(["bad".into()], []));
    script.register();
    script.update(&beat(2));
    assert_eq!((script.rows(3), script.sent(3).response_id), (vec![(1, 0)], 1));
    assert_eq!(script.sent(3).blacklist.removals, ["bad"]);
}

#[test]
fn a_later_attempt_lifts_the_blacklist_that_it_cannot_see() {
    let mut script = Script::new(2, [registered(), answer(1), answer(2)], [one_node()], PATIENCE);
    script.register();
    script.update(&beat(1));
    script.update(&beat(2));
    assert_eq!([1, 2].map(|call| script.sent(call).blacklist.removals), [vec!["h1"], vec![]]);
}

#[test]
fn a_changed_priority_cancels_the_row_under_the_old_one() {
    let mut script = Script::registered([answer(1), answer(2)]);
    script.update(&wanting(beat(1), &small(), 3));
    script.update(&wanting(beat(2), &small().with_priority(5), 3));
    assert_eq!(script.rows(2), [(1, 0), (-4, 3)]);
}

#[test]
fn a_wish_that_stops_at_its_rack_names_the_racks_hosts_while_it_is_overdue() {
    let (sizes, start) = (Sizes::new(&config(&Stub::start([])), size(8192, 4)), Instant::now());
    let mut told = asks::Told::default();
    for (host, rack) in [("near", "/a"), ("wished", "/a"), ("far", "/b")] {
        told.racks.learn(&NodeUpdate::new(host, NodeState::Usable).with_rack(rack));
    }
    let mut hosts_sent = |now, count: Option<u32>| {
        let places =
            [Location::Host("wished".into()), Location::Rack("/a".into()), Location::Anywhere];
        let rows = places.into_iter().filter_map(|place| Some((Locality::Rack, place, count?)));
        let request = told.request(now, &beat(1).with_asks(&small(), rows), &sizes).unwrap();
        told.applied(now, &request);
        let rows =
            request.asks.into_iter().filter(|row| !row.resource_name.starts_with(['/', '*']));
        let last_wins: std::collections::BTreeMap<_, _> =
            rows.map(|row| (row.resource_name, row.containers > 0)).collect();
        format!("{last_wins:?}")
    };
    let late = start + racks::HOST_WAIT;
    assert_eq!(hosts_sent(start, Some(2)), r#"{"wished": true}"#);
    assert_eq!(hosts_sent(start, None), "{}");
    assert_eq!(hosts_sent(late, None), r#"{"near": true, "wished": true}"#);
    assert_eq!(hosts_sent(late, None), "{}");
    assert_eq!(hosts_sent(late, Some(0)), r#"{"near": false, "wished": false}"#);
    assert_eq!(hosts_sent(late, Some(1)), r#"{"wished": true}"#);
}

#[test]
fn a_rejection_names_the_profile_that_caused_it() {
    let refuse = || Step::throw("InvalidResourceRequestException", "too large");
    let mut script = Script::registered([refuse(), answer(1), refuse()]);
    let batch = wanting(wanting(beat(1), &small(), 1), &small().with_id(ProfileId::new(4)), 1);
    let outcome = script.update(&batch);
    assert!(
        matches!(outcome, BatchOutcome::Rejected(BatchItem::Profile(id), _) if id.get() == 4),
        "{outcome:?}"
    );
    assert_eq!((script.rows(2), script.rows(3)), (vec![(1, 0)], vec![(1, 0)]));
}

#[test]
fn the_fair_schedulers_refusal_is_a_rejection_too() {
    let message = "org.apache.hadoop.yarn.exceptions.SchedulerInvalidResoureRequestException: Resource request is invalid";
    let refuse = || Step::throw("yarn.exceptions.YarnException", message);
    let mut script = Script::registered([refuse(), refuse(), answer(1)]);
    let outcome = script.update(&wanting(beat(1), &small(), 1));
    assert!(matches!(outcome, BatchOutcome::Rejected(BatchItem::Profile(_), _)), "{outcome:?}");
    assert_eq!((script.update(&beat(2)), script.rows(3)), (BatchOutcome::Applied, vec![]));
}

#[test]
fn the_limits_fall_with_a_refusal_and_rise_when_the_large_node_returns() {
    let refuse = || Step::throw("InvalidResourceRequestException", "too large");
    let large = proto::NodeReport {
        state: proto::NODE_RUNNING,
        capability: size(8192, 4),
        ..Default::default()
    };
    let back =
        Step::reply(proto::AllocateResponse { updated_nodes: vec![large], ..Default::default() });
    let scheduler = [registered(), refuse(), refuse(), back, answer(2)];
    let mut script = Script::new(1, scheduler, [one_node(), maximum(256), maximum(8192)], PATIENCE);
    script.register();
    let limits = [wanting(beat(1), &small(), 1), beat(2), beat(3)].map(|batch| {
        script.events(&batch).into_iter().find_map(|event| match event {
            Event::Limits(limits) => Some(limits.maximum().memory()),
            _ => None,
        })
    });
    assert_eq!(limits, [Some(Bytes::mib(256)), None, Some(Bytes::gib(8))]);
}

#[test]
fn a_gpu_is_asked_for_by_yarns_name_and_sizes_round_up() {
    let sizes = Sizes::new(&config(&Stub::start([])), size(8192, 4));
    let wish = Resources::new()
        .with_millicores(1001)
        .with_memory(Bytes::new((1 << 20) + 1))
        .with_named("gpu", 2);
    assert_eq!(sizes.to_yarn(&wish), Ok(size(2, 2)));
    assert!(wish.fits_within(&sizes.to_core(&size(2, 2))));
}

/// A master that was granted containers 2 to 4, all on `node`, and whose manager lists only 2.
fn short_of_two(node: &Stub, node_expiry: Duration) -> Script {
    let port = node.address.rsplit(':').next().unwrap().parse().unwrap();
    let node = proto::NodeId { host: "127.0.0.1".into(), port };
    let granted = proto::AllocateResponse {
        allocated: [2, 3, 4]
            .map(|id| proto::Container { node: node.clone(), ..container(id) })
            .into(),
        node_tokens: vec![proto::NodeToken { node, token: token("NMToken") }],
        ..Default::default()
    };
    // Enough for a heartbeat at every look, until a test gives up waiting.
    let turns = 0..10_000;
    let scheduler =
        [registered(), Step::reply(granted)].into_iter().chain(turns.clone().map(answer));
    let client = [one_node()].into_iter().chain(turns.map(|_| listing(&[(1, 1), (1, 2)])));
    let mut script = Script::new(1, scheduler, client, node_expiry);
    script.register();
    script.update(&beat(1));
    script
}

fn list(script: &mut Script) -> Option<Vec<wharfinger::ContainerId>> {
    script.conversation.serve(Request::List(ListId::new(1)));
    script.events(&beat(2)).into_iter().find_map(|event| match event {
        Event::Listed(_, containers) => Some(containers),
        _ => None,
    })
}

#[test]
fn a_short_list_is_held_back_until_the_nodes_have_had_their_time() {
    let silent = Stub::start([]);
    assert_eq!(list(&mut short_of_two(&silent, PATIENCE)), None);
    let mut script = short_of_two(&silent, Duration::ZERO);
    assert_eq!(wait_for(|| list(&mut script)), [container_id(1, 2).to_core()]);
}

#[test]
fn a_container_that_the_manager_does_not_list_is_kept_if_its_node_runs_it() {
    let status = |id, state| {
        let status =
            proto::ContainerStatus { id: container_id(1, id), state, ..Default::default() };
        Step::reply(proto::StatusResponse { statuses: vec![status] })
    };
    let node = Stub::start(Step::admit().into_iter().chain([status(3, 2), status(4, 3)]));
    let mut script = short_of_two(&node, Duration::ZERO);
    assert_eq!(wait_for(|| list(&mut script)), [2, 3].map(|id| container_id(1, id).to_core()));
}

#[test]
fn finishing_registers_again_if_it_must_and_repeats_until_confirmed() {
    let stored = |unregistered| Step::reply(proto::FinishResponse { unregistered });
    let forgotten = Step::throw("ApplicationMasterNotRegisteredException", "");
    let mut script = Script::registered([forgotten, registered(), stored(false), stored(true)]);
    assert_eq!(script.finish(), [Event::Finished]);
    assert_eq!(script.scheduler.methods().len(), 5);
}

#[test]
fn a_finish_is_not_confirmed_by_an_attempt_that_was_already_gone() {
    let mut script = Script::registered([Step::throw("SecretManager$InvalidToken", "gone")]);
    assert!(matches!(&script.finish()[..], [Event::Failed(error)] if error.is_fatal()));
}

#[test]
fn each_exit_status_has_its_cause() {
    use ExitCause::*;
    for (exit_status, diagnostics, cause) in [
        (0, "", Succeeded),
        (137, "", Failed),
        (-1, "", LaunchFailed),
        (-100, "Container released on a *lost* node", NodeLost),
        (-100, "Container released by application", Released),
        (-100, "Container expired since it was unused", Aborted),
        (-101, "", NodeFault),
        (-102, "", Preempted),
        (-103, "", LimitExceeded),
        (-104, "", LimitExceeded),
        (-105, "", Released),
        (-106, "", Aborted),
        (-107, "", Aborted),
        (-108, "", Preempted),
        (-109, "", LimitExceeded),
        (-110, "", Failed),
        (154, "", NodeFault),
        (154, "Exception from container-launch.", Failed),
    ] {
        let exit = news::exit(&proto::ContainerStatus {
            exit_status,
            diagnostics: diagnostics.into(),
            ..Default::default()
        });
        assert_eq!((exit.cause(), exit.code()), (cause, Some(exit_status)));
    }
}

#[test]
fn an_absent_exit_status_is_not_success() {
    let exit = news::exit(&proto::ContainerStatus::decode(&[][..]).unwrap());
    assert_eq!((exit.cause(), exit.code()), (ExitCause::LaunchFailed, None));
}

#[test]
fn a_reply_is_reported_whole_with_lost_nodes_after_exits() {
    let events = Script::registered([Step::reply(busy_heartbeat())]).events(&beat(1));
    let [
        Event::ClusterSize(3),
        Event::Adopted(_),
        Event::Granted(grant),
        Event::Exited(..),
        Event::Node(_),
        Event::Preemption(warning),
        Event::Answered(..),
    ] = &events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!((grant.profile(), grant.secret().is_some()), (ProfileId::DEFAULT, true));
    assert_eq!(warning.alternative().map(Resources::memory), Some(Bytes::gib(3)));
}

#[test]
fn a_damaged_heartbeat_that_still_decodes_gives_sound_events() {
    let sizes = Sizes::new(&config(&Stub::start([])), size(8192, 4));
    proptest!(seeded(), |(bytes in damaged(busy_heartbeat().encode_to_vec()))| {
        let response = proto::AllocateResponse::decode(bytes.as_slice()).unwrap_or_default();
        for container in response.allocated.iter().chain(&response.inherited) {
            let grant = news::grant(container, &sizes);
            prop_assert_eq!(proto::ContainerId::from_core(grant.container()), Some(container.id));
            prop_assert_eq!(grant.profile(), rows::profile_of(container.allocation_request_id));
        }
        for status in &response.completed {
            prop_assert_eq!(news::exit(status).cause() == ExitCause::Succeeded, status.exit_status == 0);
        }
        for warning in news::preemptions(&response.preemption.unwrap_or_default(), &sizes) {
            prop_assert!(!warning.containers().is_empty());
        }
    });
}
