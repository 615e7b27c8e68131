"""The `roofline` command."""

from roofline.commands.console import run


def main() -> None:
    run("roofline")


if __name__ == "__main__":
    main()
