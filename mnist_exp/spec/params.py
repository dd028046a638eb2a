"""What a param is. A trainer declares its own, and checking, drawing and `init` follow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mnist_exp.spec.rules import Free, Rule

Config = Mapping[str, Any]  # a value for each param that has an effect
Get = Callable[[str], Any]  # another param's value in the same config; None if it has no effect


@dataclass(frozen=True)
class Derived:
    """A default that follows from another param. With no `value`, the data decides."""

    text: str
    value: Callable[[Get], Any] | None = None


@dataclass(frozen=True)
class Param:
    name: str
    rule: Rule
    # Stored trials that lack the param get this value, so it must change nothing about them.
    default: Any
    meaning: str
    applies: Callable[[Get], bool] = lambda get: True
    needs: tuple[str, ...] = ()  # the params that `applies` and `default` look at
    task: str | None = None  # the only task on which it has an effect
    usual: str = ""  # what new sweeps get, where the data may choose other than `default`
    aliases: tuple[str, ...] = ()  # other tools' spellings

    @classmethod
    def own(cls, name: str) -> "Param":
        """One that only the user's code knows."""
        return cls(name, Free(), None, "")

    @property
    def is_own(self) -> bool:
        return not self.meaning


Params = Mapping[str, Param]


def aliases(params: Params) -> dict[str, str]:
    return {alias: f"Write `{p.name}`." for p in params.values() for alias in p.aliases}


def as_config(values: Mapping[str, Any]) -> Config:
    """Values from JSON, which has lists where a config has tuples."""

    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return {name: frozen(value) for name, value in values.items()}


def as_plain(config: Config) -> dict[str, Any]:
    """For a user's function, which expects lists, and may change what it is given."""

    def plain(value: Any) -> Any:
        return list(map(plain, value)) if isinstance(value, tuple) else value

    return {name: plain(value) for name, value in config.items()}


def show(value: Any) -> str:
    """A value as MLflow and tables show it; a sweep file reads it back exactly."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(show, value))}]"
    if value is None:
        return "null"
    return value if isinstance(value, str) else str(value).lower()


def brief(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else show(value)


def describe(config: Config, names: list[str]) -> str:
    return " ".join(f"{name}={brief(config[name])}" for name in names if name in config)
