//! Gives each of the dashboard's addresses its handler.

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{from_fn_with_state, map_response_with_state};
use axum::response::Redirect;
use axum::routing::{MethodRouter, get, post};

use super::state::Dashboard;
use super::{actions, download, duels, guard, pages, promotions};
use crate::config::templates;

pub(super) fn router(dashboard: Arc<Dashboard>) -> Router {
    let routes = Router::new()
        .route("/", get(pages::streams))
        .route("/style.css", built_in_asset("style.css", "text/css; charset=utf-8"))
        .route("/live.js", built_in_asset("live.js", "text/javascript; charset=utf-8"))
        .route("/streams/{stream}", get(pages::stream))
        .route("/champions/{stream}", get(pages::champions))
        .route("/streams/{stream}/{command}", post(actions::steer))
        .route("/tasks/{stream}/{domain}/{task}", get(pages::task))
        .route("/tasks/{stream}/{domain}/{task}/{unit}", get(pages::rollout))
        .route("/tasks/{stream}/{domain}/{task}/{unit}/download", get(download::file))
        .route("/library", get(pages::library))
        .route("/library/{domain}/{name}", get(pages::entry))
        .route("/library/{domain}/{name}/{command}", post(actions::review))
        .route("/library/{domain}/{name}/conflict", get(promotions::conflict))
        .route("/library/{domain}/{name}/promotion/{proposal}", get(promotions::proposal))
        .route("/library/{domain}/{name}/undoing/{proposal}", get(promotions::undoing))
        .route("/duels/{domain}", get(duels::page))
        .route("/duels/{domain}/{task}", post(duels::verdict))
        .route("/duels/{domain}/{task}/{side}/download", get(duels::download))
        .route("/results", get(pages::results))
        .route("/results/grade", post(actions::grade));
    let home = format!("{}/", dashboard.root);
    let redirect_home = Redirect::to(&home);
    Router::new()
        .nest(&home, routes)
        .route(&dashboard.root, get(|| async { redirect_home }))
        .layer(map_response_with_state(dashboard.clone(), pages::replace_plain_rejection))
        // The last layer is the outermost, so the guard sees every request first.
        .layer(from_fn_with_state(dashboard.clone(), guard::check_request))
        .with_state(dashboard)
}

fn built_in_asset(name: &str, content_type: &'static str) -> MethodRouter<Arc<Dashboard>> {
    let file = templates::BUILT_IN.get_file(format!("pages/{name}"));
    let content = file.map(|file| file.contents()).unwrap_or_default();
    get(move || async move { ([(CONTENT_TYPE, content_type)], content) })
}
