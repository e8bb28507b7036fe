"""Prints the judged queries of a BEIR folder as search tasks."""

import json
import sys
from pathlib import Path

beir = Path(sys.argv[1])
grades: dict[str, dict[str, int]] = {}
for query_id, document, grade in map(str.split, (beir / "qrels/test.tsv").read_text().splitlines()[1:]):
    grades.setdefault(query_id, {})[document] = int(grade)
with (beir / "queries.jsonl").open() as queries:
    for query in map(json.loads, queries):
        if relevant := grades.get(query["_id"]):
            print(json.dumps({"domain": "search", "id": query["_id"], "prompt": query["text"], "relevant": relevant}))
