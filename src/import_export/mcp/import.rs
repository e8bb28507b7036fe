//! Works out the new text of `hone.yaml` for an import, and writes it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path};

use super::convert::{ConvertedServer, convert};
use super::insert::insert_entry;
use super::sources::{CliSettingsFile, SETTINGS_FILES};
use crate::api::import_export::NotCarried;
use crate::config::{self, McpServerSettings, Settings};
use crate::error::{Context, Result, ensure};
use crate::project::Project;
use crate::promotion::files::write_file;
use crate::store::Store;
use crate::text;

const MAX_NAME_CHARS: usize = 60;

#[derive(Default)]
pub(in crate::import_export) struct McpImport {
    /// The servers with these names are added to `hone.yaml`.
    pub added: BTreeSet<String>,
    /// This is true if `hone.yaml` will have any of the source's servers, even one that it had before.
    pub has_servers: bool,
    pub not_carried: Vec<NotCarried>,
    pub warnings: Vec<String>,
    /// This is the text of `hone.yaml` with the added servers.
    new_text: Option<String>,
}

impl McpImport {
    /// The servers go wherever the settings use `harness_folder`. This changes no file.
    pub(in crate::import_export) fn plan(
        source: &Path,
        harness_folder: &Path,
        project: &Project,
        settings: &Settings,
    ) -> Result<Self> {
        let root = source.canonicalize()?;
        let mut import = Self::default();
        for (file, cli) in SETTINGS_FILES {
            let found = CliSettingsFile::read(&root, file, cli).unwrap_or_else(|error| {
                import.report(file, format!("{error:#}"));
                CliSettingsFile::default()
            });
            if !found.other_keys.is_empty() {
                import.report(
                    file,
                    format!("only its MCP servers are carried, and not: {}", found.other_keys.join(", ")),
                );
            }
            for (name, entry) in &found.servers {
                let subject = format!("the MCP server `{}`", text::one_line(name, MAX_NAME_CHARS));
                let carried = convert(name, entry, cli, settings).and_then(|server| {
                    import.add(name, &server.settings, harness_folder, project)?;
                    Ok(server)
                });
                match carried {
                    Ok(ConvertedServer { settings, omissions }) => {
                        for omission in omissions {
                            import.report(file, format!("{subject} is carried without {omission}"));
                        }
                        import.warn_about_command(&subject, &settings.command, &root, project);
                    }
                    Err(error) => import.report(file, format!("{subject}: {error:#}")),
                }
            }
        }
        Ok(import)
    }

    pub(in crate::import_export) fn write(&self, project: &Project, store: &Store) -> Result<()> {
        let Some(new_text) = &self.new_text else { return Ok(()) };
        // If the file is a link, it stays one.
        let file = project.root.join(config::FILE).canonicalize()?;
        write_file(&file, store.put_bytes(new_text.as_bytes())?, store)
    }

    /// A server that the settings already have under this name is never replaced.
    fn add(&mut self, name: &str, server: &McpServerSettings, harness_folder: &Path, project: &Project) -> Result<()> {
        let mut text = match &self.new_text {
            Some(text) => text.clone(),
            None => fs::read_to_string(project.root.join(config::FILE)).context(config::FILE)?,
        };
        let settings = Settings::parse(&text)?;
        let places = places_that_use(harness_folder, &settings);
        ensure!(!places.is_empty(), "no domain in hone.yaml has the harness {}", harness_folder.display());

        let mut is_added = false;
        for domain in places {
            let of_domain = domain.and_then(|domain| settings.domains[domain].environment.mcp.get(name));
            if let Some(existing) = of_domain.or(settings.environment.mcp.get(name)) {
                self.has_servers = true;
                ensure!(existing == server, "hone.yaml has other settings under that name, which are kept");
                continue;
            }
            let mut path = domain.map_or(Vec::new(), |domain| vec!["domains", domain]);
            path.extend(["environment", "mcp", name]);
            text = insert_entry(&text, &path, &serde_json::to_value(server)?)
                .context("it cannot be added to hone.yaml as that is written, so add it by hand")?;
            is_added = true;
        }
        if is_added {
            Settings::parse(&text)?;
            self.new_text = Some(text);
            self.added.insert(name.into());
            self.has_servers = true;
        }
        Ok(())
    }

    fn warn_about_command(&mut self, subject: &str, command: &[String], source: &Path, project: &Project) {
        let mut warnings = Vec::new();
        for word in command {
            if source.join(word).is_file() && !project.root.join(word).is_file() {
                warnings.push(format!(
                    "{subject} names {word}, which only a task with that file has; for other tasks, copy it into this project"
                ));
            }
        }
        if let Some(program) = command.first()
            && ["npx", "uvx", "bunx", "pipx", "docker"].contains(&program.as_str())
        {
            warnings.push(format!(
                "{subject} starts through {program}, which can fetch nothing in a sandbox without network; see `hone help mcp`"
            ));
        }
        warnings.retain(|warning| !self.warnings.contains(warning));
        self.warnings.extend(warnings);
    }

    fn report(&mut self, file: &str, cause: String) {
        self.not_carried.push(NotCarried { path: file.into(), cause });
    }
}

/// Returns the names of the domains that have this harness. `None` stands for the top level.
fn places_that_use<'a>(harness_folder: &Path, settings: &'a Settings) -> Vec<Option<&'a str>> {
    let is_it = |folder: &Path| {
        let is_name = |part: &Component<'_>| *part != Component::CurDir;
        folder.components().filter(is_name).eq(harness_folder.components().filter(is_name))
    };
    if is_it(Path::new("harness")) {
        return vec![None];
    }
    let domains = settings.domains.iter().filter(|(_, domain)| domain.harness.as_deref().is_some_and(is_it));
    domains.map(|(name, _)| Some(name.as_str())).collect()
}
