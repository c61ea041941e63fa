"""Tokenizes queries, and looks up their word vectors."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array, FloatArray
from ..errors import InputError
from ..limits import MAX_QUERIES, MAX_QUERY_CHARACTERS
from ..model_files import ModelFiles

if TYPE_CHECKING:
    from tokenizers import Tokenizer

TOKENIZER_FILE = "tokenizer.json"
VECTORS_FILE = "vectors.npy"
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: Tokenizer
    vectors: Array  # (token_count, embedding_width)

    def tokenize_queries(self, queries: Sequence[str], max_tokens: int) -> list[list[int]]:
        """Return each query's token ids, truncated to `max_tokens` with a warning."""
        if len(queries) > MAX_QUERIES:
            raise InputError(f"{len(queries):,} queries exceed the limit of {MAX_QUERIES:,}")
        token_ids = [self._tokenize_query(query) for query in queries]
        truncated_queries = [
            query for query, ids in zip(queries, token_ids, strict=True) if len(ids) > max_tokens
        ]
        if truncated_queries:
            logger.warning(
                "truncated %d of %d queries to their first %d tokens, such as %r",
                *(len(truncated_queries), len(queries), max_tokens, truncated_queries[0][:60]),
            )
        return [ids[:max_tokens] for ids in token_ids]

    def check_known_tokens(
        self, queries: Sequence[str], token_ids: Sequence[Sequence[int]]
    ) -> None:
        """Reject a query whose every token is the unknown token, since it describes nothing."""
        unknown_id = self.tokenizer.token_to_id(
            getattr(self.tokenizer.model, "unk_token", "") or ""
        )
        for query, ids in zip(queries, token_ids, strict=True):
            if set(ids) == {unknown_id}:
                raise InputError(
                    f"every word of the query {query[:60]!r} is unknown to the model's vocabulary; "
                    "rephrase it"
                )

    def embed_tokens(self, token_ids: Sequence[Sequence[int]]) -> tuple[FloatArray, FloatArray]:
        """Return vectors of shape (query_count, token_count, width), and a mask of 0 on padding."""
        lengths = np.array([len(ids) for ids in token_ids])
        is_valid = np.arange(lengths.max()) < lengths[:, None]
        embeddings = np.zeros((*is_valid.shape, self.vectors.shape[1]), np.float32)
        embeddings[is_valid] = self.vectors[[token_id for ids in token_ids for token_id in ids]]
        return embeddings, is_valid.astype(np.float32)

    def _tokenize_query(self, query: str) -> list[int]:
        if not isinstance(query, str):
            raise InputError(f"a query must be text, not {type(query).__name__}")
        if len(query) > MAX_QUERY_CHARACTERS:
            raise InputError(f"a query exceeds the limit of {MAX_QUERY_CHARACTERS:,} characters")
        text = query.encode(errors="replace").decode()  # The tokenizer rejects lone surrogates.
        token_ids = self.tokenizer.encode(text, add_special_tokens=False).ids
        if not token_ids:
            raise InputError("a query is empty; describe the moment to find")
        return token_ids


def load_vocabulary(trained_files: ModelFiles) -> Vocabulary:
    from tokenizers import Tokenizer

    return Vocabulary(
        Tokenizer.from_buffer(trained_files.read_bytes(TOKENIZER_FILE)),
        np.asarray(np.load(trained_files.verify_path(VECTORS_FILE), mmap_mode="r")),
    )
