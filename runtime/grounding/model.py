"""The grounding model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ..errors import InputError, Parameter
from ..features import Features
from ..model import DEFAULT_OPTIONS, InferenceOptions, Model
from ..model_files import ModelFiles
from ..segments import Segment
from ..tasks import GroundingConfig
from .search import MomentSearch
from .vocabulary import Vocabulary, load_vocabulary

DEFAULT_MOMENT_COUNT = 5  # Per query.


@dataclass(frozen=True, kw_only=True)
class GroundingModel(Model):
    task: GroundingConfig
    vocabulary: Vocabulary
    rejects_unknown_queries: bool = True

    @classmethod
    def create(cls, trained_files: ModelFiles, **fields: Any) -> Self:
        return cls(vocabulary=load_vocabulary(trained_files), **fields)

    @property
    def default_min_score(self) -> None:
        return None

    def ground(
        self,
        features: Any,
        queries: Sequence[str],
        *,
        min_score: float | None = None,
        top: int | None = None,
        row_seconds: float | None = None,
    ) -> list[list[Segment]]:
        options = InferenceOptions(min_score=min_score, top=top, row_seconds=row_seconds)
        row_seconds, token_ids = self.resolve_row_seconds(options), self.tokenize_queries(queries)
        with self.open_features(features, row_seconds) as rows:
            moments = self.create_search(rows).find_moments(token_ids, top or DEFAULT_MOMENT_COUNT)
        row_seconds = self.get_network_row_seconds(row_seconds)
        return [
            [
                Segment(start * row_seconds, end * row_seconds, query, score)
                for start, end, score in spans.tolist()
                if score >= (min_score or 0)
            ]
            for query, spans in zip(queries, moments, strict=True)
        ]

    def predict_segments(
        self,
        features: Any,
        queries: Sequence[str] | None,
        options: InferenceOptions = DEFAULT_OPTIONS,
    ) -> list[Segment]:
        if queries is None:
            raise self._create_task_error()
        moments_by_query = self.ground(features, list(dict.fromkeys(queries)), **vars(options))
        return [moment for moments in moments_by_query for moment in moments]

    def check_queries(self, queries: Sequence[str] | None) -> None:
        if queries is None:
            raise self._create_task_error()
        self.tokenize_queries(queries)

    def tokenize_queries(self, queries: Sequence[str]) -> list[list[int]]:
        if isinstance(queries, str):
            raise InputError("queries must be a list of strings, not one string")
        token_ids = self.vocabulary.tokenize_queries(queries, self.task.max_tokens)
        if self.rejects_unknown_queries:
            self.vocabulary.check_known_tokens(queries, token_ids)
        return token_ids

    def disable_thresholds(self) -> Self:
        return replace(self, rejects_unknown_queries=False)

    def create_search(self, features: Features) -> MomentSearch:
        return MomentSearch(self.task, self.runners, self.batch_limits, self.vocabulary, features)

    def _create_task_error(self) -> InputError:
        return InputError(
            "this is a grounding model, so it needs a query: pass ",
            Parameter("queries"),
            ", or call ground()",
        )
