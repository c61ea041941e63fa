"""Video decoding, frame preprocessing and feature extraction."""
