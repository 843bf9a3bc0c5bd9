//! The memory limit that a container or a service manager has set for this process.

use std::fs;
use std::path::Path;

/// Version 1 cgroups write "no limit" as a number near 2^63.
const UNLIMITED_BYTES: u64 = 1 << 60;

pub fn cgroup_limit() -> Option<u64> {
    lowest_limit(&fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

/// The lowest limit on the process's groups and those above them.
pub fn lowest_limit(memberships: &str, mount: &Path) -> Option<u64> {
    let limit_in = |membership: &str| {
        let (controllers, group) = membership.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            "memory" => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read =
            |group| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(read).min()
    };
    memberships.lines().filter_map(limit_in).min().filter(|&bytes| bytes < UNLIMITED_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_the_process_applies() {
        let mount = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = mount.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        write("pod/memory.max", "1000\n");
        write("pod/server/memory.max", "max\n");
        write("memory/memory.limit_in_bytes", "9223372036854771712\n");
        assert_eq!(lowest_limit("0::/pod/server\n", mount.path()), Some(1000));
        assert_eq!(lowest_limit("4:memory:/\n3:cpu:/pod\n0::/\n", mount.path()), None);
    }
}
