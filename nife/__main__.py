"""The `nife` command."""

from roofline.commands.console import run


def main() -> None:
    run("nife")


if __name__ == "__main__":
    main()
