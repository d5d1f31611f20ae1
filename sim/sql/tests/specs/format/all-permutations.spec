# With none listed, every permutation runs. In one of them a session must go on while it waits for
# a lock that nobody is about to release, so its step is cancelled.

setup { CREATE TABLE t (v int); INSERT INTO t VALUES (1) }
teardown { DROP TABLE t }

session a
setup { BEGIN }
step a_add { UPDATE t SET v = v + 1 RETURNING v }
step a_end { COMMIT }

session b
step b_double { UPDATE t SET v = v * 10 RETURNING v }
step b_read { SELECT v FROM t }
