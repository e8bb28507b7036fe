"""Measures the approximate index of vectors against exact scans, through `hone index` and `hone rank`.

The vectors are made up, since a CPU would take hours to embed a million passages. Each text is the number of its
vector, which a server on loopback gives as its embedding. No query shares a word with a document, so BM25 finds nothing.
"""

import importlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .rig import hone, parse_rankings, timed, write_settings

Vectors = NDArray[np.float32]

DIMENSIONS = 384
LATENT_DIMENSIONS = 48
TOPICS = 2000
QUERIES = 2000
# A scan is slow, so the exact sides are timed on only this many of the queries.
SCANNED_QUERIES = 200


def make_vectors(count: int) -> Vectors:
    """Like embeddings, the vectors cluster by topic, and vary in far fewer directions than they have numbers."""
    random = np.random.default_rng(0)
    projection = random.standard_normal((LATENT_DIMENSIONS, DIMENSIONS), dtype=np.float32) / LATENT_DIMENSIONS**0.5
    topics = random.standard_normal((TOPICS, LATENT_DIMENSIONS), dtype=np.float32)
    latent = topics[random.integers(TOPICS, size=count)]
    latent += random.standard_normal(latent.shape, dtype=np.float32)
    vectors: Vectors = latent @ projection
    vectors += 0.3 * random.standard_normal(vectors.shape, dtype=np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def serve_embeddings(vectors: Vectors) -> ThreadingHTTPServer:
    orjson = importlib.import_module("orjson")

    class Embedder(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            texts = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
            reply = {"data": [{"embedding": vectors[int(text)]} for text in texts], "usage": {"prompt_tokens": 1}}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY))

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Embedder)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def write_numbers(path: Path, numbers: range) -> None:
    path.write_text("".join(json.dumps({"_id": str(number), "text": str(number)}) + "\n" for number in numbers))


def measure(folder: Path, count: int) -> None:
    vectors = make_vectors(count + QUERIES)
    server = serve_embeddings(vectors)
    models = {"e": {"url": f"http://127.0.0.1:{server.server_port}/v1", "name": "made-up"}}
    scanned = range(count, count + SCANNED_QUERIES)
    write_numbers(folder / "corpus.jsonl", range(count))
    write_numbers(folder / "queries.jsonl", range(count, count + QUERIES))
    write_numbers(folder / "scanned.jsonl", scanned)

    write_settings(folder, models=models, corpora={"c": {"embedder": "e"}})
    seconds, _, report = timed(lambda: hone(folder, "index", "corpus.jsonl", "--name", "c", "--json"))
    print(f"{count} vectors: indexed in {seconds:.0f} s, {json.loads(report)['approximate_index']}", flush=True)
    graph_seconds, _, by_graph = timed(lambda: hone(folder, "rank", "queries.jsonl", "--corpus", "c"))

    write_settings(folder, models=models, corpora={"c": {"embedder": "e", "exact_up_to": count}})
    scan_seconds, _, by_scan = timed(lambda: hone(folder, "rank", "scanned.jsonl", "--corpus", "c"))

    def scan_with_numpy() -> list[set[str]]:
        return [set(map(str, np.argpartition(vectors[:count] @ vectors[query], -10)[-10:])) for query in scanned]

    numpy_seconds, _, nearest = timed(scan_with_numpy)
    for name, printed in (("the graph", by_graph), ("hone's scan", by_scan)):
        rankings = parse_rankings(printed)
        found = sum(len(exact.intersection(rankings[str(query)][:10])) for query, exact in zip(scanned, nearest))
        print(f"{name}: recall@10 {found / (10 * SCANNED_QUERIES):.3f}")
    per_query = graph_seconds / QUERIES
    print(f"a query by the graph takes {1000 * per_query:.2f} ms")
    for name, seconds in (("hone's scan", scan_seconds), ("numpy's scan", numpy_seconds)):
        print(f"  that is {seconds / SCANNED_QUERIES / per_query:.0f} times as fast as {name}")
