//! Chooses the format of an API.

use super::anthropic::AnthropicFormat;
use super::chat_completions::ChatCompletionsFormat;
use super::interface::AgentFormat;
use super::responses::ResponsesFormat;
use crate::config::Api;

pub(in crate::model::gateway::bridge) fn format_of(api: Api) -> &'static dyn AgentFormat {
    match api {
        Api::Openai => &ChatCompletionsFormat,
        Api::Responses => &ResponsesFormat,
        Api::Anthropic => &AnthropicFormat,
    }
}
