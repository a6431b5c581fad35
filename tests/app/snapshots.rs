//! A new attempt of the master goes on where the last one died.

use serde_json::{Value, json};
use wharfinger::allocator::{Allocator, AllocatorConfig, DefaultAllocator, Policies};
use wharfinger::app::{
    Application, ApplicationConfig, ApplicationMaster, ApplicationSnapshot, MasterConfig, Phase,
};
use wharfinger::message::{Action, Event, FinalStatus, Request, Session, View};
use wharfinger::sim::SimCluster;
use wharfinger::task::{ScalingConfig, Task};
use wharfinger::transport::{Driver, EmbeddedConfig};
use wharfinger::{ErrorKind, Exit, Profile, ProfileId, Time};

use crate::commands::{Processes, commands, config, exits, spec};
use crate::scenario::{Scenario, VIEWS, cluster, gpu_node, pool, secs};

const FIXTURE: &str = include_str!("../fixtures/application_v1.json");
const MASTER_FIXTURE: &str = include_str!("../fixtures/master_v1.json");

fn keeping(view: View) -> SimCluster {
    cluster(EmbeddedConfig::new(view).with_keep_containers(true).with_max_attempts(100), 3)
}

fn stored(run: &Scenario) -> String {
    serde_json::to_string(&run.app.save(run.now).unwrap()).unwrap()
}

fn take_over(run: &mut Scenario, app: Application) {
    run.driver = Driver::new(run.cluster.next_attempt(run.now, run.id).unwrap());
    run.app = app;
}

fn restart(run: &mut Scenario, stored: &str, config: ApplicationConfig, incarnation: u32) {
    let snapshot = serde_json::from_str(stored).unwrap();
    take_over(run, Application::restore(snapshot, config, run.now, incarnation).unwrap());
}

#[test]
fn adopted_containers_are_matched_to_their_commands_so_none_runs_twice() {
    for view in VIEWS {
        let log = Processes::default();
        let mut run = commands(log.on(keeping(view), |task, _, _| exits(5 + task % 7, 0)), 8, 60);
        for incarnation in 2..12 {
            let saved = stored(run.wait(secs(4)));
            // Some commands end while no master is there to hear of it.
            run.now += secs(2);
            restart(&mut run, &saved, config(8), incarnation);
        }
        assert_eq!(run.finish().to_string(), "succeeded: 60 of 60 tasks succeeded");
        assert_eq!(log.count(), 60, "{view:?}");
    }
}

#[test]
fn a_launch_that_was_saved_and_never_sent_runs_once_in_the_next_attempt() {
    for view in VIEWS {
        let log = Processes::default();
        let mut run = commands(log.on(keeping(view), |_, _, _| exits(5, 0)), 4, 4);
        let saved = loop {
            let now = run.now;
            let crash =
                run.driver.step_with(now, &mut run.app, |app| match app.master().workers().len() {
                    0 => Ok(()),
                    _ => Err(serde_json::to_string(&app.save(now).unwrap()).unwrap()),
                });
            match crash {
                Err(saved) => break saved,
                Ok(()) => run.now = run.driver.poll_timeout(&run.app).unwrap(),
            }
        };
        assert_eq!(log.count(), 0);
        restart(&mut run, &saved, config(4), 2);
        assert_eq!((run.finish().status(), log.count()), (FinalStatus::Succeeded, 4), "{view:?}");
    }
}

#[test]
fn with_no_snapshot_an_adopted_command_is_stopped_and_its_exit_credited_to_no_task() {
    for view in VIEWS {
        let log = Processes::default();
        let mut run = commands(log.on(keeping(view), |_, _, _| exits(30, 0)), 2, 2);
        let old = run.wait(secs(10)).containers();
        let mut fresh = Application::new(config(2)).unwrap();
        fresh.submit_command(run.now, Task::new(7), spec(7)).unwrap();
        take_over(&mut run, fresh);
        let live = run.wait(secs(10)).containers();
        assert!(live.len() == 1 && old.iter().all(|old| old.id() != live[0].id()), "{view:?}");
        assert_eq!((run.finish().status(), log.hosts_of(7).len()), (FinalStatus::Succeeded, 1));
    }
}

