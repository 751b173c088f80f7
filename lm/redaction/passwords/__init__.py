"""Password detection: by a nearby keyword, or by format and context."""
