"""The check that the first example of a README prints what the README shows."""

import re


def check_first_example(cluster, readme):
    script, printed = re.search(r"```sql\n(.*?)```\n\n```\n(.*?)```", readme, re.DOTALL).groups()
    output = cluster.create_database("example", extension=False).psql(script, "-q")
    assert printed in re.sub(r" +\n", "\n", output)
    cluster.drop_database("example")
