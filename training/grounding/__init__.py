"""The grounding networks, their word vectors and their losses."""
