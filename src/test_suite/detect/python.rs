//! Finds the recipes of a Python project, which uv, Poetry or pip installs.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::survey::{NO_SETUP, RepositorySurvey, TestRecipe};
use crate::sandbox::find_program;
use crate::test_suite::file_kind::FileKind;
use crate::test_suite::runner::TestRunner;
use crate::text::json::one_or_many;
use crate::text::{pattern, shell_word};

const MANIFESTS: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];
/// What the tests need is in an extra or a dependency group with one of these names. The likeliest is first.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];
/// The virtual environment is first on the `PATH`, and `-m` lets the tests import from the top folder.
const PYTEST: &str = "python -m pytest";

static TEST_REQUIREMENTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:requirements|(?:requirements[-_/](?:tests?|testing|dev)|(?:tests?|dev)[-_/]requirements))\.txt$")
});
/// These options only measure coverage or start more processes, and need plugins that may not be installed.
static NEEDLESS_OPTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r" +(?:--cov\S*|--junit-?xml|--dist|--numprocesses|-n)(?:=\S+| +[^-\s]\S*)?"));

pub(super) fn recipes(survey: &RepositorySurvey<'_>) -> Vec<TestRecipe> {
    let is_test_module = |path: &&String| path.ends_with(".py") && FileKind::of(path) == FileKind::Test;
    let test_modules: Vec<&String> = survey.paths.iter().filter(is_test_module).collect();
    if test_modules.is_empty() {
        return Vec::new();
    }
    let pyproject: Value = toml::from_str(&survey.text("pyproject.toml")).unwrap_or_default();
    let mut recipes = Vec::from_iter(unittest_recipe(survey, &test_modules));
    let usual = if survey.has("uv.lock") {
        uv_recipe(&pyproject)
    } else if survey.has("poetry.lock") {
        let setup = format!("python3 -m venv .venv && {} && poetry install", install_tool("poetry"));
        TestRecipe::new(setup, PYTEST, "poetry.lock")
    } else {
        pip_recipe(survey, &pyproject)
    };
    recipes.push(as_in_ci(survey, usual.clone()));
    recipes.push(usual);
    recipes
}

/// Takes from the CI its way to call uv, and its arguments for pytest.
fn as_in_ci(survey: &RepositorySurvey<'_>, mut recipe: TestRecipe) -> TestRecipe {
    if survey.has("uv.lock")
        && let Some(ci) = survey.ci.iter().find(|ci| ci.command.starts_with("uv sync"))
    {
        recipe.setup = with_uv(&ci.command);
        recipe = recipe.also_from(&ci.file);
    }
    if let Some(ci) = survey.ci_test(TestRunner::Pytest)
        && let Some((_, arguments)) = ci.command.split_once("pytest ")
    {
        recipe.test = NEEDLESS_OPTION.replace_all(&format!("{PYTEST} {arguments}"), "").into_owned();
        recipe = recipe.also_from(&ci.file);
    }
    recipe
}

/// A project that declares nothing to install may need only the standard library.
fn unittest_recipe(survey: &RepositorySurvey<'_>, test_modules: &[&String]) -> Option<TestRecipe> {
    let declares_packages = MANIFESTS.iter().any(|name| survey.has(name)) || !requirement_files(survey).is_empty();
    if declares_packages {
        return None;
    }
    let module = test_modules.iter().find(|path| survey.text(path).contains("unittest"))?;
    let test = match module.split_once('/') {
        Some((folder, _)) if !survey.has(&format!("{folder}/__init__.py")) => {
            format!("python3 -m unittest discover -s {}", shell_word(folder))
        }
        _ => "python3 -m unittest discover".into(),
    };
    Some(TestRecipe::new(NO_SETUP, test, module))
}

fn uv_recipe(pyproject: &Value) -> TestRecipe {
    let mut sync = "uv sync --frozen".to_owned();
    if let Some(extra) = test_group(&pyproject["project"]["optional-dependencies"]) {
        sync += &format!(" --extra {extra}");
    }
    if let Some(group) = test_group(&pyproject["dependency-groups"]) {
        sync += &format!(" --group {group}");
    }
    TestRecipe::new(with_uv(&sync), PYTEST, "uv.lock")
}

fn pip_recipe(survey: &RepositorySurvey<'_>, pyproject: &Value) -> TestRecipe {
    let mut arguments = vec!["pytest".to_owned()];
    let mut sources = Vec::new();
    let is_package =
        survey.has("setup.py") || pyproject["project"].is_object() || pyproject["build-system"].is_object();
    if is_package {
        let extra = test_group(&pyproject["project"]["optional-dependencies"]).or_else(|| setuptools_extra(survey));
        let package = extra.map_or(".".into(), |extra| format!(".[{extra}]"));
        arguments.extend(["-e".into(), package]);
        sources.extend(MANIFESTS.into_iter().filter(|name| survey.has(name)).map(String::from));
    }
    let groups = &pyproject["dependency-groups"];
    if let Some(group) = test_group(groups) {
        let packages = one_or_many(&groups[group]).iter().filter_map(Value::as_str);
        arguments.extend(packages.filter(|package| *package != "pytest").map(String::from));
    }
    for file in requirement_files(survey) {
        arguments.extend(["-r".into(), file.clone()]);
        sources.push(file.clone());
    }
    let arguments: Vec<String> = arguments.iter().map(|argument| shell_word(argument)).collect();
    let setup = format!("python3 -m venv .venv && pip install {}", arguments.join(" "));
    TestRecipe { setup, test: PYTEST.into(), sources }
}

/// The file for development is taken only if there is none for the tests, since it lists much more.
fn requirement_files<'a>(survey: &'a RepositorySurvey<'_>) -> Vec<&'a String> {
    let mut files: Vec<&String> = survey.paths.iter().filter(|path| TEST_REQUIREMENTS.is_match(path)).collect();
    if files.iter().any(|file| file.contains("test")) {
        files.retain(|file| !file.contains("dev"));
    }
    files
}

fn test_group(groups: &Value) -> Option<&'static str> {
    TEST_GROUPS.into_iter().find(|name| groups[name].is_array())
}

/// `setup.py` is a program, so it is only searched for the name. pip passes over an extra that does not exist.
fn setuptools_extra(survey: &RepositorySurvey<'_>) -> Option<&'static str> {
    let text = survey.text("setup.py") + &survey.text("setup.cfg");
    let (_, extras) = text.split_once("extras_require")?;
    TEST_GROUPS.into_iter().find(|name| pattern(&format!(r#"\b{name}["']?\s*[:=]"#)).is_match(extras))
}

fn with_uv(command: &str) -> String {
    if find_program("uv").is_some() { command.into() } else { format!("{} && {command}", install_tool("uv")) }
}

/// The tool gets a virtual environment of its own, so that it stays out of the project's.
fn install_tool(name: &str) -> String {
    let link = format!("mkdir -p ~/.local/bin && ln -s ~/.tools/bin/{name} ~/.local/bin/");
    format!("python3 -m venv ~/.tools && ~/.tools/bin/pip install {name} && {link}")
}
