# P4. Two transactions read 100. One adds 10 and one adds 20, and only the 20 remains.

setup { CREATE TABLE stock (item int PRIMARY KEY, units int NOT NULL); }
setup { INSERT INTO stock VALUES (1, 100), (2, 200); }
teardown { DROP TABLE stock; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_read { SELECT units FROM stock WHERE item = 1; }
step a_write { UPDATE stock SET units = 110 WHERE item = 1; }
step a_end { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_read { SELECT units FROM stock WHERE item = 1; }
step b_write { UPDATE stock SET units = 120 WHERE item = 1; }
step b_end { COMMIT; }

session afterwards
step check { SELECT 'ANOMALY' AS seen FROM stock WHERE units = 120; }

permutation a_rc b_rc a_read b_read a_write b_write a_end b_end check
permutation a_rr b_rr a_read b_read a_write b_write a_end b_end check
permutation a_ser b_ser a_read b_read a_write b_write a_end b_end check
