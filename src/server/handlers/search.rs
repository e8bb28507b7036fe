//! Answers the requests about corpora, search episodes and documents.

use tokio::runtime::Handle;
use tokio::task::block_in_place;

use crate::api::import_export::ReadDocumentRequest;
use crate::api::search::{
    EmbedRequest, EpisodeTurn, EpisodesRequest, IndexRequest, RankRequest, ScoredEpisode, TurnsRequest,
};
use crate::error::{Problem, Result, ensure};
use crate::search::corpus::{Embedder, IndexReport};
use crate::search::index::{embedder_of, index};
use crate::search::rank::rank_documents;
use crate::server::context::HandlerContext;
use crate::views::document::read_document;
use crate::views::episodes::for_each_tasks_episodes;
use crate::views::turns::{TurnFilter, for_each_turn};

pub(in crate::server) async fn embed(context: HandlerContext, request: EmbedRequest) -> Result<Vec<Vec<f32>>> {
    let snapshot = context.owner.state.live_config.reload()?;
    let (settings, client) = snapshot.model(&request.model)?;
    let model = settings.frozen(&request.model);
    let meter = context.owner.meter_outside_streams(&snapshot);
    client.embed(&model, &request.texts, &meter).await
}

pub(in crate::server) async fn rank(context: HandlerContext, request: RankRequest) -> Result<Vec<Vec<String>>> {
    let snapshot = context.owner.state.live_config.reload()?;
    let meter = context.owner.meter_outside_streams(&snapshot);
    rank_documents(&context.reader().project, &snapshot, &meter, &request.corpus, &request.queries).await
}

pub(in crate::server) async fn index_corpus(context: HandlerContext, request: IndexRequest) -> Result<IndexReport> {
    ensure!(!request.name.is_empty(), Problem::bad_input("the corpus has no name", "give it a `name`"));
    let project = &context.reader().project;
    let model = embedder_of(&project.settings()?, &request.name)?;
    let embedder = model.map(|model| blocking_embedder(context.clone(), model.name, model.alias));
    let documents = project.root.join(&request.path);
    block_in_place(|| index(project, &documents, &request.name, embedder, &|_, _, _| {}))
}

/// Indexing is synchronous, so its embedder blocks on the handler of `/v1/embed`.
fn blocking_embedder(context: HandlerContext, model_name: String, alias: String) -> Embedder<'static> {
    Embedder {
        model: model_name,
        embed: Box::new(move |texts| {
            let request = EmbedRequest { model: alias.clone(), texts };
            Handle::current().block_on(embed(context.clone(), request))
        }),
    }
}

pub(in crate::server) async fn episodes(
    context: HandlerContext,
    request: EpisodesRequest,
) -> Result<Vec<ScoredEpisode>> {
    let mut selected = Vec::new();
    let select = |episodes: Vec<ScoredEpisode>| {
        selected.extend(episodes.into_iter().filter(|episode| episode.score.recall >= request.min_recall));
        Ok(())
    };
    for_each_tasks_episodes(context.reader(), request.stream, select).await?;
    Ok(selected)
}

pub(in crate::server) async fn turns(context: HandlerContext, request: TurnsRequest) -> Result<Vec<EpisodeTurn>> {
    let TurnsRequest { stream, episode, wire, with_secrets } = request;
    let filter = TurnFilter { wire, with_secrets, episode: Some(&episode), ..TurnFilter::default() };
    let mut turns = Vec::new();
    let collect = |turn| {
        turns.push(turn);
        Ok(())
    };
    let left_out = for_each_turn(context.reader(), stream, &filter, collect).await?;
    let saw_secret = Problem::bad_input(format!("the episode {episode} saw a secret"), "ask with `with_secrets=true`");
    ensure!(left_out.with_secrets.is_empty(), saw_secret);
    Ok(turns)
}

pub(in crate::server) async fn document(context: HandlerContext, request: ReadDocumentRequest) -> Result<String> {
    let file = context.reader().project.root.join(request.file);
    block_in_place(|| read_document(&file))
}
