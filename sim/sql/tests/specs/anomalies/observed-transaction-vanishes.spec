# OTV. A reader sees one write of a transaction, and then misses its other one.

setup { CREATE TABLE stock (item int PRIMARY KEY, units int NOT NULL); }
setup { INSERT INTO stock VALUES (1, 100), (2, 200); }
teardown { DROP TABLE stock; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_write { UPDATE stock SET units = 50 WHERE item = 1; UPDATE stock SET units = 250 WHERE item = 2; }
step a_end { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_first { UPDATE stock SET units = 102 WHERE item = 1; }
step b_second { UPDATE stock SET units = 202 WHERE item = 2; }
step b_end { COMMIT; }

session c
step c_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step c_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step c_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step c_first { SELECT units FROM stock WHERE item = 1; }
step c_second { SELECT 'ANOMALY' AS seen FROM stock WHERE item = 2 AND units <> 250; }
step c_end { COMMIT; }

permutation a_rc b_rc c_rc a_write b_first a_end c_first b_second c_second b_end c_end
permutation a_rr b_rr c_rr a_write b_first a_end c_first b_second c_second b_end c_end
permutation a_ser b_ser c_ser a_write b_first a_end c_first b_second c_second b_end c_end
