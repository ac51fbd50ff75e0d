-- Data in the manner of TPC-H, for schema.sql. This is not dbgen, and the rows differ from its.
--
--   CALL tpch_load(scale, skew)   fill the tables; scale 1 is 1.5 million orders
--   CALL tpch_change(fraction)    insert, update and delete that share of each table that scales
--   CALL tpch_change_geography()  insert, update and delete nations and regions
--
-- Rows follow random(), so setseed() repeats them. Skew is the extra chance that a choice falls on
-- a value that queries.sql asks for: 0 is uniform, and 0.3 gives every query rows at scale 0.001.

CREATE TABLE tpch_size (suppliers int, customers int, parts int, orders int, skew float8);

CREATE FUNCTION draw(low int, high int) RETURNS int LANGUAGE sql
RETURN low + floor(random() * (high - low + 1))::int;

-- The skew favours the first choice.
CREATE FUNCTION pick(skew float8, choices text[]) RETURNS text LANGUAGE sql
RETURN choices[CASE WHEN random() < skew THEN 1 ELSE draw(1, cardinality(choices)) END];

CREATE FUNCTION noise() RETURNS text LANGUAGE sql RETURN left(md5(random()::text), 20);

CREATE FUNCTION phone(nation int) RETURNS text LANGUAGE sql
RETURN concat_ws('-', nation + 10, draw(100, 999), draw(100, 999), draw(1000, 9999));

CREATE FUNCTION retail_price(part int) RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN (90000 + part / 10 % 20001 + 100 * (part % 1000)) * 0.01;

-- Each part has four suppliers, numbered 0 to 3.
CREATE FUNCTION part_supplier(part int, nth int, suppliers int) RETURNS int LANGUAGE sql IMMUTABLE
RETURN (part + nth * (suppliers / 4 - 1)) % suppliers + 1;

-- The add_ procedures make whichever of the given keys are absent.

CREATE PROCEDURE add_geography() LANGUAGE sql AS $$
    INSERT INTO region
    SELECT n - 1, name, noise()
    FROM unnest('{AFRICA,AMERICA,ASIA,EUROPE,MIDDLE EAST}'::text[]) WITH ORDINALITY AS r (name, n)
    ON CONFLICT DO NOTHING;

    INSERT INTO nation
    SELECT n - 1, name, region, noise()
    FROM unnest(
        '{ALGERIA,ARGENTINA,BRAZIL,CANADA,EGYPT,ETHIOPIA,FRANCE,GERMANY,INDIA,INDONESIA,IRAN,IRAQ,
          JAPAN,JORDAN,KENYA,MOROCCO,MOZAMBIQUE,PERU,CHINA,ROMANIA,SAUDI ARABIA,VIETNAM,RUSSIA,
          UNITED KINGDOM,UNITED STATES}'::text[],
        '{0,1,1,1,4,0,3,3,2,2,4,4,2,4,0,0,0,1,2,3,4,2,3,3,1}'::int[]
    ) WITH ORDINALITY AS n (name, region, n)
    ON CONFLICT DO NOTHING;
$$;

CREATE PROCEDURE add_suppliers(keys int[]) LANGUAGE sql AS $$
    INSERT INTO supplier
    SELECT k, 'Supplier#' || lpad(k::text, 9, '0'), noise(), k % 25, phone(k % 25),
           draw(-99999, 999999) * 0.01,
           CASE WHEN random() < 0.0005 + skew / 3 THEN 'Customer sent Complaints' ELSE noise() END
    FROM unnest(keys) AS k, tpch_size
    ON CONFLICT DO NOTHING;
$$;

CREATE PROCEDURE add_customers(keys int[]) LANGUAGE sql AS $$
    INSERT INTO customer
    SELECT k, 'Customer#' || lpad(k::text, 9, '0'), noise(), k % 25, phone(k % 25),
           draw(-99999, 999999) * 0.01,
           pick(skew, '{BUILDING,AUTOMOBILE,FURNITURE,MACHINERY,HOUSEHOLD}'), noise()
    FROM unnest(keys) AS k, tpch_size
    ON CONFLICT DO NOTHING;
$$;

