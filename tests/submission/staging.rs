use std::convert::Infallible;

use wharfinger::Profile;
use wharfinger::app::{StagingArea, Submission};
use wharfinger::launch::{LaunchFile, LaunchSpec, Visibility};

fn with_files(files: &[&str]) -> Profile {
    Profile::default().with_launch(LaunchSpec::new("run").with_files(files.iter().copied()))
}

fn is_copied(area: &StagingArea, uri: &str) -> bool {
    let plan = Submission::new("job", with_files(&[uri])).plan(area).unwrap();
    assert_eq!(plan.uploads().len() + plan.in_place().len(), 1);
    plan.uploads().len() == 1
}

#[test]
fn files_on_the_clusters_file_system_stay_where_they_are() {
    let area = StagingArea::new("hdfs://nn:8020/staging/app1");
    for uri in ["hdfs://nn:8020/lib/a", "HDFS://NN:8020/a", "hdfs:///a"] {
        assert!(!is_copied(&area, uri), "{uri}");
    }
    for uri in ["a", "/lib/a", "file:///a", "hdfs://other:8020/a", "hdfs://nn:9000/a", "s3a://nn/a"]
    {
        assert!(is_copied(&area, uri), "{uri}");
    }
}

#[test]
fn a_local_file_is_copied_unless_its_directory_is_said_to_be_shared() {
    let area =
        StagingArea::new("/mnt/staging/app1").with_readable("file:///opt/").with_readable("hdfs:/");
    for uri in ["/opt/a", "file:/opt/b/a", "/mnt/staging/app1/a", "hdfs://any/a"] {
        assert!(!is_copied(&area, uri), "{uri}");
    }
    for uri in ["/home/a", "opt/a", "/optional/a", "/opt/../home/a"] {
        assert!(is_copied(&area, uri), "{uri}");
    }
}

#[test]
fn each_source_is_copied_once_under_a_name_of_its_own_that_keeps_the_suffix() {
    let submission = Submission::new("job", with_files(&["a/env.tar.gz", "b/env.tar.gz#other"]))
        .with_worker(with_files(&["a/env.tar.gz#env", "my $file.zip"]));
    let plan = submission.plan(&StagingArea::new("/stage/")).unwrap();
    let copies: Vec<_> =
        plan.uploads().map(|copy| (copy.source().uri(), copy.destination())).collect();
    let expected = [
        ("a/env.tar.gz", "/stage/0-env.tar.gz"),
        ("b/env.tar.gz", "/stage/1-env.tar.gz"),
        ("my $file.zip", "/stage/2-my__file.zip"),
    ];
    assert_eq!(copies, expected);
}

#[test]
fn workers_get_the_shared_files_and_not_the_masters() {
    let submission = Submission::new("job", with_files(&["keytab"]))
        .with_worker(with_files(&["hdfs:///model"]))
        .with_shared_file(LaunchFile::new("lib.so").with_visibility(Visibility::Public));
    let plan = submission.plan(&StagingArea::new("hdfs:///stage")).unwrap();
    let staged = plan.finish(|file| Ok::<_, Infallible>(file.with_size(7))).unwrap();

    let file = |uri| LaunchFile::new(uri).with_size(7);
    let lib = file("hdfs:///stage/1-lib.so#lib.so").with_visibility(Visibility::Private);
    let of_master = [file("hdfs:///stage/0-keytab#keytab"), lib.clone()];
    assert_eq!(staged.spec_for(staged.master()).files(), of_master);
    assert_eq!(staged.spec_for(&staged.workers()[0]).files(), [file("hdfs:///model"), lib]);
}

#[test]
fn a_plan_needs_a_directory_sound_files_and_every_description() {
    let submission = Submission::new("job", with_files(&["a"]));
    for directory in ["", "/", "relative", "hdfs://nn"] {
        assert!(submission.plan(&StagingArea::new(directory)).is_err(), "{directory}");
    }
    let area = StagingArea::new("/stage");
    assert!(submission.clone().with_shared_file("b/a").plan(&area).is_err());
    assert_eq!(submission.plan(&area).unwrap().finish(|_| Err("gone")), Err("gone"));
}
