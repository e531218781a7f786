import sqlalchemy as sa


def run_sql(url, *statements):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        results = [connection.execute(sa.text(statement)) for statement in statements]
        return results[-1].all() if results[-1].returns_rows else None
