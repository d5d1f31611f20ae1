# A KEY SHARE lock keeps a row's old version busy after the update that it allowed has committed.
# A second update must move on to the new version, and not wait for that lock.

setup { CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0) }
teardown { DROP TABLE t }

session holder
step hold { BEGIN; SELECT v FROM t FOR KEY SHARE }
step release { COMMIT }

session a
step a_add { BEGIN; UPDATE t SET v = v + 1 }
step a_end { COMMIT }

session b
step b_add { UPDATE t SET v = v + 10 RETURNING v }

permutation hold a_add b_add a_end release
