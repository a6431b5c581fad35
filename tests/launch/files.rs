use wharfinger::ErrorKind;
use wharfinger::launch::{LaunchFile, LaunchSpec};

fn check(files: &[&str]) -> Result<(), ErrorKind> {
    LaunchSpec::default().with_files(files.iter().copied()).check().map_err(|error| error.kind())
}

#[test]
fn a_uri_is_taken_apart_and_its_link_defaults_to_the_file_name() {
    for (text, parts) in [
        ("hdfs://nn:8020/a/b.jar#c.jar", (Some("hdfs"), "nn:8020", "/a/b.jar", "c.jar")),
        ("file:/a/my dir/", (Some("file"), "", "/a/my dir/", "my dir")),
        ("hdfs:///a%20b?", (Some("hdfs"), "", "/a%20b?", "a%20b?")),
        ("https://h/b.zip?sig=a/b", (Some("https"), "h", "/b.zip", "b.zip")),
        ("logs/12:30.txt", (None, "", "logs/12:30.txt", "12:30.txt")),
        ("C:/data/x", (None, "", "C:/data/x", "x")),
        ("take#2.csv#in.csv", (None, "", "take#2.csv", "in.csv")),
    ] {
        let file = LaunchFile::new(text);
        assert_eq!((file.scheme(), file.authority(), file.path(), file.link()), parts);
    }
}

#[test]
fn two_files_with_one_link_name_are_an_error() {
    assert_eq!(check(&["a/app.jar", "b/app.jar"]), Err(ErrorKind::Conflict));
    assert_eq!(check(&["a#lib", "b#lib/b"]), Err(ErrorKind::Conflict));
    assert_eq!(check(&["a/app.jar", "b/app.jar#lib/app.jar", "c#lib/c"]), Ok(()));
}

#[test]
fn a_link_stays_below_the_working_directory() {
    for file in ["a#", "#a", "a#/etc/x", "a#../x", "a#b/../../x", "a#.", "a#b\nc", "hdfs://nn"] {
        assert_eq!(check(&[file]), Err(ErrorKind::Invalid), "{file}");
    }
}

#[test]
fn a_moved_file_keeps_its_link_and_forgets_its_size_and_time() {
    let file = LaunchFile::archive("env.tgz#env").with_size(5).with_modified_ms(9);
    assert_eq!((file.size(), file.modified_ms()), (Some(5), Some(9)));
    assert_eq!(file.with_uri("hdfs:///x.tgz"), LaunchFile::archive("hdfs:///x.tgz#env"));
}
