# One transaction reads a row twice and gets two values.

setup { CREATE TABLE stock (item int PRIMARY KEY, units int NOT NULL); }
setup { INSERT INTO stock VALUES (1, 100), (2, 200); }
teardown { DROP TABLE stock; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_first { SELECT units FROM stock WHERE item = 1; }
step a_second { SELECT 'ANOMALY' AS seen FROM stock WHERE item = 1 AND units <> 100; }
step a_end { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_write { UPDATE stock SET units = 101 WHERE item = 1; }
step b_end { COMMIT; }

permutation a_rc b_rc a_first b_write b_end a_second a_end
permutation a_rr b_rr a_first b_write b_end a_second a_end
permutation a_ser b_ser a_first b_write b_end a_second a_end
