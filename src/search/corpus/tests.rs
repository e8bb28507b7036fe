//! Tests that index files and then search them.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::ops::Range;
use std::path::Path;

use regex::Regex;
use serde_json::{Value, json};
use tempfile::tempdir;

use super::build::{IndexBuilder, IndexReport};
use super::draft::Embedder;
use super::local::LocalCorpus;
use super::manifest::CorpusManifest;
use super::passage::{Passage, split_into_passages};
use super::version::{CorpusVersion, stale_versions};
use crate::config::{CorpusLanguage, CorpusSettings, Limits};
use crate::error::{Problem, Result};

const CORPUS: &str = "c";

fn index_with_limits(corpora: &Path, source: &Path, embedding: Option<Embedder<'_>>, limits: &Limits) -> IndexReport {
    let builder = IndexBuilder {
        corpora,
        corpus: CORPUS,
        source,
        excluded: &[],
        limits,
        embedder: embedding,
        settings: &CorpusSettings::default(),
        progress: &|_, _, _| {},
    };
    builder.run().unwrap()
}

fn index(corpora: &Path, source: &Path, embedding: Option<Embedder<'_>>) -> (IndexReport, LocalCorpus) {
    index_with_settings(corpora, source, embedding, &CorpusSettings::default())
}

fn names(passages: Result<Vec<Passage>>) -> Vec<String> {
    passages.unwrap().into_iter().map(|passage| passage.name).collect()
}

/// Points the texts that speak of boats one way, and all others another.
fn boat_embedder<'a>() -> Embedder<'a> {
    let vector_of = |text: &String| {
        if text.contains("ferry") || text.contains("ship") { vec![2.0, 0.0] } else { vec![0.0, 1.0] }
    };
    Embedder { model: "m".into(), embed: Box::new(move |texts| Ok(texts.iter().map(vector_of).collect())) }
}

#[test]
fn indexing_again_reads_only_what_changed_and_leaves_the_old_version_as_it_was() {
    let corpora = tempdir().unwrap();
    let source = tempdir().unwrap();
    for (name, text) in [("a.md", "The keeper lit the lamps."), ("b.txt", "A ferry sailed."), ("c.txt", "Rye bread.")] {
        fs::write(source.path().join(name), text).unwrap();
    }
    let (old_report, _) = index(corpora.path(), source.path(), Some(boat_embedder()));
    let old_version = CorpusVersion::current(corpora.path(), CORPUS).unwrap();
    assert_eq!(old_report.files_read, 3);

    fs::remove_file(source.path().join("b.txt")).unwrap();
    fs::write(source.path().join("c.txt"), "A ship with a lamp.").unwrap();
    let (report, corpus) = index(corpora.path(), source.path(), Some(boat_embedder()));
    assert_eq!(report.files_read, 1);
    assert_eq!(report.files_unchanged, 1);
    assert_eq!(report.files_removed, 1);
    assert_eq!(report.documents, 2);

    let old_corpus = LocalCorpus::open_with_vectors(corpora.path(), &old_version, u64::MAX).unwrap();
    let none_seen = HashSet::new();
    let boat_vector = [1.0, 0.0];
    assert_eq!(names(old_corpus.search("ferries AND (bread", None, &none_seen)).len(), 2);
    assert_eq!(names(corpus.search("ferries bread", None, &none_seen)), [""; 0]);
    assert_eq!(names(old_corpus.search("boat", Some(&boat_vector), &none_seen))[0], "b.txt");
    assert_eq!(names(corpus.search("boat", Some(&boat_vector), &none_seen)), ["c.txt", "a.md"]);
    assert_eq!(names(corpus.search("lamp", Some(&boat_vector), &HashSet::from(["1_0".into()]))), ["c.txt"]);
    assert_eq!(
        corpus.search_names(&["lamp ship".into(), "bread".into(), "keeper".into()]).unwrap(),
        [vec!["c.txt", "a.md"], vec![], vec!["a.md"]]
    );
    assert_eq!(names(corpus.grep(&Regex::new("A (ferry|ship)").unwrap(), 5)), ["c.txt"]);
    assert_eq!(stale_versions(corpora.path(), &HashSet::new()), [old_version.folder(corpora.path())]);
}

#[test]
fn passages_end_at_breaks_and_lose_nothing() {
    for text in ["A sentence here. ".repeat(500), "語".repeat(3000)] {
        let pieces: Vec<&str> = split_into_passages(&text).collect();
        assert_eq!(pieces.len(), 4);
        assert_eq!(pieces.concat(), text);
        assert!(pieces.iter().all(|piece| piece.ends_with([' ', '語'])));
    }
}

/// Reads a BEIR file of judgments into the grade of each document for each query.
fn grades_by_query(judgments: &str) -> HashMap<&str, HashMap<&str, f64>> {
    let mut grades: HashMap<&str, HashMap<&str, f64>> = HashMap::new();
    for line in judgments.lines().skip(1) {
        let columns: Vec<&str> = line.split('\t').collect();
        let query = columns[0];
        let document = columns[1];
        grades.entry(query).or_default().insert(document, columns[2].parse().unwrap());
    }
    grades
}

