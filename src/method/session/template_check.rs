//! Renders every template with sample values, so that a mistake in one is found before anything is spent.

use serde_json::{Value, json};

use super::kind::SessionKind;
use super::template_vars::{add_schema, default_vars, extend_vars};
use crate::config::templates::Templates;
use crate::error::{Context, Result};
use crate::method::stream_config::StreamConfig;
use crate::store::Store;
use crate::unit::Role;

const AGENT_TEMPLATES: [&str; 5] = ["rollout.md", "agent.md", "instructions.md", "session.md", "nudge.md"];
const SESSION_ROLES: [Role; 6] =
    [Role::Invariant, Role::Domain, Role::Compose, Role::Select, Role::Reflect, Role::Judge];
const SECTION_KINDS: [&str; 11] =
    ["task", "input", "listing", "library", "harness", "trajectory", "answer", "output", "diff", "notes", "contrast"];

pub(crate) fn check_templates(config: &StreamConfig, store: &Store) -> Result<()> {
    let templates = Templates::compile(&store.get(config.templates)?)?;
    check_search_templates(&templates)?;
    // The flags and the optional variables are tried both unset and set, to reach both sides of a template's
    // conditions.
    for options_set in [false, true] {
        check_agent_templates(&templates, config, options_set)?;
        check_session_templates(&templates, config, options_set)?;
    }
    Ok(())
}

fn check_search_templates(templates: &Templates) -> Result<()> {
    let vars = json!({"query": "q", "harness": sample_harness(), "skills": [sample_document()], "turns": 40});
    templates.render("search-task.md", &vars)?;
    let tools = templates.render_json("search-tools.json", &json!({}))?;
    tools.as_array().context("template search-tools.json does not give a list")?;
    Ok(())
}

fn check_agent_templates(templates: &Templates, config: &StreamConfig, options_set: bool) -> Result<()> {
    let subagent = if options_set { sample_document() } else { Value::Null };
    let vars = json!({
        "task": sample_task(),
        "harness": sample_harness(),
        "subagent": subagent,
        "has_tools": options_set,
        "network": config.sandbox.network,
        "reason": "reply",
    });
    for name in AGENT_TEMPLATES {
        templates.render(name, &vars)?;
    }
    // A stream that an older hone made lacks this template, and has no executor that needs it.
    if config.all_domains().any(|domain| domain.executor.injects_harness() == Some(true)) {
        templates.render("injected.md", &vars)?;
    }
    let tools = templates.render_json("tools.json", &vars)?;
    tools.as_array().context("template tools.json does not give a list")?;
    Ok(())
}

fn check_session_templates(templates: &Templates, config: &StreamConfig, options_set: bool) -> Result<()> {
    let mut kinds = Vec::from(SESSION_ROLES.map(|role| SessionKind::for_role(role, &config.editor)));
    kinds.push(SessionKind::for_distilling(&config.editor));
    kinds.push(SessionKind::for_matching_answers(&config.editor));
    for kind in kinds {
        let mut vars = default_vars(config, kind.role);
        extend_vars(&mut vars, sample_session_vars(options_set));
        add_schema(&mut vars, templates, kind)?;
        templates.render(&kind.prompt_template(), &vars)?;
    }
    Ok(())
}

fn sample_session_vars(options_set: bool) -> Value {
    let sections =
        SECTION_KINDS.map(|kind| json!({"kind": kind, "label": "base1", "path": "p", "name": "n", "text": "t"}));
    let error = if options_set { Some("e") } else { None };
    json!({
        "task": sample_task(),
        "guidance": "g",
        "searches": options_set,
        "own_agent": options_set,
        "injects": options_set,
        "has_tools": options_set,
        "exhibits": sections,
        "omitted": 1,
        "error": error,
        "label": "inv1",
        "baseline": ["base1"],
        "files": [{"path": "system.md", "lines": ["l"]}, {"path": "scripts/s", "lines": ["l"]}],
        "candidates": ["inv1"],
        "observations": ["inv1.1"],
        "letters": ["A", "B"],
        "outcome": "o",
        "notes": "n",
        "criteria": ["c"],
        "keys": ["k"],
        "answer": "a",
    })
}

fn sample_task() -> Value {
    json!({"domain": "d", "id": "t", "prompt": "p", "outputs": ["o"], "check": "c"})
}

fn sample_harness() -> Value {
    json!({
        "system": "s",
        "guardrails": "g",
        "memory": "m",
        "tools": "t",
        "skills": [sample_document()],
        "scripts": ["s"],
        "subagents": [sample_document()],
    })
}

/// The document stands for a skill or a subagent.
fn sample_document() -> Value {
    json!({"name": "n", "description": "d", "body": "b"})
}
