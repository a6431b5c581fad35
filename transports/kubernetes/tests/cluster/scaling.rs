//! Following a target that moves.

use wharfinger::allocator::{Input, WorkerState};
use wharfinger::{Profile, Resources};

use crate::support::{App, Site};

#[test]
fn scaling_to_5_200_and_20_settles_at_each_and_never_passes_the_target() {
    let site = Site::new("scale", 4);
    let mut app = App::new(site.connect(site.config()), App::small());

    assert_eq!(app.want(5).settle(&site).len(), 5);
    assert_eq!(site.kubelet.take_creations(&site.pods()), Vec::from_iter(0..5));

    let workers = app.want(200).settle(&site);
    assert_eq!(workers.len(), 200);
    assert_eq!(site.kubelet.take_creations(&site.pods()), Vec::from_iter(5..200));

    app.want(20);
    for worker in &workers[20..] {
        app.tell(Input::StopWorker(*worker));
    }
    assert_eq!(app.settle(&site), workers[..20]);

    app.finish(&site);
    assert_eq!(site.kubelet.take_creations(&[]), [0; 0]);
}

#[test]
fn a_scale_down_takes_pending_pods_first() {
    let site = Site::new("pending-first", 1);
    let two_to_a_node = Profile::new(Resources::new().with_cores(4));
    let mut app = App::new(site.connect(site.config()), two_to_a_node);
    app.want(6).until_explained("2 of 6 running");
    app.until("all six pods", |_| (site.pods().len() == 6).then_some(()));
    let running = app.workers(WorkerState::Running);

    app.want(2);

    assert_eq!(app.settle(&site), running);
    app.finish(&site);
}

#[test]
fn replacing_every_worker_at_once_never_passes_the_target() {
    let site = Site::new("churn", 1);
    let mut app = App::running(&site, 30);

    for worker in app.workers(WorkerState::Running) {
        app.tell(Input::StopWorker(worker));
    }
    app.settle(&site);

    let live_at_creation = site.kubelet.take_creations(&site.pods());
    assert_eq!((live_at_creation.len(), live_at_creation.iter().max()), (60, Some(&29)));
    app.finish(&site);
}

#[test]
fn a_finish_in_the_middle_of_a_scale_up_leaves_no_pod() {
    let site = Site::new("early-finish", 1);
    let mut app = App::new(site.connect(site.config()), App::small());
    app.want(500).until("a first pod", |_| site.pods().pop());
    app.finish(&site);
}
