import pytest

from tunekit.storages import RDBStorage


@pytest.mark.parametrize(
    "password", ["ab1@cd2", "ab1@cd2/ef3", "ab1/cd2", "ab1@cd2?ef3", "ab1#cd2"]
)
def test_password_with_special_characters_is_never_shown(password):
    try:
        text = repr(RDBStorage(f"postgresql://me:{password}@127.0.0.1/db"))
    except ValueError as error:
        text = str(error)
        assert "%40" in text
    assert not any(part in text for part in ("ab1", "cd2", "ef3"))


def test_at_sign_is_allowed_in_user_name_and_path(tmp_path):
    assert "***@127.0.0.1/db" in repr(RDBStorage("postgresql://me@team:a%40b@127.0.0.1/db"))
    assert "a:b@c@d.db" in repr(RDBStorage(f"sqlite:///{tmp_path}/a:b@c@d.db"))


def test_password_in_query_is_not_parsed_as_host():
    with pytest.raises(ValueError, match="%40"):
        RDBStorage("postgresql://127.0.0.1:5432/db?user=me@team&password=secret")
