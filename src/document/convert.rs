//! Each format, through its library.

use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use undoc::render::{RenderOptions, RevisionHandling, SectionMarkerStyle};

use super::{Format, Page, Text, workbook};
use crate::text;
use crate::text::pattern;

/// Wide enough that no paragraph is wrapped.
const HTML_WIDTH: usize = 100_000;
const MOST_UNPACKED: u128 = 512 << 20;
const MOST_TEXT: usize = 128 << 20;

static BROKEN_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\p{Ll})-\n+(\p{Ll})"));
static TITLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)<(/?)title\b"));

pub(super) fn to_json(format: Format, bytes: &[u8]) -> Result<Vec<u8>> {
    let json = match format {
        Format::Html => serde_json::to_vec(&html(bytes)?),
        Format::Pdf => serde_json::to_vec(&pdf(bytes)?),
        Format::Office => serde_json::to_vec(&office(archive(bytes)?)?),
        Format::Workbook => serde_json::to_vec(&Text::from(workbook::text(archive(bytes)?)?)),
        Format::Cells => serde_json::to_vec(&workbook::sheets(archive(bytes)?)?),
    }?;
    ensure!(json.len() <= MOST_TEXT, "it holds more than {} MiB of text", MOST_TEXT >> 20);
    Ok(json)
}

/// The sizes that it declares can be trusted: the library stops at them.
fn archive(bytes: &[u8]) -> Result<&[u8]> {
    let mut zip =
        zip::ZipArchive::new(Cursor::new(bytes)).ok().context("it is damaged, has a password, or is no office file")?;
    let unpacked: u128 =
        (0..zip.len()).filter_map(|place| zip.by_index_raw(place).ok().map(|file| u128::from(file.size()))).sum();
    ensure!(
        unpacked <= MOST_UNPACKED,
        "it unpacks to {} MiB, and the limit is {}",
        unpacked >> 20,
        MOST_UNPACKED >> 20
    );
    Ok(bytes)
}

fn html(bytes: &[u8]) -> Result<Text> {
    let source = text::unix_lines(&text::decode(bytes).context(text::NOT_TEXT)?);
    let plain = html2text::config::with_decorator(html2text::render::TrivialDecorator::new()).raw_mode(true);
    // The renderer leaves a title out, but not a paragraph.
    Ok(plain.string_from_read(TITLE.replace_all(&source, "<${1}p").as_bytes(), HTML_WIDTH)?.into())
}

/// As Markdown. Tracked changes are shown, since in a redline they are the work.
fn office(bytes: &[u8]) -> Result<Text> {
    let options = RenderOptions {
        revision_handling: RevisionHandling::ShowMarkup,
        section_markers: SectionMarkerStyle::Comment,
        include_headers_footers: true,
        preserve_line_breaks: true,
        escape_special_chars: false,
        ..RenderOptions::default()
    };
    Ok(undoc::render::to_markdown(&undoc::parse_bytes(bytes).context("it is damaged")?, &options)?.into())
}

/// Page by page, so that one which the library panics on loses no other.
fn pdf(bytes: &[u8]) -> Result<Text> {
    let document = pdf_extract::Document::load_mem(bytes).context("it cannot be read as a PDF")?;
    let mut read = Text::default();
    for number in document.get_pages().into_keys() {
        let mut text = String::new();
        let page =
            || pdf_extract::output_doc_page(&document, &mut pdf_extract::PlainTextOutput::new(&mut text), number);
        match catch_unwind(AssertUnwindSafe(page)) {
            Ok(Ok(())) => read.pages.push(Page {
                number: Some(number),
                text: format!("{}\n\n", BROKEN_WORD.replace_all(text.trim(), "$1$2")),
            }),
            _ => read.unreadable_pages.push(number),
        }
    }
    Ok(read)
}
