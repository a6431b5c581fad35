//! Registrations, restarts, attempts and the finish.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Wake;

use wharfinger::message::{
    BatchOutcome, Event, FinalReport, FinalStatus, ListId, Request, Session, View,
};
use wharfinger::transport::{ContainerStage::*, EmbeddedConfig, ResourceManager};
use wharfinger::{ClusterLimits, Exit, ExitCause, Time};

use crate::support::*;

fn next_attempt(app: &App) -> App {
    App::with(&app.cluster, app.cluster.next_attempt(app.cluster.now(), app.id()).unwrap())
}

#[test]
fn a_registration_brings_the_limits_and_every_rack() {
    let app = App::on(&cluster(View::Ask, 2));
    let racks = app.welcome.pick(|event| match event {
        Event::Node(node) => Some(format!("{} {}", node.host(), node.rack()?)),
        _ => None,
    });
    assert_eq!(racks, ["host1 rack1", "host2 rack1", "host3 rack2", "host4 rack2"]);
    assert_eq!(
        app.welcome.0[..2],
        [Event::Limits(ClusterLimits::new(size(2))), Event::ClusterSize(4)]
    );
    assert_eq!(app.welcome.0.last(), Some(&Event::Registered(Session::new(View::Ask))));
}

#[test]
fn a_restarted_manager_keeps_only_what_runs() {
    let mut app = App::on(&cluster(View::Ask, 1));
    app.running(1);
    let unlaunched = app.granted(9).remove(0);
    app.update(|batch| batch.with_blacklist(["host1".into()], []));
    app.cluster.restart_manager(Time::ZERO);

    assert_eq!(app.beat().outcome(), &BatchOutcome::RegistrationLost);
    assert_eq!((app.register().exits(), app.beat().exits()), (vec![], vec![]));
    assert_eq!((app.table(), app.cluster.blacklist(app.id())), (String::new(), vec![]));
    assert_eq!((app.launch(&unlaunched).refusals(), app.stages()), (1, vec![Running]));
}

#[test]
fn a_restarted_manager_names_the_present_attempts_containers_as_adopted() {
    let mut app = App::on(&cluster(View::Ask, 1));
    let adopted = Event::Adopted(app.running(1).remove(0));
    assert!(!app.register().0.contains(&adopted));
    app.cluster.restart_manager(Time::ZERO);
    assert!(app.register().0.contains(&adopted));
}

#[test]
fn an_exit_from_the_last_reply_comes_again_after_a_restart() {
    let mut app = App::on(&cluster(View::Ask, 1));
    let grant = app.running(1).remove(0);
    app.cluster.end_container(Time::ZERO, app.id(), grant.container(), Exit::from_code(1));
    assert_eq!(app.beat().exits(), [ExitCause::Failed]);
    app.cluster.restart_manager(Time::ZERO);
    assert_eq!((app.register().exits(), app.beat().exits()), (vec![], vec![ExitCause::Failed]));
}

#[test]
fn the_next_attempt_adopts_what_runs_and_the_last_is_shut_out() {
    let mut old = App::on(&cluster(View::Ask, 1));
    let running = old.running(1).remove(0);
    old.granted(1);
    let new = next_attempt(&old);
    assert!(new.welcome.0.contains(&Event::Adopted(running.clone())));
    assert!(new.welcome.0.contains(&Event::Registered(Session::new(View::Ask).with_attempt(2))));
    assert!(matches!(old.release(running.container()).0[..], [Event::ShutDown(_)]));
    assert_eq!((new.stages(), old.manager.poll_timeout()), (vec![Running], None));
}

#[test]
fn pending_creates_are_adopted_too() {
    let mut old = App::on(&cluster(View::Create, 1));
    (1..=5).for_each(|number| drop(old.send(Request::Create(order(number)))));
    let adopted = next_attempt(&old).welcome.pick(|event| match event {
        Event::Adopted(_) => Some(Running),
        Event::AdoptedPending(..) => Some(Pending),
        _ => None,
    });
    assert_eq!(adopted, [Running, Running, Running, Running, Pending]);
}

