//! Finds what an agent needs besides the files that its command line names: the rest of its own files, and the
//! virtual environment or `node_modules` that it is installed in.

use std::fs;
use std::path::{Path, PathBuf};

use crate::config::Limits;
use crate::error::{Context, Result, bail, ensure};
use crate::executor::command_line::COPIES_FOLDER;
use crate::harness;
use crate::sandbox::{VIRTUAL_ENVIRONMENT_PARTS, is_virtual_environment, lies_in_system};
use crate::store::{FileListing, Quota, Store, Tree, TreePath};

/// These parts of a project hold keys, answers or other runs' work.
const PRIVATE_NAMES: [&str; 4] = ["hone.yaml", ".hone", "library", "out"];

/// Adds a file or folder that the setting `files` lists to `copies`, under its path in the home folder.
pub(super) fn copy_listed(name: &str, project: &Path, limits: &Limits, store: &Store, copies: &mut Tree) -> Result<()> {
    let Ok(relative) = name.trim_start_matches("./").trim_end_matches('/').parse::<TreePath>() else {
        bail!("it is no file or folder within the project; name any other in sandbox.read");
    };
    let is_private = relative.split('/').next().is_some_and(|first| PRIVATE_NAMES.contains(&first));
    ensure!(!is_private, "it is hone's own, and no agent may see it");
    let path = project.join(&*relative).canonicalize().context("it cannot be opened")?;
    ensure!(!project.starts_with(&path), "it holds the whole project");
    let destination = relative.under(COPIES_FOLDER);
    if !path.is_dir() {
        copies.insert(destination, store.put_file(&path)?);
        return Ok(());
    }
    let quota = Quota { bytes: limits.task_bytes, files: limits.task_files, setting: "task" };
    let is_left_out = |inner: &Path| {
        let whole = path.join(inner);
        // npm's `.bin` holds only links, which cannot be copied and which no import needs.
        harness::is_ignored_file(inner) || is_virtual_environment(&whole) || whole.ends_with("node_modules/.bin")
    };
    let listing = FileListing::of(&path, quota, is_left_out)?;
    if let Some(skipped) = listing.skipped.first() {
        bail!("{skipped}");
    }
    copies.insert_under(&destination, &store.put_files(&listing.files)?);
    Ok(())
}

/// A program in a virtual environment cannot run from a copy, so it is named by its absolute path.
pub(super) fn with_absolute_path(argument: &str, project: &Path) -> String {
    let path = project.join(argument.trim_start_matches("./"));
    if path.is_file() && is_in_virtual_environment(&path) { path.display().to_string() } else { argument.into() }
}

pub(super) fn is_in_virtual_environment(file: &Path) -> bool {
    virtual_environment_of(file).is_some()
}

/// Returns the paths that the sandbox must show for these files of this machine to run.
pub(super) fn readable_paths(named_files: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for file in &named_files {
        // A tool such as pipx links a program into the PATH, while a virtual environment links its Python out.
        let real_file = file.canonicalize().unwrap_or_else(|_| file.clone());
        if let Some(root) = virtual_environment_of(file).or_else(|| virtual_environment_of(&real_file)) {
            folders.extend(VIRTUAL_ENVIRONMENT_PARTS.map(|part| root.join(part)));
            folders.extend(base_python_folders(root));
        } else if let Some(packages) = real_file.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
            folders.push(packages.to_owned());
        } else if let Some(bin) = real_file.parent() {
            folders.extend(python_folders(bin));
        }
    }
    folders.retain(|folder| folder.exists());
    // A link in a folder that is mounted already cannot be mounted again.
    let is_in_folder = |file: &PathBuf| folders.iter().any(|folder| file.starts_with(folder));
    let loose_files: Vec<PathBuf> = named_files.into_iter().filter(|file| !is_in_folder(file)).collect();
    [folders, loose_files].concat()
}

/// A virtual environment keeps its programs one folder down, in `bin`.
fn virtual_environment_of(program: &Path) -> Option<&Path> {
    let bin = program.parent().filter(|folder| folder.ends_with("bin"))?;
    bin.parent().filter(|root| is_virtual_environment(root))
}

/// Returns the folders of the Python that a virtual environment was made from, by both of the paths that lead to it.
fn base_python_folders(root: &Path) -> Vec<PathBuf> {
    let settings = fs::read_to_string(root.join("pyvenv.cfg")).unwrap_or_default();
    let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
    let home = pairs.find(|(key, _)| key.trim() == "home").map(|(_, folder)| PathBuf::from(folder.trim()));
    let real_bin = root.join("bin/python").canonicalize().ok().and_then(|python| Some(python.parent()?.to_owned()));
    home.iter().chain(&real_bin).flat_map(|bin| python_folders(bin)).collect()
}

/// Returns `bin` and the `lib` beside it if they are those of a whole Python, such as one of uv, pyenv or conda.
/// The system's own folders are left out, since in a container they would cover the image's.
fn python_folders(bin: &Path) -> Vec<PathBuf> {
    let lib = bin.with_file_name("lib");
    let has_standard_library =
        lib.read_dir().into_iter().flatten().flatten().any(|entry| entry.path().join("os.py").is_file());
    let is_own_folder = bin.is_absolute() && bin.ends_with("bin") && !lies_in_system(bin);
    if is_own_folder && has_standard_library { vec![bin.to_owned(), lib] } else { Vec::new() }
}
