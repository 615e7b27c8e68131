"""What both commands share: finding the subcommands and turning errors into one line."""

import importlib
import pkgutil
import sys
import warnings

import typer


def application(package: str) -> typer.Typer:
    """Each module of `<package>.commands` that has a function `command` is a subcommand, named after the module."""
    commands = importlib.import_module(f"{package}.commands")
    app = typer.Typer(
        help=commands.__doc__,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for found in pkgutil.iter_modules(commands.__path__):
        if command := getattr(importlib.import_module(f"{commands.__name__}.{found.name}"), "command", None):
            app.command(found.name)(command)
    return app


def run(package: str) -> None:
    warnings.formatwarning = lambda message, *_, **__: f"{package}: {message}\n"
    try:
        application(package)(prog_name=package)
    except (ValueError, OSError, MemoryError, FloatingPointError) as error:
        print(f"{package}: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2)
