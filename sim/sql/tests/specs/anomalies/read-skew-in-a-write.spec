# G-single through a write's condition. A read comes before a transfer, and a delete after it.

setup { CREATE TABLE stock (item int PRIMARY KEY, units int NOT NULL); }
setup { INSERT INTO stock VALUES (1, 100), (2, 200); }
teardown { DROP TABLE stock; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_read { SELECT units FROM stock WHERE item = 1; }
step a_delete { DELETE FROM stock WHERE units >= 200 RETURNING 'ANOMALY' AS seen; }
step a_end { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_move { UPDATE stock SET units = 50 WHERE item = 1; UPDATE stock SET units = 250 WHERE item = 2; }
step b_end { COMMIT; }

permutation a_rc b_rc a_read b_move b_end a_delete a_end
permutation a_rr b_rr a_read b_move b_end a_delete a_end
permutation a_ser b_ser a_read b_move b_end a_delete a_end
