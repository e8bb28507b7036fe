"""Compares hone's BM25, with no setting, against bm25s with a tokenizer that was made for the language."""

import importlib
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from .rig import Rankings, hone, ndcg_at_10, parse_rankings, read_grades, rows, write_settings


def word_splitter(language: str) -> Callable[[str], Iterable[str]]:
    match language:
        case "chinese":
            jieba = importlib.import_module("jieba")
            return lambda text: jieba.cut_for_search(text)
        case "japanese":
            mecab = importlib.import_module("fugashi").Tagger()
            return lambda text: [word.feature.lemma or word.surface for word in mecab(text)]
        case "korean":
            kiwi = importlib.import_module("kiwipiepy").Kiwi()
            return lambda text: [morpheme.form for morpheme in kiwi.tokenize(text)]
        case "thai":
            pythainlp = importlib.import_module("pythainlp")
            return lambda text: pythainlp.word_tokenize(text)
        case _:
            snowball = importlib.import_module("Stemmer").Stemmer(language)
            return lambda text: snowball.stemWords(re.findall(r"\w+", text))


def rank_with_peer(beir: Path, language: str) -> Rankings:
    split = word_splitter(language)
    documents = rows((beir / "corpus.jsonl").read_text())
    queries = rows((beir / "queries.jsonl").read_text())

    def terms(text: str) -> list[str]:
        return [word for word in split(text.lower()) if any(map(str.isalnum, word))]

    peer = importlib.import_module("bm25s").BM25(k1=1.2)
    peer.index([terms(document["text"]) for document in documents], show_progress=False)
    ranked = peer.retrieve([terms(query["text"]) for query in queries], k=10, show_progress=False).documents
    return {query["_id"]: [documents[row]["_id"] for row in found] for query, found in zip(queries, ranked)}


def measure(folder: Path, beir: Path, language: str) -> None:
    write_settings(folder)
    index = json.loads(hone(folder, "index", str(beir), "--name", "c", "--json"))
    grades = read_grades(beir)
    ours = ndcg_at_10(parse_rankings(hone(folder, "rank", str(beir / "queries.jsonl"), "--corpus", "c")), grades)
    theirs = ndcg_at_10(rank_with_peer(beir, language), grades)
    print(f"{language}: {index['documents']} documents, {len(grades)} queries, stemmed as {index['language']}")
    print(f"  nDCG@10: hone {ours:.3f}, the peer {theirs:.3f}")
