# Markers delay the report of a step.

setup { CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0), (2, 0) }
teardown { DROP TABLE t }

session holder
step hold { BEGIN; UPDATE t SET v = 1 }
step release { COMMIT }
step warn { COMMIT }

session a
step a_write { UPDATE t SET v = v + 10 WHERE k = 1 RETURNING v }
step a_read { SELECT v FROM t WHERE k = 1 }

session b
step b_write { UPDATE t SET v = v + 20 WHERE k = 2 RETURNING v }

permutation hold a_write b_write release
permutation hold a_write(b_write) b_write release
permutation hold b_write a_read(b_write) release
permutation a_read(*) b_write
permutation a_read(*) a_write(*)
permutation a_read(warn notices 2) warn b_write warn
permutation hold a_write(*, b_write) b_write(warn notices 1) release warn a_read
