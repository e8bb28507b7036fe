//! Chooses the API and the address through which a new project reaches its model.

use reqwest::Url;

use super::model_options::ModelOptions;
use crate::config::{AgentCli, Api};
use crate::error::{Problem, Result, bail};
use crate::model::providers::Provider;

const DEFAULT_URL: &str = "http://127.0.0.1:8000/v1";
const AZURE_API_PATH: &str = "/openai/v1";
/// Providers show their addresses with one of these routes at the end, but hone adds the route itself.
const ROUTES: [&str; 3] = ["/chat/completions", "/responses", "/messages"];

pub(super) fn choose_api(options: &ModelOptions, provider: Option<Provider>) -> Result<Api> {
    let required = options.agent_cli.and_then(api_required_by);
    let chosen = options.api.or(required);
    let Some(provider) = provider else { return Ok(chosen.unwrap_or_default()) };
    if let Some(agent_cli) = options.agent_cli
        && let Some(required) = required
        && !provider.apis().contains(&required)
    {
        let what = format!("{agent_cli} speaks only the API `{required}`, and hone knows of none at {provider}");
        bail!(Problem::bad_input(what, "choose --agent opencode, or leave --agent out"));
    }
    let providers_best = provider.apis()[0];
    Ok(chosen.unwrap_or(providers_best))
}

pub(super) fn api_required_by(agent_cli: AgentCli) -> Option<Api> {
    match agent_cli {
        AgentCli::Claude => Some(Api::Anthropic),
        AgentCli::Codex => Some(Api::Responses),
        AgentCli::Opencode => None,
    }
}

pub(super) fn choose_url(options: &ModelOptions, provider: Option<Provider>, api: Api) -> Result<String> {
    let given_url = options.url.as_deref().map(without_route);
    let Some(provider) = provider else { return Ok(given_url.unwrap_or(DEFAULT_URL).into()) };
    // Only Azure has no usual address, since each of its resources has its own.
    let usual_url = provider.url(api);
    let url = match given_url.or(usual_url) {
        Some(url) => url.to_owned(),
        None => azure_url_from_environment()?,
    };
    Ok(with_api_path(url, usual_url))
}

fn without_route(url: &str) -> &str {
    let trimmed = url.trim_end_matches('/');
    ROUTES.iter().find_map(|route| trimmed.strip_suffix(route)).unwrap_or(url)
}

fn azure_url_from_environment() -> Result<String> {
    match std::env::var("AZURE_OPENAI_ENDPOINT") {
        Ok(url) if !url.is_empty() => Ok(url),
        _ => {
            let hint = "add --url https://RESOURCE.openai.azure.com, or set AZURE_OPENAI_ENDPOINT";
            bail!(Problem::bad_input("Azure needs the address of your resource", hint))
        }
    }
}

/// Adds the API's path to an address that has none. Servers print their addresses without it, as does Azure's portal.
fn with_api_path(url: String, usual_url: Option<&str>) -> String {
    let lacks_path = Url::parse(&url).is_ok_and(|url| url.path() == "/" && url.query().is_none());
    if !lacks_path {
        return url;
    }
    let usual_url = usual_url.and_then(|url| Url::parse(url).ok());
    let path = usual_url.as_ref().map_or(AZURE_API_PATH, Url::path);
    format!("{}{}", url.trim_end_matches('/'), path.trim_end_matches('/'))
}
