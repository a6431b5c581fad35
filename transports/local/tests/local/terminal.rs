//! Workers of a master that has a terminal.
#![cfg(target_os = "linux")]

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use wharfinger::launch::LaunchSpec;
use wharfinger::{Exit, ExitCause};

use crate::support::*;

#[test]
#[ignore = "another test runs this as a process"]
fn master() {
    let Some(dir) = helper_dir() else { return };
    rustix::process::setsid().unwrap();
    let far_end = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    unlockpt(&far_end).unwrap();
    // The first terminal that a session's leader opens becomes the session's.
    let name = ptsname(&far_end, Vec::new()).unwrap();
    let _terminal = std::fs::File::open(OsStr::from_bytes(name.as_bytes())).unwrap();
    // Closing it would hang this process up before it could give its result.
    std::mem::forget(far_end);
    let mut host = Host::start(config(&dir));

    let own_group = "setpgrp; open my $tty, '<', '/dev/tty'; <$tty>";
    let askers = [
        sh("read answer </dev/tty"),
        sh("stty -echo </dev/tty; true"),
        sh("trap : TTIN; cat /dev/tty; true"),
        LaunchSpec::new("perl").with_args(["-e", own_group]),
    ];
    for asker in askers {
        let exit = host.run(asker);
        assert_eq!(exit.cause(), ExitCause::Failed);
        assert!(exit.diagnostics().contains("tried to use the terminal"), "{exit}");
    }
    assert_eq!(host.run(sh("echo writing is allowed >/dev/tty")), Exit::from_code(0));
}

#[test]
fn a_worker_that_asks_at_the_terminal_fails_with_the_reason() {
    let dir = tempfile::tempdir().unwrap();
    assert_passes(&mut helper("terminal::master", dir.path()));
}
