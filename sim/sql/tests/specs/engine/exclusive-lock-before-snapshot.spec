# ACCESS EXCLUSIVE assigns a transaction id. SSI does not register one that precedes the first
# snapshot, so it misses the conflict of a later read, and this write skew commits.
setup { CREATE TABLE t (k int PRIMARY KEY, v int); CREATE TABLE u (n int); INSERT INTO t VALUES (1, 0), (2, 0); }
teardown { DROP TABLE t, u; }

session a
step a_skew { BEGIN ISOLATION LEVEL SERIALIZABLE; LOCK TABLE u; SELECT v FROM t WHERE k = 2; UPDATE t SET v = 1 WHERE k = 1; }
step a_end { COMMIT; }

session b
step b_skew { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT v FROM t WHERE k = 1; UPDATE t SET v = 1 WHERE k = 2; }
step b_end { COMMIT; }

permutation a_skew b_skew a_end b_end
