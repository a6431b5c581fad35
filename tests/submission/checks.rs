use wharfinger::app::Submission;
use wharfinger::launch::LaunchSpec;
use wharfinger::{Bytes, ClusterLimits, Profile, ProfileId, Resources};

fn size(cores: u32, mib: u64) -> Resources {
    Resources::new().with_cores(cores).with_memory(Bytes::mib(mib))
}

fn limits() -> ClusterLimits {
    ClusterLimits::new(size(4, 8192)).with_memory_step(Bytes::mib(1024))
}

fn master(mib: u64) -> Profile {
    Profile::new(size(1, mib)).with_launch(LaunchSpec::new("master"))
}

fn problems(submission: &Submission) -> Vec<String> {
    let error = submission.check(&limits()).err();
    error.iter().flat_map(|error| error.problems()).map(ToString::to_string).collect()
}

#[test]
fn the_final_size_is_checked_for_master_and_workers_alike() {
    let full = master(8192).with_overhead(Bytes::mib(384));
    let why =
        "8576 MiB of memory is above the cluster's maximum of 8 GiB (8 GiB plus 384 MiB overhead)";
    let expected = [format!("master: {why}"), format!("worker profile 0: {why}")];
    assert_eq!(problems(&Submission::new("job", full.clone()).with_worker(full)), expected);

    let snug = master(7808).with_overhead(Bytes::mib(384));
    assert_eq!(Submission::new("job", snug.clone()).with_worker(snug).check(&limits()), Ok(()));
}

#[test]
fn overhead_is_added_to_the_ask_and_never_taken_off_the_heap() {
    let submission = Submission::new("job", master(1024));
    assert_eq!(submission.master().resources(), &size(1, 1024));
    assert_eq!(submission.master().container_size(), size(1, 1408));
    assert_eq!(submission.master_size(&limits()), size(1, 2048));
}

#[test]
fn every_problem_is_reported_at_once_and_only_once() {
    let spec = LaunchSpec::default().with_env("A B", "").with_file("mine/data");
    let greedy = Profile::new(size(5, 9000).with_named("gpu", 1)).with_slots(0);
    let submission = Submission::new("", Profile::default().with_launch(spec))
        .with_queue("")
        .with_max_attempts(0)
        .with_shared_file("shared/data")
        .with_shared_file("x#../x")
        .with_worker(greedy)
        .with_worker(Profile::default())
        .with_worker(Profile::default().with_id(ProfileId::new(1)));
    let expected = [
        "application name",
        "queue",
        "max_attempts",
        "shared files: link name `../x`",
        "master: there is no command",
        "master: variable name `A B`",
        "master: link name `data` is given to two files",
        "worker profile 0: profile `0` must have at least one slot",
        "worker profile 0: 5 cores",
        "worker profile 0: the cluster has no resource `gpu`",
        "worker profile 0: 9900 MiB",
        "worker profile 0: id `0` is used twice",
    ];
    let found = problems(&submission);
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    assert!(
        found.iter().zip(expected).all(|(found, start)| found.starts_with(start)),
        "{found:#?}"
    );
    assert_eq!(submission.check(&limits()).unwrap_err().to_string().lines().count(), 13);
}

#[test]
fn an_unmanaged_master_needs_no_command_and_no_container() {
    assert_eq!(Submission::unmanaged("job").check(&ClusterLimits::new(size(1, 128))), Ok(()));
}

#[test]
fn the_largest_size_is_refused_without_overflow() {
    assert_eq!(problems(&Submission::new("job", master(u64::MAX))).len(), 2);
}