CREATE PROCEDURE add_parts(keys int[]) LANGUAGE sql AS $$
    INSERT INTO part
    SELECT k,
           concat_ws(' ',
               pick(skew, '{forest,almond,azure,beige,black,blue,brown,coral,cream,cyan}'),
               pick(skew, '{green,grey,ivory,khaki,lace,lemon,lime,linen,maroon,mint,navy,olive}')),
           'Manufacturer#' || draw(1, 5),
           'Brand#' || CASE WHEN random() < skew THEN 23 ELSE 10 * draw(1, 5) + draw(1, 5) END,
           CASE WHEN random() < skew THEN 'ECONOMY ANODIZED STEEL' ELSE concat_ws(' ',
               pick(0, '{STANDARD,SMALL,MEDIUM,LARGE,ECONOMY,PROMO}'),
               pick(0, '{ANODIZED,BURNISHED,PLATED,POLISHED,BRUSHED}'),
               pick(0, '{TIN,NICKEL,BRASS,STEEL,COPPER}')) END,
           CASE WHEN random() < skew THEN 9 ELSE draw(1, 50) END,
           pick(skew, '{MED,SM,LG,JUMBO,WRAP}') || ' '
               || pick(skew, '{BOX,CASE,BAG,JAR,PKG,PACK,CAN,DRUM}'),
           retail_price(k), noise()
    FROM unnest(keys) AS k, tpch_size
    ON CONFLICT DO NOTHING;

    INSERT INTO partsupp
    SELECT k, part_supplier(k, nth, suppliers), draw(1, 9999), draw(100, 100000) * 0.01, noise()
    FROM unnest(keys) AS k, generate_series(0, 3) AS nth, tpch_size
    ON CONFLICT DO NOTHING;
$$;

-- Every third customer places no order.
CREATE PROCEDURE add_orders(keys int[]) LANGUAGE sql AS $$
    WITH head AS (
        SELECT k, date '1992-01-01' + draw(0, 2405) AS day, draw(1, 7) AS lines FROM unnest(keys) k
    ), new_order AS (
        INSERT INTO orders
        SELECT k, 3 * draw(0, customers / 3 - 1) + draw(1, 2),
               CASE WHEN day < '1995-03-01' THEN 'F' WHEN day < '1995-06-17' THEN 'P' ELSE 'O' END,
               lines * draw(100000, 7000000) * 0.01, day,
               pick(0, '{1-URGENT,2-HIGH,3-MEDIUM,4-NOT SPECIFIED,5-LOW}'),
               'Clerk#' || lpad(draw(1, 1000)::text, 9, '0'), 0,
               CASE WHEN random() < 0.01 + skew / 3 THEN 'special packing requests' ELSE noise() END
        FROM head, tpch_size
        ON CONFLICT DO NOTHING
    ), line AS (
        SELECT k, n, day, draw(1, parts) AS part, draw(0, 3) AS nth, draw(1, 50) AS quantity,
               day + draw(1, 121) AS shipped
        FROM head, generate_series(1, lines) AS n, tpch_size
    )
    INSERT INTO lineitem
    SELECT k, part, part_supplier(part, nth, suppliers), n, quantity, quantity * retail_price(part),
           draw(0, 10) * 0.01, draw(0, 8) * 0.01,
           CASE WHEN shipped > '1995-06-01' THEN 'N' ELSE pick(0, '{R,A}') END,
           CASE WHEN shipped > '1995-06-17' THEN 'O' ELSE 'F' END,
           shipped, day + draw(30, 90), shipped + draw(1, 30),
           pick(skew, '{DELIVER IN PERSON,COLLECT COD,NONE,TAKE BACK RETURN}'),
           pick(skew, '{AIR,REG AIR,RAIL,SHIP,TRUCK,MAIL,FOB}'), noise()
    FROM line, tpch_size
    ON CONFLICT DO NOTHING;
$$;

CREATE PROCEDURE tpch_load(scale float8, skew float8 DEFAULT 0) LANGUAGE plpgsql AS $$
DECLARE
    size tpch_size;
