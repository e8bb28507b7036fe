"""The measurements of scripts/bench-search, which installs what this needs and names it in the environment."""

import importlib
import json
import math
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

VOCABULARY = 200_000
QUERIES = 2000
NO_MODEL = {"executor": {"kind": "command", "run": ["true"]}, "editor": {"kind": "command", "run": ["true"]}}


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
    (folder / "hone.yaml").write_text(json.dumps(NO_MODEL))


def rows(text: str) -> list[Any]:
    return [json.loads(line) for line in text.splitlines()]


def hone(folder: Path, *arguments: str) -> str:
    return subprocess.check_output([os.environ["HONE"], "-C", folder, *arguments], text=True)


def timed(work: Callable[[], Any]) -> tuple[float, float, Any]:
    """Wall seconds, CPU seconds with children, and the result."""
    before, started = sum(os.times()[:4]), time.monotonic()
    result = work()
    return time.monotonic() - started, sum(os.times()[:4]) - before, result


def speed(folder: Path) -> None:
    bm25s, stemmer = importlib.import_module("bm25s"), importlib.import_module("Stemmer").Stemmer("english")
    write_corpus(folder, 200_000)

    def tokenize(file: str) -> Any:
        texts = [row["text"] for row in rows((folder / file).read_text())]
        return bm25s.tokenize(texts, stopwords="en", stemmer=stemmer, show_progress=False)

    def index() -> None:
        peer = bm25s.BM25(k1=1.2)
        peer.index(tokenize("corpus.jsonl"), show_progress=False)
        peer.save(folder / "bm25s", show_progress=False)

    theirs, ours = timed(index), timed(lambda: hone(folder, "index", "corpus.jsonl", "--name", "c"))
    print(f"indexing: hone {ours[0]:.1f} s ({ours[1]:.1f} CPU), bm25s {theirs[0]:.1f} s ({theirs[1]:.1f} CPU)")
    print(f"  hone is {theirs[0] / ours[0]:.1f} times as fast, and {theirs[1] / ours[1]:.1f} times by CPU")
    seconds, _, printed = timed(lambda: hone(folder, "rank", "queries.jsonl", "--corpus", "c"))
    found = sum(row["id"] in row["documents"] for row in rows(printed))
    print(f"queries: hone {QUERIES / seconds:.0f} a second, and finds the source of {found} in {QUERIES}")
    for backend in ("numpy", "numba"):
        peer = bm25s.BM25.load(folder / "bm25s", backend=backend, show_progress=False)

        def query(peer: Any = peer) -> Any:
            return peer.retrieve(tokenize("queries.jsonl"), k=25, n_threads=1, show_progress=False).documents

        # The first pass compiles numba's code.
        query()
        peer_seconds, _, ranked = timed(query)
        found = sum(number in documents for number, documents in enumerate(ranked))
        print(f"  bm25s, {backend}: {QUERIES / peer_seconds:.0f}, finds {found}; hone is {peer_seconds / seconds:.2f}x")


def memory(folder: Path) -> None:
    for documents in (200_000, 2_000_000):
        write_corpus(folder, documents)
        command = [os.environ["HONE"], "-C", str(folder), "index", "corpus.jsonl", "--name", str(documents)]
        child, peak, started = subprocess.Popen(command, stdout=subprocess.DEVNULL), 0, time.monotonic()
        while child.poll() is None:
            status = Path(f"/proc/{child.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("RssAnon"))])
            time.sleep(0.05)
        assert child.returncode == 0
        print(f"{documents} documents: {time.monotonic() - started:.0f} s, {peak // 1024} MiB besides mapped files")


def served(name: str, *command: str) -> dict[str, Any]:
    """A model's settings. The command gets a free port as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    return {"url": f"http://127.0.0.1:{port}/v1", "name": name, "context": 450, "serve": [*command, port]}


def quality(folder: Path, beir: Path) -> None:
    grades: dict[str, dict[str, int]] = {}
    for query, document, grade in map(str.split, (beir / "qrels/test.tsv").read_text().splitlines()[1:]):
        grades.setdefault(query, {})[document] = int(grade)

    def gain(ranked: list[int]) -> float:
        return sum(grade / math.log2(rank + 2) for rank, grade in enumerate(ranked[:10]))

    embedder, reranker = "all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
    llama = [os.environ["LLAMA_SERVER"], "-m", f"{os.environ['MODELS']}/{embedder}.gguf", "-t", str(os.cpu_count())]
    rerank_server = str(Path(__file__).with_name("local-model") / "serve_reranker.py")
    models = {
        "e": served(embedder, *llama, "--embeddings", "--host", "127.0.0.1", "--port"),
        "r": served(reranker, os.environ["RERANKER_PYTHON"], rerank_server, reranker),
    }
    for helpers in ({}, {"embedder": "e"}, {"embedder": "e", "reranker": "r"}):
        (folder / "hone.yaml").write_text(json.dumps({**NO_MODEL, "models": models, "corpora": {"c": helpers}}))
        hone(folder, "index", str(beir), "--name", "c", "--json")
        scores = [
            gain([grades[row["id"]].get(document, 0) for document in row["documents"]])
            / gain(sorted(grades[row["id"]].values(), reverse=True))
            for row in rows(hone(folder, "rank", str(beir / "queries.jsonl"), "--corpus", "c"))
            if row["id"] in grades
        ]
        print(f"{' + '.join(['BM25', *helpers])}: nDCG@10 {sum(scores) / len(scores):.3f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        match sys.argv[1:]:
            case ["speed"]:
                speed(Path(scratch))
            case ["memory"]:
                memory(Path(scratch))
            case ["quality", beir]:
                quality(Path(scratch), Path(beir).resolve())
            case _:
                sys.exit("usage: scripts/bench-search speed | memory | quality BEIR_FOLDER")
