# Write skew through a condition. Locking does not help, because there is no row to lock.

setup { CREATE TABLE stock (item int PRIMARY KEY, units int NOT NULL); }
setup { INSERT INTO stock VALUES (1, 100), (2, 200); }
teardown { DROP TABLE stock; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_lock { SELECT * FROM stock WHERE units = 0 FOR UPDATE; }
step a_add { INSERT INTO stock VALUES (3, 0); }
step a_end { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_lock { SELECT * FROM stock WHERE units = 0 FOR UPDATE; }
step b_add { INSERT INTO stock VALUES (4, 0); }
step b_end { COMMIT; }

session afterwards
step check { SELECT 'ANOMALY' AS seen WHERE (SELECT count(*) FROM stock WHERE units = 0) > 1; }

permutation a_rc b_rc a_lock b_lock a_add b_add a_end b_end check
permutation a_rr b_rr a_lock b_lock a_add b_add a_end b_end check
permutation a_ser b_ser a_lock b_lock a_add b_add a_end b_end check
