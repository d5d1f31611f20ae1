# Statements and definitions take table locks. A snapshot is taken before the wait at REPEATABLE
# READ and after it at READ COMMITTED, and LOCK TABLE takes none.

setup { CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0); }
teardown { DROP TABLE IF EXISTS t; }

session a
step a_exclusive { BEGIN; LOCK t; UPDATE t SET v = 1; }
step a_share { BEGIN; LOCK TABLE ONLY t IN SHARE ROW EXCLUSIVE MODE; }
step a_write { BEGIN; UPDATE t SET v = 2; }
step a_check { BEGIN; ALTER TABLE t ADD CHECK (v < 5); }
step a_drop { BEGIN; DROP TABLE t; }
step a_outside { LOCK TABLE t; }
step a_end { COMMIT; }
step a_undo { ROLLBACK; }

session b
step b_read { SELECT v FROM t; }
step b_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_lock { LOCK TABLE t IN ACCESS SHARE MODE; }
step b_lock_row { SELECT v FROM t FOR UPDATE NOWAIT; }
step b_write { UPDATE t SET v = 7; }
step b_index { CREATE UNIQUE INDEX ON t (v); }
step b_vacuum { VACUUM t; }
step b_end { COMMIT; }

permutation a_exclusive b_read a_end a_outside
permutation a_exclusive b_repeatable b_read a_end b_end
permutation a_exclusive b_repeatable b_lock a_end b_read b_end
permutation a_share b_read b_lock_row b_write a_end
permutation a_share b_vacuum a_end
permutation a_write b_index a_end
permutation a_check b_write a_end
permutation a_check b_write a_undo
permutation a_drop b_read a_end
permutation a_drop b_read a_undo
