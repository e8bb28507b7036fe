//! A skill or a subagent: front matter that says when to use it, then its instructions.

use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::config::yaml;
use crate::text;
use crate::text::pattern;

#[derive(Serialize)]
pub(crate) struct Document {
    /// From its path, which is what the agent asks for.
    pub name: String,
    pub description: String,
    pub body: String,
    /// From its front matter.
    pub declared_name: Option<String>,
    /// Whether it has its name and a description, in front matter that is YAML as it stands.
    pub is_well_formed: bool,
}

impl Document {
    pub(crate) fn parse(name: &str, text: &str) -> Self {
        let (front, body) = yaml::front_matter(text).unwrap_or(("", text));
        let fields: Map<String, Value> =
            yaml::parse(front).or_else(|_| yaml::parse(&quote_values(front))).unwrap_or_default();
        let field = |key| fields.get(key)?.as_str().map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
        let description = field("description").unwrap_or_default();
        let is_well_formed =
            yaml::parse::<Value>(front).is_ok() && field("name").as_deref() == Some(name) && !description.is_empty();
        Self { is_well_formed, name: name.into(), description, body: body.trim().into(), declared_name: field("name") }
    }
}

/// How a skill departs from the Agent Skills format, which other tools hold it to more strictly than hone does.
pub(super) fn departures(skill: &[u8]) -> Vec<String> {
    const KEYS: [&str; 6] = ["name", "description", "license", "compatibility", "metadata", "allowed-tools"];
    static FANCY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^\s*(?:- |[\w-]+:\s)?\s*[\[{&*!]"));
    let text = text::unix_lines(&String::from_utf8_lossy(skill));
    let Some((front, _)) = yaml::front_matter(&text).filter(|_| text.starts_with("---")) else {
        return vec!["its very first bytes must be the `---` of its front matter".into()];
    };
    let Ok(fields) = yaml::parse::<Map<String, Value>>(front) else {
        return vec!["its front matter is not valid YAML; put a value that holds `: ` in quotes".into()];
    };
    let unknown = fields.keys().filter(|key| !KEYS.contains(&key.as_str()));
    let is_short = |value: &Value| value.as_str().is_some_and(|text| text.chars().count() <= 500);
    let faults = [
        (front.contains("---"), "its front matter may not hold `---`"),
        (
            FANCY.is_match(front),
            "its front matter may have no [list], {map}, anchor or tag; put such a value in quotes",
        ),
        (
            !fields.get("compatibility").is_none_or(is_short),
            "its `compatibility` must be a text of at most 500 characters",
        ),
    ];
    let unknown = unknown.map(|key| {
        format!("its front matter may not have the key `{}`; put it under `metadata`", text::headline(key, 40))
    });
    unknown.chain(faults.into_iter().filter(|(found, _)| *found).map(|(_, fault)| fault.into())).collect()
}

/// People write `description: Use when: ...`, which agents' own loaders accept and YAML does not.
fn quote_values(front: &str) -> String {
    let quote = |line: &str| match line.split_once(": ") {
        Some((key, value)) if !key.starts_with(' ') && !value.trim_start().starts_with(['"', '\'', '>', '|']) => {
            format!("{key}: >-\n  {}\n", value.trim())
        }
        _ => format!("{line}\n"),
    };
    front.lines().map(quote).collect()
}

#[cfg(test)]
mod tests {
    use crate::harness::Harness;
    use crate::store::tests::{scratch, tree_of};

    #[test]
    fn a_skill_loads_however_its_front_matter_was_typed() {
        let (_folder, store) = scratch();
        for text in [
            "---\nname: \"sums\"\ndescription: 'Use when: adding'\n---\nBody",
            "---\nname: sums\ndescription: >\n  Use when:\n  adding\n---\n\nBody\n",
            "\u{feff}---\r\nname: sums\r\ndescription: Use when: adding\r\n---\r\nBody\r\n",
            "\n--- \nname: sums\ndescription: Use when:\n  adding\nallowed-tools: [Read]\n---\nBody",
        ] {
            let harness = Harness::of(&store, &tree_of(&store, &[("skills/sums/SKILL.md", text)])).unwrap();
            let skill = &harness.skills[0];
            assert_eq!(
                (&*skill.name, &*skill.description, &*skill.body),
                ("sums", "Use when: adding", "Body"),
                "{text}"
            );
        }
    }
}
