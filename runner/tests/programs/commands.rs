//! The README's program, for the suites of the transports. Only its transport and its commands differ.

use std::path::Path;

use wharfinger::app::{Application, ApplicationConfig};
use wharfinger::launch::LaunchSpec;
use wharfinger::task::Task;
use wharfinger::transport::ResourceManager;
use wharfinger_runner::{Error, Runner};

/// Runs a command that succeeds and one that fails once, both of which write to `directory`.
pub(crate) fn check(transport: impl ResourceManager + Send + 'static, directory: &Path) {
    let lines = ["echo a >>ran", "echo b >>ran; ! mkdir tried"]
        .map(|it| format!("cd '{}'; {it}", directory.display()));
    assert_eq!(run(transport, lines).unwrap(), "succeeded: 2 of 2 tasks succeeded");
    let ran = std::fs::read_to_string(directory.join("ran")).unwrap();
    assert_eq!(["a", "b"].map(|it| ran.matches(it).count()), [1, 2]);
}

fn run(
    transport: impl ResourceManager + Send + 'static,
    lines: [String; 2],
) -> Result<String, Error> {
    let runner = Runner::new(Application::new(ApplicationConfig::new())?, transport);
    let handle = runner.handle();
    for (id, line) in (0..).zip(lines) {
        handle.submit_command(Task::new(id), LaunchSpec::new("sh").with_args(["-c", &line]))?;
    }
    handle.finish_when_done();
    Ok(runner.run()?.to_string())
}
