//! Notices when a config's files change.
//!
//! It polls, because inotify watches an inode: it misses a swapped symlink, which is how Kubernetes
//! and certbot replace a file, and it sees nothing on a network file system.

use std::time::Duration;

use crate::config::FileVersion;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct Watcher {
    /// As they were when they were last loaded, or tried.
    loaded: Vec<FileVersion>,
    last_seen: Vec<FileVersion>,
}

impl Watcher {
    pub fn new(loaded: Vec<FileVersion>) -> Self {
        Self { last_seen: loaded.clone(), loaded }
    }

    /// Also watches the files of a config that has failed to load, in place of any earlier one's.
    pub fn add_failed(&mut self, running: &[FileVersion], tried: &[FileVersion]) {
        let is_in = |files: &[FileVersion], wanted: &FileVersion| {
            files.iter().any(|file| file.path == wanted.path)
        };
        self.loaded.retain(|file| is_in(running, file) && !is_in(tried, file));
        self.loaded.extend_from_slice(tried);
    }

    pub async fn changed(&mut self) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let files = self.loaded.clone();
            let look = move || files.iter().map(|file| FileVersion::of(&file.path)).collect();
            if tokio::task::spawn_blocking(look)
                .await
                .is_ok_and(|current| self.has_settled(current))
            {
                return;
            }
        }
    }

    /// True once for each change, when two polls agree. Until then a file may be half written, or a
    /// new certificate may lack its key.
    fn has_settled(&mut self, current: Vec<FileVersion>) -> bool {
        let has_settled = current != self.loaded && current == self.last_seen;
        if has_settled {
            self.loaded.clone_from(&current);
        }
        self.last_seen = current;
        has_settled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_counts_once_and_only_when_the_file_has_stopped_changing() {
        let folder = tempfile::TempDir::new().unwrap();
        let path = folder.path().join("file");
        let mut watcher = Watcher::new(vec![FileVersion::of(&path)]);
        let polls = [None, Some("a"), Some("ab"), None, None].map(|text| {
            text.into_iter().for_each(|text| std::fs::write(&path, text).unwrap());
            watcher.has_settled(vec![FileVersion::of(&path)])
        });
        assert_eq!(polls, [false, false, false, true, false]);
    }
}
