//! Files as text.

use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use crate::text;

/// Wide enough that no paragraph is wrapped.
const HTML_WIDTH: usize = 100_000;

static BROKEN_WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\p{Ll})-\n+(\p{Ll})").expect("a valid pattern"));

static TITLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)<(/?)title\b").expect("a valid pattern"));

#[derive(Default)]
pub(crate) struct Text {
    /// Those that hold any text.
    pub pages: Vec<Page>,
    pub unreadable_pages: Vec<u32>,
}

pub(crate) struct Page {
    /// From 1, in a format that has pages.
    pub number: Option<u32>,
    pub text: String,
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self { pages: vec![Page { number: None, text: text.trim().into() }], ..Self::default() }
    }
}

/// The file's extension tells its format.
pub(crate) fn read(path: &Path, max_bytes: u64) -> Result<Text> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let bytes = || {
        let size = path.metadata()?.len();
        ensure!(size <= max_bytes, "it has {size} bytes, and the limit is {max_bytes} (limits.document_bytes)");
        Ok(std::fs::read(path)?)
    };
    let decoded = || Ok::<_, anyhow::Error>(text::unix_lines(&text::decode(&bytes()?).context(text::NOT_TEXT)?));
    let mut read: Text = match extension.as_str() {
        "txt" | "text" | "md" | "markdown" | "rst" | "" => decoded()?.into(),
        "html" | "htm" | "xhtml" => {
            let plain = html2text::config::with_decorator(html2text::render::TrivialDecorator::new()).raw_mode(true);
            // The renderer leaves a title out, but not a paragraph.
            plain.string_from_read(TITLE.replace_all(&decoded()?, "<${1}p").as_bytes(), HTML_WIDTH)?.into()
        }
        "pdf" => pdf(&bytes()?)?,
        _ => bail!("hone does not read .{} files", text::headline(&extension, 20)),
    };
    read.pages.retain(|page| !page.text.trim().is_empty());
    ensure!(!read.pages.is_empty(), "it has no text");
    Ok(read)
}

/// Page by page, so that one which cannot be read loses no other.
fn pdf(bytes: &[u8]) -> Result<Text> {
    let document = unpanicked(|| pdf_extract::Document::load_mem(bytes))
        .context("it is damaged")?
        .context("it cannot be read as a PDF")?;
    let mut read = Text::default();
    for number in document.get_pages().into_keys() {
        let mut text = String::new();
        match unpanicked(|| {
            pdf_extract::output_doc_page(&document, &mut pdf_extract::PlainTextOutput::new(&mut text), number)
        }) {
            Some(Ok(())) => read.pages.push(Page {
                number: Some(number),
                text: format!("{}\n\n", BROKEN_WORD.replace_all(text.trim(), "$1$2")),
            }),
            _ => read.unreadable_pages.push(number),
        }
    }
    Ok(read)
}

/// The PDF library panics on what it does not know, which is the file's fault and no news to the user.
fn unpanicked<T>(work: impl FnOnce() -> T) -> Option<T> {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    panic::set_hook(usual);
    result.ok()
}
