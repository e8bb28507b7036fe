"""Measures how well BM25, an embedder and a reranker rank a BEIR test set."""

import os
import socket
from pathlib import Path
from typing import Any

from .rig import hone, ndcg_at_10, parse_rankings, read_grades, write_settings

EMBEDDER = "all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


def served(name: str, *command: str) -> dict[str, Any]:
    """A model's settings. The command gets a free port as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    return {"url": f"http://127.0.0.1:{port}/v1", "name": name, "context": 450, "serve": [*command, port]}


def measure(folder: Path, beir: Path) -> None:
    llama = [os.environ["LLAMA_SERVER"], "-m", f"{os.environ['MODELS']}/{EMBEDDER}.gguf", "-t", str(os.cpu_count())]
    rerank_server = str(Path(__file__).parents[1] / "local-model" / "serve_reranker.py")
    models = {
        "e": served(EMBEDDER, *llama, "--embeddings", "--host", "127.0.0.1", "--port"),
        "r": served(RERANKER, os.environ["RERANKER_PYTHON"], rerank_server, RERANKER),
    }
    for helpers in ({}, {"embedder": "e"}, {"embedder": "e", "reranker": "r"}):
        write_settings(folder, models=models, corpora={"c": helpers})
        hone(folder, "index", str(beir), "--name", "c", "--json")
        rankings = parse_rankings(hone(folder, "rank", str(beir / "queries.jsonl"), "--corpus", "c"))
        print(f"{' + '.join(['BM25', *helpers])}: nDCG@10 {ndcg_at_10(rankings, read_grades(beir)):.3f}", flush=True)
