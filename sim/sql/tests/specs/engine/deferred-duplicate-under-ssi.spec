# The recheck of a deferrable unique constraint reports a serialization failure before a duplicate.

setup { CREATE TABLE t (k int PRIMARY KEY, v int UNIQUE DEFERRABLE); INSERT INTO t VALUES (1, 10), (2, 20), (3, 30) }
teardown { DROP TABLE t }

session a
setup { BEGIN ISOLATION LEVEL SERIALIZABLE }
step a_take { UPDATE t SET v = 40 WHERE k = 1 }
step a_reuse { UPDATE t SET v = 10 WHERE k = 3 }
step a_commit { COMMIT }

session b
setup { BEGIN ISOLATION LEVEL SERIALIZABLE }
step b_take { UPDATE t SET v = 40 WHERE k = 2 }
step b_end { ROLLBACK }

permutation a_take b_take a_reuse a_commit b_end
