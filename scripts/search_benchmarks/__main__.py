"""Runs one of the measurements in a scratch folder."""

import sys
import tempfile
from pathlib import Path

from . import dense, keywords, languages, quality, squad

USAGE = """usage: scripts/bench-search speed | memory | dense [VECTORS]
       scripts/bench-search quality BEIR_FOLDER
       scripts/bench-search language LANGUAGE SQUAD_FILE"""

with tempfile.TemporaryDirectory() as scratch_name:
    scratch = Path(scratch_name)
    match sys.argv[1:]:
        case ["speed"]:
            keywords.speed(scratch)
        case ["memory"]:
            keywords.memory(scratch)
        case ["dense"]:
            dense.measure(scratch, 1_000_000)
        case ["dense", count]:
            dense.measure(scratch, int(count))
        case ["quality", beir]:
            quality.measure(scratch, Path(beir).resolve())
        case ["language", language, file]:
            squad.write_beir(scratch / "beir", Path(file))
            languages.measure(scratch, scratch / "beir", language)
        case _:
            sys.exit(USAGE)
