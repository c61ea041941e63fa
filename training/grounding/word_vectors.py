"""Builds a model's tokenizer and word vectors."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.grounding.vocabulary import TOKENIZER_FILE, VECTORS_FILE, Vocabulary
from tvdeploy.video.hub import fetch_model_file

UNKNOWN_TOKEN = "[UNK]"
RANDOM_EMBEDDING_WIDTH = 64
MAX_VECTOR_MAGNITUDE = 6e4  # Vectors are stored in float16.
logger = logging.getLogger(__name__)


def build_vocabulary(source: str, sentences: Iterable[str]) -> Vocabulary:
    """Read a GloVe text file or a BERT-like hub model, or sample `random` word vectors."""
    if source == "random":
        return _sample_random_vectors(sentences)
    if Path(source).is_file():
        return _read_glove_file(Path(source))
    if source.count("/") != 1 or source.endswith((".txt", ".vec")):
        raise InputError(f"word_vectors={source}: no such file, and not a hub model's name")
    return _read_subword_embeddings(source)


def save_vocabulary(vocabulary: Vocabulary, directory: Path) -> None:
    (directory / TOKENIZER_FILE).write_text(vocabulary.tokenizer.to_str(), encoding="utf-8")
    np.save(directory / VECTORS_FILE, vocabulary.vectors, allow_pickle=False)


def _create_tokenizer(words: Iterable[str] = ()) -> Tokenizer:
    token_ids = {word: index for index, word in enumerate([UNKNOWN_TOKEN, *words])}
    tokenizer = Tokenizer(models.WordLevel(token_ids, UNKNOWN_TOKEN))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True, strip_accents=True)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return tokenizer


def _sample_random_vectors(sentences: Iterable[str]) -> Vocabulary:
    tokenizer = _create_tokenizer()
    text = tokenizer.normalizer.normalize_str(" ".join(sentences))
    words = sorted({word for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(text)})
    shape = len(words) + 1, RANDOM_EMBEDDING_WIDTH
    vectors = np.random.default_rng(0).normal(size=shape).astype(np.float16)
    vectors[0] = 0
    return Vocabulary(_create_tokenizer(words), vectors)


def _read_glove_file(path: Path) -> Vocabulary:
    normalizer, width = _create_tokenizer().normalizer, 0
    vectors_by_word: dict[str, np.ndarray] = {}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line_number, line in enumerate(file, 1):
            fields = line.rstrip().split(" ")
            is_word2vec_header = line_number == 1 and len(fields) == 2 and fields[0].isdigit()
            if fields == [""] or is_word2vec_header:
                continue
            width = width or len(fields) - 1
            try:
                vector = np.array(fields[-width:], np.float32)
            except ValueError:
                vector = np.zeros(0, np.float32)
            is_in_range = (np.abs(vector) < MAX_VECTOR_MAGNITUDE).all()
            if len(fields) <= width or len(vector) != width or not is_in_range:
                raise InputError(f"{path}, line {line_number}: expected a word and {width} numbers")
            spelling = " ".join(fields[:-width])
            word = normalizer.normalize_str(spelling).strip()
            if word == spelling or word not in vectors_by_word:  # Prefer the normalized spelling.
                vectors_by_word[word] = vector.astype(np.float16)
    if not vectors_by_word:
        raise InputError(f"{path} contains no word vectors")
    vectors = np.stack([np.zeros(width, np.float16), *vectors_by_word.values()])
    return Vocabulary(_create_tokenizer(vectors_by_word), vectors)


def _read_subword_embeddings(model_name: str) -> Vocabulary:
    tokenizer = Tokenizer.from_file(str(fetch_model_file(model_name, "tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    with safe_open(fetch_model_file(model_name, "model.safetensors"), "pt") as file:
        keys = [key for key in file.keys() if key.endswith("word_embeddings.weight")]  # noqa: SIM118
        if not keys:
            raise InputError(
                f"word_vectors={model_name}: this model has no BERT-like embedding table"
            )
        embeddings = file.get_tensor(keys[0]).float()
    return Vocabulary(tokenizer, (embeddings / embeddings.std()).half().numpy())