#[test]
fn containers_that_are_not_kept_end_with_their_attempt() {
    let mut old = App::on(&cluster(EmbeddedConfig::default().with_keep_containers(false), 1));
    old.running(2);
    assert_eq!(next_attempt(&old).stages(), []);
}

#[test]
fn silence_ends_an_attempt_and_the_last_attempt_ends_the_containers() {
    let config = EmbeddedConfig::default().with_session_expiry(10 * SECOND).with_max_attempts(1);
    let mut app = App::on(&cluster(config, 1));
    app.running(1);
    app.wait(9 * SECOND).beat();
    assert_eq!(app.wait(9 * SECOND).stages(), [Running]);
    assert!(matches!(app.wait(SECOND).hear().0[..], [Event::ShutDown(_)]));
    assert_eq!(app.stages(), []);
    assert!(app.cluster.next_attempt(Time::ZERO, app.id()).is_err());
}

#[test]
fn a_list_follows_the_next_heartbeat_and_the_known_exits() {
    let mut app = App::on(&cluster(View::Ask, 1));
    let grants = app.running(2);
    let [ended, live] = [0, 1].map(|index| grants[index].container().clone());
    app.cluster.end_container(Time::ZERO, app.id(), &ended, Exit::from_code(0));
    assert_eq!(app.send(Request::List(ListId::new(4))), Heard::default());
    let heard = app.ask(&[("*", 1)]);
    assert_eq!(heard.exits(), [ExitCause::Succeeded]);
    assert_eq!(heard.0.last(), Some(&Event::Listed(ListId::new(4), vec![live])));
}

#[test]
fn a_finish_is_confirmed_once_nothing_is_held() {
    let mut app = App::on(&cluster(View::Ask, 1).with_stop_delay(SECOND));
    app.running(9);
    let report = FinalReport::new(FinalStatus::Failed, "why");
    assert_eq!(app.send(Request::Finish(report.clone())), Heard::default());
    assert_eq!(app.wait(SECOND).hear().0, [Event::Finished]);
    assert_eq!((app.stages(), app.table()), (vec![], String::new()));
    assert_eq!(
        (app.cluster.final_report(app.id()), app.cluster.poll_timeout()),
        (Some(report), None)
    );
}

#[test]
fn one_applications_call_on_another_thread_wakes_the_one_that_it_serves() {
    #[derive(Default)]
    struct Count(AtomicUsize);
    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::SeqCst);
        }
    }

    let cluster = cluster(View::Create, 1);
    let (mut hog, mut waiting) = (App::on(&cluster), App::on(&cluster));
    (1..=4).for_each(|number| drop(hog.send(Request::Create(order(number)))));
    waiting.send(Request::Create(order(1)));
    let count = Arc::new(Count::default());
    waiting.manager.set_waker(count.clone().into());
    let finish = Request::Finish(FinalReport::new(FinalStatus::Succeeded, ""));
    std::thread::spawn(move || hog.send(finish)).join().unwrap();
    assert_eq!((count.0.load(Ordering::SeqCst), waiting.hear().grants().len()), (1, 1));
}

#[test]
fn a_late_copy_of_an_old_batch_is_not_applied_after_a_restart() {
    let mut app = App::on(&cluster(View::Ask, 1));
    let old = app.batch().with_blacklist(["host1".into()], []);
    app.send(Request::Update(old.clone()));
    app.update(|batch| batch.with_blacklist([], ["host1".into()]));
    app.cluster.restart_manager(Time::ZERO);
    app.register();
    assert!(matches!(app.send(Request::Update(old)).outcome(), BatchOutcome::Unknown(_)));
    assert_eq!(app.cluster.blacklist(app.id()), []);
}