fn dcg_at_10(grades: &[f64]) -> f64 {
    grades.iter().take(10).zip(1..).map(|(grade, rank)| grade / f64::from(rank + 1).log2()).sum()
}

fn ndcg_at_10(mut ranking: Vec<String>, grades: &HashMap<&str, f64>) -> f64 {
    let mut seen = HashSet::new();
    ranking.retain(|name| seen.insert(name.clone()));
    let found: Vec<f64> = ranking.iter().map(|name| grades.get(name.as_str()).copied().unwrap_or(0.0)).collect();
    let mut ideal: Vec<f64> = grades.values().copied().collect();
    ideal.sort_by(|a, b| b.total_cmp(a));
    dcg_at_10(&found) / dcg_at_10(&ideal)
}

#[test]
#[ignore = "needs HONE_TEST_DATA"]
fn public_data_cranfield_has_an_ndcg_of_at_least_0_38() {
    const QUERY_COUNT: f64 = 225.0;
    let corpora = tempdir().unwrap();
    let cranfield = Path::new(&std::env::var("HONE_TEST_DATA").unwrap()).join("retrieval/cranfield");
    let (report, corpus) = index(corpora.path(), &cranfield, None);
    assert_eq!(report.documents, 1398);
    assert_eq!(report.skipped_count, 2);

    let judgments = fs::read_to_string(cranfield.join("qrels/test.tsv")).unwrap();
    let grades = grades_by_query(&judgments);
    let mut total = 0.0;
    for line in fs::read_to_string(cranfield.join("queries.jsonl")).unwrap().lines() {
        let query: Value = serde_json::from_str(line).unwrap();
        let ranking = names(corpus.search(query["text"].as_str().unwrap(), None, &HashSet::new()));
        total += ndcg_at_10(ranking, &grades[query["_id"].as_str().unwrap()]);
    }
    let mean = total / QUERY_COUNT;
    println!("nDCG@10 {mean:.4}");
    assert!(mean >= 0.38, "{mean}");
}

#[test]
fn a_page_is_found_by_its_title_and_an_accent_however_it_is_typed() {
    let corpora = tempdir().unwrap();
    let source = tempdir().unwrap();
    let html = "<head><TITLE>Tides</TITLE><style>p {margin: 0}</style></head><p>Ebb.";
    fs::write(source.path().join("a.html"), html).unwrap();
    fs::write(source.path().join("b.txt"), "Ge\u{301}ne\u{301}ral").unwrap();
    let (_, corpus) = index(corpora.path(), source.path(), None);

    let none_seen = HashSet::new();
    assert_eq!(corpus.search("tides", None, &none_seen).unwrap()[0].text, "Tides\n\nEbb.");
    for query in ["général", "ge\u{301}ne\u{301}ral", "general"] {
        assert_eq!(names(corpus.search(query, None, &none_seen)), ["b.txt"]);
    }
    let problem = Problem::from(CorpusVersion::current(corpora.path(), "cc").unwrap_err());
    assert_eq!(problem.cause.unwrap(), "the nearest is c");
}

#[test]
fn rows_that_a_limit_cut_off_are_read_once_it_is_raised() {
    let corpora = tempdir().unwrap();
    let source = tempdir().unwrap();
    let rows = ["short", &"long ".repeat(100), "last"].map(|text| format!("{{\"text\": \"{text}\"}}\n"));
    fs::write(source.path().join("a.jsonl"), rows.concat()).unwrap();
    let index_under = |document_bytes| {
        index_with_limits(corpora.path(), source.path(), None, &Limits { document_bytes, ..Limits::default() })
    };

    let first = index_under(100);
    assert_eq!(first.files_read, 1);
    assert_eq!(first.documents, 1);

    let same_limit = index_under(100);
    assert_eq!(same_limit.files_read, 0);
    assert_eq!(same_limit.documents, 1);

    let raised_limit = index_under(1000);
    assert_eq!(raised_limit.files_read, 1);
    assert_eq!(raised_limit.documents, 3);
}

fn write_rows<Text: AsRef<str>>(path: &Path, texts: impl IntoIterator<Item = Text>) {
    let row = |text: Text| format!("{}\n", json!({"_id": text.as_ref(), "text": text.as_ref()}));
    fs::write(path, texts.into_iter().map(row).collect::<String>()).unwrap();
}

fn index_with_settings(
    corpora: &Path,
    source: &Path,
    embedder: Option<Embedder<'_>>,
    settings: &CorpusSettings,
) -> (IndexReport, LocalCorpus) {
    let limits = &Limits::default();
    let progress = &|_, _, _| {};
    let builder = IndexBuilder { corpora, corpus: CORPUS, source, excluded: &[], limits, embedder, settings, progress };
    let report = builder.run().unwrap();
    let version = CorpusVersion::current(corpora, CORPUS).unwrap();
    (report, LocalCorpus::open_with_vectors(corpora, &version, settings.exact_up_to).unwrap())
}

