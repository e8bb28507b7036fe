//! The rules of `docs/architecture.md` about which part of the source may use which.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use crate::support::{ItemPath, SourceFile};

/// The lowest floor is first. A folder may use only the folders on lower floors.
const FLOORS: &[&[&str]] = &[
    &["money", "system"],
    &["error"],
    &["text", "unit"],
    &["config"],
    &["model", "sandbox"],
    &["project", "document"],
    &["store"],
    &["trajectory", "git"],
    &["screen"],
    &["environment", "test_suite"],
    &["task", "harness"],
    &["executor", "library"],
    &["search", "ledger"],
    &["method"],
    &["grading", "evolve"],
    &["api", "runner"],
    &["records", "fleet"],
    &["scheduler"],
    &["views"],
    &["streams"],
    &["evaluation"],
    &["promotion"],
    &["workflows", "doctor", "import_export", "harvest"],
    &["dashboard", "setup"],
    &["server"],
    &["cli"],
    &["lib"],
    &["main"],
];

/// Only files whose paths start as listed may name what starts with the given path.
const PRIVILEGES: [(&str, &[&str]); 5] = [
    ("async_nats", &["fleet/", "error/conversions.rs"]),
    ("async_openai", &["model/"]),
    ("git2::Repository", &["git/", "library/", "task/"]),
    ("sqlx::query", &["ledger/", "harvest/sessions/logs/database.rs"]),
    ("sqlx::raw_sql", &["ledger/"]),
];

fn floor_of(folder: &str) -> Option<usize> {
    FLOORS.iter().position(|floor| floor.contains(&folder))
}

/// Lists the faults that each file shows by itself.
fn faults_of_single_files(files: &[SourceFile]) -> Vec<String> {
    let names_the_answer_key = Regex::new(r"\bAnswerKey\b|\.answer_key\b").unwrap();
    let mut faults = Vec::new();
    for file in files {
        let path = &file.path;
        let folder = file.folder();
        if floor_of(folder).is_none() {
            faults.push(format!("{path} has no floor"));
        }
        if !path.contains('/') && !["lib", "main"].contains(&folder) {
            faults.push(format!("{path} lies loose at the root"));
        }
        if folder == "method" && path != "method/job.rs" && names_the_answer_key.is_match(&file.code) {
            faults.push(format!("{path} names the answer key"));
        }
        // async-openai hands hone's own error back in a box, which only a downcast can open.
        if file.code.contains(".downcast") && folder != "model" {
            faults.push(format!("{path} downcasts"));
        }
        for name in file.names.iter().chain(file.exports.values()) {
            if let [root, used, ..] = &name[..]
                && root == "crate"
                && used != folder
                && floor_of(used) >= floor_of(folder)
            {
                faults.push(format!("{path} uses {used}, which is not below it"));
            }
            for (privilege, owners) in PRIVILEGES {
                if name.join("::").starts_with(privilege) && !owners.iter().any(|owner| path.starts_with(owner)) {
                    faults.push(format!("{path} uses {privilege}"));
                }
            }
        }
    }
    faults
}

fn types_defined_twice(files: &[SourceFile]) -> Vec<String> {
    let definition = Regex::new(r"(?m)^(?:pub(?:\([^)]*\))? )?(?:struct|enum|trait|type) (\w+)").unwrap();
    let mut first_places = BTreeMap::new();
    let mut faults = Vec::new();
    for file in files {
        for found in definition.captures_iter(&file.code) {
            if let Some(first) = first_places.insert(found[1].to_owned(), &file.path) {
                faults.push(format!("{} is defined twice, in {first} and {}", &found[1], file.path));
            }
        }
    }
    faults
}

/// Finds the file that defines an item, through any re-exports. A module's own name leads to no file.
fn defining_file<'a>(item: &ItemPath, modules: &BTreeMap<&[String], &'a SourceFile>) -> Option<&'a SourceFile> {
    let length = (1..=item.len()).rev().find(|&length| modules.contains_key(&item[..length]))?;
    let file = modules[&item[..length]];
    match file.exports.get(item.get(length)?) {
        Some(source) => defining_file(&[&source[..], &item[length + 1..]].concat(), modules),
        None => Some(file),
    }
}

fn import_circles(files: &[SourceFile]) -> Vec<String> {
    let modules = BTreeMap::from_iter(files.iter().map(|file| (&file.module[..], file)));
    let mut imports = BTreeMap::new();
    for file in files {
        let used = file.names.iter().filter_map(|item| defining_file(item, &modules));
        imports.insert(&file.path, BTreeSet::from_iter(used.map(|used| &used.path).filter(|used| **used != file.path)));
    }
    let mut faults = Vec::new();
    for (&start, direct) in &imports {
        let mut reached = BTreeSet::new();
        let mut to_visit = Vec::from_iter(direct);
        while let Some(&next) = to_visit.pop() {
            if reached.insert(next) {
                to_visit.extend(&imports[next]);
            }
        }
        if reached.contains(start) {
            faults.push(format!("{start} is in an import circle"));
        }
    }
    faults
}

fn faults(files: &[SourceFile]) -> Vec<String> {
    [faults_of_single_files(files), types_defined_twice(files), import_circles(files)].concat()
}

#[test]
fn the_source_keeps_every_rule() {
    let files = SourceFile::all();
    assert!(files.len() > 300);
    assert_eq!(faults(&files), Vec::<String>::new());
}

#[test]
fn a_planted_violation_of_each_rule_is_found() {
    let mut files = SourceFile::all();
    for (path, code, fault) in [
        ("text/planted.rs", "use crate::{error::Error, cli::{self}};", "uses cli, which is not below it"),
        ("model/planted.rs", "fn f() { crate::sandbox::run_as_helper(); }", "uses sandbox, which is not below it"),
        ("store/planted.rs", "pub(crate) use super::super::ledger::Ledger;", "uses ledger, which is not below it"),
        ("planted/mod.rs", "", "has no floor"),
        ("text.rs", "", "lies loose at the root"),
        ("views/planted.rs", "use sqlx::{FromRow, query_as};", "uses sqlx::query"),
        ("views/planted.rs", "fn f() { sqlx::raw_sql(SQL); }", "uses sqlx::raw_sql"),
        ("promotion/planted.rs", "use git2::{\n    Oid,\n    Repository as Git,\n};", "uses git2::Repository"),
        ("scheduler/planted.rs", "use async_nats::Client;", "uses async_nats"),
        ("executor/planted.rs", "use async_openai::types;", "uses async_openai"),
        ("method/planted.rs", "fn f(job: &Job) { job.answer_key.clone(); }", "names the answer key"),
        ("scheduler/planted.rs", "fn f(error: Error) { error.downcast_ref::<Outage>(); }", "downcasts"),
        ("views/planted.rs", "struct Ledger;", "Ledger is defined twice"),
    ] {
        files.push(SourceFile::new(path, code));
        let found = [faults_of_single_files(&files[files.len() - 1..]), types_defined_twice(&files)].concat();
        assert!(found.len() == 1 && found[0].contains(fault), "{code}: {found:?}");
        files.pop();
    }

    // One side of this circle goes through a re-export.
    let circle = [
        SourceFile::new("text/mod.rs", "mod first;\nmod second;\npub(crate) use self::first::First;"),
        SourceFile::new("text/first.rs", "use super::second;\nstruct First(second::Second);"),
        SourceFile::new("text/second.rs", "use super::First;\nstruct Second(Box<First>);"),
    ];
    assert_eq!(faults(&circle), ["text/first.rs is in an import circle", "text/second.rs is in an import circle"]);
}