BEGIN
    -- Every nation needs a few suppliers, however small the scale.
    INSERT INTO tpch_size
    VALUES (greatest(100, 10000 * scale), 150000 * scale, 200000 * scale, 1500000 * scale, skew)
    RETURNING * INTO size;
    ANALYZE tpch_size;
    CALL add_geography();
    CALL add_suppliers(first_keys(size.suppliers));
    CALL add_customers(first_keys(size.customers));
    CALL add_parts(first_keys(size.parts));
    CALL add_orders(first_keys(size.orders));
    ANALYZE region, nation, supplier, customer, part, partsupp, orders, lineitem;
END $$;

CREATE FUNCTION first_keys(total int) RETURNS int[] LANGUAGE sql
RETURN ARRAY(SELECT generate_series(1, total));

CREATE FUNCTION some_keys(total int, fraction float8) RETURNS int[] LANGUAGE sql
RETURN ARRAY(SELECT DISTINCT draw(1, total) FROM generate_series(1, ceil(total * fraction)::int));

-- Deleted keys come back, with new values, in the next call. So the tables keep their sizes.
CREATE TABLE tpch_deleted (suppliers int[], customers int[], parts int[], orders int[]);

CREATE PROCEDURE tpch_change(fraction float8) LANGUAGE plpgsql AS $$
DECLARE
    size tpch_size;
    gone tpch_deleted;
    keys int[];
BEGIN
    SELECT * INTO size FROM tpch_size;

    DELETE FROM tpch_deleted RETURNING * INTO gone;
    CALL add_suppliers(gone.suppliers);
    CALL add_customers(gone.customers);
    CALL add_parts(gone.parts);
    CALL add_orders(gone.orders);

    keys := some_keys(size.suppliers, fraction);
    UPDATE supplier SET s_nationkey = draw(0, 24), s_acctbal = s_acctbal + 10
    WHERE s_suppkey = ANY (keys);
    keys := some_keys(size.customers, fraction);
    UPDATE customer SET c_nationkey = draw(0, 24), c_acctbal = draw(-99999, 999999) * 0.01
    WHERE c_custkey = ANY (keys);
    keys := some_keys(size.parts, fraction);
    UPDATE part SET p_size = draw(1, 50), p_brand = 'Brand#' || draw(1, 5) || draw(1, 5)
    WHERE p_partkey = ANY (keys);
    keys := some_keys(size.parts, fraction);
    UPDATE partsupp SET ps_availqty = draw(1, 9999), ps_supplycost = draw(100, 100000) * 0.01
    WHERE ps_partkey = ANY (keys);
    keys := some_keys(size.orders, fraction);
    UPDATE orders SET o_custkey = draw(1, size.customers), o_orderdate = o_orderdate - draw(0, 60)
    WHERE o_orderkey = ANY (keys);
    keys := some_keys(size.orders, fraction);
    UPDATE lineitem
    SET l_quantity = draw(1, 50), l_discount = draw(0, 10) * 0.01,
        l_receiptdate = l_shipdate + draw(1, 30)
    WHERE l_orderkey = ANY (keys);

    INSERT INTO tpch_deleted
    VALUES (some_keys(size.suppliers, fraction), some_keys(size.customers, fraction),
            some_keys(size.parts, fraction), some_keys(size.orders, fraction))
    RETURNING * INTO gone;
    DELETE FROM supplier WHERE s_suppkey = ANY (gone.suppliers);
    DELETE FROM customer WHERE c_custkey = ANY (gone.customers);
    DELETE FROM part WHERE p_partkey = ANY (gone.parts);
    DELETE FROM partsupp WHERE ps_partkey = ANY (gone.parts);
    DELETE FROM orders WHERE o_orderkey = ANY (gone.orders);
    DELETE FROM lineitem WHERE l_orderkey = ANY (gone.orders);
END $$;

CREATE PROCEDURE tpch_change_geography() LANGUAGE sql AS $$
    CALL add_geography();
    UPDATE nation SET n_regionkey = draw(0, 4) WHERE n_nationkey = (SELECT draw(0, 24));
    UPDATE region SET r_name = CASE r_name WHEN 'ASIA' THEN 'EUROPE' ELSE 'ASIA' END
    WHERE r_name IN ('ASIA', 'EUROPE');
    DELETE FROM nation WHERE n_nationkey = (SELECT draw(0, 24));
    DELETE FROM region WHERE r_regionkey = (SELECT draw(0, 4));
$$;
