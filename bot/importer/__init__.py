"""Reads chat exports and imports them into a cast's history. The entry point is `pipeline`.

This module must import nothing: `bot.store` imports `readers`, so it would create a cycle.
"""
