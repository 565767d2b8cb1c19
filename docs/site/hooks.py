"""Brings into the site the README, and the files outside `docs/` that pages link to."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[2]
_LINK = re.compile(r"(?<=\]\()(?![a-z]+:|#)([^)#]+)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    def add(name: str, content: str | bytes) -> None:
        if old := files.get_file_from_path(name):
            files.remove(old)
        files.append(File.generated(config, name, content=content))

    def bring(path: Path) -> str:
        """Its name in the site. A folder becomes a list of its files."""
        if path.is_relative_to(_ROOT / "docs"):
            return path.relative_to(_ROOT / "docs").as_posix()
        if path == _ROOT / "README.md":
            return "index.md"
        name = f"project/{path.relative_to(_ROOT).as_posix()}"
        if path.is_dir():
            inside = sorted(filter(Path.is_file, path.iterdir()))
            for each in inside:
                bring(each)
            items = "".join(f"- [{each.name}]({each.name})\n" for each in inside)
            add(name := f"{name}/index.md", f"# {path.name}\n\n{items}")
        elif path.suffix != ".md":
            add(name, path.read_bytes())
        return name

    def add_page(page: Path) -> None:
        up = "../" * (name := bring(page)).count("/")
        text = page.read_text("utf-8")
        add(name, _LINK.sub(lambda link: up + bring((page.parent / link[0]).resolve()), text))

    for page in (_ROOT / "README.md", _ROOT / "CHANGELOG.md", *(_ROOT / "docs").glob("*.md")):
        add_page(page)
    return files
