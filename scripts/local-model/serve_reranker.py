"""Serves a cross-encoder at /v1/rerank on loopback: serve_reranker.py MODEL PORT.

llama.cpp gives a BERT cross-encoder no token types, so there the model cannot tell the query from the passage.
"""

import importlib
import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

model = importlib.import_module("sentence_transformers").CrossEncoder(sys.argv[1])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.reply({"data": [{"id": sys.argv[1]}]})

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        pairs = [(request["query"], passage) for passage in request["documents"]]
        scores = model.predict(pairs, batch_size=4)
        results = [{"index": n, "relevance_score": float(score)} for n, score in enumerate(scores)]
        tokens = sum(len(model.tokenizer(*pair, truncation=True)["input_ids"]) for pair in pairs)
        self.reply({"results": results, "usage": {"prompt_tokens": tokens, "total_tokens": tokens}})

    def reply(self, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


HTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
