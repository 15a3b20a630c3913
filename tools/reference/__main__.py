"""Writes the generated pages into docs/reference."""

from tools.reference import FOLDER, PAGES

for name, generate in PAGES.items():
    (FOLDER / name).write_text(generate(), encoding="utf-8", newline="\n")
    print(f"Wrote docs/reference/{name}")