#[test]
fn workers_and_their_running_tasks_survive_and_new_ids_are_higher() {
    for view in VIEWS {
        let scaling = ScalingConfig::default().with_max(6);
        let config = ApplicationConfig::new().with_workers(Profile::default(), scaling);
        let mut run = Scenario::new(keeping(view), config.clone());
        let saved = stored(run.submit(0..2).wait(secs(6)));
        let workers = run.app.master().workers();
        restart(&mut run, &saved, config, 2);
        assert_eq!(run.wait(secs(1)).app.master().workers(), workers);
        assert_eq!(run.submit(2..30).finish().status(), FinalStatus::Succeeded);
        assert_eq!(run.starts.len(), 30);
        assert!(run.starts.iter().any(|start| start.worker().incarnation() == 2));
    }
}

#[test]
fn an_application_that_was_finishing_finishes_with_the_same_report() {
    let mut run = commands(keeping(View::Ask), 2, 2);
    run.wait(secs(5));
    run.app.finish(run.now, FinalStatus::Killed, "enough");
    let saved = stored(&run);
    restart(&mut run, &saved, config(2), 2);
    assert_eq!(run.wait(secs(60)).report().to_string(), "killed: enough");
}

#[test]
fn the_version_1_files_still_load() {
    let now = Time::from_secs(5);
    let app =
        Application::restore(serde_json::from_str(FIXTURE).unwrap(), config(2), now, 2).unwrap();
    assert_eq!(
        app.progress().to_string(),
        "1 succeeded, 0 failed, 0 cancelled, 2 running, 1 waiting"
    );
    assert_eq!(app.master().workers().len(), 2);

    let saved = serde_json::from_str(MASTER_FIXTURE).unwrap();
    let master = ApplicationMaster::restore(saved, MasterConfig::new(), now, |saved| {
        DefaultAllocator::restore(saved, AllocatorConfig::default(), Policies::default(), now, 2)
    });
    let master = master.unwrap();
    assert_eq!((master.phase(), master.progress()), (Phase::Registering, 0.25));
    assert_eq!(master.explain(ProfileId::DEFAULT).counts().running(), 2);
}

#[test]
fn a_damaged_or_newer_snapshot_is_a_clear_error() {
    let edited = |pointer: &str, value: Value| {
        let mut stored: Value = serde_json::from_str(FIXTURE).unwrap();
        *stored.pointer_mut(pointer).unwrap() = value;
        serde_json::from_value::<ApplicationSnapshot>(stored)
    };
    assert!(edited("/version", json!(3)).unwrap_err().to_string().contains("newer"));
    for (pointer, value) in [
        ("/commands", json!([])),
        ("/commands", json!(null)),
        ("/commands/0/task", json!(99)),
        ("/profiles", json!([])),
        ("/profiles/0/slots", json!(0)),
        ("/master/progress_millionths", json!(2_000_000)),
    ] {
        let restored =
            Application::restore(edited(pointer, value).unwrap(), config(2), Time::ZERO, 2);
        assert_eq!(restored.err().map(|error| error.kind()), Some(ErrorKind::Stored), "{pointer}");
    }
}

#[test]
fn an_attempt_that_began_with_no_snapshot_reuses_no_id_and_can_be_restored_in_turn() {
    let fresh = || Application::new(ApplicationConfig::new()).unwrap();
    let mut run = Scenario::of(keeping(View::Ask), fresh());
    run.submit(0..1).wait(secs(5));
    take_over(&mut run, fresh());
    // The adopted worker reports the old attempt at the same task while the new one runs.
    assert_eq!(run.submit(0..1).wait(secs(7)).starts.len(), 2);
    assert_eq!(run.app.progress().running(), 1);

    let saved = run.app.save(run.now).unwrap();
    let incarnation = saved.next_incarnation();
    assert_eq!(incarnation, 3);
    Application::restore(saved, ApplicationConfig::new(), run.now, incarnation).unwrap();
}

