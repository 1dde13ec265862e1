"""Fuzz with atheris: python -m tests.support.wire_fuzzing decoders|grammars [libFuzzer options]"""

import sys
import tempfile
from pathlib import Path

import atheris


def main():
    with atheris.instrument_imports(include=["splicepy"]):
        from tests.support import wire_properties as properties

        for source in properties.grammar_seeds():  # The grammars are imported at first use.
            properties.check_grammars(source)

    def check_text(data):
        properties.check_grammars(data.decode(errors="ignore"))

    check, seeds = {
        "decoders": (properties.check_decoders, properties.decoder_seeds()),
        "grammars": (check_text, map(str.encode, properties.grammar_seeds())),
    }[sys.argv[1]]
    with tempfile.TemporaryDirectory(prefix="splicepy-corpus-") as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], corpus, "-timeout=20", *sys.argv[2:]], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
