"""Parsing of storage URLs and paths. Error messages never contain the password."""

import os
import re

import sqlalchemy as sa

from tunekit.storages.dialects import Dialect, MySQL, PostgreSQL, SQLite

_BACKENDS: dict[str, tuple[type[Dialect], str]] = {
    "sqlite": (SQLite, "sqlite"),
    "postgres": (PostgreSQL, "postgresql+psycopg"),
    "postgresql": (PostgreSQL, "postgresql+psycopg"),
    "mysql": (MySQL, "mysql+pymysql"),
    "mariadb": (MySQL, "mariadb+pymysql"),
}


def create_dialect(location: str | os.PathLike[str] | sa.URL) -> Dialect:
    if not isinstance(location, str | os.PathLike | sa.URL):
        raise TypeError(f"storage must be a path, a URL or a BaseStorage; got {type(location)}.")
    if not isinstance(location, sa.URL):
        text = os.fspath(location)
        if not text.strip():
            raise ValueError(f"storage must not be empty; got storage={text!r}.")
        if "://" not in text and not text.startswith(tuple(f"{name}:" for name in _BACKENDS)):
            return SQLite(sa.URL.create("sqlite", database=text))
        try:
            # With an @ in the password, its suffix would be parsed as the host or database.
            is_ambiguous = re.match(r"(?!sqlite)[^/]*//[^:/]*:[^@]*@.*@", text, re.DOTALL)
            location = sa.make_url("" if is_ambiguous else text)
        except sa.exc.ArgumentError, ValueError:
            location = sa.URL.create("")
    # The message omits the URL, because the password of an unparsable URL cannot be masked.
    if location.get_backend_name() not in _BACKENDS or re.search("[@&=]", location.host or ""):
        raise ValueError(
            "storage is not a valid URL. Use sqlite:///FILE, or postgresql:// or "
            "mysql:// followed by USER:PASSWORD@HOST/DATABASE, with %40 for any other @."
        )
    dialect, default_driver = _BACKENDS[location.get_backend_name()]
    has_driver = "+" in location.drivername
    return dialect(location if has_driver else location.set(drivername=default_driver))
