\echo Use "ALTER EXTENSION streamext UPDATE" to load this file. \quit

-- CREATE EXTENSION runs streamext--0.1.sql and then this, so new and updated databases are alike.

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
