//! Makes a harness from the files of any of the tools, or from an original Harness² tree.
//!
//! Invariant: whatever is found and not carried is named, and no link is followed out of the folder.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use regex::Regex;
use serde_json::{Value, json};

use super::render::PLUGIN_OPENING;
use super::{FINDS_HARNESS, HOOK_HELPERS, Layout};
use crate::config::{Limits, Tool};
use crate::harness::hooks::Hooks;
use crate::harness::{Document, Part, is_litter, quota, read_text};
use crate::store::{Blob, Store, Tree};
use crate::text;
use crate::tripwire::Tripwire;

/// Those of the original Harness², and those of a harness of our own.
const TEXTS: [(&str, &str); 7] = [
    ("systemprompt.md", "system.md"),
    ("system.md", "system.md"),
    ("guardrails.md", "guardrails.md"),
    ("LongTermMEMORY.md", "memory.md"),
    ("memory.md", "memory.md"),
    ("tool_descriptions/tool_guidance.md", "tools.md"),
    ("tools.md", "tools.md"),
];
const NO_PLACE: [(&str, &str); 5] = [
    (
        ".claude/commands commands .opencode/commands .opencode/command .codex/prompts",
        "a slash command is typed by a person; make it a skill",
    ),
    (
        ".claude/rules .codex/rules .claude/output-styles",
        "a harness has no such component; add what matters to system.md",
    ),
    (
        ".opencode/plugins .opencode/plugin plugin .opencode/tools .opencode/tool",
        "code that runs inside OpenCode cannot be converted; write it as a hook or a script",
    ),
    (
        ".mcp.json opencode.json opencode.jsonc .opencode/opencode.json .codex/config.toml",
        "models, permissions, servers and whatever else it sets are no part of a harness",
    ),
    ("CLAUDE.local.md AGENTS.override.md .claude/settings.local.json", "it is personal"),
];

static SECTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^#.*<!-- hone:(guardrails\.md|memory\.md|tools\.md|scripts) -->$"));
/// A file that a hook's command names: its root, if it has one, and its path from there.
static HELPER: LazyLock<Regex> = LazyLock::new(|| {
    let root = r#"\$\{?CLAUDE_(?:PROJECT_DIR|PLUGIN_ROOT)\}?|\$\(git rev-parse --show-toplevel\)"#;
    pattern(&format!(r#"(?:({root})("?)/|(^|[\s"'=])(?:\./)?)((?:[\w.-]+/)*[\w-][\w.-]*)"#))
});

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

pub(crate) struct Import<'a> {
    root: PathBuf,
    store: &'a Store,
    limits: &'a Limits,
    tripwire: &'a Tripwire,
    /// Real paths, since one folder is often linked into the place of each tool.
    taken: HashSet<PathBuf>,
    texts: BTreeMap<String, Vec<String>>,
    hooks: BTreeMap<String, Vec<Value>>,
    pub tree: Tree,
    /// Each is a path and a cause.
    pub left: Vec<(String, String)>,
}

impl<'a> Import<'a> {
    pub(crate) fn from(folder: &Path, store: &'a Store, limits: &'a Limits, tripwire: &'a Tripwire) -> Result<Self> {
        let root = folder.canonicalize()?;
        ensure!(root.is_dir(), "it is not a folder");
        let (taken, texts, hooks, tree, left) = Default::default();
        let mut import = Self { root, store, limits, tripwire, taken, texts, hooks, tree, left };
        import.gather()?;
        Ok(import)
    }

    fn gather(&mut self) -> Result<()> {
        let layouts = [Tool::Claude, Tool::Codex, Tool::Opencode].map(Layout::of);
        // In any other project these are its own files, and no part of its harness.
        let is_tree = ["systemprompt.md", "system.md", "sub_agents"].iter().any(|sign| self.root.join(sign).exists());
        let instructions = layouts
            .iter()
            .map(|layout| layout.instructions)
            .chain([".claude/CLAUDE.md"])
            .map(|file| (file, "system.md"));
        for (file, component) in instructions.chain(TEXTS.into_iter().filter(|_| is_tree)) {
            self.each(file, |_| true, |import, path| import.take_text(path, component));
        }
        let own = |folder: &'static str| layouts.iter().map(move |layout| format!("{}/{folder}", layout.project));
        for folder in layouts
            .iter()
            .map(|layout| layout.project_skills.into())
            .chain(own("skills"))
            .chain(own("skill"))
            .chain(["skills".into()])
        {
            self.each(&folder, |path| path.ends_with("SKILL.md"), Self::take_skill);
        }
        for folder in own("agents").chain(own("agent")).chain(["agents".into(), "sub_agents".into()]) {
            let is_agent = |path: &Path| {
                path.extension().is_some_and(|ending| ending == "md" || ending == "toml")
                    && !path.ends_with("README.md")
            };
            self.each(&folder, is_agent, Self::take_agent);
        }
        for file in layouts
            .iter()
            .map(|layout| format!("{}/{}", layout.project, layout.hooks))
            .chain(["settings.json".into(), "hooks.json".into()])
        {
            self.each(&file, |_| true, Self::take_hooks);
        }
        self.each("hooks", |path| path.ends_with("hooks.json"), Self::take_hooks);
        for folder in [".harness/scripts"].into_iter().chain(is_tree.then_some("scripts")) {
            self.each(
                folder,
                |_| true,
                |import, path| import.take_file(path, &Path::new("scripts").join(path.strip_prefix(folder)?)),
            );
        }
        for (places, why) in NO_PLACE {
            places.split(' ').for_each(|place| self.each(place, |_| true, |_, _| Err(anyhow!(why))));
        }
        let mut made =
            Vec::from_iter(self.texts.iter().map(|(file, parts)| (file.as_str(), parts.join("\n\n") + "\n")));
        made.extend((!self.hooks.is_empty()).then(|| ("hooks.json", format!("{:#}\n", json!({"hooks": self.hooks})))));
        for (file, text) in made {
            self.tree.insert(file.parse()?, self.store.put_bytes(text.as_bytes())?);
        }
        Ok(quota(self.limits).admit(self.tree.len(), self.tree.size())?)
    }

    /// Offers `take` each wanted file at or below `place` that has not been seen, by its path from the root.
    fn each(&mut self, place: &str, wanted: impl Fn(&Path) -> bool, take: impl Fn(&mut Self, &Path) -> Result<()>) {
        let (files, unread) = self.files(Path::new(place));
        for (path, why) in unread {
            self.leave(&path, why);
        }
        for path in files.into_iter().filter(|path| wanted(path)) {
            if self.root.join(&path).canonicalize().is_ok_and(|real| self.taken.insert(real))
                && let Err(error) = take(self, &path)
            {
                self.leave(&path, format!("{error:#}"));
            }
        }
    }

    /// With what cannot be read, and why. The files of a folder come before those of its folders.
    fn files(&self, place: &Path) -> (Vec<PathBuf>, Vec<(PathBuf, String)>) {
        let (mut files, mut unread, start) = (Vec::new(), Vec::new(), self.root.join(place));
        let relative = |path: &Path| path.strip_prefix(&self.root).unwrap_or(path).to_owned();
        let order = |file: &walkdir::DirEntry| (file.file_type().is_dir(), file.file_name().to_owned());
        let mut walk =
            walkdir::WalkDir::new(&start).follow_links(true).sort_by(move |a, b| order(a).cmp(&order(b))).into_iter();
        while let Some(file) = walk.next().filter(|_| start.symlink_metadata().is_ok()) {
            match file {
                Err(error) => unread
                    .push((relative(error.path().unwrap_or(&start)), "it is a broken link, or cannot be read".into())),
                Ok(file) => {
                    let is_outside = !file.path().canonicalize().is_ok_and(|real| real.starts_with(&self.root));
                    unread.extend(
                        is_outside.then(|| (relative(file.path()), "it is a link that leads out of the folder".into())),
                    );
                    let is_wanted = !is_outside && !is_litter(file.path()) && file.file_name() != "node_modules";
                    if !is_wanted && file.file_type().is_dir() {
                        walk.skip_current_dir();
                    }
                    files.extend((is_wanted && file.file_type().is_file()).then(|| relative(file.path())));
                }
            }
        }
        (files, unread)
    }

    fn leave(&mut self, path: &Path, why: impl Into<String>) {
        let item = (path.display().to_string(), why.into());
        if !self.left.contains(&item) {
            self.left.push(item);
        }
    }

    fn blob(&self, path: &Path) -> Result<Blob> {
        let real = self.root.join(path).canonicalize()?;
        quota(self.limits).admit(self.tree.len() + 1, self.tree.size() + real.metadata()?.len())?;
        let blob = self.store.put_file(&real)?;
        let is_verdict = self.tripwire.finds_in_file(self.store, &path.to_string_lossy(), blob)?;
        ensure!(
            !is_verdict,
            "{} holds what looks like a grader's verdict, which no harness may; `verdicts` in hone.yaml sets what counts",
            path.display()
        );
        Ok(blob)
    }

    fn text(&self, path: &Path) -> Result<String> {
        read_text(self.store, self.blob(path)?)?.context(text::NOT_TEXT)
    }

    fn put(&mut self, path: &Path, blob: Blob) -> Result<()> {
        let path = path.to_str().context("its name is not UTF-8")?.parse()?;
        ensure!(
            self.tree.get(&path).is_none_or(|other| *other == blob) && self.tree.obstacle(&path).is_none(),
            "another file has become {path} already"
        );
        self.tree.insert(path, blob);
        Ok(())
    }

    fn take_file(&mut self, path: &Path, to: &Path) -> Result<()> {
        self.put(to, self.blob(path)?)
    }

    fn take_text(&mut self, path: &Path, component: &str) -> Result<()> {
        let text = self.text(path)?;
        let is_included =
            |line: &&str| line.starts_with('@') && !line.contains(' ') && self.root.join(&line[1..]).is_file();
        for line in text.lines().filter(is_included).filter(|line| !line.ends_with("AGENTS.md")).collect::<Vec<_>>() {
            self.leave(Path::new(&line[1..]), format!("{} includes it by `@`; paste in what matters", path.display()));
        }
        let text = text.lines().filter(|line| *line != "@AGENTS.md").collect::<Vec<_>>().join("\n");
        let files = [component].into_iter().chain(SECTION.captures_iter(&text).map(|found| found.extract::<1>().1[0]));
        for (file, part) in
            files.zip(SECTION.split(&text).map(str::trim)).filter(|(file, part)| *file != "scripts" && !part.is_empty())
        {
            let parts = self.texts.entry(file.into()).or_default();
            parts.extend((!parts.iter().any(|known| known == part)).then(|| part.into()));
        }
        Ok(())
    }

    /// Whole and byte for byte, or not at all.
    fn take_skill(&mut self, main: &Path) -> Result<()> {
        let folder = main.parent().context("it has no folder")?;
        let to = Path::new("skills").join(folder.file_name().context("it has no name")?);
        let (files, mut skill) = (self.files(folder).0, Tree::default());
        for file in &files {
            self.taken.extend(self.root.join(file).canonicalize());
            skill.insert(file.strip_prefix(folder)?.to_string_lossy().parse()?, self.blob(file)?);
        }
        let known = self.tree.subtree(&to.to_string_lossy());
        ensure!(known.is_empty() || known == skill, "another skill has the name {}", to.display());
        skill.iter().try_for_each(|(path, blob)| self.put(&to.join(&**path), *blob))
    }

    fn take_agent(&mut self, path: &Path) -> Result<()> {
        let named_by = if path.ends_with("AGENT.md") { path.parent().unwrap_or(path) } else { path };
        let name = named_by.file_prefix().unwrap_or_default().to_string_lossy();
        let (text, to) = (self.text(path)?, PathBuf::from(format!("agents/{name}.md")));
        ensure!(Part::of(&to.to_string_lossy()).is_some(), "it has no name");
        if path.extension().is_some_and(|ending| ending == "toml") {
            let fields: Value = toml::from_str(&text).map_err(|error| anyhow!("{}", error.message()))?;
            let body = fields["developer_instructions"].as_str().context("it has no `developer_instructions`")?;
            let document =
                format!("---\nname: {}\ndescription: {}\n---\n\n{}\n", json!(name), fields["description"], body.trim());
            return self.put(&to, self.store.put_bytes(document.as_bytes())?);
        }
        ensure!(
            !Document::parse(&name, &text).description.is_empty(),
            "it has no `description`, so no agent would call it"
        );
        self.take_file(path, &to)
    }

    fn take_hooks(&mut self, path: &Path) -> Result<()> {
        let text = self.text(path)?;
        let json = text.strip_prefix(PLUGIN_OPENING).and_then(|rest| rest.lines().next()).unwrap_or(&text);
        let file: serde_json::Map<String, Value> = serde_json::from_str(json).context("it is not a JSON object")?;
        let others = Vec::from_iter(
            file.keys().map(String::as_str).filter(|key| !["hooks", "$schema", "description"].contains(key)),
        );
        if !others.is_empty() {
            self.leave(path, format!("only its hooks are carried, and not: {}", others.join(", ")));
        }
        for (event, groups) in file.get("hooks").and_then(Value::as_object).into_iter().flatten() {
            for group in groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice) {
                for handler in group["hooks"].as_array().map_or(std::slice::from_ref(group), Vec::as_slice) {
                    match self.hook(event, &group["matcher"], handler) {
                        Ok(group) if self.hooks.get(event).is_some_and(|known| known.contains(&group)) => {}
                        Ok(group) => self.hooks.entry(event.clone()).or_default().push(group),
                        Err(error) => self.leave(path, format!("a {event} hook: {error:#}")),
                    }
                }
            }
        }
        Ok(())
    }

    /// With its helpers. One whose helper is missing would fail on every call, and might block them all.
    fn hook(&mut self, event: &str, matcher: &Value, handler: &Value) -> Result<Value> {
        let without_nulls = |mut value: Value| {
            value.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| !field.is_null()));
            value
        };
        let group = |command: &str| {
            let handler = json!({"type": handler["type"], "command": command, "timeout": handler["timeout"]});
            without_nulls(json!({"matcher": matcher, "hooks": [without_nulls(handler)]}))
        };
        let command = handler["command"].as_str().unwrap_or_default().trim_start_matches(FINDS_HARNESS);
        if let Some(fault) = Hooks::parse(&json!({"hooks": {event: [group(command)]}}).to_string()).1.first() {
            return Err(anyhow!("{}", fault.trim_start_matches(event).trim_start_matches(": ")));
        }
        let (mut rewritten, mut done) = (String::new(), 0);
        for found in HELPER.captures_iter(command) {
            let (helper, whole) = (Path::new(&found[4]), found.get_match());
            let is_ours = found.get(1).is_some()
                || [".claude/", ".codex/", ".opencode/"].iter().any(|own| found[4].starts_with(own));
            let is_program = helper.extension().is_some_and(|ending| {
                ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb"].iter().any(|known| ending == *known)
            });
            let is_there = self.files(helper).0 == [helper];
            ensure!(is_there || !(is_ours && is_program), "it runs {}, which is not in the folder", helper.display());
            if !is_there || !(is_ours || is_program) || helper.starts_with(".harness") {
                continue;
            }
            // Its neighbours come too, if they are there for the hooks, since it may import them.
            let home = helper.ancestors().find(|folder| folder.ends_with("hooks"));
            let base = home.or(helper.parent()).unwrap_or(helper);
            for file in home
                .map_or(vec![helper.into()], |home| self.files(home).0)
                .iter()
                .filter(|file| !file.ends_with("hooks.json"))
            {
                self.take_file(file, &Path::new(HOOK_HELPERS).join(file.strip_prefix(base)?))?;
            }
            let [quote, before] = [2, 3].map(|group| found.get(group).map_or("", |text| text.as_str()));
            rewritten += &format!(
                "{}{before}$HONE_HARNESS{quote}/{HOOK_HELPERS}{}",
                &command[done..whole.start()],
                helper.strip_prefix(base)?.display()
            );
            done = whole.end();
        }
        rewritten += &command[done..];
        ensure!(!rewritten.contains("CLAUDE_PLUGIN_ROOT"), "it needs the rest of its plugin");
        Ok(group(&rewritten))
    }
}
