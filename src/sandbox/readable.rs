//! Decides which of the host's paths a sandbox may read.

use std::path::{Path, PathBuf};

use crate::error::{Problem, Result};

/// Every unit may read programs, libraries, and the parts of `/etc` that they need. The rest of `/etc` can hold
/// secrets.
const SYSTEM_PATHS: [&str; 19] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/etc/alternatives",
    "/etc/fonts",
    "/etc/group",
    "/etc/hosts",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/magic",
    "/etc/mime.types",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/passwd",
    "/etc/ssl/certs",
];

/// A program in a Python virtual environment needs these parts of it.
pub(crate) const VIRTUAL_ENVIRONMENT_PARTS: [&str; 4] = ["bin", "lib", "lib64", "pyvenv.cfg"];

pub(crate) fn is_virtual_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").is_file()
}

/// Returns whether a unit may be shown a path that its program needs. Of the project and the tasks, only the parts of
/// a virtual environment may be shown, since those hold installed packages and cannot run from a copy.
pub(super) fn may_be_shown(path: &Path, private: &[PathBuf]) -> bool {
    let Ok(real) = path.canonicalize() else { return true };
    let is_installed = real.parent().is_some_and(is_virtual_environment)
        && VIRTUAL_ENVIRONMENT_PARTS.iter().any(|part| real.ends_with(part));
    let holds_private = private.iter().any(|private| private.starts_with(&real));
    if is_installed { !holds_private } else { !is_private(path, private) }
}

/// Returns the system's paths and the user's `extra` ones, without anything that is `private`.
pub(super) fn paths(extra: &[PathBuf], private: &[PathBuf]) -> Result<Vec<PathBuf>> {
    for path in extra {
        check_extra_path(path, private)?;
    }
    let mut readable = Vec::new();
    for path in SYSTEM_PATHS.iter().map(Path::new).chain(extra.iter().map(PathBuf::as_path)) {
        add_public_parts(path, private, &mut readable)?;
    }
    Ok(readable)
}

fn check_extra_path(path: &Path, private: &[PathBuf]) -> Result<(), Problem> {
    let refusal =
        |why: &str, hint| Problem::bad_input(format!("sandbox.read names {}, which {why}", path.display()), hint);
    if !path.is_absolute() || !path.exists() {
        return Err(refusal("is not the absolute path of something that exists", "correct it in hone.yaml"));
    }
    if is_private(path, private) {
        return Err(refusal("lies in the project or among the tasks", "move it elsewhere: agents must not see those"));
    }
    Ok(())
}

pub(super) fn is_system(path: &Path) -> bool {
    SYSTEM_PATHS.iter().any(|system| path == Path::new(system))
}

pub(crate) fn lies_in_system(path: &Path) -> bool {
    SYSTEM_PATHS.iter().any(|system| path.starts_with(system))
}

pub(super) fn is_private(path: &Path, private: &[PathBuf]) -> bool {
    path.canonicalize().is_ok_and(|real| private.iter().any(|private| real.starts_with(private)))
}

/// Adds `path` to `readable`. Landlock can only grant access and never take it away, so a folder that holds something
/// private is added child by child.
fn add_public_parts(path: &Path, private: &[PathBuf], readable: &mut Vec<PathBuf>) -> Result<()> {
    let Ok(real_path) = path.canonicalize() else { return Ok(()) };
    if is_private(path, private) {
        return Ok(());
    }
    let holds_private = private.iter().any(|private| private.starts_with(&real_path));
    if !holds_private {
        readable.push(path.to_owned());
        return Ok(());
    }
    for entry in path.read_dir()? {
        let child = entry?.path();
        // Following a link back up the tree would never end.
        let links_upwards =
            child.is_symlink() && child.canonicalize().is_ok_and(|target| real_path.starts_with(target));
        if !links_upwards {
            add_public_parts(&child, private, readable)?;
        }
    }
    Ok(())
}
