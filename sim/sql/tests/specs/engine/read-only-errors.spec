# The error of a read-only transaction names the statement, not the part of it that writes.

setup { CREATE TABLE t (k int) }
teardown { DROP TABLE t }

session a
step insert { SET TRANSACTION READ ONLY; INSERT INTO t SELECT (SELECT k FROM t FOR SHARE) }
step delete { SET TRANSACTION READ ONLY; WITH gone AS (DELETE FROM t RETURNING k) SELECT * FROM gone }
step lock { SET TRANSACTION READ ONLY; SELECT * FROM t FOR KEY SHARE }
