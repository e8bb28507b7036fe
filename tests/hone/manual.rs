//! The manual agrees with the program, and can be read with only the executable.

use std::path::Path;

use expect_test::expect_file;
use regex::Regex;
use serde_json::Value;

use crate::support::{Project, assert_contains};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn subcommands_in(help: &str) -> Vec<String> {
    let Some((_, list)) = help.split_once("Commands:\n") else { return Vec::new() };
    Regex::new(r"(?m)^  ([a-z]+)  ").unwrap().captures_iter(list).map(|found| found[1].to_owned()).collect()
}

fn add_help(project: &Project, command: &str, reference: &mut String) {
    let help = project.ok(&format!("{} -h", command.trim_start_matches("hone")));
    // The options that every command takes are listed once.
    let common = Regex::new(r"(?m)^ +(-C <DIR>|-v, --verbose|-h, --help) .*\n( {20,}.*\n)*").unwrap();
    let own = if command == "hone" { help.clone() } else { common.replace_all(&help, "").into_owned() };
    *reference +=
        &format!("\n## {command}\n\n```text\n{}\n```\n", own.trim_end().trim_end_matches("Options:").trim_end());
    for subcommand in subcommands_in(&help) {
        add_help(project, &format!("{command} {subcommand}"), reference);
    }
}

#[test]
fn the_command_reference_is_what_help_prints() {
    let mut reference =
        "# Commands\n\nThis page is made from `hone COMMAND -h`, by `UPDATE_EXPECT=1 cargo test manual`. \
        [Output](output.md) explains ids, JSON fields and exit codes.\n"
            .to_owned();
    add_help(&Project::empty(), "hone", &mut reference);
    expect_file![format!("{ROOT}/docs/commands.md")].assert_eq(&reference);
}

fn texts_under(folders: &[&str]) -> Vec<(std::path::PathBuf, String)> {
    let entries = folders.iter().flat_map(|folder| walkdir::WalkDir::new(Path::new(ROOT).join(folder))).flatten();
    entries.filter_map(|entry| Some((entry.path().to_owned(), std::fs::read_to_string(entry.path()).ok()?))).collect()
}

#[test]
fn every_hint_names_a_topic_and_none_names_a_file_of_the_checkout() {
    let project = Project::empty();
    let topic = Regex::new(r"`hone help ([a-z-]+)`").unwrap();
    let file_in_a_string = Regex::new(r#""[^"\n]*docs/[a-z-]+\.md"#).unwrap();
    let mut topics = std::collections::BTreeSet::new();
    for (path, text) in texts_under(&["src", "library", "templates"]) {
        assert!(!file_in_a_string.is_match(&text), "{}", path.display());
        topics.extend(topic.captures_iter(&text).map(|found| found[1].to_owned()));
    }
    assert!(topics.len() > 10);
    for topic in topics {
        let page = project.ok(&format!("help {topic}"));
        assert!(page.lines().any(|line| line.starts_with("# ")) && !page.contains(".md)"), "{page}");
    }
    project.hone("help").exits(0).says("tutorial-spreadsheet");
    project.hone("help daemon").exits(0).says("Usage: hone daemon").says("systemd");
    project.hone("help library note").exits(0).says("Usage: hone library note");
    project.hone("help sandbx").exits(2).says("hone help sandbox");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    let anchor_of = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|character: char| !character.is_alphanumeric() && !"-_".contains(character), "")
    };
    for (path, text) in texts_under(&["docs", "README.md", "CHANGELOG.md"]) {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            assert!(target.exists(), "{}: {}", path.display(), &found[0]);
            let Some(anchor) = found.get(2) else { continue };
            let page = std::fs::read_to_string(target).unwrap();
            let mut headings = page.lines().filter(|line| line.starts_with('#'));
            assert!(headings.any(|heading| anchor_of(heading) == anchor.as_str()), "{}: {}", path.display(), &found[0]);
        }
    }
}

#[test]
fn the_schema_takes_the_settings_that_hone_takes_and_describes_every_key() {
    let project = Project::empty();
    project.ok("init --provider openrouter --model openai/gpt-5 --url http://127.0.0.1:1/v1 --harness1");
    assert!(project.read("hone.yaml").starts_with("# yaml-language-server: $schema=hone.schema.json\n"));
    assert_eq!(project.read("hone.schema.json"), project.ok("schema"));
    let schema: Value = serde_json::from_str(&project.ok("schema")).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    let errors_in = |yaml: &str| {
        let settings: Value = serde_yaml::from_str(yaml).unwrap();
        validator.iter_errors(&settings).map(|error| error.to_string()).collect::<String>()
    };

    assert_eq!(errors_in(&project.read("hone.yaml")), "");
    let example = Regex::new(r"(?s)```yaml\n(.*?)```").unwrap();
    let mut examples = 0;
    for (path, text) in texts_under(&["docs"]) {
        // A rubric belongs to a task, and not to the settings.
        for found in example.captures_iter(&text).filter(|found| !found[1].starts_with("rubric:")) {
            assert_eq!(errors_in(&found[1]), "", "{}: {}", path.display(), &found[1]);
            examples += 1;
        }
    }
    assert!(examples > 10);
    for mistake in
        ["mdoe: parallel", "executor: {kind: cloud}", "jobs: 0", "sandbox: {network: some}", "editor: {timeout: 20}"]
    {
        assert_ne!(errors_in(mistake), "", "{mistake}");
    }

    for table in schema["definitions"].as_object().unwrap().values().chain([&schema]) {
        for (key, value) in table["properties"].as_object().into_iter().flatten() {
            assert!(value["description"].is_string(), "{key} has no description");
        }
    }
    assert_contains(schema["properties"]["jobs"].to_string(), r#""default":16"#);
}
