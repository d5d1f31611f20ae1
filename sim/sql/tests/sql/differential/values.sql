-- One query a line, run in order on one connection.

-- numeric
SELECT 1 / 3.0, 2 / 3.0, 10000 / 3.0, 0.001 / 7, 1e10 / 3, 0 / 7.0, -5 / 2.0, 12345678901234567890123456789012345 / 7
SELECT 1.50 + 2.255, 1.50 - 1.5, 1.50 * 2.0, 0.00 * 1.0, 1.00 * 5, 7.5 % 2, -7.5 % 2, 1e3, 1.5e-3, .5, 5., '+1.0'::numeric, -0.0
SELECT round(2.5), round(-2.5), round(1234.567, -2), round(1.5, 3), trunc(-1.99), trunc(1.999, 2), floor(-1.5), ceil(-0.5), round(0.004, 2), round(5, 1)
SELECT 2.5::int, (-2.5)::int, 0.105::numeric(7,2), 99.994::numeric(4,2), 1.0 = 1.00, 2 > 1.5, 1 IN (1.0, 2), 1234::numeric(3,-1)
SELECT 99.995::numeric(4,2)
SELECT 1e20::bigint
SELECT '1_0'::numeric
SELECT '.'::numeric
SELECT 1.0 / 0
SELECT sum(n), avg(n), sum(n) / 4 FROM (VALUES (9223372036854775807), (9223372036854775807), (1)) v (n)
SELECT -(2147483648) - 1

-- Strings
SELECT 'abcdef'::varchar(3), 'a'::char(3) || 'b', 'a'::char(3) = 'a', length('a'::char(3)), 'é'::char(2), 'abc'::char
SELECT 'abc' LIKE 'a%', 'abc' LIKE '_b', 'aXbXc' LIKE '%X_', 'a%' LIKE 'a\%', 'ABC' ILIKE '%b%', '' LIKE '%', 'ab' NOT LIKE '%%c'
SELECT substring('hello' FROM 2 FOR 3), substr('hello', -1, 4), trim(BOTH 'x' FROM 'xax'), trim(' a '), position('l' IN 'hello')
SELECT split_part('a,b,c', ',', -1), replace('aaa', 'a', 'bb'), rpad('ab', 5, 'xy'), lpad('abc', 2), concat(1, true, NULL, 'x'), 1 || 'a' || true
SELECT hashtext(''), hashtext('account:42'), hashtext('exactly12byt'), hashtext('a key that is longer than two blocks')

-- Dates, timestamps and intervals
SELECT '2024-03-01T09:00:00+05:30'::timestamptz, '2024-03-01 09:00:00.1234567 +02'::timestamp, '2024-03-01 09:00 UTC'::timestamptz, '2024-03-01 23:00-08'::date
SELECT '2024-01-01 00:00:00.5'::timestamp(0), '1999-01-01 00:00:00.5'::timestamp(0), 'infinity'::timestamptz > now(), '-infinity'::date, 'epoch'::timestamp
SELECT date '2024-01-31' + interval '1 month', date '2024-03-01' - date '2023-03-01', timestamp '2024-01-01' - timestamp '2024-03-01 01:02:03'
SELECT '2023-02-29'::date
SELECT 'soon'::timestamptz
SELECT interval '1.5 years', interval '1.75 mons', interval '-1.5 weeks', interval '90 min', interval '1 day 2 hours ago', interval '30s', interval '5', interval '2' day, interval '-1 day +02:03', interval '0'
SELECT interval '1 mon' = interval '30 days', interval '1 mon 1 day' / 7, 1.5 * interval '1 day 1 sec', -interval '1 year 1 day', 3 * interval '10 minutes'
SELECT date_trunc('week', t), date_trunc('quarter', t), date_trunc('hour', t), date_trunc('year', t::date), t AT TIME ZONE 'UTC' FROM (SELECT timestamp '2024-05-16 10:20:30.4') v (t)
SELECT extract(epoch FROM t), extract(second FROM t), extract(milliseconds FROM t), extract(dow FROM t), extract(week FROM t), extract(year FROM t), extract(epoch FROM t::date) FROM (SELECT timestamptz '2024-05-16 10:20:30.4') v (t)
SELECT extract(epoch FROM i), extract(hour FROM i), extract(minute FROM i), extract(month FROM i) FROM (SELECT interval '1 year 2 mons 3 days 28:05:06') v (i)
SELECT now() = current_timestamp, current_date = now()::date, localtimestamp = now(), clock_timestamp() >= statement_timestamp(), gen_random_uuid() = gen_random_uuid()

