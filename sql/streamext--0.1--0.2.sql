\echo Use "ALTER EXTENSION streamext UPDATE" to load this file. \quit

-- CREATE EXTENSION runs streamext--0.1.sql and then this, so new and updated databases are alike.

SET LOCAL default_table_access_method = heap;

--
-- Who may read and write the parts of streams
--

--
-- Retention
--

--
-- Query operators
--

--
-- The mars3 access method
--

--
-- How each stream was built
--

ALTER TABLE streamext_internal.stream
	ADD choices text[] NOT NULL DEFAULT '{}',
	ADD signature text[] NOT NULL DEFAULT '{}',
	ADD rebuild text,
	ADD awaits_writers boolean NOT NULL DEFAULT false;
