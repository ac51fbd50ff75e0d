"""However a statement is spaced, cased, commented, quoted or encoded, it gives the same stream."""

import itertools
import re

import pytest

from harness import value

# One space stands between any two tokens. «Names» can be respelled; the other words are keywords.
SCRIPT = """
CREATE SCHEMA «area»
CREATE TABLE «area» . «ev» ( «id» int PRIMARY KEY , «k» text , «v» int , «ts» timestamptz )
    DISTRIBUTED BY ( «id» )
INSERT INTO «area» . «ev» VALUES ( 1 , 'a' , 1 , '2024-01-01' ) , ( 2 , 'a' , 2 , '2024-01-01' )
CREATE STREAM IF NOT EXISTS «sums» ( «k» , «total» ) AS
    ( SELECT «k» , sum ( «v» ) FROM STREAMING ALL «area» . «ev» AS «e» GROUP BY 1 WITH DATA )
    USING mars3 WITH ( batch_interval = '5ms' ) DISTRIBUTED BY ( «k» ) ORDER BY ( «k» , «total» )
CREATE STREAM «parted» AS ( SELECT «id» FROM STREAMING INSERT «area» . «ev» WITH NO DATA )
    PARTITION BY RANGE ( «id» ) ( START ( 0 ) INCLUSIVE END ( 4 ) EXCLUSIVE EVERY ( 2 ) )
    ORDER BY «id»
CREATE STREAM «windows» AS ( SELECT window_start , count ( * )
    FROM hop ( STREAMING «area» . «ev» , «ts» , 1d , 2d ) GROUP BY window_start )
    WITH ( retention = '1000years' , time_column = window_start ) TABLESPACE pg_default
CREATE STREAM «visits» AS SELECT «k» , window_end , max ( «v» )
    FROM session ( «area» . «ev» , «ts» , 1m , [ «v» = 1 , «v» = 3 ) ) PARTITION BY «k»
    GROUP BY window_end
CREATE STREAM «steps» AS SELECT «id» , lag ( «v» ) , lags ( «v» , 1 , 2 ) , _tp_time IS NULL AS «e»
    FROM dedup ( «area» . «ev» , «id» , 0s , 10 )
CREATE STREAM «ledger» AS SELECT «k» , «v» , _tp_delta FROM changelog ( «area» . «ev» , «k» )
CREATE STREAM «nearest» AS SELECT «l» . «id» , «r» . «v» FROM STREAMING «area» . «ev» «l»
    LEFT ASOF JOIN table ( «area» . «ev» ) «r» ON «l» . «k» = «r» . «k» AND «l» . «v» > «r» . «v»
CREATE STREAM «doomed» AS SELECT latest ( «v» ) , emit_version ( ) FROM STREAMING «area» . «ev»
CREATE VIEW «days» AS SELECT «id» , window_end FROM tumble ( table ( «area» . «ev» ) , «ts» , 1M )
ALTER STREAM IF EXISTS «sums» PAUSE
ALTER STREAM «sums» RESUME FORCE
ALTER STREAM «sums» SET ( on_error = retry , batch_interval = '6ms' )
ALTER STREAM «sums» RESET ( on_error )
ALTER STREAM «sums» OWNER TO CURRENT_USER
ALTER STREAM «sums» RENAME TO «totals»
ALTER STREAM «totals» SET SCHEMA «area»
REFRESH STREAM «area» . «totals» FORCE
EXPLAIN STREAM «area» . «totals»
DROP STREAM IF EXISTS «doomed» , «missing» CASCADE
INSERT INTO «area» . «ev» VALUES ( 3 , 'a' , 3 , '2024-01-01' ) , ( 4 , 'b' , 1 , '2024-01-02' )
SELECT count ( * ) FROM table ( «days» )
"""
STATEMENTS = [statement.split() for statement in re.split(r"\n(?! )", SCRIPT.strip())]
RESULTS = {
    "«area».«totals»": ["(a,6)", "(b,1)"],
    "«parted»": ["(3)", "(4)"],
    "«windows»": ['("2023-12-31 00:00:00+00",3)', '("2024-01-01 00:00:00+00",4)',
                  '("2024-01-02 00:00:00+00",1)'],
    "«visits»": ['(a,"2024-01-01 00:00:00+00",2)', '(b,"2024-01-02 00:01:00+00",1)'],
    "«steps»": ['(1,,"{NULL,NULL}",f)', '(2,1,"{1,NULL}",f)', '(3,2,"{2,1}",f)', '(4,3,"{3,2}",f)'],
    "«ledger»": ["(a,1,-1)", "(a,1,1)", "(a,2,-1)", "(a,2,1)", "(a,3,1)", "(b,1,1)"],
    "«nearest»": ["(1,)", "(2,1)", "(3,2)", "(4,)"],
    "«days»": [f'({number},"2024-02-01 00:00:00+00")' for number in range(1, 5)],
}


