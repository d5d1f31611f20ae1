# PMP for writes. A delete succeeds, yet a row that meets its condition is still there.

setup { CREATE TABLE stock (item int PRIMARY KEY, units int NOT NULL); }
setup { INSERT INTO stock VALUES (1, 100), (2, 200); }
teardown { DROP TABLE stock; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_raise { UPDATE stock SET units = units + 100; }
step a_end { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_delete { DELETE FROM stock WHERE units = 200; }
step b_read { SELECT 'ANOMALY' AS seen FROM stock WHERE units = 200; }
step b_end { COMMIT; }

permutation a_rc b_rc a_raise b_delete a_end b_read b_end
permutation a_rr b_rr a_raise b_delete a_end b_read b_end
permutation a_ser b_ser a_raise b_delete a_end b_read b_end
