//! Files as text.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::text;

/// Wide enough that no paragraph is wrapped.
const HTML_WIDTH: usize = 100_000;

pub(crate) struct Page {
    /// From 1, in a format that has pages.
    pub number: Option<u32>,
    pub text: String,
}

/// The pages that hold any text. The file's extension tells its format.
pub(crate) fn read(path: &Path, max_bytes: u64) -> Result<Vec<Page>> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let bytes = || {
        let size = path.metadata()?.len();
        ensure!(size <= max_bytes, "it has {size} bytes, and the limit is {max_bytes} (limits.document_bytes)");
        Ok(std::fs::read(path)?)
    };
    let whole = |text: String| vec![Page { number: None, text }];
    let decoded = || Ok::<_, anyhow::Error>(text::unix_lines(&text::decode(&bytes()?).context(text::NOT_TEXT)?));
    let mut pages = match extension.as_str() {
        "txt" | "text" | "md" | "markdown" | "rst" | "" => whole(decoded()?),
        "html" | "htm" | "xhtml" => {
            let plain = html2text::config::with_decorator(html2text::render::TrivialDecorator::new()).raw_mode(true);
            whole(plain.string_from_read(decoded()?.as_bytes(), HTML_WIDTH)?)
        }
        "pdf" => {
            let bytes = bytes()?;
            // The library panics on some damaged files.
            let pages = std::panic::catch_unwind(|| pdf_extract::extract_text_from_mem_by_pages(&bytes));
            let pages = pages.map_err(|_| anyhow!("it is damaged"))?.context("it cannot be read as a PDF")?;
            pages.into_iter().zip(1..).map(|(text, number)| Page { number: Some(number), text }).collect()
        }
        _ => bail!("hone does not read .{} files", text::headline(&extension, 20)),
    };
    pages.retain(|page| !page.text.trim().is_empty());
    ensure!(!pages.is_empty(), "it has no text");
    Ok(pages)
}
