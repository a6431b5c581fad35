use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use wharfinger::app::Submission;
use wharfinger_yarn::{SharedDirectory, Staging};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn others_can_read_a_copy_by_its_random_path_unless_it_is_for_the_owner_only() {
    let (home, id) = (tempfile::tempdir().unwrap(), "application_1_0001".parse().unwrap());
    let source = home.path().join("source");
    fs::write(&source, "").unwrap();
    fs::set_permissions(home.path(), fs::Permissions::from_mode(0o750)).unwrap();
    let submission = Submission::unmanaged("modes").with_shared_file(source.to_str().unwrap());

    let names =
        [(false, 0o644, 0o711), (true, 0o600, 0o700)].map(|(owner_only, file, directory)| {
            let root = home.path().join(format!("{owner_only}/staging"));
            let mut staging = SharedDirectory::new(root).with_owner_only(owner_only);
            let plan = submission.plan(&staging.create(id).unwrap()).unwrap();
            let upload = plan.uploads().next().unwrap();
            staging.upload(upload).unwrap();
            let copy = Path::new(upload.destination());
            let modes = Vec::from_iter(copy.ancestors().take(6).map(mode));
            assert_eq!(modes, [file, directory, directory, directory, directory, 0o750]);
            copy.parent().unwrap().file_name().unwrap().to_owned()
        });
    assert_ne!(names[0], names[1]);
}

#[test]
#[cfg(feature = "hdfs")]
fn a_directory_on_hdfs_is_named_in_full_or_refused() {
    let config =
        wharfinger_yarn::YarnConfig::from_properties([("fs.defaultFS", "hdfs://home/")]).unwrap();
    let directory = |root| {
        let staging = wharfinger_yarn::HdfsDirectory::new(&config, root);
        staging.map(|staging| staging.directory("application_1_0001".parse().unwrap()))
    };
    assert_eq!(directory("hdfs:///a/").unwrap(), "hdfs://home/a/application_1_0001");
    assert_eq!(directory("hdfs://nn:9000/a").unwrap(), "hdfs://nn:9000/a/application_1_0001");
    for root in ["/local", "hdfs://nn", "s3a://bucket/a"] {
        assert!(directory(root).unwrap_err().to_string().contains(root));
    }
}
