# A lock skips a newer version that its transaction has already locked, so it fails at once instead of
# waiting for that version's updater.
setup { CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0); }
teardown { DROP TABLE t; }

session a
step a_share { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT v FROM t FOR KEY SHARE; }
step a_lock { SELECT v FROM t FOR UPDATE; }
teardown { ROLLBACK; }

session b
step b_commit { UPDATE t SET v = 1; }
step b_update { BEGIN; UPDATE t SET v = 2; }
teardown { ROLLBACK; }

permutation a_share b_commit b_update a_lock
