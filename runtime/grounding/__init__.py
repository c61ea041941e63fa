"""Sentence grounding: tokenization, the segment tree, and the ranking of spans."""
