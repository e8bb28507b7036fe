//! The pages of `docs/`, which are built into the executable so that `hone help TOPIC` needs no checkout.

use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use regex::{Captures, Regex};

use crate::text::pattern;

static DOCS: Dir = include_dir!("$CARGO_MANIFEST_DIR/docs");
static PICTURE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^!\[.*\]\(.*\)\n+"));
/// This matches a link to a page of the manual, or to a heading of the same page.
static LINK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\[(?<words>[^\]]+)\]\((?:\.\./|docs/)?(?:(?<page>[\w-]+)\.md)?(?:#[\w-]+)?\)"));

pub(super) struct ManualPage {
    pub topic: &'static str,
    markdown: &'static str,
}

impl ManualPage {
    /// Lists the pages in the order of their topics.
    pub(super) fn all() -> Vec<Self> {
        let mut pages = vec![Self { topic: "changelog", markdown: include_str!("../../CHANGELOG.md") }];
        for file in DOCS.files() {
            let topic = file.path().to_str().and_then(|name| name.strip_suffix(".md"));
            if let Some((topic, markdown)) = topic.zip(file.contents_utf8()) {
                pages.push(Self { topic, markdown });
            }
        }
        pages.sort_by_key(|page| page.topic);
        pages
    }

    pub(super) fn title(&self) -> &'static str {
        self.markdown.lines().next().unwrap_or_default().trim_start_matches("# ")
    }

    /// Returns the page's Markdown without its pictures, and with a command in place of each link.
    pub(super) fn for_terminal(&self) -> String {
        let without_pictures = PICTURE.replace_all(self.markdown, "");
        let as_command = |link: &Captures<'_>| match link.name("page") {
            Some(page) => format!("{} (hone help {})", &link["words"], page.as_str().to_lowercase()),
            None => link["words"].to_owned(),
        };
        LINK.replace_all(&without_pictures, as_command).into_owned()
    }
}