#[test]
fn work_and_ends_that_were_not_polled_are_in_the_snapshot() {
    let mut run = Scenario::new(keeping(View::Create), pool(1, ScalingConfig::fixed(2))).endless();
    let holder = run.submit(0..1).wait(secs(5)).succeed_holding(0, "shuffle").start_of(0).worker();
    run.app.worker_lost(run.now, holder, Exit::from_code(137));
    run.submit(1..2);
    run.driver.step(run.now, &mut run.app);
    let saved = stored(&run);
    restart(&mut run, &saved, ApplicationConfig::new(), 2);
    assert_eq!(run.wait(secs(5)).start_of(1).number(), 1);
    let news = ["task 0 succeeded", "lost the data of 1 key", "failed (code 137)"];
    assert_eq!(news.map(|words| run.told(words)), [1; 3]);
}

#[test]
fn layers_that_disagree_are_refused() {
    let config =
        config(2).with_workers(Profile::default().with_id(ProfileId::new(1)), ScalingConfig::new());
    for launched in [false, true] {
        let mut run = Scenario::new(cluster(View::Create, launched.into()), config.clone());
        run.app.submit_command(run.now, Task::new(0), spec(0)).unwrap();
        let mut saved: Value = serde_json::from_str(&stored(run.wait(secs(1)))).unwrap();
        saved["master"]["allocator"]["containers"][0]["profile"] = 1.into();
        let restored = Application::restore(
            serde_json::from_value(saved).unwrap(),
            config.clone(),
            run.now,
            2,
        );
        assert_eq!(restored.unwrap_err().kind(), ErrorKind::Stored);
    }
}

#[test]
fn a_cluster_that_died_with_its_application_is_not_mistaken_for_the_new_one() {
    let mut old =
        commands(Processes::default().on(keeping(View::Ask), |_, _, _| exits(5, 0)), 4, 8);
    let snapshot = old.wait(secs(8)).app.save(Time::from_secs(8)).unwrap();
    let app = Application::restore(snapshot, config(4), Time::ZERO, 2).unwrap();
    let mut run =
        Scenario::of(Processes::default().on(keeping(View::Ask), |_, _, _| exits(5, 0)), app);
    assert_eq!(run.finish().to_string(), "succeeded: 8 of 8 tasks succeeded");
    assert!(run.now < Time::from_secs(30), "{}", run.now);
}

#[test]
fn the_managers_id_for_the_application_outlasts_a_restart() {
    let mut master =
        ApplicationMaster::new(MasterConfig::new(), DefaultAllocator::default()).unwrap();
    let session = Session::new(View::Offer).with_application_id("framework-7");
    master.handle_event(Time::ZERO, Event::Registered(session)).unwrap();
    let saved = postcard::to_allocvec(&master.save(Time::ZERO).unwrap()).unwrap();
    let mut master = ApplicationMaster::restore(
        postcard::from_bytes(&saved).unwrap(),
        MasterConfig::new(),
        Time::ZERO,
        |saved| {
            DefaultAllocator::restore(
                saved,
                AllocatorConfig::new(),
                Policies::default(),
                Time::ZERO,
                2,
            )
        },
    )
    .unwrap();
    let Some(Action::Request(Request::Register(registration))) = master.poll_action(Time::ZERO)
    else {
        panic!("it does not register")
    };
    assert_eq!(registration.application_id(), Some("framework-7"));
}

#[test]
fn version_2_opens_with_and_without_field_names_and_its_work_gets_done() {
    let named: ApplicationSnapshot =
        serde_json::from_str(include_str!("../fixtures/application_v2.json")).unwrap();
    assert_eq!(
        postcard::from_bytes(include_bytes!("../fixtures/application_v2.postcard")),
        Ok(named.clone())
    );
    let app = Application::restore(named, ApplicationConfig::new(), Time::ZERO, 2).unwrap();
    let cluster = cluster(View::Create, 3).with_workload(|launch| match launch.spec().argv() {
        [] => Default::default(),
        _ => exits(10, 0),
    });
    cluster.add_node(Time::ZERO, gpu_node("gpus")).unwrap();
    let mut run = Scenario::of(cluster, app);
    run.app.release_hold(run.now, "shuffle");
    assert_eq!(run.finish().to_string(), "succeeded: 11 of 11 tasks succeeded");
}
