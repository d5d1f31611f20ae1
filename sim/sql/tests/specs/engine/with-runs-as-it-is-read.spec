# A WITH query runs a row at a time, so it does not wait for a row that nothing reads.

setup { CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t VALUES (1), (2) }
teardown { DROP TABLE t }

session holder
step hold { BEGIN; SELECT k FROM t WHERE k = 2 FOR UPDATE }
step release { COMMIT }

session a
step first { WITH locked AS (SELECT k FROM t FOR UPDATE) SELECT k FROM locked LIMIT 1 }
step copy { WITH locked AS (SELECT k FROM t FOR UPDATE) INSERT INTO t SELECT k FROM locked }

permutation hold first copy release
