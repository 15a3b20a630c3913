"""The limits on a request. They bound the memory and the time that one caller can take."""

MAX_BODY_BYTES = 64 * 2**20
"""About a dozen photos from a phone, at full size."""

MAX_JSON_BYTES = 16 * 2**20
"""JSON takes several times its size once it is parsed, so its limit is lower."""

MAX_VECTORS = 1_000
MAX_PHOTOS = 100
MAX_TOTAL_PIXELS = 400_000_000
"""The pixels of all the photos of one request. Decoding them takes a few seconds."""

MAX_SAMPLE_NUMBERS = 10_000
MAX_NAME_LENGTH = 1_000
MAX_CANDIDATES = 100
MAX_PAGE_SIZE = 200

MAX_WAITING_JOBS = 4
"""A waiting job holds its photos in memory, so each worker accepts only a few."""
