//! Runs the commands of each tutorial as they are written, and compares what they print with what the page shows.
//!
//! `UPDATE_EXPECT=1 cargo test tutorials` writes the output into the pages.

use std::path::Path;
use std::process::Command;

use regex::Regex;

use crate::support::{ChildProcess, FakeModel, Project, Provider, Reply, Request, tutorial_models};

const OUTPUT_ENDS: &str = "@@ exit ";
const OPENAI_URL: &str = "https://api.openai.com/v1";

/// A command begins with `$ `, and includes its here-document. The other lines of a `console` block are output.
fn commands_in(block: &str) -> Vec<&str> {
    let command = Regex::new(r"(?m)^\$ (.*<<'END'\n(?s:.*?)^END|.*)$").unwrap();
    command.captures_iter(block).map(|found| found.get(1).unwrap().as_str()).collect()
}

/// Runs the commands in one shell, in the project's folder, which is also the home. Returns what each printed.
fn run_in_one_shell(project: &Project, model: &FakeModel, commands: &[&str]) -> Vec<String> {
    let mut script = String::new();
    for command in commands {
        let command = command.replace("--provider openai", &format!("--provider openai --url {}", model.url));
        script += &format!("{{ {command}\n}} 2>&1\necho \"{OUTPUT_ENDS}$?\"\n");
    }
    let programs = project.temp_dir().join("bin");
    std::fs::create_dir(&programs).unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_hone"), programs.join("hone")).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).current_dir(&project.root).env_clear();
    // With so short a `PATH`, `init --from` finds no agent tool that this machine may have.
    shell.env("PATH", format!("{}:/usr/bin:/bin", programs.display()));
    shell.env("HOME", &project.root).env("TMPDIR", project.temp_dir()).env("OPENAI_API_KEY", Provider::KEY);
    let printed = ChildProcess::spawn(shell, &project.temp_dir()).finish().stdout;

    let printed =
        printed.replace(&format!("{}/v1", model.url), OPENAI_URL).replace(project.root.to_str().unwrap(), "~");
    let output_and_code = Regex::new(&format!(r"(?s)(.*?){OUTPUT_ENDS}(\d+)\n")).unwrap();
    let mut outputs = Vec::new();
    for (found, command) in output_and_code.captures_iter(&printed).zip(commands) {
        assert_eq!(&found[2], "0", "`{command}` failed:\n{printed}");
        outputs.push(
            found[1].lines().map(|line| format!("{}\n", line.trim_start_matches('\u{feff}').trim_end())).collect(),
        );
    }
    outputs
}

/// Figures, hashes and the selector's letters change from run to run, and the sandbox with the machine.
fn words_of(page: &str) -> Vec<String> {
    let varying =
        Regex::new(r"(?m)\b[0-9a-f]{4,}\b|\b[AB]:|\d[\d.,]*|bubblewrap|landlock|^warning: agents run under.*").unwrap();
    varying.replace_all(page, "").split_whitespace().map(String::from).collect()
}

fn follow(name: &str, project: &Project, behaviour: fn(&Request) -> Reply) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("docs/tutorial-{name}.md"));
    let page = std::fs::read_to_string(&path).unwrap();
    let block = Regex::new(r"(?s)```console\n(.*?)```").unwrap();
    let commands: Vec<&str> = block.find_iter(&page).flat_map(|found| commands_in(found.as_str())).collect();
    let model = FakeModel::strict(Provider::Openai, behaviour);
    let mut outputs = run_in_one_shell(project, &model, &commands).into_iter();

    let rewritten = block.replace_all(&page, |found: &regex::Captures<'_>| {
        let with_output = |command| format!("$ {command}\n{}", outputs.next().unwrap());
        format!("```console\n{}```", commands_in(&found[1]).into_iter().map(with_output).collect::<String>())
    });
    if std::env::var_os("UPDATE_EXPECT").is_some() {
        std::fs::write(path, &*rewritten).unwrap();
    } else {
        assert!(words_of(&rewritten) == words_of(&page), "the page should now read:\n{rewritten}");
    }
    assert_eq!(model.refusals(), [""; 0]);
}

#[test]
fn improving_a_repositorys_instructions() {
    let project = Project::empty();
    let mut code = String::new();
    let mut tests = String::from(
        "import unittest\nimport units\n\nclass Units(unittest.TestCase):\n    def test_import(self): pass\n",
    );
    let instructions = ("AGENTS.md", tutorial_models::INSTRUCTIONS);
    project.commit(
        1,
        "Begin",
        &[("units.py", &code), ("test_units.py", &tests), instructions, (".gitignore", "__pycache__/\n")],
    );
    for ((unit, metres), day) in tutorial_models::LENGTHS.into_iter().zip(2..) {
        code += &format!("\ndef {unit}_to_metres(amount):\n    return round(amount * {metres}, 2)\n");
        tests +=
            &format!("    def test_{unit}(self): self.assertEqual(units.{unit}_to_metres(1), round({metres}, 2))\n");
        project.commit(day, &format!("Convert {unit}"), &[("units.py", &code), ("test_units.py", &tests)]);
    }
    project.shell(
        ".",
        "mkdir code; mv repo code/units; cd code/units; git config user.name t; git config user.email t@localhost",
    );
    follow("repository", &project, tutorial_models::learns_to_round);
}

#[test]
fn improving_an_agent_of_ones_own() {
    follow("own-agent", &Project::empty(), tutorial_models::learns_the_form_of_dates);
}

#[test]
fn working_through_a_spreadsheet() {
    follow("spreadsheet", &Project::empty(), tutorial_models::quotes_prices);
}

#[test]
fn running_the_experiment_and_searching() {
    follow("benchmark", &Project::empty(), tutorial_models::learns_to_multiply_and_searches);
}
