//! The cores and memory that this process may use.

use std::fs;
use std::path::Path;

use wharfinger::{Bytes, Resources};

pub(crate) fn size() -> Resources {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let memory = system.total_memory().min(memory_limit(Path::new("/")).unwrap_or(u64::MAX));
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    Resources::new().with_millicores(cores * 1000).with_memory(Bytes::new(memory))
}

/// The tightest limit of this process's control group and of those above it, in version 1 or 2.
/// Slurm and systemd set theirs far below the top of the tree.
fn memory_limit(root: &Path) -> Option<u64> {
    let read =
        |path: &Path| fs::read(path).ok().map(|it| String::from_utf8_lossy(&it).into_owned());
    let groups = read(&root.join("proc/self/cgroup"))?;
    let mounts = read(&root.join("proc/self/mountinfo"))?;
    let limits = mounts.lines().filter_map(|mount| {
        let (place, kind) = mount.split_once(" - ")?;
        let (controller, file) = match kind.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => ("", "memory.max"),
            ["cgroup", _, options] if lists(options, "memory") => {
                ("memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let group = groups.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            lists(controllers, controller).then_some(Path::new(group))
        })?;
        // A container has only its own part of the tree mounted.
        let mut place = place.split(' ').skip(3).map(unescape);
        let (part, mount_point) = (place.next()?, place.next()?);
        let top = root.join(mount_point.trim_start_matches('/'));
        let levels = group.strip_prefix(part).unwrap_or(Path::new("")).ancestors();
        levels.filter_map(|level| read(&top.join(level).join(file))?.trim().parse().ok()).min()
    });
    limits.min()
}

fn lists(list: &str, item: &str) -> bool {
    list.split(',').any(|listed| listed == item)
}

/// The list of mounts has spaces and backslashes in octal, and systemd's names are full of the latter.
fn unescape(path: &str) -> String {
    path.replace(r"\040", " ").replace(r"\134", r"\")
}

#[cfg(test)]
mod tests {
    use super::*;

    const V2: &str = "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";

    fn limit(groups: &str, mounts: &str, limits: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        };
        write("proc/self/cgroup", groups);
        write("proc/self/mountinfo", mounts);
        limits.iter().for_each(|(file, limit)| write(&format!("sys/fs/cgroup/{file}"), limit));
        memory_limit(root.path())
    }

    #[test]
    fn the_tightest_limit_on_the_way_up_counts() {
        let limits = [
            ("jobs/memory.max", "9000"),
            ("jobs/7/memory.max", "4000"),
            ("jobs/7/step/memory.max", "max"),
            ("jobs/8/memory.max", "1000"),
        ];
        assert_eq!(limit("0::/jobs/7/step", V2, &limits), Some(4000));
        assert_eq!(limit("0::/", V2, &limits), None);
    }

    #[test]
    fn version_1_has_a_tree_for_each_controller() {
        let mounts = "37 36 0:33 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n\
                      40 36 0:36 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n\
                      46 36 0:42 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw";
        let limits = [
            ("memory/memory.limit_in_bytes", "9223372036854771712"),
            ("memory/job/memory.limit_in_bytes", "4000"),
            ("memory/other/memory.limit_in_bytes", "1000"),
        ];
        assert_eq!(limit("5:cpu:/other\n4:memory:/job\n0::/", mounts, &limits), Some(4000));
    }

    #[test]
    fn a_container_sees_its_own_group_at_the_top() {
        let limits = [("memory.max", "4000"), ("inner/memory.max", "3000")];
        assert_eq!(limit("0::/", V2, &limits), Some(4000));
        let part = r"30 23 0:26 /box\134x2d1 /sys/fs/cgroup ro - cgroup2 cgroup rw";
        assert_eq!(limit(r"0::/box\x2d1/inner", part, &limits), Some(3000));
    }
}
