-- EXPLAIN STREAM names each stage, with its state, indexes and cost.
\set topic explain
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

-- The names of state tables hold the stream's number, which sed hides
\pset format unaligned
CREATE TABLE shop (id int PRIMARY KEY, region text);
CREATE TABLE sale (id int PRIMARY KEY, shop int, amount numeric);
CREATE INDEX ON sale (shop);

CREATE STREAM filtered AS SELECT amount FROM STREAMING sale WHERE amount > 0;
EXPLAIN STREAM filtered \g | sed 's/state_[0-9]*/state_N/g'

CREATE STREAM joined AS
SELECT region, amount FROM STREAMING sale JOIN STREAMING shop ON shop.id = sale.shop;
EXPLAIN STREAM joined \g | sed 's/state_[0-9]*/state_N/g'

CREATE STREAM grouped AS SELECT shop, avg(amount), max(amount) FROM STREAMING sale GROUP BY shop;
EXPLAIN STREAM grouped \g | sed 's/state_[0-9]*/state_N/g'

CREATE STREAM looked_up AS
SELECT region, sum(amount) FROM STREAMING sale JOIN shop ON shop.id = sale.shop GROUP BY region;
EXPLAIN STREAM looked_up \g | sed 's/state_[0-9]*/state_N/g'
\pset format aligned

\i :tests/sql/include/teardown.psql
