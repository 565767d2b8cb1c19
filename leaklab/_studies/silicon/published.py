"""Finds or fetches the authors' files, which are not ours to ship, and checks their digests."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from leaklab._flows.settings import HOME
from leaklab._support.cache import cache_directory
from leaklab._support.files import MIB, read_bytes, read_toml, write_text
from leaklab.errors import LeaklabError

ORIGIN = "https://raw.githubusercontent.com"
_OWN = HOME / "config" / "silicon"


@dataclass(frozen=True)
class _File:
    repository: str
    commit: str
    path: str
    sha256: str

    def is_at(self, path: Path) -> bool:
        content = read_bytes(path, "published file", 64 * MIB)
        # A checkout may have changed the line ends of text.
        plain = content.replace(b"\r\n", b"\n")
        forms = content, plain, plain.replace(b"\n", b"\r\n")
        return any(hashlib.sha256(form).hexdigest() == self.sha256 for form in forms)


def _listed() -> dict[str, _File]:
    return {
        name: _File(repository, source["commit"], **file)
        for repository, source in read_toml(_OWN / "files.toml", "list of files").items()
        for name, file in source["files"].items()
    }


@dataclass(frozen=True)
class Published:
    data: Path | None
    """A folder with each repository under its own name."""
    download: bool

    def path(self, name: str) -> Path:
        """Of a listed file. Any other name is that of the user's own file in `data`."""
        data = self.data or os.environ.get("LEAKLAB_SILICON_DIR")
        if not (file := _listed().get(name)):
            return Path(data or "", name)
        inner = Path(file.repository.partition("/")[2], file.path)
        cached = cache_directory("silicon") / inner
        for path in (Path(data, inner), cached) if data else (cached,):
            if path.is_file() and file.is_at(path):
                return path.absolute()
            if path.is_file() and not self.download:
                raise LeaklabError(
                    f"{path} is not the file of {file.repository} at {file.commit[:7]}; check out "
                    "that commit, or use --download"
                )
        if not self.download:
            raise LeaklabError(
                f"{inner} is absent: give --data a folder with a clone of {file.repository}, or "
                "use --download"
            )
        return _fetched(file, cached)

    def target(self, manifest: str, image: str, out: Path) -> Path:
        """Write a manifest for their image, which adds it to one of ours or of the user's."""
        own = _OWN / manifest if (_OWN / manifest).is_file() else self.path(manifest)
        write_text(out, tomlkit.dumps({"extends": [str(own)], "elf": str(self.path(image))}))
        return out


def _fetched(file: _File, path: Path) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    origin = os.environ.get("LEAKLAB_SILICON_URL", ORIGIN).rstrip("/")
    url = f"{origin}/{file.repository}/{file.commit}/{file.path}"
    try:
        downloader = pooch.HTTPDownloader(timeout=20)
        pooch.retrieve(url, file.sha256, path.name, path.parent, downloader=downloader)
    except (OSError, ValueError) as error:
        raise LeaklabError(f"cannot download {url} with its pinned digest: {error}") from error
    return path
