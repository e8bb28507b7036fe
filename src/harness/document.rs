//! A skill or a subagent: front matter that says when to use it, then its instructions.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::config::yaml;

#[derive(Serialize)]
pub(crate) struct Document {
    /// From its path, which is what the agent asks for.
    pub name: String,
    pub description: String,
    pub body: String,
    /// From its front matter.
    pub declared_name: Option<String>,
}

impl Document {
    pub(crate) fn parse(name: &str, text: &str) -> Self {
        let (front, body) = yaml::front_matter(text).unwrap_or(("", text));
        let fields: Map<String, Value> =
            yaml::parse(front).or_else(|_| yaml::parse(&quote_values(front))).unwrap_or_default();
        let field = |key| fields.get(key)?.as_str().map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
        let description = field("description").unwrap_or_default();
        Self { name: name.into(), description, body: body.trim().into(), declared_name: field("name") }
    }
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
