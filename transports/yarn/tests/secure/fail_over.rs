//! One manager takes over from the other.

use std::sync::mpsc;
use std::{io, thread};

use wharfinger::app::{ApplicationState, StagingArea, Submission, Upload};
use wharfinger::message::FinalStatus;
use wharfinger_yarn::{ApplicationId, HdfsDirectory, Staging};

use crate::harness::{Cluster, PATIENCE, Reaper, TestCluster, profile, shell, text, wait_until};
use crate::support::run::{GATED, Run};

#[test]
fn in_mid_run_no_copy_is_lost_and_none_runs_twice() {
    let cluster = Cluster::take();
    let (active, standby) = cluster.active().unwrap();
    let mut run = Run::start(&cluster, "-n 5 --parallel 3", GATED);
    run.await_starts(3);
    cluster.control(&["kill", active]);
    cluster.control(&["activate", standby]);
    run.await_running(1);
    let mut client = cluster.client();
    wait_until("the nodes to report the containers", || {
        client.report(run.id).unwrap().containers() == 1 + 3
    });
    assert_eq!(run.starts().len(), 3);
    run.succeeds();
    assert_eq!(run.copies_started(), [0, 1, 2, 3, 4]);
    assert_eq!(client.report(run.id).unwrap().status().attempt(), 1);
}

/// Stops a submission once it has its id, until the test lets it go on.
#[derive(Debug)]
struct Held {
    staging: HdfsDirectory,
    reached: mpsc::Sender<ApplicationId>,
    released: mpsc::Receiver<()>,
}

impl Staging for Held {
    fn create(&mut self, application: ApplicationId) -> io::Result<StagingArea> {
        self.reached.send(application).unwrap();
        self.released.recv_timeout(PATIENCE).unwrap();
        self.staging.create(application)
    }

    fn upload(&mut self, upload: &Upload) -> io::Result<()> {
        self.staging.upload(upload)
    }

    fn clean(&mut self, application: ApplicationId) -> io::Result<()> {
        self.staging.clean(application)
    }
}

#[test]
fn during_a_submission_and_during_a_kill_each_takes_effect_once() {
    let cluster = Cluster::take();
    let (first, second) = cluster.active().unwrap();
    let master = shell(r#"cat input >>"$1"; sleep 600"#).with_arg(text(&cluster.scratch("starts")));
    let submission = Submission::new("once", profile(128, master))
        .with_shared_file(cluster.write("input", "started\n"));

    let ((reached, has_id), (release, released)) = (mpsc::channel(), mpsc::channel());
    let staging = cluster.hdfs_staging(&cluster.config());
    let mut client = cluster.client().with_staging(Held { staging, reached, released });
    let submitting = thread::spawn(move || client.submit(&submission));
    let id = has_id.recv_timeout(PATIENCE).unwrap();
    let _reaper = Reaper(cluster.client(), id);
    cluster.control(&["deactivate", first]);
    release.send(()).unwrap();
    wait_until("the upload", || {
        cluster.list("/").iter().any(|entry| entry.ends_with(&id.to_string()))
    });
    assert!(!submitting.is_finished() && cluster.active().is_none());
    cluster.control(&["activate", second]);
    assert_eq!(submitting.join().unwrap().unwrap(), id);
    wait_until("the master to start", || !cluster.read_scratch("starts").is_empty());

    // The client is connected, so its kill is sent, and dies unread with the manager.
    let mut client = cluster.client();
    assert_eq!(client.report(id).unwrap().status().state(), ApplicationState::Accepted);
    cluster.control(&["freeze", second]);
    let killing = thread::spawn(move || client.kill(id, "no longer needed"));
    let staged_meanwhile = cluster.staged();
    cluster.control(&["kill", second]);
    cluster.control(&["activate", first]);
    killing.join().unwrap().unwrap();
    assert_eq!((staged_meanwhile, cluster.staged()), (1, 0));
    let result = cluster.follow(id);
    assert_eq!(result.status(), FinalStatus::Killed);
    assert!(result.diagnostics().contains("no longer needed"), "{result}");
    assert_eq!(cluster.read_scratch("starts"), "started\n");
}
