# The earlier of lock_timeout and statement_timeout cancels a wait. Only the second applies to the
# wait of a DEFERRABLE transaction.

setup { CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0); }
teardown { DROP TABLE t; }

session a
step a_write { BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE t SET v = 1; SELECT pg_advisory_xact_lock(1); }
step a_end { COMMIT; }

session b
step b_lock_first { SET lock_timeout = '100ms'; SET statement_timeout = '10s'; }
step b_statement_first { SET lock_timeout TO 10000; SET statement_timeout = 100; }
step b_both { SET lock_timeout = 50; SET statement_timeout = 200; }
step b_write { UPDATE t SET v = 2; }
step b_advisory { SELECT pg_advisory_lock(1); }
step b_report { BEGIN ISOLATION LEVEL SERIALIZABLE, READ ONLY, DEFERRABLE; SELECT v FROM t; }
step b_end { ROLLBACK; }
step b_reset { RESET lock_timeout; SET statement_timeout TO DEFAULT; }

permutation a_write b_lock_first b_write(*) b_advisory(*) b_reset b_write a_end
permutation a_write b_statement_first b_write(*) b_reset a_end
permutation a_write b_both b_report(*) b_end b_reset b_report a_end b_end
