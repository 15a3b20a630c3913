"""The gallery file, as docs/reference/gallery-file.md describes it. Every release opens every earlier version."""
