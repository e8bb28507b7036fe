//! The command line of a user's program, frozen together with the project's files that it names.
//!
//! The sandbox hides the project, so those files are copied into the sandbox's home folder.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::workspace::Workspace;
use crate::error::{Context, Outage, Result, ensure};
use crate::store::{Store, Tree, TreePath};
use crate::text;

/// The copies lie in this folder of the home folder.
pub(super) const COPIES_FOLDER: &str = ".programs";
const MAX_NAME_CHARS: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct CommandLine(Vec<CommandArgument>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum CommandArgument {
    Plain(String),
    /// The argument named a file of the project, whose copy has this path in the home folder.
    Copied {
        home: TreePath,
    },
}

impl CommandLine {
    /// Returns the command line, and the files to put in the home folder for it.
    pub(super) fn freeze(argv: &[String], project: &Path, store: &Store) -> Result<(Self, Tree)> {
        Self::freeze_if(argv, project, store, |_| true)
    }

    /// Works like `freeze`, but copies only the files that `is_copied` accepts.
    pub(super) fn freeze_if(
        argv: &[String],
        project: &Path,
        store: &Store,
        is_copied: impl Fn(&Path) -> bool,
    ) -> Result<(Self, Tree)> {
        let mut arguments = Vec::new();
        let mut copies = Tree::default();
        for (position, argument) in argv.iter().enumerate() {
            match path_of_copy(argument, position, project)? {
                Some(copy) if is_copied(&project.join(argument)) => {
                    let original = project.join(argument).canonicalize()?;
                    copies.insert(copy.clone(), store.put_file(&original)?);
                    arguments.push(CommandArgument::Copied { home: copy });
                }
                _ => arguments.push(CommandArgument::Plain(argument.clone())),
            }
        }
        Ok((Self(arguments), copies))
    }

    pub(super) fn argv(&self, home_folder: &str) -> Vec<String> {
        let resolve = |argument: &CommandArgument| match argument {
            CommandArgument::Plain(text) => text.clone(),
            CommandArgument::Copied { home } => format!("{home_folder}/{home}"),
        };
        self.0.iter().map(resolve).collect()
    }

    /// Returns the files that the command line names by an absolute path. The sandbox must let the program read them.
    pub(super) fn host_files(&self) -> Vec<PathBuf> {
        let paths = self.argv("").into_iter().map(PathBuf::from);
        paths.filter(|path| path.is_absolute() && path.is_file()).collect()
    }

    /// Checks that the program can be started in a workspace, and closes the workspace.
    pub(super) async fn check_program(&self, mut workspace: Workspace, store: &Store) -> Result<()> {
        let argv = self.argv(&workspace.instance.home);
        let program = argv.first().context("`run` is empty")?;
        let is_found = workspace.instance.has_program(program).await?;
        workspace.close(store).await?;
        ensure!(is_found, self.cannot_start("it is missing there, or not executable".into()));
        Ok(())
    }

    pub(super) fn cannot_start(&self, detail: String) -> Outage {
        Outage::NoProgram { program: self.display_name(), detail }
    }

    /// Returns a short form of the command line for messages.
    pub(super) fn display_name(&self) -> String {
        let line = self.argv("").join(" ");
        let without_copies_folder = line.replace(&format!("/{COPIES_FOLDER}/"), "");
        text::one_line(&without_copies_folder, MAX_NAME_CHARS)
    }
}

/// Returns where in the home folder the argument's file is copied, or `None` if it names no file of the project.
fn path_of_copy(argument: &str, position: usize, project: &Path) -> Result<Option<TreePath>> {
    let path = project.join(argument);
    let Some(file_name) = path.file_name().and_then(|name| name.to_str()) else { return Ok(None) };
    let belongs_to_project = Path::new(argument).is_relative() || path.starts_with(project);
    if !belongs_to_project || !path.is_file() {
        return Ok(None);
    }
    // Files keep their relative paths where they can, so that one can import another.
    let copy = match path_in_project(&path, project) {
        Some(relative) => relative,
        None => format!("{position}/{file_name}").parse::<TreePath>()?,
    };
    Ok(Some(copy.under(COPIES_FOLDER)))
}

fn path_in_project(path: &Path, project: &Path) -> Option<TreePath> {
    let relative = path.strip_prefix(project).ok()?;
    relative.to_str()?.parse().ok()
}
