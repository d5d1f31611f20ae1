# Queries that PostgreSQL rejects, and neighbours of theirs that it accepts.

setup { CREATE TABLE t (k int PRIMARY KEY, v int UNIQUE); INSERT INTO t VALUES (1, 10), (2, 20); }
teardown { DROP TABLE t; }

session a
step s1 { WITH w AS (UPDATE t SET v = v) SELECT * FROM w; }
step s2 { WITH w AS (SELECT 1), w AS (SELECT 2) SELECT 1; }
step s3 { WITH w (a, b) AS (SELECT 1) SELECT 1; }
step s4 { WITH t AS (SELECT 5 AS k) DELETE FROM t WHERE k = 5 RETURNING k; }
step s5 { WITH w AS (SELECT * FROM t) SELECT * FROM w FOR UPDATE OF w; }
step s6 { SELECT DISTINCT k FROM t ORDER BY v; }
step s7 { SELECT k AS n, v AS n FROM t ORDER BY n; }
step s8 { SELECT k AS n, k AS n FROM t ORDER BY n; }
step s9 { SELECT k FROM t GROUP BY NULL; }
step s10 { SELECT count(*) FROM t GROUP BY 1; }
step s11 { SELECT k FROM t GROUP BY v; }
step s12 { SELECT v, (SELECT (SELECT t.v)) FROM t GROUP BY k ORDER BY 1; }
step s13 { SELECT (SELECT (SELECT t.k)) FROM t GROUP BY v; }
step s14 { SELECT * FROM (VALUES (1)); }
step s15 { SELECT 1; SELECT 2x; }
step s16 { SELECT 1 = 1 <> false; }
step s17 { SELECT t.k FROM t AS u; }
step s18 { SELECT * FROM t, (SELECT t.k) u; }
step s19 { SELECT * FROM t a, t b JOIN t c ON a.k = c.k; }
step s20 { SELECT * FROM t a LEFT JOIN t b ON b.k = a.k + 1 FOR UPDATE; }
step s21 { SELECT * FROM t a LEFT JOIN t b ON b.k = a.k + 1 WHERE b.v IS NOT NULL FOR UPDATE; }
step s22 { SELECT * FROM (SELECT count(*) FROM t) u FOR SHARE; }
step s23 { SELECT count(b), count(*) FROM t a LEFT JOIN t b ON b.k = a.k + 1; }
step s24 { SELECT * FROM t a LEFT JOIN (SELECT k, 1 AS one FROM t) b ON b.k = a.k + 1 ORDER BY 1; }
step s25 { SELECT * FROM (SELECT v / 20 AS half, count(*) FROM t GROUP BY 1) u WHERE half = 1 AND count = 1; }
step s26 { SELECT 1 / 0 FROM t WHERE false; }
step s27 { SELECT CASE WHEN false THEN 1 / 0 ELSE 1 END, coalesce(1, 1 / 0), true OR 1 / 0 = 1; }
step s28 { SELECT k FROM t WHERE 10 / (k - 1) > 0 AND k > 1; }
step s29 { SELECT (SELECT * FROM (SELECT k AS heading FROM t LIMIT 1) u)::text; }
step s30 { SELECT * FROM unnest(ARRAY[1, 2], ARRAY['a']) AS u (n, s); }
step s31 { SELECT generate_series(1, 2) * 2 AS even; }
step s32 { INSERT INTO t (k, k) VALUES (1, 1); }
step s33 { INSERT INTO t VALUES (1, 1) ON CONFLICT (k) DO UPDATE SET v = 1 RETURNING excluded.v; }
step s34 { INSERT INTO t VALUES (1, 1) ON CONFLICT (missing) DO NOTHING; }
step s35 { WITH w AS (DELETE FROM t RETURNING *) INSERT INTO t SELECT k + 1, v FROM w; }
step s36 { WITH w AS (DELETE FROM t RETURNING k) SELECT k FROM w LIMIT 1; }
step s37 { SELECT count(*) FROM t; }
