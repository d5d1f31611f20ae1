# G0. Two transactions write both rows, and each row keeps a different one's value.

setup { CREATE TABLE stock (item int PRIMARY KEY, units int NOT NULL); }
setup { INSERT INTO stock VALUES (1, 100), (2, 200); }
teardown { DROP TABLE stock; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_first { UPDATE stock SET units = 101 WHERE item = 1; }
step a_second { UPDATE stock SET units = 201 WHERE item = 2; }
step a_end { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_first { UPDATE stock SET units = 102 WHERE item = 1; }
step b_second { UPDATE stock SET units = 202 WHERE item = 2; }
step b_end { COMMIT; }

session afterwards
step check { SELECT 'ANOMALY' AS seen FROM stock WHERE item = 2 AND units - 100 <> (SELECT units FROM stock WHERE item = 1); }

permutation a_rc b_rc a_first b_first a_second a_end b_second b_end check
permutation a_rr b_rr a_first b_first a_second a_end b_second b_end check
permutation a_ser b_ser a_first b_first a_second a_end b_second b_end check
