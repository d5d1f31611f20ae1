# A waiter waits for a row's holders in order of transaction id, not of arrival. So it waits for
# `early` first, and their deadlock is found although `late` still holds the row.
setup { CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3); }
teardown { DROP TABLE t; }

session early
setup { BEGIN; SET LOCAL deadlock_timeout = '100s'; SELECT FROM t WHERE k = 3 FOR UPDATE; }
step early_share { SELECT k FROM t WHERE k = 1 FOR SHARE; }
step early_wait { SELECT k FROM t WHERE k = 2 FOR UPDATE; }
teardown { COMMIT; }

session late
step late_share { BEGIN; SELECT k FROM t WHERE k = 1 FOR SHARE; }
teardown { COMMIT; }

session waiter
setup { BEGIN; SET LOCAL deadlock_timeout = '50ms'; SELECT FROM t WHERE k = 2 FOR UPDATE; }
step waiter_lock { SELECT k FROM t WHERE k = 1 FOR UPDATE; }
step waiter_end { ROLLBACK; }

permutation late_share early_share early_wait(waiter_end) waiter_lock(*) waiter_end
