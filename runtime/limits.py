"""Input size limits. Each is far above what real data sets contain."""

MAX_ROWS = 100_000_000
MAX_WIDTH = 65_536
MAX_LABELS = 5_000
MAX_QUERIES = 100_000
MAX_QUERY_CHARACTERS = 100_000
MAX_LABEL_FILE_BYTES = 256 << 20
MAX_MANIFEST_BYTES = 16 << 20
MAX_UNPACKED_BYTES = 1 << 30  # An .npz is decompressed into memory, whereas an .npy is mapped.
MAX_MAGNITUDE = 1e9  # Of one feature value. Sums of squares of larger ones can overflow float32.
MAX_BOUNDARY_DISTANCE = 1024  # Rows from a seed to either boundary of its action.
MAX_IMAGE_SIZE = 1024  # Pixels. A transformer's attention memory grows with its fourth power.
MAX_THREADS = 1024
MAX_RESAMPLING_FACTOR = 100  # Between the row durations of an input and of training.
