//! A real NATS server on loopback.

use std::process::Command;

use tempfile::TempDir;

use super::Running;
use crate::outside::free_port;

pub(crate) struct Nats {
    server: Option<Running>,
    pub url: String,
    folder: TempDir,
}

impl Nats {
    /// `more` is added to its configuration.
    pub(crate) fn start(more: &str) -> Self {
        let (folder, address) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", free_port()));
        std::fs::write(
            folder.path().join("conf"),
            format!("listen: {address}\njetstream {{ store_dir: storage }}\n{more}"),
        )
        .unwrap();
        let mut nats = Self { server: None, url: format!("nats://{address}"), folder };
        nats.restart();
        nats
    }

    pub(crate) fn kill(&mut self) {
        self.server = None;
    }

    pub(crate) fn lose_storage(&self) {
        std::fs::remove_dir_all(self.folder.path().join("storage")).unwrap();
    }

    pub(crate) fn restart(&mut self) {
        let mut command = Command::new("nats-server");
        command.args(["-c", "conf"]).current_dir(&self.folder);
        self.server.insert(Running::of(command, self.folder.path())).until_it_says("Server is ready");
    }

    pub(crate) fn has_stored(&self, text: &str) -> bool {
        let files = walkdir::WalkDir::new(self.folder.path().join("storage")).into_iter().flatten();
        files
            .filter_map(|file| std::fs::read(file.path()).ok())
            .any(|file| String::from_utf8_lossy(&file).contains(text))
    }
}
