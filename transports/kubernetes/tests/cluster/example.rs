//! The README's program and the example `kubernetes_commands`, on pods.

use std::fs;
use std::process::{Child, Command, Stdio};

use crate::support::{PROCESS_IMAGE, Site, eventually, example_program};

/// A run of the example program.
struct Run(Child);

impl Run {
    /// Starts `commands`, in which `$DIR` is a directory of the test's own.
    fn start(site: &Site, commands: &[&str], options: &[&str]) -> Self {
        fs::create_dir_all(site.path("dir")).unwrap();
        let text = commands.join("\n").replace("$DIR", site.path("dir").to_str().unwrap());
        fs::write(site.path("commands"), text).unwrap();
        let config = site.write_file("config", &site.config().with_image(PROCESS_IMAGE));
        let mut command = Command::new(example_program());
        command.arg("--kubeconfig").arg(site.kubeconfig()).arg("--config").arg(config);
        command.args(["--name", site.name]).args(options).arg(site.path("commands"));
        let log = fs::File::create(site.path("log")).unwrap();
        Self(
            command
                .stdin(Stdio::null())
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        )
    }

    /// The exit code, and all that was printed.
    fn wait(mut self, site: &Site) -> (Option<i32>, String) {
        let status = eventually("the example to end", || self.0.try_wait().unwrap());
        (status.code(), fs::read_to_string(site.path("log")).unwrap())
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// The lines that the commands wrote to `$DIR/ran`, sorted.
fn ran(site: &Site) -> Vec<String> {
    let text = fs::read_to_string(site.path("dir/ran")).unwrap_or_default();
    let mut lines: Vec<_> = text.lines().map(String::from).collect();
    lines.sort();
    lines
}

#[test]
fn the_example_runs_each_command_once_and_retries_a_failure() {
    let site = Site::new("example", 3);
    let commands = [
        "echo a >>$DIR/ran",
        "echo $(echo b) >>$DIR/ran",
        "echo c >>$DIR/ran; test -e $DIR/tried || { touch $DIR/tried; exit 3; }",
        "echo d >>$DIR/ran",
        "echo e >>$DIR/ran",
    ];

    let (code, printed) = Run::start(&site, &commands, &["--jobs", "2"]).wait(&site);

    assert_eq!(code, Some(0), "{printed}");
    assert!(printed.contains("(code 3)"), "{printed}");
    assert_eq!(ran(&site), ["a", "b", "c", "c", "d", "e"]);
    assert!(site.pods().is_empty());
    let live_at_creation = site.kubelet.take_creations(&[]);
    assert_eq!(live_at_creation.len(), 6);
    assert!(live_at_creation.iter().all(|live| *live < 2), "{live_at_creation:?}");
}

#[test]
fn the_example_fails_when_a_command_keeps_failing() {
    let site = Site::new("example-fails", 1);
    let commands = ["echo a >>$DIR/ran; exit 9", "echo b >>$DIR/ran"];

    let (code, printed) = Run::start(&site, &commands, &["--attempts", "2"]).wait(&site);

    assert_eq!(code, Some(1), "{printed}");
    assert_eq!(ran(&site), ["a", "a", "b"]);
    assert!(site.pods().is_empty());
}

#[test]
fn a_killed_example_resumes_and_runs_no_command_again() {
    let site = Site::new("example-resumes", 1);
    let gated =
        |name| format!("echo {name} >>$DIR/ran; until test -e $DIR/go-{name}; do sleep 0.1; done");
    let open = |name| fs::write(site.path(&format!("dir/go-{name}")), "").unwrap();
    let commands = ["a", "b", "c"].map(gated);
    let (commands, state) = (commands.each_ref().map(String::as_str), site.path("state"));
    let options = ["--jobs", "2", "--state", state.to_str().unwrap()];
    let first = Run::start(&site, &commands, &options);
    eventually("two commands to start", || (ran(&site) == ["a", "b"]).then_some(()));
    drop(first);
    open("a");
    eventually("one to end unseen", || {
        site.pods()
            .into_iter()
            .filter_map(|pod| pod.status?.phase)
            .find(|phase| phase == "Succeeded")
    });

    let second = Run::start(&site, &commands, &options);
    eventually("the third to start", || (ran(&site).len() >= 3).then_some(()));
    open("b");
    open("c");

    let (code, printed) = second.wait(&site);
    assert_eq!(code, Some(0), "{printed}");
    assert_eq!(ran(&site), ["a", "b", "c"]);
    assert!(site.pods().is_empty());
}

#[test]
fn the_readmes_program_runs_with_only_its_transport_changed() {
    let site = Site::new("readme", 2);
    fs::create_dir_all(site.path("dir")).unwrap();
    crate::readme::check(site.connect(site.config().with_image(PROCESS_IMAGE)), &site.path("dir"));
}