-- uuid, jsonb and arrays
SELECT '{A0EEBC99-9C0B4EF8-BB6D6BB9-BD380A11}'::uuid, substr(gen_random_uuid()::text, 15, 1)
SELECT 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1'::uuid
SELECT '{"bb": 1.50, "a": [1e2, "x\n\u00e9"], "bb": {"c": null}, "ab": 12345678901234567890.10}'::jsonb
SELECT '{"a": 1,}'::jsonb
SELECT j -> 'a' -> -1, j #>> '{a,0}', j @> '{"a": [2]}', j ? 'b', j - 'a', j #- '{a,0}', j || '{"b": 2}', (j ->> 'b')::int + 1 FROM (SELECT '{"a": [1, 2], "b": 1}'::jsonb) v (j)
SELECT jsonb_set(j, '{a,5}', '0'), jsonb_set(j, '{c}', 'true'), jsonb_set(j, '{c,d}', '1'), jsonb_set(j, '{c}', '1', false), jsonb_set(j, '{b}', to_jsonb(2.0)) FROM (SELECT '{"a": [1, 2], "b": 1}'::jsonb) v (j)
SELECT '{a, "b c" ,NULL,"null", d\,e}'::text[], '{}'::int[], ARRAY[]::text[], ARRAY[1, 2.5], (ARRAY['x', 'y'])[2], ARRAY[1] || 2
SELECT '{1,}'::int[]
SELECT 1 = ANY (ARRAY[1, 2]), 3 <> ALL ('{1,NULL}'), 1 < ALL ('{}'::int[]), 'a'::varchar::text = ANY ((ARRAY['a'::character varying])::text[]), 2 = ANY (SELECT 2.0)

-- Rows, aggregates and untyped literals
SELECT (1, 2) < (1, 3), (1, 2) >= (2, 0), (1, NULL) < (2, 0), (1, NULL) = (1, 2), (1, 2) <> (1, 3), (1, 'a') IN ((2, 'b'), (3, 'c'), (1, 'a'))
SELECT count(DISTINCT n), sum(n) FILTER (WHERE n > 1), array_agg(n ORDER BY n DESC), string_agg(DISTINCT n::text, ',' ORDER BY n::text), jsonb_agg(n) FILTER (WHERE false), avg(DISTINCT n) FROM (VALUES (2), (1), (NULL), (2)) v (n)
SELECT n + 1 FROM (VALUES ('1')) v (n)
WITH w AS (SELECT '0' AS n) SELECT 1 < n FROM w
SELECT (SELECT '1') + 1
SELECT CASE WHEN 1 THEN 2 END
SELECT CASE WHEN true THEN 1 ELSE 'a'::text END

-- Assignment
BEGIN; CREATE TABLE typed (k numeric(5,2) PRIMARY KEY, v varchar(3), c char(2), n int, d date, t timestamp(0), tags text[] DEFAULT '{}')
INSERT INTO typed VALUES (1, 'ab    ', 1, 2.5, timestamp '2024-01-01 10:00', '2024-01-01 10:00:00.6'), (0.505, 12, 'x', '3', NULL, NULL) RETURNING *
SELECT k FROM typed WHERE k >= 0.51 AND k IN (1, 0.510) AND v <> 'x' ORDER BY k
UPDATE typed SET v = v || 'cd'
ROLLBACK
