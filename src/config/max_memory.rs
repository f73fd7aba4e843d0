//! `max_memory`, and the container's limit that is its default.

use std::fs;
use std::path::Path;
use std::str::FromStr;

/// Kubernetes, Docker and systemd each write sizes in their own way. A unit without `i` is decimal.
const UNITS: [(&str, f64); 4] = [("k", 1.0), ("m", 2.0), ("g", 3.0), ("t", 4.0)];
/// Version 1 of cgroups states no limit as a number above this.
const NO_LIMIT: u64 = 1 << 60;

/// A size with a unit, such as `1GiB`, `512Mi` or `1.5 GB`, or else `off`.
pub struct MaxMemory(pub Option<usize>);

impl FromStr for MaxMemory {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        if matches!(lower.as_str(), "off" | "false" | "no" | "none") {
            return Ok(Self(None));
        }
        let size = lower.strip_suffix('b').unwrap_or(&lower);
        let (size, base) = size.strip_suffix('i').map_or((size, 1000_f64), |size| (size, 1024.0));
        let bytes = UNITS.into_iter().find_map(|(unit, power)| {
            Some(size.strip_suffix(unit)?.trim_end().parse::<f64>().ok()? * base.powf(power))
        });
        match bytes {
            Some(bytes @ 1.0..1e18) => Ok(Self(Some(bytes as usize))),
            _ => Err(format!(
                "`{text}` is not a size with a unit: write one like `512MiB` or `2GiB`, or `off`"
            )),
        }
    }
}

/// Returns the lowest memory limit of this process's cgroup and of those above it.
pub fn container_limit() -> Option<usize> {
    cgroup_limit(&fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

/// `memberships` has a line such as `0::/a/b` in version 2, and `4:memory:/a/b` in version 1.
fn cgroup_limit(memberships: &str, mount: &Path) -> Option<usize> {
    let hierarchies = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        match controllers {
            "" => Some((mount.to_owned(), group, "memory.max")),
            "memory" => Some((mount.join("memory"), group, "memory.limit_in_bytes")),
            _ => None,
        }
    });
    // A container may see only its own group, which it then finds at the root.
    let files = hierarchies.flat_map(|(root, group, file)| {
        Path::new(group).ancestors().map(move |group| root.join(group).join(file))
    });
    let limits = files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse::<u64>().ok());
    limits.filter(|&limit| limit < NO_LIMIT).min()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_needs_a_unit_and_may_be_spelled_in_any_usual_way() {
        let parse = |text: &str| text.parse().ok().map(|MaxMemory(bytes)| bytes);
        for text in ["1GiB", "1Gi", "1 gib", "1024MiB", "1048576 KiB"] {
            assert_eq!(parse(text), Some(Some(1 << 30)), "{text}");
        }
        assert_eq!(["1.5GB", "1500M"].map(parse), [Some(Some(1_500_000_000)); 2]);
        assert_eq!(parse("Off"), Some(None));
        for text in ["512", "0MiB", "-1GiB", "GiB", "1 GiBs", "infGiB", "nanM", "80%", ""] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn the_lowest_limit_above_the_process_counts_in_either_version() {
        let mount = tempfile::tempdir().unwrap();
        let write = |file: &str, limit: &str| {
            let path = mount.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{limit}\n")).unwrap();
        };
        let limit = |memberships| cgroup_limit(memberships, mount.path());
        write("a/b/memory.max", "max");
        write("memory/memory.limit_in_bytes", "9223372036854771712");
        assert_eq!(limit("4:memory:/a\n0::/a/b\n"), None);

        write("a/memory.max", "2000");
        write("other/memory.max", "10");
        assert_eq!(limit("0::/a/b\n"), Some(2000));
        write("memory/memory.limit_in_bytes", "1000");
        assert_eq!(limit("5:cpu:/other\n4:memory:/docker/id\n0::/\n"), Some(1000));
    }
}