def alternating(word):
    return "".join(c.upper() if i % 2 else c.lower() for i, c in enumerate(word))


class Spelling:
    def __init__(self, gaps=(" ",), case=str, name="{}", encoding="UTF8"):
        self.gaps, self.case, self.name, self.encoding = gaps, case, name, encoding

    def names(self, text):
        return re.sub("«(.*?)»", lambda match: self.name.format(match[1]), text)

    def statement(self, tokens):
        """Strings and durations keep their case. With no gap, words and names are kept apart."""
        text, gaps = "", itertools.cycle(self.gaps)
        for token in tokens:
            token = self.names(token if token[0] in "'0123456789" else self.case(token))
            gap = next(gaps)
            text += " " if not gap and re.match(r"\w[\w']|\"\"", text[-1:] + token) else gap
            text += token
        return text + next(gaps)


COMMENTS = ["/**/", "-- it's ; (\n", '/* " /* STREAMING */ ) $$ */', "--\r\n", "/* ö */", "--\r"]
SPELLINGS = {
    "plain": Spelling(),
    "crlf": Spelling(["\r\n"]),
    "tabs": Spelling(["\t", "\f", "\r", " \t\n"]),
    "dense": Spelling([""]),
    "comments": Spelling(COMMENTS),
    "lower": Spelling(case=str.lower),
    "upper": Spelling(case=str.upper),
    "alternating": Spelling(case=alternating),
    "quoted": Spelling([""], name='"{} ""A""; --(\'%s"'),
    "escaped": Spelling(COMMENTS, name="U&\"{}!00e9\" UESCAPE '!'"),
    "non_ascii": Spelling(name="ü{}名$"),
    "latin1": Spelling(COMMENTS, name="größe_{}", encoding="LATIN1"),
    # In Shift JIS, the second bytes of these characters are those of \, [ and ].
    "sjis": Spelling(["/*表*/", " "], name="表ー{}ゾ", encoding="SJIS"),
}


@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS.keys())
def test_spelling_gives_the_same_streams(db, conn, spelling):
    with db.connect(client_encoding=spelling.encoding) as client:
        for tokens in STATEMENTS:
            cursor = client.execute(spelling.statement(tokens))
            assert tokens[1] != "STREAM" or cursor.statusmessage == " ".join(tokens[:2])
        assert cursor.fetchall() == [(4,)]

    conn.execute("SELECT streamext.sync()")
    for name, rows in RESULTS.items():
        query = f"SELECT array_agg(x::text ORDER BY x::text) FROM {spelling.names(name)} x"
        assert value(conn, query) == rows, name
    assert value(conn, "SELECT count(*) FROM streamext.streams") == len(RESULTS) - 1

    totals = spelling.names("«area».«totals»")
    k, total = (column.name for column in conn.execute(f"TABLE {totals}").description)
    assert conn.execute(
        "SELECT options, distributed_by, order_by FROM streamext.streams"
        " WHERE cardinality(distributed_by) > 0"
    ).fetchall() == [(["access_method=mars3", "batch_interval=6ms"], [k], [k, total])]


@pytest.mark.parametrize("encoding", ["LATIN1", "EUC_JP", "SQL_ASCII"])
def test_database_in_another_encoding(cluster, encoding):
    name = {"EUC_JP": "表{}"}.get(encoding, "größe_{}")
    spelling = Spelling([f"/* {name} */"], name=name)
    cluster.database().psql(f'CREATE DATABASE "{encoding}" ENCODING {encoding} TEMPLATE template0')
    with cluster.database(encoding).connect(client_encoding="UTF8") as client:
        client.execute("CREATE EXTENSION streamext")
        for tokens in STATEMENTS:
            client.execute(spelling.statement(tokens))
        client.execute("SELECT streamext.sync()")
        for table, rows in RESULTS.items():
            query = f"SELECT array_agg(x::text ORDER BY x::text) FROM {spelling.names(table)} x"
            assert value(client, query) == rows, table
    cluster.drop_database(encoding)
