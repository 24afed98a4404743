"""Translates words between two embedding tables, aligned on a few known pairs, and reports precision on the rest.

A table is a word2vec or fastText text file, or a BERT-style model on Hugging Face, whose whole-word input embeddings
are used. The word list is a FreeDict dictionary in dictd format, such as Debian's dict-freedict-eng-deu.

pip install huggingface_hub safetensors
python examples/translate.py google-bert/bert-base-cased google-bert/bert-base-german-cased \\
    /usr/share/dictd/freedict-eng-deu.dict.dz
"""

import argparse
import gzip
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import foldwise

MOST_WORDS = 200_000


def read_table(name: str) -> tuple[list[str], NDArray[np.float64]]:
    """A table's whole words, and their vectors: centred and of length 1."""
    if Path(name).is_file():
        with Path(name).open(encoding="utf-8") as file:
            lines = [line.rstrip().split(" ") for _, line in zip(range(MOST_WORDS), file, strict=False)]
        lines = [line for line in lines if len(line) > 2]
        words, vectors = [line[0] for line in lines], np.array([line[1:] for line in lines], dtype=float)
    else:
        from huggingface_hub import hf_hub_download
        from safetensors import safe_open

        words = Path(hf_hub_download(name, "vocab.txt")).read_text(encoding="utf-8").split("\n")
        with safe_open(hf_hub_download(name, "model.safetensors"), "numpy") as weights:
            names = weights.keys()
            vectors = weights.get_tensor(next(key for key in names if key.endswith("word_embeddings.weight")))
    whole = [index for index, word in enumerate(words) if word.isalpha()]
    centred = vectors[whole] - vectors[whole].mean(axis=0)
    return [words[index] for index in whole], centred / np.linalg.norm(centred, axis=1, keepdims=True)


def read_dictionary(path: Path) -> dict[str, set[str]]:
    """Each one-word headword's one-word translations, which stand on the line after it."""
    text = gzip.decompress(path.read_bytes()).decode()
    translations = defaultdict(set)
    for headword, line in re.findall(r"^(\w+) /[^\n]*\n([^\n]+)", text, re.MULTILINE):
        bare = re.sub(r"<[^>]*>|\[[^\]]*\]|\([^)]*\)|^\d+\.", "", line)
        translations[headword] |= {word.strip() for word in bare.split(",")}
    return translations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", help="the table to translate from")
    parser.add_argument("target", help="the table to translate into")
    parser.add_argument("dictionary", type=Path, help="a FreeDict .dict.dz file")
    arguments = parser.parse_args()
    (source_words, source), (target_words, target) = read_table(arguments.source), read_table(arguments.target)
    dictionary = read_dictionary(arguments.dictionary)

    # Only words of the target language are candidates, and a word that translates as itself shows nothing.
    language = set().union(*dictionary.values())
    candidates = [index for index, word in enumerate(target_words) if word in language and word not in dictionary]
    target_words, target = [target_words[index] for index in candidates], target[candidates]
    places = {word: index for index, word in enumerate(target_words)}
    answers = {
        index: sorted(places[other] for other in dictionary[word] if other in places)
        for index, word in enumerate(source_words)
        if word in dictionary and not dictionary[word].isdisjoint(places)
    }
    order = np.random.default_rng(0).permutation(list(answers))
    held_out, known = np.split(order, [len(order) // 5])

    print(f"{len(held_out)} held-out words, {len(target_words)} candidates")
    for count in (len(known) // 10, len(known)):
        pairs = np.array([(word, answer) for word in known[:count] for answer in answers[word]])
        matches = foldwise.Procrustes().fit(source[pairs[:, 0]], target[pairs[:, 1]]).match(source[held_out], target, 5)
        right = np.array([np.isin(row, answers[word]) for word, row in zip(held_out, matches, strict=True)])
        print(f"from {count} known words: precision {right[:, 0].mean():.1%} at 1, {right.any(axis=1).mean():.1%} at 5")
    for word, row in zip(held_out[:8], matches, strict=False):
        print(f"  {source_words[word]}: {', '.join(target_words[match] for match in row[:3])}")


if __name__ == "__main__":
    main()
