# A rollback to a savepoint releases the row, table and advisory locks taken after it, and restores
# settings and deferred checks. After RELEASE, a waiter waits for the whole transaction.

setup { CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0), (2, 0); }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; SELECT k FROM t WHERE k = 2 FOR SHARE; SAVEPOINT outer_point; }
step a_update { SAVEPOINT inner_point; UPDATE t SET v = v + 1 WHERE k = 1; }
step a_upgrade { UPDATE t SET v = v + 1 WHERE k = 2; }
step a_insert { INSERT INTO t VALUES (3, 0); }
step a_locks { LOCK TABLE t IN EXCLUSIVE MODE; SELECT pg_advisory_xact_lock(1); }
step a_define { CREATE TABLE u (k serial); INSERT INTO u DEFAULT VALUES; SET LOCAL search_path = nowhere; }
step a_fail { SELECT 1 / 0; }
step a_release { RELEASE inner_point; }
step a_undo_inner { ROLLBACK TO inner_point; }
step a_undo { ROLLBACK TO SAVEPOINT outer_point; }
step a_read { SELECT * FROM t ORDER BY k; }
step a_read_u { SELECT * FROM u; }
step a_level { SET TRANSACTION READ ONLY; SAVEPOINT p; SET TRANSACTION READ WRITE; }
step a_outside { SAVEPOINT p; SELECT 1; }
step a_end { COMMIT; }

session b
step b_update { UPDATE t SET v = v + 10 WHERE k = 1 RETURNING v; }
step b_share { SELECT * FROM t WHERE k = 2 FOR SHARE; }
step b_delete { DELETE FROM t WHERE k = 2 RETURNING v; }
step b_insert { INSERT INTO t VALUES (3, 9); }
step b_try { SELECT pg_try_advisory_xact_lock(1); }

permutation a_begin a_update b_update a_undo_inner a_read a_end
permutation a_begin a_update a_release b_update a_undo a_end
permutation a_begin a_update b_update a_release a_end
permutation a_begin a_update a_update a_fail a_read a_undo_inner a_release a_read a_end
permutation a_begin a_upgrade b_share a_undo b_delete a_end
permutation a_begin a_insert b_insert a_fail a_end a_read
permutation a_begin a_locks b_try b_update a_undo b_try a_end
permutation a_begin a_define a_undo a_read a_read_u a_end
permutation a_begin a_level a_undo a_insert a_end a_outside a_release
