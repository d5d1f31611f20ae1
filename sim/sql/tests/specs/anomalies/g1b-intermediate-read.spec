# G1b. A value is read although its writer replaces it before committing.

setup { CREATE TABLE stock (item int PRIMARY KEY, units int NOT NULL); }
setup { INSERT INTO stock VALUES (1, 100), (2, 200); }
teardown { DROP TABLE stock; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_draft { UPDATE stock SET units = 999 WHERE item = 1; }
step a_write { UPDATE stock SET units = 101 WHERE item = 1; }
step a_end { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_during { SELECT 'ANOMALY' AS seen FROM stock WHERE units = 999; }
step b_after { SELECT 'ANOMALY' AS seen FROM stock WHERE units = 999; }
step b_end { COMMIT; }

permutation a_rc b_rc a_draft b_during a_write a_end b_after b_end
permutation a_rr b_rr a_draft b_during a_write a_end b_after b_end
permutation a_ser b_ser a_draft b_during a_write a_end b_after b_end
