"""Programs for the maintainers of Samewise. They are not installed with it."""
