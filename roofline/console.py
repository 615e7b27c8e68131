"""What both commands share: finding the subcommands and turning errors into one line."""

import importlib
import pkgutil
import sys

import typer


def application(package: str) -> typer.Typer:
    """Each module of `<package>.commands` is a subcommand, named after it and run by its function `command`."""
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
        app.command(found.name)(importlib.import_module(f"{commands.__name__}.{found.name}").command)
    return app


def run(package: str) -> None:
    try:
        application(package)(prog_name=package)
    except (ValueError, OSError, MemoryError, FloatingPointError) as error:
        print(f"{package}: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2)
