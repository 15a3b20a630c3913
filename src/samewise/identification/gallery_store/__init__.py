"""The gallery file, a SQLite database that docs/reference/galleries.md describes. Every release opens every earlier version."""
