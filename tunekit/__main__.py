"""The entry point of the `tunekit` command."""

import atexit
import gc


def main() -> None:
    # Imports dominate a short command, and garbage collection adds a third to their time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from tunekit import cli

    cli.main()


if __name__ == "__main__":
    main()
