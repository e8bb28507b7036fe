//! Computes the most tokens that a request can use, which is what its hold reserves.

use serde_json::Value;

use crate::config::Model;
use crate::error::Result;
use crate::money::Usage;

/// This leaves room for the tokens that a chat template adds.
const TEMPLATE_TOKENS: u32 = 1024;
const TOKENS_PER_PICTURE: usize = 50_000;
/// Anthropic defines these tools, and the caller runs them. A tool's type is its name here with a date.
const ANTHROPIC_CLIENT_TOOLS: [&str; 4] = ["bash", "text_editor", "memory", "computer"];
/// The server adds such a tool's definition to the prompt. That of `computer` is published as about 1,250 tokens.
const TOKENS_PER_CLIENT_TOOL: usize = 4096;

/// Counts a token for each byte of the request, since no token is shorter. A picture counts as a fixed number instead,
/// since it costs by its size on the screen and not by its bytes.
pub(super) fn worst_case_usage(body: &Value, model: &Model) -> Result<Usage> {
    let mut tokens = body.to_string().len();
    for picture in encoded_pictures(body) {
        tokens = tokens - picture.len() + TOKENS_PER_PICTURE;
    }
    let tool_types = body["tools"].as_array().into_iter().flatten().filter_map(|tool| tool["type"].as_str());
    tokens += tool_types.filter(|tool_type| is_anthropic_client_tool(tool_type)).count() * TOKENS_PER_CLIENT_TOOL;
    let input = u32::try_from(tokens)?.saturating_add(TEMPLATE_TOKENS);
    Ok(Usage { input, output: model.max_output, ..Usage::default() })
}

pub(super) fn is_anthropic_client_tool(tool_type: &str) -> bool {
    let Some((name, date)) = tool_type.rsplit_once('_') else { return false };
    ANTHROPIC_CLIENT_TOOLS.contains(&name) && date.parse::<u32>().is_ok()
}

fn encoded_pictures(value: &Value) -> Vec<&str> {
    match value {
        Value::String(url) if url.starts_with("data:image/") && !url.contains(' ') => vec![url],
        Value::Object(_) if is_anthropic_image_source(value) => Vec::from_iter(value["data"].as_str()),
        // A tool's input is text to the model, whatever it looks like.
        Value::Object(_) if value["type"] == "tool_use" => Vec::new(),
        Value::Object(fields) => {
            // A string is a picture only in a field that holds a URL. Anywhere else the model reads it as text.
            let candidates = fields.iter().filter(|(name, value)| !value.is_string() || name.ends_with("url"));
            candidates.flat_map(|(_, value)| encoded_pictures(value)).collect()
        }
        Value::Array(items) => items.iter().flat_map(encoded_pictures).collect(),
        _ => Vec::new(),
    }
}

fn is_anthropic_image_source(value: &Value) -> bool {
    value["media_type"].as_str().is_some_and(|media_type| media_type.starts_with("image/"))
}
