//! Copies the files that an import read, as they lie in the imported folder.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::imported::ImportedHarness;
use crate::config::AgentCli;
use crate::error::Result;
use crate::git::UserRepository;
use crate::harness::layout::paths::AgentCliLayout;
use crate::store::{Blob, Tree, TreePath};

/// A link may lead to another link, and that one back again.
const MAX_LINKS_FOLLOWED: usize = 8;

impl ImportedHarness<'_> {
    /// Returns each file that the harness came from, and each link by which an agent CLI reaches one. Of a git
    /// repository only tracked files are returned, since an untracked settings file may hold keys that no agent may
    /// see.
    pub(crate) fn source_files(&self) -> Result<Tree> {
        let mut paths: BTreeSet<PathBuf> = self.origins.values().flatten().cloned().collect();
        paths.extend(self.passages.iter().map(|passage| passage.file.clone()));
        paths.extend(self.folder_instruction_paths());
        for layout in AgentCli::ALL.map(AgentCliLayout::of) {
            paths.extend(layout.locations().iter().flat_map(|location| self.files_under(Path::new(location))));
        }

        let repository = UserRepository::open(&self.root).ok();
        let mut files = Tree::default();
        for path in paths.iter().flat_map(|path| self.links_and_file_behind(path)) {
            let is_tracked = repository.as_ref().is_none_or(|repository| repository.is_tracked(&path));
            if is_tracked
                && let Some(name) = path.to_str().and_then(|name| name.parse::<TreePath>().ok())
                && let Some(blob) = self.load_source_file(&path)?
            {
                files.insert(name, blob);
            }
        }
        Ok(files)
    }

    /// Lists the links that are passed on the way to `path`, and then the file itself.
    fn links_and_file_behind(&self, path: &Path) -> Vec<PathBuf> {
        let mut passed = Vec::new();
        let mut current = self.root.join(path);
        for _ in 0..MAX_LINKS_FOLLOWED {
            let Some(link) = current.ancestors().filter(|part| part.is_symlink()).last() else { break };
            let folder = link.parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
            let (Ok(target), Ok(rest)) = (fs::read_link(link), current.strip_prefix(link)) else { break };
            passed.push(folder.join(link.file_name().unwrap_or_default()));
            current = folder.join(target).join(rest).components().collect();
        }
        passed.extend(current.canonicalize());
        passed.iter().filter_map(|path| Some(path.strip_prefix(&self.root).ok()?.to_owned())).collect()
    }

    /// Returns `None` for what is neither a link nor a file that a harness could hold.
    fn load_source_file(&self, path: &Path) -> Result<Option<Blob>> {
        let file = self.root.join(path);
        let metadata = file.symlink_metadata()?;
        if metadata.is_symlink() {
            let target = self.store.put_bytes(fs::read_link(file)?.as_os_str().as_bytes())?;
            return Ok(Some(Blob { link: true, ..target }));
        }
        let can_be_held = metadata.is_file() && metadata.len() <= self.limits.harness_bytes;
        can_be_held.then(|| self.store.put_file(&file)).transpose()
    }
}
