"""What a database holds, in forms that tests can compare."""


def rows(connection, query):
    return sorted(connection.execute(query), key=str)


def states(connection):
    return dict(connection.execute("SELECT stream::text, state FROM streamext.streams"))
