# The victim is the first waiter whose one check finds a cycle.

setup { CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0) }
teardown { DROP TABLE t }

session a
setup { BEGIN; UPDATE t SET v = 1 WHERE k = 1 }
step a_patient { SET LOCAL deadlock_timeout = '1min' }
step a_wants_2 { UPDATE t SET v = 1 WHERE k = 2 }
step a_end { COMMIT }

session b
setup { BEGIN; UPDATE t SET v = 2 WHERE k = 2 }
step b_wants_1 { UPDATE t SET v = 2 WHERE k = 1 }
step b_wants_3 { UPDATE t SET v = 2 WHERE k = 3 }
step b_end { COMMIT }

session c
setup { BEGIN; UPDATE t SET v = 3 WHERE k = 3 }
step c_hasty { SET LOCAL deadlock_timeout = 300 }
step c_wants_1 { UPDATE t SET v = 3 WHERE k = 1 }
step c_end { COMMIT }
step c_read { SELECT * FROM t ORDER BY k }

permutation a_patient a_wants_2 b_wants_1 b_end a_end c_end c_read
permutation c_hasty a_wants_2 b_wants_3 c_wants_1 c_end b_end a_end c_read
