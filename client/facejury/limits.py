"""Limits on the size of inputs."""

MAX_BYTES = 32 * 2**20  # per photo or clip
MAX_PIXELS = 70_000_000  # allows a 64-megapixel phone camera
MAX_SIDE = 20_000  # pixels
# A PNG, WebP, AVIF or HEIC may declare more than `MAX_SPARSE_PIXELS` only if its file is large enough to hold a photo.
MAX_SPARSE_PIXELS = 26_000_000  # allows a 24-megapixel phone camera at any compression
MAX_PIXELS_PER_BYTE = 100  # 480 kB for 48 megapixels
MAX_JPEG_SCANS = 32  # each is a pass over all pixels; libjpeg writes 10 for color and 18 for CMYK
MAX_JPEG_SEGMENTS = 4_096  # `MAX_BYTES` of metadata needs 512
MAX_PNG_CHUNKS = 65_536  # `MAX_BYTES` needs 4,096 of libpng's chunks
MAX_ICC_PROFILE_BYTES = 16 * 2**20  # after decompression
MIN_FACE_SIDE = 48  # pixels on the face box's longer side

MAX_CLIP_SECONDS = 30
MAX_CLIP_FRAMES = 1_900  # 30 s at 60 fps, with a margin
MAX_FRAME_PIXELS = 4096 * 2304
MAX_CLIP_PIXELS = 4_000_000_000  # summed over all frames: 30 s of 1080p or 8 s of 4K, at 60 fps
MAX_BURST_PHOTOS = 32
MAX_BURST_BYTES = 128 * 2**20
MAX_BURST_PIXELS = 840_000_000  # summed over all photos: 32 of 26 megapixels, or 12 of 70

MAX_REQUEST_ID_LENGTH = 128  # characters
