"""Size limits above which an export is rejected. They are documented in docs/exports.md."""

MAX_MESSAGES = 10_000_000
MAX_CHATS = 10_000
MAX_SENDERS = 50_000  # Per chat.
MAX_FILES = 200_000  # Per zip or directory, including media.
MAX_FILE_BYTES = 4 * 2**30  # Per chat file.
MAX_PAGE_BYTES = 64 * 2**20  # Per HTML page that is parsed into one tree.
MAX_LINE_CHARS = 1_000_000  # Also the limit per message.
MAX_JSON_VALUE_CHARS = 16_000_000

# The compression ratio is 5 to 40 for chat text, and about 1,000 for a zip bomb.
MAX_ZIP_RATIO = 200
ZIP_RATIO_EXEMPT_BYTES = 16 * 2**20  # Up to this uncompressed size, any ratio is accepted.
