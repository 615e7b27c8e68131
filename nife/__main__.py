"""The `nife` command."""

from roofline.console import run


def main() -> None:
    run("nife")


if __name__ == "__main__":
    main()
