"""Derives a command's flags, help and TOML keys from its options."""

import argparse
import tomllib
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bcd_spark.errors import InputError
from bcd_spark.options import Option, reject_unknown

Given = dict[str, Any]


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    groups: Mapping[str, Sequence[Option]]  # by their heading in --help
    run: Callable[[Given], None] | None  # gets the options that were set, by keyword
    kinds: Sequence["Command"] = ()  # a command has either `run` or these sub-commands
    rehearse: Callable[[Given], None] | None = None  # stands in for `run` under --dry-run

    @property
    def _all_groups(self) -> Mapping[str, Sequence[Option]]:
        return {**self.groups, "scheduling": [STATUS_FILE, *([DRY_RUN] if self.rehearse else [])]}

    @property
    def options(self) -> list[Option]:
        return [option for group in self._all_groups.values() for option in group]

    @property
    def flags(self) -> list[str]:
        return ["--config", *(option.flag for option in self.options)]

    def register(self, choices: Any) -> None:
        parser = choices.add_parser(
            self.name,
            help=self.summary,
            description=self.summary,
            usage="%(prog)s KIND [options]" if self.kinds else "%(prog)s [options]",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        if self.kinds:
            kinds = parser.add_subparsers(metavar="KIND", required=True, prog=parser.prog)
            for kind in self.kinds:
                kind.register(kinds)
            return
        parser.set_defaults(command=self)
        parser.add_argument("--config", metavar="FILE.toml", help="Options by name. Flags win.")
        for heading, options in self._all_groups.items():
            group = parser.add_argument_group(heading)
            for option in options:
                group.add_argument(option.flag, help=describe(option), **_parsing(option))

    def complete(self, flags: Given) -> Given:
        """The flags, and under them the options of --config."""
        return (self._read_config(flags.pop("config")) if "config" in flags else {}) | flags

    def start(self, given: Given) -> None:
        action = self.rehearse if given.get("dry_run") else self.run
        assert action is not None
        action(given)

    def _read_config(self, path: str) -> Given:
        try:
            with open(path, encoding="utf-8-sig") as file:
                found = tomllib.loads(file.read())
        except (OSError, ValueError) as error:
            raise InputError(f"--config {path} is not a readable TOML file: {error}") from None
        config = {key.replace("-", "_"): value for key, value in found.items()}
        known = {option.name: option for option in self.options}
        reject_unknown(config, known, f"{path}: {self.name}")
        return {name: known[name].check(value) for name, value in config.items()}


def text_option(name: str, help: str, kind: Any = str) -> Option:
    """An option that no settings class holds, such as an input's path."""
    return Option(name, kind, (), True, None, help, {})


STATUS_FILE = text_option("status_file", "Also write the exit status and message here, as JSON.")
DRY_RUN = Option(
    "dry_run", bool, (), False, False, "Check inputs and write access, and estimate sizes.", {}
)


def describe(option: Option) -> str:
    shown = option.default not in (None, ()) and option.default is not False
    return (option.help + (f" Default: {option.default}." if shown else "")).replace("%", "%%")


def _parsing(option: Option) -> dict[str, Any]:
    if option.kind is bool:
        return {
            "action": "store_true" if option.default is False else argparse.BooleanOptionalAction
        }
    if option.name == "conf":
        return {"action": "append", "metavar": "KEY=VALUE"}
    if typing.get_origin(option.kind) is tuple:
        return {"metavar": "A,B"}
    if option.choices:
        return {"choices": option.choices}
    return {"type": option.kind, "metavar": {int: "N", float: "X", str: "TEXT"}[option.kind]}
