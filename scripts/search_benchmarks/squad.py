"""Makes a retrieval test set of a file in SQuAD's layout: each question must find the paragraph that it is about."""

import json
from pathlib import Path


def write_beir(folder: Path, file: Path) -> None:
    documents: dict[str, str] = {}
    queries: list[tuple[str, str]] = []
    for article in json.loads(file.read_text())["data"]:
        for paragraph in article["paragraphs"]:
            document = documents.setdefault(paragraph["context"], f"d{len(documents)}")
            queries += [(asked["question"], document) for asked in paragraph["qas"]]

    (folder / "qrels").mkdir(parents=True)
    with (folder / "corpus.jsonl").open("w") as corpus:
        for text, document in documents.items():
            print(json.dumps({"_id": document, "text": text}), file=corpus)
    with (folder / "queries.jsonl").open("w") as questions, (folder / "qrels/test.tsv").open("w") as judgments:
        print("query-id\tcorpus-id\tscore", file=judgments)
        for number, (text, document) in enumerate(queries):
            print(json.dumps({"_id": f"q{number}", "text": text}), file=questions)
            print(f"q{number}\t{document}\t1", file=judgments)
