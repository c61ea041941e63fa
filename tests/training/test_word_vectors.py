import pytest

from tvdeploy.runtime import TvdeployError
from tvdeploy.training.grounding.word_vectors import build_vocabulary


def test_glove_vocabulary_embeds_normalized_tokens(tmp_path):
    path = tmp_path / "glove.txt"
    path.write_text("Door 9 9\ndoor 1 2\n. . . 5 6\ncafé 3 4\n")
    vocabulary = build_vocabulary(str(path), [])
    embeddings, _ = vocabulary.embed_tokens(vocabulary.tokenize_queries(["DOOR cafe unknown"], 20))
    assert embeddings.tolist() == [[[1, 2], [3, 4], [0, 0]]]


def test_build_vocabulary_names_malformed_glove_line(tmp_path):
    path = tmp_path / "glove.txt"
    path.write_text("door 1 2\ncafe 3\n")
    with pytest.raises(TvdeployError, match="line 2"):
        build_vocabulary(str(path), [])
