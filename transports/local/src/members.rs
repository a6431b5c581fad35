//! The live members of process groups.
//!
//! Signal 0 cannot tell: it also reaches zombies, which stay for ever where nothing reaps orphans.

use std::fs;
use std::io;
use std::process::{Command, Stdio};

use rustix::process::Pid;

use crate::turn::Turn;

pub(crate) fn of(groups: &[Pid]) -> io::Result<Vec<Pid>> {
    if cfg!(target_os = "linux") { from_proc(groups) } else { from_ps(groups) }
}

fn from_proc(groups: &[Pid]) -> io::Result<Vec<Pid>> {
    let mut members = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let entry = entry?;
        let Some(id) = entry.file_name().to_str().and_then(parse_id) else { continue };
        let stat = match fs::read(entry.path().join("stat")) {
            Ok(stat) => stat,
            Err(error) if crate::turn::is_shortage(&error) => return Err(error),
            // It has just ended, or is another user's and hidden.
            Err(_) => continue,
        };
        // The program's name comes first, in brackets, and may hold anything.
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        members.extend(is_live_in(groups, fields.next(), fields.nth(1)).then_some(id));
    }
    Ok(members)
}

fn from_ps(groups: &[Pid]) -> io::Result<Vec<Pid>> {
    let mut ps = Command::new("/bin/ps");
    ps.args(["-A", "-o", "pid=", "-o", "stat=", "-o", "pgid="]).stdout(Stdio::piped());
    let output = Turn::with(|_| ps.spawn())?.wait_with_output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!("ps ended with {}", output.status)));
    }
    let member = |line: &str| {
        let mut fields = line.split_whitespace();
        parse_id(fields.next()?).filter(|_| is_live_in(groups, fields.next(), fields.next()))
    };
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(member).collect())
}

fn is_live_in(groups: &[Pid], state: Option<&str>, group: Option<&str>) -> bool {
    state.is_some_and(|state| !state.starts_with(['Z', 'X']))
        && group.and_then(parse_id).is_some_and(|group| groups.contains(&group))
}

fn parse_id(text: &str) -> Option<Pid> {
    text.parse().ok().filter(|id| *id > 0).and_then(Pid::from_raw)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::process::CommandExt;

    use rustix::process::{WaitId, WaitIdOptions, waitid};

    use super::*;

    #[test]
    fn both_sources_list_the_living_and_no_zombie() {
        let mut living =
            Command::new("cat").stdin(Stdio::piped()).process_group(0).spawn().unwrap();
        let group = Pid::from_child(&living);
        let mut zombie = Command::new("true").process_group(group.as_raw_pid()).spawn().unwrap();
        let unreaped = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&zombie)), unreaped).unwrap();

        assert_eq!(from_proc(&[group]).unwrap(), [group]);
        assert_eq!(from_ps(&[group]).unwrap(), [group]);

        zombie.wait().and(living.wait()).unwrap();
    }
}
