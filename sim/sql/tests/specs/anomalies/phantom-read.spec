# PMP. A condition matches nothing, and later in the same transaction matches a new row.

setup { CREATE TABLE stock (item int PRIMARY KEY, units int NOT NULL); }
setup { INSERT INTO stock VALUES (1, 100), (2, 200); }
teardown { DROP TABLE stock; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_before { SELECT * FROM stock WHERE units > 200; }
step a_after { SELECT 'ANOMALY' AS seen FROM stock WHERE units > 200; }
step a_end { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_insert { INSERT INTO stock VALUES (3, 300); }
step b_end { COMMIT; }

permutation a_rc b_rc a_before b_insert b_end a_after a_end
permutation a_rr b_rr a_before b_insert b_end a_after a_end
permutation a_ser b_ser a_before b_insert b_end a_after a_end
