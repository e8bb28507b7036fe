"""Measures the speed of BM25 beside bm25s, and the memory that indexing takes."""

import importlib
import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np

from .rig import hone, ndcg_at_10, parse_rankings, rows, timed, write_settings

VOCABULARY = 200_000
QUERIES = 10_000
RESULTS = 25
REPEATS = 5


def write_corpus(folder: Path, documents: int) -> None:
    """Distinct documents of 60 to 240 made-up words with Zipf's frequencies. A query is 8 words from one of them."""
    random = np.random.default_rng(0)
    syllables = [consonant + vowel for consonant in "bcdfghklmnprstvz" for vowel in "aeiou"]
    words = np.array(
        ["".join(syllables[int(n) // 80**place % 80] for place in range(3)) for n in random.permutation(80**3)],
        dtype=object,
    )
    # The commonest ranks are left out, as a language's stop words would be.
    cumulative = np.cumsum(1 / np.arange(30, VOCABULARY + 30))
    with (folder / "corpus.jsonl").open("w") as corpus, (folder / "queries.jsonl").open("w") as queries:
        for number in range(documents):
            text = words[np.searchsorted(cumulative, random.random(random.integers(60, 240)) * cumulative[-1])]
            corpus.write(json.dumps({"_id": str(number), "text": " ".join(text)}) + "\n")
            if number < QUERIES:
                queries.write(json.dumps({"_id": str(number), "text": " ".join(random.choice(text, 8))}) + "\n")
    write_settings(folder, corpora={"c": {"language": "english"}})


def speed(folder: Path) -> None:
    """Each side reads the queries' file, opens its index, searches on one thread, and writes the ids as JSON.

    hone also starts a process.
    """
    bm25s = importlib.import_module("bm25s")
    stemmer = importlib.import_module("Stemmer").Stemmer("english")
    write_corpus(folder, 200_000)

    def tokenize(file_rows: list[Any]) -> Any:
        texts = [row["text"] for row in file_rows]
        return bm25s.tokenize(texts, stopwords="en", stemmer=stemmer, show_progress=False)

    def index_with_peer() -> None:
        peer = bm25s.BM25(k1=1.2)
        peer.index(tokenize(rows((folder / "corpus.jsonl").read_text())), show_progress=False)
        peer.save(folder / "bm25s", show_progress=False)

    theirs = timed(index_with_peer)
    ours = timed(lambda: hone(folder, "index", "corpus.jsonl", "--name", "c"))
    print(f"indexing: hone {ours[0]:.1f} s ({ours[1]:.1f} CPU), bm25s {theirs[0]:.1f} s ({theirs[1]:.1f} CPU)")
    print(f"  hone is {theirs[0] / ours[0]:.1f} times as fast, and {theirs[1] / ours[1]:.1f} times by CPU")

    def rank_with_peer() -> str:
        peer = bm25s.BM25.load(folder / "bm25s", backend="numba", mmap=True, show_progress=False)
        queries = rows((folder / "queries.jsonl").read_text())
        ranked = peer.retrieve(tokenize(queries), k=RESULTS, n_threads=1, show_progress=False).documents
        lines = ({"id": query["_id"], "documents": list(map(str, ids))} for query, ids in zip(queries, ranked.tolist()))
        return "\n".join(map(json.dumps, lines))

    sides = {"hone": lambda: hone(folder, "rank", "queries.jsonl", "--corpus", "c"), "bm25s": rank_with_peer}
    # This pass is not timed, since it compiles numba's code.
    printed = {name: rank() for name, rank in sides.items()}
    turns = [{name: timed(rank) for name, rank in sides.items()} for _ in range(REPEATS)]
    wall = {name: statistics.median(turn[name][0] for turn in turns) for name in sides}
    cpu = {name: statistics.median(turn[name][1] for turn in turns) for name in sides}
    grades = {str(number): {str(number): 1} for number in range(QUERIES)}
    for name in sides:
        quality = ndcg_at_10(parse_rankings(printed[name]), grades)
        print(f"queries: {name} {QUERIES / wall[name]:.0f} a second, nDCG@10 {quality:.4f}")
    print(f"  hone is {wall['bm25s'] / wall['hone']:.2f} times as fast, and {cpu['bm25s'] / cpu['hone']:.2f} by CPU")


def memory(folder: Path) -> None:
    for documents in (200_000, 2_000_000):
        write_corpus(folder, documents)
        write_settings(folder, corpora={str(documents): {"language": "english"}})
        command = [os.environ["HONE"], "-C", str(folder), "index", "corpus.jsonl", "--name", str(documents)]
        child, peak, started = subprocess.Popen(command, stdout=subprocess.DEVNULL), 0, time.monotonic()
        while child.poll() is None:
            status = Path(f"/proc/{child.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("RssAnon"))])
            time.sleep(0.05)
        assert child.returncode == 0
        print(f"{documents} documents: {time.monotonic() - started:.0f} s, {peak // 1024} MiB besides mapped files")
