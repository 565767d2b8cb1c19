"""Which builds and models each target of the `hardening` workflow gets."""

from __future__ import annotations

from typing import Any, NamedTuple


class Cases(NamedTuple):
    settings: dict[str, Any]

    def _chosen(self, name: str, key: str) -> list[str]:
        listed = list(self.settings[key])
        allowed = self.settings["only"].get(name, {}).get(key, listed)
        return [each for each in listed if each in allowed] or listed[:1]

    def models(self, name: str) -> list[str]:
        return self._chosen(name, "models")

    def before(self, name: str, model: str) -> list[str]:
        """The model whose repair this one starts from, if there is one."""
        models = self.models(name)
        return models[: models.index(model)][-1:]

    def paths(self, pattern: str, models: slice) -> list[str]:
        return [
            str(pattern).format(name=name, build=build, model=model)
            for name in self.settings["targets"]
            for build in self._chosen(name, "builds")
            for model in self.models(name)[models]
        ]
