//! hone's own layout: `DOMAIN/TASK/` holds `task.md`, and perhaps `task.yaml`, `files/` and `key/`.

use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::folder::TaskFolder;
use super::interface::{FolderLayout, ParsedTask};
use super::own_repository;
use crate::config::{Timeout, yaml};
use crate::error::{Context, Result, ensure};
use crate::task::drafts::{
    DraftCollector, ENVIRONMENT_FIELD, EnvironmentDraft, TaskEnvironmentKeys, TaskFields, take_name,
};
use crate::task::hidden_tests::{CommitFix, HiddenTests};
use crate::task::inputs::InputSpec;

const KNOWN_ENTRIES: [&str; 4] = ["task.md", "task.yaml", "files", "key"];

pub(super) struct OwnLayout;

/// `task.yaml` is parsed into this type so that a mistake in it is reported with its line.
/// `expecting` is the wording of the error for a file that is not a map.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Keys")]
#[expect(dead_code, reason = "all values but the environment are taken from the untyped form")]
struct TaskYamlKeys {
    outputs: Option<IgnoredAny>,
    check: Option<String>,
    timeout: Option<Timeout>,
    revision: Option<String>,
    repository: Option<PathBuf>,
    date: Option<String>,
    environment: Option<TaskEnvironmentKeys>,
    answer: Option<IgnoredAny>,
    grader: Option<IgnoredAny>,
    rubric: Option<IgnoredAny>,
    tests: Option<HiddenTests>,
    fix: Option<CommitFix>,
    relevant: Option<IgnoredAny>,
    gold: Option<IgnoredAny>,
}

impl FolderLayout for OwnLayout {
    fn marker(&self) -> &'static str {
        "task.md"
    }

    fn read(&self, folder: &TaskFolder<'_>, collector: &mut DraftCollector<'_>) -> Result<ParsedTask> {
        let task_yaml = if folder.has("task.yaml") { folder.read_text("task.yaml")? } else { String::new() };
        let TaskYaml { mut fields, environment } = parse_task_yaml(&task_yaml, folder.path).context("task.yaml")?;
        let dockerfile = environment.as_ref().and_then(|environment| environment.settings.dockerfile.as_ref());
        for name in folder.children("") {
            ensure!(name != "task.yml", "rename task.yml to task.yaml");
            let builds_the_image = dockerfile.is_some_and(|dockerfile| dockerfile.starts_with(&name));
            if !KNOWN_ENTRIES.contains(&name.as_str()) && !builds_the_image {
                let path = folder.path.join(name);
                let notice = format!("{}: not given to the agent, whose inputs belong in files/", path.display());
                collector.notices().add(notice);
            }
        }
        let mut visible = Vec::from_iter(folder.contents_input("files")?);
        if let Some(Value::String(repository)) = fields.shift_remove("repository") {
            visible.extend(own_repository::locate(Path::new(&repository), folder.path, collector.options)?);
        }
        let date = take_name(&mut fields, "date")?.map(|date| parse_date(&date)).transpose().context("task.yaml")?;
        let inputs = InputSpec {
            visible,
            hidden: Vec::from_iter(folder.named_input("key", "key")?),
            revision: take_name(&mut fields, "revision")?,
        };
        let fields = TaskFields { environment, date, ..TaskFields::split(fields).context("task.yaml")? };
        let prompt = folder.read_text("task.md")?;
        ensure!(
            !has_fields_in_front_matter(&prompt),
            "the agent would see the front matter of task.md; move it to task.yaml"
        );
        Ok(ParsedTask { domain: folder.names.parent(), id: folder.names.own(), prompt, fields, inputs })
    }
}

struct TaskYaml {
    fields: Map<String, Value>,
    environment: Option<Box<EnvironmentDraft>>,
}

fn parse_task_yaml(text: &str, folder: &Path) -> Result<TaskYaml> {
    let environment_keys = yaml::parse::<Option<TaskYamlKeys>>(text)?.and_then(|keys| keys.environment);
    let environment = environment_keys.map(|keys| keys.into_draft_from_yaml(text, folder)).transpose()?;
    let mut fields = yaml::parse::<Option<Map<String, Value>>>(text)?.unwrap_or_default();
    fields.shift_remove(ENVIRONMENT_FIELD);
    Ok(TaskYaml { fields, environment })
}

/// Returns the Unix time of a date, which may come with a time of day. Without an offset, that is in UTC.
fn parse_date(date: &str) -> Result<u64> {
    let completions = ["", "Z", "T00:00:00Z"].map(|ending| format!("{date}{ending}"));
    let time = completions.iter().find_map(|text| text.parse::<DateTime<Utc>>().ok());
    let seconds = time.and_then(|time| u64::try_from(time.timestamp()).ok());
    seconds.context("`date` must be written as 2025-03-31 or 2025-03-31T14:30:00Z")
}

fn has_fields_in_front_matter(prompt: &str) -> bool {
    let Some((front_matter, _)) = yaml::front_matter(prompt) else { return false };
    yaml::parse::<Map<String, Value>>(front_matter).is_ok_and(|fields| !fields.is_empty())
}

#[cfg(test)]
mod tests {
    use super::parse_date;

    #[test]
    fn a_date_may_come_with_a_time_and_an_offset() {
        for date in ["1970-01-02", "1970-01-02 00:00:00", "1970-01-02T05:30:00+05:30", "1970-01-01T20:00:00-0400"] {
            assert_eq!(parse_date(date).unwrap(), 86_400, "{date}");
        }
        assert!(parse_date("02/01/1970").is_err());
    }
}