#[test]
fn a_word_is_found_in_a_script_that_has_no_spaces() {
    let cases = [
        ("北京大学在哪里", "他明年去北京大学读书。"),
        ("猫", "她的猫喜欢睡觉。"),
        ("ﾀﾜｰ", "東京タワーは赤と白に塗られています。"),
        ("gpu", "新しいＧＰＵを買いました。"),
        ("도서관", "우리는 도서관에서 만났습니다."),
        ("ข้าวผัด", "ฉันชอบกินข้าวผัดมาก"),
        ("हिन्दी", "वह हिन्दी बोलता है"),
        ("งู", "เมื่อวานมีงูเข้ามาในบ้าน"),
        ("பல்கலைக்கழகங்களுக்கு", "அவர் பல்கலைக்கழகங்களுக்கு சென்றார்"),
        ("acme", "The Acme™ kettle."),
        ("finishing", "A \u{FB01}n\u{AD}ished floor."),
    ];
    let corpora = tempdir().unwrap();
    let source = tempdir().unwrap();
    write_rows(&source.path().join("a.jsonl"), cases.map(|(_, text)| text));
    let (_, corpus) = index(corpora.path(), source.path(), None);
    for (query, text) in cases {
        assert_eq!(names(corpus.search(query, None, &HashSet::new()))[0], text);
    }
}

#[test]
fn the_language_is_detected_and_changing_it_reads_and_embeds_nothing_again() {
    let corpora = tempdir().unwrap();
    let source = tempdir().unwrap();
    let text = "Die alten Häuser stehen seit vielen Jahren am Fluss, und niemand möchte sie verkaufen. ".repeat(8);
    fs::write(source.path().join("a.txt"), text).unwrap();
    let (report, corpus) = index(corpora.path(), source.path(), Some(boat_embedder()));
    assert_eq!(report.language, CorpusLanguage::German);
    assert_eq!(names(corpus.search("Haus", None, &HashSet::new())), ["a.txt"]);

    let unused = Embedder { model: "m".into(), embed: Box::new(|_| panic!("a vector was paid for again")) };
    let settings = CorpusSettings { language: Some(CorpusLanguage::Other), ..CorpusSettings::default() };
    let (report, unstemmed) = index_with_settings(corpora.path(), source.path(), Some(unused), &settings);
    assert_eq!(report.files_read, 0);
    assert_eq!(names(unstemmed.search("Haus", None, &HashSet::new())), [""; 0]);
    assert_eq!(names(unstemmed.search("hauser", None, &HashSet::new())), ["a.txt"]);
    assert_eq!(names(unstemmed.search("x", Some(&[0.0, 1.0]), &HashSet::new())), ["a.txt"]);
    assert_eq!(names(corpus.search("Haus", None, &HashSet::new())), ["a.txt"]);
}

fn vector_of_number(number: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(number);
    (0..20).map(|_| random.f32() - 0.5).collect()
}

#[test]
fn the_approximate_index_finds_what_a_scan_finds_as_documents_come_and_go() {
    let corpora = tempdir().unwrap();
    let source = tempdir().unwrap();
    let settings = CorpusSettings { exact_up_to: 100, ..CorpusSettings::default() };
    let write = |name: &str, numbers: Range<u64>| write_rows(&source.path().join(name), numbers.map(|n| n.to_string()));
    // This returns how many vectors the graph holds.
    let index_and_compare = || {
        let embed = |texts: Vec<String>| Ok(texts.iter().map(|text| vector_of_number(text.parse().unwrap())).collect());
        let embedder = Embedder { model: "m".into(), embed: Box::new(embed) };
        let (report, approximate) = index_with_settings(corpora.path(), source.path(), Some(embedder), &settings);
        assert!(report.approximate_index.unwrap().is_used);
        let version = CorpusVersion::current(corpora.path(), CORPUS).unwrap();
        let exact = LocalCorpus::open_with_vectors(corpora.path(), &version, u64::MAX).unwrap();
        // Each query is the vector of a passage that one of the files has, or had.
        for query in [3, 610, 702, 800].map(vector_of_number) {
            let nearest = exact.search("", Some(&query), &HashSet::new()).unwrap();
            for seen in [HashSet::new(), nearest.iter().map(Passage::id).collect()] {
                let [found, expected] =
                    [&approximate, &exact].map(|corpus| names(corpus.search("", Some(&query), &seen)));
                assert_eq!(found[..10], expected[..10]);
            }
        }
        CorpusManifest::read(&version.folder(corpora.path())).unwrap().graph.unwrap().vectors
    };

    write("a.jsonl", 0..600);
    write("b.jsonl", 600..700);
    assert_eq!(index_and_compare(), 700);
    write("few.jsonl", 700..705);
    fs::remove_file(source.path().join("b.jsonl")).unwrap();
    assert_eq!(index_and_compare(), 700, "a few new vectors are scanned");
    write("many.jsonl", 705..900);
    assert_eq!(index_and_compare(), 900, "many are added to the graph");
    fs::remove_file(source.path().join("a.jsonl")).unwrap();
    assert_eq!(index_and_compare(), 200, "a graph of mostly removed vectors is built anew");
}
